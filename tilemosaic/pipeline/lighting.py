"""The lighting stage: shading once from a sample of the frames, then exposures block by block."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from tilemosaic.fusion import thumbnails
from tilemosaic.fusion.calibration import Glimpses, find_stripes
from tilemosaic.fusion.levelling import level
from tilemosaic.fusion.light import TERMS, Lighting, Shading
from tilemosaic.fusion.trust import best_view, trust
from tilemosaic.fusion.weighing import Blend, Rule, bell_for
from tilemosaic.geometry.grid import Lattice
from tilemosaic.geometry.matrices import zoom_of
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Polar
from tilemosaic.pipeline.batches import cut, spread
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.pipeline.work import Task, Work
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import Arrays, fingerprint

SAMPLE = 128  # frames from which shading is found
BLOCK, MARGIN = (
    192,
    24,
)  # frames whose exposures are found together, and those that help on each side
STILLS = 1024  # in place of both, where frames overlap little and their neighbours are far in time
STILL_STEP = 0.15  # of a frame's size
GLIMPSES_IN_TASK = 32
STRIPE_FRAMES, NOISE_FRAMES, PARALLAX_PAIRS = 24, 4, 6


@dataclass(frozen=True, eq=False)
class Leveller:
    """Knows the shading of one part's frames, and how to find their exposures."""

    frames: Frames  # all so far
    poses: Poses
    setting: np.ndarray  # (frames,) position in `shadings`
    blocks: list[np.ndarray]  # of the part's placed frames
    sample: np.ndarray
    found: Arrays  # what `_calibrate` made of the sample
    shadings: tuple[Shading, ...]

    @classmethod
    def calibrated(cls, work: Work, frames: Frames, poses: Poses, first: int = 0) -> Self:
        """The part starts at frame `first`. Earlier frames are sampled too, to match their level."""
        settings = {sensor.setting: None for sensor in frames.sensors}
        numbers = {setting: number for number, setting in enumerate(settings)}
        setting = np.array([numbers[each.setting] for each in frames.sensors])[
            frames.table["sensor"]
        ]
        placed, boxes = np.flatnonzero(poses.placed), footprints_of(frames, poses).boxes()
        own = placed[placed >= first]
        steps = np.hypot(*np.diff(boxes[own, :2] + boxes[own, 2:], axis=0).T) / 2
        stills = steps.size and np.median(steps) > STILL_STEP * np.median(
            boxes[own, 2:] - boxes[own, :2]
        )
        most = STILLS if stills else SAMPLE
        examples = own[np.unique(setting[own], return_index=True)[1]]
        sample = np.unique(
            np.hstack([spread(placed[placed < first], most), spread(own, most), examples])
        )
        recording = frames.table["recording"][own]
        blocks = [own[block] for block in cut(recording, STILLS if stills else BLOCK)]
        name = fingerprint(frames.digests()[sample], poses.transform[sample], first)
        compute = partial(_calibrate, work, frames, poses, setting, sample, first, boxes)
        found = work.remember("shading", name, compute)
        shadings = (Shading(each, found[f"stripes_{i}"]) for i, each in enumerate(found["smooth"]))
        return cls(frames, poses, setting, blocks, sample, found, tuple(shadings))

    def blend(self, rule: Rule, lattice: Lattice) -> Blend:
        zoom = np.median(zoom_of(self.poses.transform[self.sample])) / lattice.pixel
        bell = bell_for(self.frames.sensors[0], zoom, float(self.found["depth"]))
        level, noise, best = (float(self.found[name]) for name in ("level", "noise", "best_view"))
        return Blend(rule, level, noise, best, bell)

    def fingerprints(self) -> list[str]:
        digests, contexts = self.frames.digests(), map(self._context, range(len(self.blocks)))
        shading = fingerprint(self.found["smooth"], self.found["exposure"])
        return [fingerprint(shading, digests[c], self.poses.transform[c]) for c in contexts]

    def task(self, index: int) -> Task:
        """It gives a row for each frame of a block."""
        block, context = self.blocks[index], self._context(index)
        if np.isin(block, self.sample).all():
            rows = np.searchsorted(self.sample, block)
            return partial(dict, {n: self.found[n][rows] for n in ("exposure", "sharp", "damaged")})
        # Blocks know nothing of each other, so each is set to the level of its whole recording.
        recording = self.frames.table["recording"]
        peers = self.found["exposure"][recording[self.sample] == recording[block[0]], :, 0]
        offset = np.median(peers, axis=0) if len(peers) and recording.any() else 0
        return partial(
            _expose,
            self.frames.take(context),
            self.poses.transform[context],
            self.setting[context],
            self.found["smooth"],
            offset,
            np.searchsorted(context, block),
        )

    def lighting_of(self, positions: np.ndarray) -> Callable[[Mapping[int, Arrays]], Lighting]:
        """The light of some frames, rising, once the results of `blocks_of` them are given."""
        blocks = {
            index: (self.blocks[index], trust(self.poses.quality[self.blocks[index]]))
            for index in self.blocks_of(positions[self.poses.placed[positions]])
        }
        return partial(_lighting, self.shadings, self.setting[positions], positions, blocks)

    def blocks_of(self, positions: np.ndarray) -> list[int]:
        firsts = [block[0] for block in self.blocks]
        return np.unique(np.searchsorted(firsts, positions, "right") - 1).tolist()

    def _context(self, index: int) -> np.ndarray:
        before = self.blocks[index - 1][-MARGIN:] if index else []
        after = self.blocks[index + 1][:MARGIN] if index + 1 < len(self.blocks) else []
        context, recording = (
            np.hstack([before, self.blocks[index], after]),
            self.frames.table["recording"],
        )
        context = context.astype(int)
        return context[recording[context] == recording[self.blocks[index][0]]]


