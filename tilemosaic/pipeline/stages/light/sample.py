"""The bounded sample of frames from which a survey's light is found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import fingerprint

SAMPLE = 128
STILLS = 1024  # in its place, where frames overlap little and their neighbours are far off in time
STILL_STEP = 0.15  # of a frame's size
PARALLAX_PAIRS, DEPTH_FRAMES = 6, 9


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
        parts = (
            evenly_spaced(np.flatnonzero(earlier), most),
            evenly_spaced(self.own, most),
            one_of_each,
        )
        return np.unique(np.concatenate(parts))

    @property
    def fingerprint(self) -> str:
        digests, poses = self.frames.digests(), self.poses.transform
        return fingerprint(digests[self.positions], poses[self.positions], self.first, self.depth)

    @cached_property
    def depth(self) -> float:
        """How many frames cover the middle of a typical one."""
        lows, highs = np.hsplit(self.boxes, 2)
        middles = (lows + highs)[evenly_spaced(self.own, DEPTH_FRAMES)] / 2
        return float(np.median([((lows < at) & (at < highs)).all(axis=1).sum() for at in middles]))

    def overlapping_pairs(self) -> np.ndarray:
        """A few pairs of a camera's frames that lie about a quarter of their size apart."""
        lows, highs = np.hsplit(self.boxes[self.positions], 2)
        centres, sizes = (lows + highs) / 2, (highs - lows).min(axis=1)
        count = 0 if self.frames.sensors[0].acoustic else PARALLAX_PAIRS
        firsts = evenly_spaced(np.arange(len(centres)), count)
        apart = np.linalg.norm(centres - centres[firsts, None], axis=2) / sizes[firsts, None]
        seconds = np.where(apart > 0, abs(apart - 0.25), np.inf).argmin(axis=1)
        return self.positions[np.stack([firsts, seconds], axis=1)[firsts != seconds]]
