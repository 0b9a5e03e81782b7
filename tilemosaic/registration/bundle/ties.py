"""Tie points: each is a pixel of one frame, its host, that was found again in other frames."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import project


@dataclass(frozen=True, eq=False)
class Ties:
    """Positions are in the frames' planes. Every frame hosts the same number of points."""

    points: np.ndarray  # (frames, points, 2)
    pairs: np.ndarray  # (pairs, 2) the host and the target, sorted
    seen: np.ndarray  # float32 (pairs, points, 2) in the target; NaN where not found
    whitening: np.ndarray  # float32 (pairs, points, 2, 2) turns a miss into standard deviations
    measured: np.ndarray  # (pairs,) false where the flat poses stand in for a match

    def __len__(self) -> int:
        return len(self.pairs)

    @cached_property
    def found(self) -> np.ndarray:
        return np.isfinite(self.seen[..., 0])

    @cached_property
    def starts(self) -> np.ndarray:
        """Where the pairs of each host begin, and where the last one's end."""
        return np.searchsorted(self.pairs[:, 0], np.arange(len(self.points) + 1))

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.pairs, self.seen, self.whitening, self.measured

    def take(self, which: np.ndarray) -> Self:
        """Some of the pairs, in their order."""
        return type(self)(self.points, *(column[which] for column in self._columns))

    def among(self, frames: np.ndarray) -> Self:
        """The ties among some frames, given in rising order, which are numbered anew."""
        kept = self.take(np.flatnonzero(np.isin(self.pairs, frames).all(axis=1)))
        return replace(kept, points=self.points[frames], pairs=np.searchsorted(frames, kept.pairs))

    def updated(self, newer: "Ties") -> Self:
        """With more pairs, which replace those that are here already."""
        columns = map(np.concatenate, zip(newer._columns, self._columns, strict=True))
        both = type(self)(self.points, *columns)
        return both.take(np.unique(both.pairs, axis=0, return_index=True)[1])

    def thinned(self, step: int) -> Self:
        """Every `step`-th point of each host."""
        points, seen, whitening = (
            np.ascontiguousarray(each[:, ::step])
            for each in (self.points, self.seen, self.whitening)
        )
        return type(self)(points, self.pairs, seen, whitening, self.measured)

    def medians(self, values: np.ndarray) -> np.ndarray:
        """Of values (pairs, points), each pair's median over the points that were found."""
        ranked = np.sort(np.where(self.found, values, np.inf), axis=1)
        return ranked[np.arange(len(self)), self.found.sum(axis=1) // 2]

    def errors_under(self, matrices: np.ndarray) -> np.ndarray:
        """The errors (pairs, points), in standard deviations, of a matrix from host to target."""
        misses = project(matrices, self.points[self.pairs[:, 0]]) - self.seen
        return np.linalg.norm(self.whitening @ misses[..., None], axis=(2, 3))
