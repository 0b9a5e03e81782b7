"""The exposure stage: each frame's own light, found block by block once the shading is known."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from tilemosaic.photometry.levelling import level
from tilemosaic.photometry.light import TERMS, Lighting, Shading
from tilemosaic.photometry.measurement import LightSamples
from tilemosaic.photometry.trust import trust
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.stages.light.sample import STILLS
from tilemosaic.pipeline.stages.light.shading import Calibration
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import Arrays, fingerprint

BLOCK = 192  # frames whose exposures are found together
MARGIN = 24  # and those that help on each side

Results = Mapping[int, Arrays]  # of the blocks' tasks


class Exposures:
    """The tasks for one part's placed frames, and how their results make a `Lighting`."""

    def __init__(self, calibration: Calibration) -> None:
        self.calibration, self.sample = calibration, calibration.sample
        self._recording, own = self.sample.frames.table["recording"], self.sample.own
        size = STILLS if self.sample.are_stills else BLOCK
        self.blocks = [own[block] for block in cut(self._recording[own], size)]
        self._firsts = np.array([block[0] for block in self.blocks])

    def run(self, work: Work) -> tuple[Lighting, np.ndarray]:
        """The light of all the part's frames, and the positions of those that are damaged."""
        sample, results = self.sample, self.results(work, range(len(self.blocks)))
        lighting = self.lighting_of(np.arange(sample.first, len(sample.frames)))
        damaged = np.concatenate([result["damaged"] for result in results.values()])
        return lighting(results), sample.own[damaged]

    def results(self, work: Work, blocks: Sequence[int]) -> Results:
        sample, found = self.sample, self.calibration.found
        shading, digests = fingerprint(found["smooth"], found["exposure"]), sample.frames.digests()
        contexts = map(self._context, blocks)
        names = [fingerprint(shading, digests[c], sample.poses.transform[c]) for c in contexts]
        receipts = work.run("exposure", names, lambda position: self.task(blocks[position]))
        return {block: receipt.load() for block, receipt in zip(blocks, receipts, strict=True)}

    def task(self, index: int) -> Task:
        """It gives a row for each frame of a block."""
        sample, found, block = self.sample, self.calibration.found, self.blocks[index]
        sampled = found["positions"]
        if np.isin(block, sampled).all():
            rows = np.searchsorted(sampled, block)
            return partial(dict, {n: found[n][rows] for n in ("exposure", "sharp", "damaged")})
        # Blocks know nothing of each other, so each takes its level from the sample: from the
        # frames that both hold, or else from the nearest one.
        context = self._context(index)
        peers = np.flatnonzero(np.isin(sampled, context))
        if not peers.size:
            peers = abs(sampled - block[len(block) // 2]).argmin(keepdims=True)
        tied = np.searchsorted(context, sampled[peers]).clip(max=len(context) - 1)
        frames, poses = sample.frames.take(context), sample.poses.transform[context]
        known = sample.setting[context], found["smooth"], (tied, found["gain"][peers])
        return partial(_expose, frames, poses, *known, np.searchsorted(context, block))

    def blocks_of(self, positions: np.ndarray) -> list[int]:
        placed = positions[self.sample.poses.placed[positions]]
        return np.unique(np.searchsorted(self._firsts, placed, "right") - 1).tolist()

    def lighting_of(self, positions: np.ndarray) -> Callable[[Results], Lighting]:
        """The light of some frames, rising, once the results of `blocks_of` them are given."""
        quality, setting = self.sample.poses.quality, self.sample.setting[positions]
        blocks = {
            i: (self.blocks[i], trust(quality[self.blocks[i]])) for i in self.blocks_of(positions)
        }
        return partial(_lighting, self.calibration.shadings, setting, positions, blocks)

    def _context(self, index: int) -> np.ndarray:
        own, block = self.sample.own, self.blocks[index]
        start = np.searchsorted(own, block[0])
        context = own[max(start - MARGIN, 0) : start + len(block) + MARGIN]
        return context[self._recording[context] == self._recording[block[0]]]


def _expose(
    frames: Frames,
    poses: np.ndarray,
    setting: np.ndarray,
    shading: np.ndarray,
    levels: tuple[np.ndarray, np.ndarray],
    rows: np.ndarray,
) -> Arrays:
    seen, decibels = LightSamples.of(frames, poses), frames.sensors[0].decibels
    _, exposure, gain = level(seen, setting, decibels=decibels, known=shading)
    exposure[:, :, 0] += np.median(levels[1] - gain[levels[0]], axis=0)
    sharp = trust(seen.sharpness)
    return {"exposure": exposure[rows], "sharp": sharp[rows], "damaged": seen.damaged[rows]}


def _lighting(
    shadings: tuple[Shading, ...],
    setting: np.ndarray,
    positions: np.ndarray,
    blocks: dict[int, tuple[np.ndarray, np.ndarray]],
    results: Results,
) -> Lighting:
    exposure = np.zeros((len(positions), len(shadings[0].smooth), TERMS), np.float32)
    weights = np.ones(len(positions), np.float32)
    for index, (block, fitting) in blocks.items():
        rows = np.searchsorted(positions, block).clip(max=len(positions) - 1)
        wanted = positions[rows] == block
        exposure[rows[wanted]] = results[index]["exposure"][wanted]
        weights[rows[wanted]] = (results[index]["sharp"] * fitting)[wanted]
    return Lighting(shadings, setting, exposure, weights)
