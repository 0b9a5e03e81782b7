"""What the pose graph is made of.

A node is a rigid group of frames with a plane of its own: a submap, or a single frame. The plane of
a submap is that of its first frame.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Nodes:
    """How frames are grouped into nodes."""

    of_frame: np.ndarray  # (frames,) each frame's node; -1 for a frame in none
    local: np.ndarray  # (frames, 3, 3) from the frame's plane to its node's
    boxes: np.ndarray  # (nodes, 4) least x, least y, greatest x, greatest y in the node's plane

    def __len__(self) -> int:
        return len(self.boxes)

    def frame_counts(self) -> np.ndarray:
        return np.bincount(self.of_frame + 1, minlength=len(self) + 1)[1:]

    def middle_frames(self) -> np.ndarray:
        """The frame in the middle of each node."""
        counts, order = self.frame_counts(), np.argsort(self.of_frame, kind="stable")
        ends = (self.of_frame < 0).sum() + np.cumsum(counts)
        return order[ends - counts // 2 - 1]


@dataclass(frozen=True, eq=False)
class Links:
    """Measured relations between pairs of nodes, each as a few points that both nodes show."""

    pairs: np.ndarray  # (links, 2) nodes
    ties: np.ndarray  # (links, 2, ties, 2): the points in the first node's plane, then the second's
    error: np.ndarray  # (links,) standard deviation of a tie, in units of the first node's plane

    def __len__(self) -> int:
        return len(self.pairs)

    def take(self, which: np.ndarray) -> Self:
        return type(self)(self.pairs[which], self.ties[which], self.error[which])

    @classmethod
    def joined(cls, parts: Iterable["Links"]) -> Self:
        """All the links of `parts`, which have the same number of ties each."""
        filled = [part for part in parts if len(part)]
        if not filled:
            return cls(np.empty((0, 2), int), np.empty((0, 2, 0, 2)), np.empty(0))
        columns = zip(*((part.pairs, part.ties, part.error) for part in filled), strict=True)
        return cls(*map(np.concatenate, columns))
