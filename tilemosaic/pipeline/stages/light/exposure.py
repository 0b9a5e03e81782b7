"""The exposure stage: each frame's own light, found block by block once the shading is known."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Self

import numpy as np

from tilemosaic.geometry.poses import Poses
from tilemosaic.photometry.levelling import level
from tilemosaic.photometry.light import TERMS, Lighting, Shading
from tilemosaic.photometry.measurement import LightSamples
from tilemosaic.photometry.trust import trust
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.stages.light.sample import STILLS, Sample
from tilemosaic.pipeline.stages.light.shading import Calibration
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import Arrays, fingerprint

BLOCK = 192  # frames whose exposures are found together
MARGIN = 24  # and those that help on each side

Results = Mapping[int, Arrays]  # of the blocks' tasks


class Exposures:
    """The tasks for the placed frames of every part, and how their results make a `Lighting`."""

    def __init__(self, calibrations: Sequence[Calibration]) -> None:
        self.calibrations = calibrations
        self.frames, self.poses = calibrations[-1].sample.frames, calibrations[-1].sample.poses
        self.blocks: list[np.ndarray] = []
        self._parts: list[Calibration] = []  # of each block
        self._shadings: tuple[Shading, ...] = ()
        self._shading = np.zeros(len(self.frames), int)  # of each frame
        for part in calibrations:
            sample = part.sample
            recording = sample.frames.table["recording"][sample.own]
            blocks = cut(recording, STILLS if sample.are_stills else BLOCK)
            self.blocks += [sample.own[block] for block in blocks]
            self._parts += [part] * len(blocks)
            self._shading[sample.own] = len(self._shadings) + sample.setting[sample.own]
            self._shadings += part.shadings
        self._firsts = np.array([block[0] for block in self.blocks])
        self._found: dict[int, Arrays] = {}

    @classmethod
    def of(cls, work: Work, steps: Sequence[tuple[Frames, Poses]]) -> Self:
        """Find each part's shading. A step holds all the frames up to the end of one part."""
        firsts = [0, *(len(frames) for frames, _ in steps[:-1])]
        return cls([Calibration.of(work, *step, i) for step, i in zip(steps, firsts, strict=True)])

    def damaged(self, work: Work) -> np.ndarray:
        """A mask of the frames that cannot be decoded. It takes every block's task to know."""
        damaged = np.zeros(len(self.frames), bool)
        for index, result in self.results(work, range(len(self.blocks))).items():
            damaged[self.blocks[index]] = result["damaged"]
        return damaged

    def results(self, work: Work, blocks: Sequence[int]) -> Results:
        wanted = [block for block in blocks if block not in self._found]
        digests = self.frames.digests()
        names = [self._fingerprint(block, digests) for block in wanted]
        receipts = work.run("exposure", names, lambda position: self.task(wanted[position]))
        self._found.update(zip(wanted, (receipt.load() for receipt in receipts), strict=True))
        return {block: self._found[block] for block in blocks}

    def task(self, index: int) -> Task:
        """It gives a row for each frame of a block."""
        if index in self._found:
            return partial(dict, self._found[index])
        block, sample, found = self.blocks[index], *self._calibration(index)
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
        placed = positions[self.poses.placed[positions]]
        return np.unique(np.searchsorted(self._firsts, placed, "right") - 1).tolist()

    def lighting_of(self, positions: np.ndarray) -> Callable[[Results], Lighting]:
        """The light of some frames, rising, once the results of `blocks_of` them are given."""
        quality = self.poses.quality
        blocks = {
            i: (self.blocks[i], trust(quality[self.blocks[i]])) for i in self.blocks_of(positions)
        }
        return partial(_lighting, self._shadings, self._shading[positions], positions, blocks)

    def _calibration(self, index: int) -> tuple[Sample, Arrays]:
        return self._parts[index].sample, self._parts[index].found

    def _fingerprint(self, index: int, digests: np.ndarray) -> str:
        (sample, found), context = self._calibration(index), self._context(index)
        light = found["smooth"], found["exposure"]
        return fingerprint(*light, digests[context], sample.poses.transform[context])

    def _context(self, index: int) -> np.ndarray:
        sample, block = self._parts[index].sample, self.blocks[index]
        start, recording = np.searchsorted(sample.own, block[0]), sample.frames.table["recording"]
        context = sample.own[max(start - MARGIN, 0) : start + len(block) + MARGIN]
        return context[recording[context] == recording[block[0]]]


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
