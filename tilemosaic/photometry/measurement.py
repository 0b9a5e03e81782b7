"""Measuring the light of placed frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project
from tilemosaic.photometry import stripes, thumbnails
from tilemosaic.photometry.homomorphic import grey


@dataclass(frozen=True, eq=False)
class LightSamples:
    """What is kept of each of some frames once they have been read."""

    thumbnails: np.ndarray  # (frames, bands + 1, side, side)
    positions: np.ndarray  # (frames, cells, 2) of the thumbnails' cells on the map
    sharpness: np.ndarray  # NaN for a sonar, whose speckle is always sharp
    damaged: np.ndarray

    @classmethod
    def of(cls, frames: Sequence[Frame], poses: np.ndarray) -> Self:
        rows = [
            (
                thumbnails.thumbnail(frame),
                thumbnails.cell_centres(frame.sensor),
                np.nan if frame.sensor.acoustic else thumbnails.sharpness(frame),
                frame.damaged,
            )
            for frame in frames
        ]
        small, centres, sharpness, damaged = (
            np.array(column) for column in zip(*rows, strict=True)
        )
        return cls(small, project(poses, centres), sharpness, damaged)

    @classmethod
    def joined(cls, parts: Sequence["LightSamples"]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def level(self) -> float:
        """A typical value of the frames."""
        means, shares = self.thumbnails[:, :-1].mean(axis=1), self.thumbnails[:, -1]
        return float(np.float32((means * shares).sum() / max(shares.sum(), 1e-9)))


def find_stripes(frames: Sequence[Frame]) -> np.ndarray:
    """The stripes of some frames of one setting; empty if they have no beams."""
    if not frames or stripes.ranges_and_beams(frames[0].sensor) is None:
        return np.empty(0, np.float32)
    total, count = np.sum([stripes.beam_sums(*grey(each), each.sensor) for each in frames], axis=0)
    if not frames[0].sensor.decibels:
        means = total / np.maximum(count, 1e-9)
        total = np.log(np.maximum(means, 0.05 * abs(means).mean() + 1e-30)) * count
    return stripes.stripes_in(total, count)