def _lighting(
    shadings: tuple[Shading, ...],
    setting: np.ndarray,
    positions: np.ndarray,
    blocks: dict[int, tuple[np.ndarray, np.ndarray]],
    results: Mapping[int, Arrays],
) -> Lighting:
    exposure = np.zeros((len(positions), len(shadings[0].smooth), TERMS), np.float32)
    weights = np.ones(len(positions), np.float32)
    for index, (block, fitting) in blocks.items():
        rows = np.searchsorted(positions, block).clip(max=len(positions) - 1)
        wanted = positions[rows] == block
        exposure[rows[wanted]] = results[index]["exposure"][wanted]
        weights[rows[wanted]] = (results[index]["sharp"] * fitting)[wanted]
    return Lighting(shadings, setting, exposure, weights)


def _calibrate(
    work: Work,
    frames: Frames,
    poses: Poses,
    setting: np.ndarray,
    sample: np.ndarray,
    first: int,
    boxes: np.ndarray,
) -> Arrays:
    chunks = [sample[chunk] for chunk in cut(np.zeros(len(sample)), GLIMPSES_IN_TASK)]
    groups = [spread(sample[setting[sample] == s], STRIPE_FRAMES) for s in range(setting.max() + 1)]
    pairs = np.empty((0, 2), int)
    if not frames.sensors[0].acoustic and not isinstance(frames.sensors[0], Polar):
        pairs = _overlapping_pairs(sample, boxes[sample])
    to_second = np.linalg.solve(poses.transform[pairs[:, 1]], poses.transform[pairs[:, 0]])
    tasks: list[Task] = [
        partial(
            _texture,
            frames.take(spread(sample, NOISE_FRAMES)),
            frames.take(pairs.ravel()),
            to_second,
        ),
        partial(
            _stripes,
            [frames.take(group) for group in groups if frames.sensors[0].acoustic],
            len(groups),
        ),
        *(partial(_glimpse, frames.take(chunk), poses.transform[chunk]) for chunk in chunks),
    ]
    name = fingerprint(frames.digests()[sample], poses.transform[sample])
    receipts = work.run(
        "sampling", [fingerprint(name, i) for i in range(len(tasks))], tasks.__getitem__
    )
    texture, stripes, *rest = (receipt.load() for receipt in receipts)
    seen = Glimpses.joined([Glimpses(**arrays) for arrays in rest])
    decibels = frames.sensors[0].decibels
    smooth, exposure = level(seen.thumbnails, seen.positions, setting[sample], decibels=decibels)
    if first:  # the earlier frames keep their level, so the new ones take all of the difference
        exposure[:, :, 0] -= np.median(exposure[sample < first, :, 0], axis=0)
    return (
        texture
        | stripes
        | {
            "smooth": smooth,
            "exposure": exposure,
            "sharp": trust(seen.sharpness),
            "damaged": seen.damaged,
            "level": np.array(seen.level),
            "depth": _depth(boxes, spread(sample, 9)),
        }
    )


def _overlapping_pairs(sample: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """A few pairs of frames that lie about a quarter of their size apart."""
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
    firsts = spread(np.arange(len(sample)), PARALLAX_PAIRS)
    apart = np.linalg.norm(centres - centres[firsts, None], axis=2) / sizes[firsts, None]
    seconds = np.where(apart > 0, abs(apart - 0.25), np.inf).argmin(axis=1)
    return sample[np.stack([firsts, seconds], axis=1)[firsts != seconds]]


def _depth(boxes: np.ndarray, some: np.ndarray) -> np.ndarray:
    """How many frames cover the middle of a typical one."""
    middles = (boxes[some, :2] + boxes[some, 2:]) / 2
    counts = [((boxes[:, :2] < at) & (at < boxes[:, 2:])).all(axis=1).sum() for at in middles]
    return np.array(np.median(counts))


def _glimpse(frames: Frames, poses: np.ndarray) -> Arrays:
    return vars(Glimpses.of(frames, poses))


def _texture(some: Frames, paired: Frames, to_second: np.ndarray) -> Arrays:
    pairs = ((paired[2 * i], paired[2 * i + 1], matrix) for i, matrix in enumerate(to_second))
    return {"noise": np.array(thumbnails.noise(some)), "best_view": np.array(best_view(pairs))}


def _stripes(groups: list[Frames], settings: int) -> Arrays:
    return {f"stripes_{i}": find_stripes(groups[i] if groups else []) for i in range(settings)}


def _expose(
    frames: Frames,
    poses: np.ndarray,
    setting: np.ndarray,
    shading: np.ndarray,
    offset: np.ndarray,
    rows: np.ndarray,
) -> Arrays:
    seen, decibels = Glimpses.of(frames, poses), frames.sensors[0].decibels
    _, exposure = level(seen.thumbnails, seen.positions, setting, decibels=decibels, known=shading)
    exposure[:, :, 0] += offset
    sharp = trust(seen.sharpness)
    return {"exposure": exposure[rows], "sharp": sharp[rows], "damaged": seen.damaged[rows]}
