"""The shading stage: what holds for all of a part's frames, from a bounded sample of them."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.fusion import thumbnails
from tilemosaic.fusion.calibration import Glimpses, find_stripes
from tilemosaic.fusion.jumps import find_jump, suspects
from tilemosaic.fusion.levelling import level
from tilemosaic.fusion.light import Shading
from tilemosaic.fusion.trust import best_view, trust
from tilemosaic.fusion.weighing import Blend, Rule, bell_for
from tilemosaic.geometry.grid import Lattice
from tilemosaic.geometry.matrices import zoom_of
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.batches import cut, spread
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.pipeline.work import Task, Work
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import Arrays, fingerprint

SAMPLE = 128
STILLS = 1024  # in its place, where frames overlap little and their neighbours are far off in time
STILL_STEP = 0.15  # of a frame's size
GLIMPSES_IN_TASK = 32
LARGEST_VALUE = 1e12
STRIPE_FRAMES, NOISE_FRAMES, PARALLAX_PAIRS, DEPTH_FRAMES = 24, 4, 6, 9


@dataclass(frozen=True, eq=False)
class Sample:
    """Frames of one part of a survey; and some earlier ones, whose level the part is to match."""

    frames: Frames  # all so far
    poses: Poses
    first: int  # of the part

    @cached_property
    def own(self) -> np.ndarray:
        """The part's placed frames."""
        return self.first + np.flatnonzero(self.poses.placed[self.first :])

    @cached_property
    def boxes(self) -> np.ndarray:
        return footprints_of(self.frames, self.poses).boxes()

    @cached_property
    def setting(self) -> np.ndarray:
        """For each frame, the number of the shading that it has."""
        numbers: dict[object, int] = {}
        of_sensor = [numbers.setdefault(each.setting, len(numbers)) for each in self.frames.sensors]
        return np.array(of_sensor)[self.frames.table["sensor"]]

    @cached_property
    def are_stills(self) -> bool:
        lows, highs = np.hsplit(self.boxes[self.own], 2)
        steps = np.hypot(*np.diff(lows + highs, axis=0).T) / 2
        return bool(steps.size and np.median(steps) > STILL_STEP * np.median(highs - lows))

    @cached_property
    def positions(self) -> np.ndarray:
        most, earlier = STILLS if self.are_stills else SAMPLE, self.poses.placed[: self.first]
        one_of_each = self.own[np.unique(self.setting[self.own], return_index=True)[1]]
        parts = spread(np.flatnonzero(earlier), most), spread(self.own, most), one_of_each
        return np.unique(np.concatenate(parts))

    @property
    def fingerprint(self) -> str:
        digests, poses = self.frames.digests(), self.poses.transform
        return fingerprint(digests[self.positions], poses[self.positions], self.first, self.depth)

    @cached_property
    def depth(self) -> float:
        """How many frames cover the middle of a typical one."""
        lows, highs = np.hsplit(self.boxes, 2)
        middles = (lows + highs)[spread(self.own, DEPTH_FRAMES)] / 2
        return float(np.median([((lows < at) & (at < highs)).all(axis=1).sum() for at in middles]))

    def overlapping_pairs(self) -> np.ndarray:
        """A few pairs of a camera's frames that lie about a quarter of their size apart."""
        lows, highs = np.hsplit(self.boxes[self.positions], 2)
        centres, sizes = (lows + highs) / 2, (highs - lows).min(axis=1)
        count = 0 if self.frames.sensors[0].acoustic else PARALLAX_PAIRS
        firsts = spread(np.arange(len(centres)), count)
        apart = np.linalg.norm(centres - centres[firsts, None], axis=2) / sizes[firsts, None]
        seconds = np.where(apart > 0, abs(apart - 0.25), np.inf).argmin(axis=1)
        return self.positions[np.stack([firsts, seconds], axis=1)[firsts != seconds]]


@dataclass(frozen=True, eq=False)
class Calibration:
    sample: Sample
    found: Arrays  # what `_calibrate` made of it

    @classmethod
    def of(cls, work: Work, frames: Frames, poses: Poses, first: int = 0) -> Self:
        sample = Sample(frames, poses, first)
        return cls(
            sample, work.remember("shading", sample.fingerprint, partial(_calibrate, work, sample))
        )

    @cached_property
    def shadings(self) -> tuple[Shading, ...]:
        smooth = enumerate(self.found["smooth"])
        return tuple(Shading(each, self.found[f"stripes_{index}"]) for index, each in smooth)

    def blend(self, rule: Rule, lattice: Lattice) -> Blend:
        sample = self.sample
        zoom = np.median(zoom_of(sample.poses.transform[sample.positions])) / lattice.pixel
        bell = bell_for(sample.frames.sensors[0], zoom, sample.depth)
        level, noise, best = (float(self.found[name]) for name in ("level", "noise", "best_view"))
        return Blend(rule, level, noise, best, bell)


