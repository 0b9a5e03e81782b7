"""The comparisons of views that a layout calls for, and what came of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.checks.agreement import PLAIN, Agreement
from tilemosaic.checks.drawing import Drawing
from tilemosaic.checks.views import PIXELS, Views
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.poses import Poses

BLOCK = 6.0  # sides of a view: pairs within such a square are compared together
RIVAL_SAMPLE = 6  # one pair in so many is always tried against rival placements


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of views, with those that lie near each other on the map next to each other."""

    views: Views
    ends: np.ndarray  # (pairs, 2)
    overlap: np.ndarray  # (pairs,) share of the smaller
    revisit: np.ndarray  # (pairs,) the two are of different passes
    block: np.ndarray  # (pairs,) a label of its square of the map

    def __len__(self) -> int:
        return len(self.ends)

    @classmethod
    def among(cls, views: Views) -> Self:
        ends, overlap, revisit = views.pairs()
        centres = views.corners.mean(axis=1)
        squares = (centres - centres.min(axis=0)) // (BLOCK * np.median(views.side))
        block = np.unique(squares, axis=0, return_inverse=True)[1][ends[:, 0]]
        order = np.argsort(block, kind="stable")
        return cls(views, ends[order], overlap[order], revisit[order], block[order])

    @property
    def frames(self) -> np.ndarray:
        """The positions (pairs, 2) of the views' first frames."""
        return self.views.first[self.ends]

    @property
    def pixel(self) -> np.ndarray:
        """For the coarser view of each pair. It goes in octaves, so that patches line up."""
        usual = float(f"{np.median(self.views.side):.2g}")
        octave = np.round(np.log2(self.views.side[self.ends].max(axis=1) / usual))
        return usual / PIXELS * 2**octave


def compare(
    frames: Sequence[Frame], poses: Poses, first: np.ndarray, count: np.ndarray, pixel: np.ndarray
) -> Agreement:
    """For pairs of views, each of `count` (pairs, 2) frames from the position `first` on."""
    keys = [
        [(start, length, size) for start, length in zip(starts, lengths, strict=True)]
        for starts, lengths, size in zip(
            first.tolist(), count.tolist(), pixel.tolist(), strict=True
        )
    ]

    def drawn(start: int, length: int, size: float) -> Drawing:
        read = ((each, frames[each]) for each in range(start, start + length))
        return Drawing.of(((frame, poses.projection(i, frame.sensor)) for i, frame in read), size)

    # In the order of the frames, as a video is slow to go back in.
    drawings = {key: drawn(*key) for key in sorted({key for pair in keys for key in pair})}

    def compared(row: int, *, wary: bool) -> Agreement:
        one, other = keys[row]
        return Agreement.of(drawings[one], drawings[other], one[2], wary=wary)

    # Rivals cost as much as all the rest, so a sample shows whether the scene has any.
    sample = {row: compared(row, wary=True) for row in range(0, len(keys), RIVAL_SAMPLE)}
    wary = any(each.likeness[0] > PLAIN for each in sample.values())
    return Agreement.joined(
        [sample.get(row) or compared(row, wary=wary) for row in range(len(keys))]
    )