def _calibrate(work: Work, sample: Sample) -> Arrays:
    frames, poses, pairs = sample.frames, sample.poses.transform, sample.overlapping_pairs()
    to_second = np.linalg.solve(poses[pairs[:, 1]], poses[pairs[:, 0]])
    chosen, count = sample.positions, STRIPE_FRAMES if frames.sensors[0].acoustic else 0
    setting = sample.setting[chosen]
    striped = [spread(chosen[setting == each], count) for each in range(setting.max() + 1)]
    noisy, paired = frames.take(spread(chosen, NOISE_FRAMES)), frames.take(pairs.ravel())
    texture, stripes, *glimpses = _results(
        work,
        sample.fingerprint,
        [
            partial(_texture, noisy, paired, to_second),
            partial(_stripes, [frames.take(group) for group in striped]),
            *_glimpse_tasks(sample, chosen),
        ],
    )
    seen = Glimpses.joined([Glimpses(**each) for each in glimpses])
    if not abs(seen.thumbnails).max() < LARGEST_VALUE:
        raise InputError(
            f"{frames.sources[0].name}: it holds values beyond {LARGEST_VALUE:g}, whose squares "
            "cannot be summed. Scale the frames down, and mark missing data as NaN."
        )
    typical, jumps = np.array(seen.level), _jumps(work, sample, seen)
    # The two frames on either side of a jump overlap, and so show how large it is.
    added = np.setdiff1d(jumps, chosen)
    more = _results(work, fingerprint(sample.fingerprint, added), _glimpse_tasks(sample, added))
    chosen, order = np.unique(np.concatenate([chosen, added]), return_index=True)
    seen = Glimpses.joined([seen, *(Glimpses(**each) for each in more)]).take(order)
    smooth, exposure, gain = level(
        seen,
        sample.setting[chosen],
        decibels=frames.sensors[0].decibels,
        jumps=np.isin(chosen, jumps[:, 1])
        | (np.diff(frames.table["recording"][chosen], prepend=0) > 0),
        reference=chosen < sample.first,  # they keep their level; the new take all the difference
    )
    rows = {"exposure": exposure, "gain": gain, "sharp": trust(seen.sharpness)}
    rows |= {"positions": chosen, "damaged": seen.damaged}
    return texture | stripes | rows | {"smooth": smooth, "level": typical}


def _results(work: Work, name: str, tasks: list[Task]) -> list[dict[str, np.ndarray]]:
    names = [fingerprint(name, index) for index in range(len(tasks))]
    return [receipt.load() for receipt in work.run("sampling", names, tasks.__getitem__)]


def _jumps(work: Work, sample: Sample, seen: Glimpses) -> np.ndarray:
    """Pairs of placed frames in a row, between which the recording or the gain changes."""
    placed = np.flatnonzero(sample.poses.placed)
    rank = np.searchsorted(placed, sample.positions)
    gaps = [(rank[i], rank[i + 1] + 1) for i in suspects(seen.thumbnails)]
    gaps = [(start, stop) for start, stop in gaps if stop - start > 2]
    tasks: list[Task] = [partial(_bisect, sample.frames.take(placed[slice(*gap)])) for gap in gaps]
    results = _results(work, fingerprint(sample.fingerprint, np.array(gaps)), tasks)
    sudden = [gap[0] + each["at"] for gap, each in zip(gaps, results, strict=True) if each["at"]]
    starts = np.flatnonzero(np.diff(sample.frames.table["recording"][placed])) + 1
    after = np.union1d(spread(starts, SAMPLE // 2), sudden).astype(int)
    return placed[np.stack([after - 1, after], axis=1)]


def _bisect(frames: Frames) -> Arrays:
    return {"at": np.array(find_jump(frames))}


def _glimpse_tasks(sample: Sample, positions: np.ndarray) -> list[Task]:
    chunks = (positions[chunk] for chunk in cut(np.zeros(len(positions)), GLIMPSES_IN_TASK))
    return [partial(_glimpse, sample.frames.take(c), sample.poses.transform[c]) for c in chunks]


def _glimpse(frames: Frames, poses: np.ndarray) -> Arrays:
    return vars(Glimpses.of(frames, poses))


def _texture(some: Frames, paired: Frames, to_second: np.ndarray) -> Arrays:
    pairs = ((paired[2 * i], paired[2 * i + 1], matrix) for i, matrix in enumerate(to_second))
    return {"noise": np.array(thumbnails.noise(some)), "best_view": np.array(best_view(pairs))}


def _stripes(groups: list[Frames]) -> Arrays:
    return {f"stripes_{index}": find_stripes(group) for index, group in enumerate(groups)}
