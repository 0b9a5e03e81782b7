"""The height map: the surface that the frames show, where it is not flat."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Surface:
    """Heights at the knots of a square grid that is fixed to the map, and bilinear between them.

    Only knots near the track exist. Elsewhere the height is NaN, and nothing is drawn.
    """

    spacing: float  # between knots, in map units
    knots: np.ndarray  # (knots, 2) x and y in spacings, in the order of `knot_keys`
    height: np.ndarray  # (knots,) float32, towards the sensor, in map units
    seen: np.ndarray  # (knots,) false for those that only carry the surface past the frames' edges

    @classmethod
    def of(cls, spacing: float, knots: np.ndarray, height: np.ndarray, seen: np.ndarray) -> Self:
        """From knots in any order. Of a knot that is given twice, the first counts."""
        first = np.unique(knot_keys(knots), return_index=True)[1]
        rows = knots[first].astype(np.int32), height[first].astype(np.float32), seen[first]
        return cls(float(spacing), *rows)

    @cached_property
    def _keys(self) -> np.ndarray:
        return knot_keys(self.knots)

    def index_of(self, knots: np.ndarray) -> np.ndarray:
        """The positions of knots (..., 2); -1 for those that do not exist."""
        keys = knot_keys(knots)
        if not len(self.knots):
            return np.full(keys.shape, -1)
        index = np.searchsorted(self._keys, keys).clip(max=len(self.knots) - 1)
        return np.where(self._keys[index] == keys, index, -1)

    def corners(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions (..., 4) of the knots around map points (..., 2), and their shares."""
        cell, part = np.divmod(np.nan_to_num(points) / self.spacing, 1)
        shares = np.where(SQUARE, part[..., None, :], 1 - part[..., None, :]).prod(axis=-1)
        return self.index_of(cell[..., None, :] + SQUARE), shares

    def at(self, points: np.ndarray) -> np.ndarray:
        """The heights at map points (..., 2)."""
        index, shares = self.corners(points)
        return (self._heights(index) * shares).sum(axis=-1)

    def on_grid(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The float32 heights (y, x) on a grid. A point gets the same bits in any grid."""
        (columns, right), (rows, down) = (np.divmod(axis / self.spacing, 1) for axis in (x, y))
        across, along = (np.union1d(axis, axis + 1) for axis in (columns, rows))
        patch = self._heights(self.index_of(np.stack(np.meshgrid(across, along), axis=-1)))
        west, north = np.searchsorted(across, columns), np.searchsorted(along, rows)
        lines = patch[:, west] + np.diff(patch, axis=1)[:, west] * right.astype(np.float32)
        return lines[north] + np.diff(lines, axis=0)[north] * down.astype(np.float32)[:, None]

    def within(self, low: np.ndarray, high: np.ndarray) -> Self:
        """The part that gives the heights in a box, from its least to its greatest x and y."""
        first, last = np.floor(low / self.spacing), np.floor(high / self.spacing) + 1
        start = np.searchsorted(self._keys, knot_keys(first))
        stop = np.searchsorted(self._keys, knot_keys(last), "right")
        x = self.knots[start:stop, 0]
        rows = start + np.flatnonzero((x >= first[0]) & (x <= last[0]))
        return replace(self, knots=self.knots[rows], height=self.height[rows], seen=self.seen[rows])

    def under(self, earlier: "Surface") -> Self:
        """Joined to an earlier surface of the same spacing, whose seen heights stay as they are."""
        parts = (
            (earlier, earlier.seen),
            (self, self.seen),
            (earlier, ~earlier.seen),
            (self, ~self.seen),
        )
        columns = zip(*((s.knots[r], s.height[r], s.seen[r]) for s, r in parts), strict=True)
        return self.of(self.spacing, *map(np.concatenate, columns))

    def _heights(self, index: np.ndarray) -> np.ndarray:
        return self._padded[index]

    @cached_property
    def _padded(self) -> np.ndarray:
        return np.append(self.height, np.float32(np.nan))


SQUARE = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])


def knot_keys(knots: np.ndarray) -> np.ndarray:
    """One integer for each knot (..., 2), which sorts them by y and then by x."""
    whole = knots.astype(np.int64)
    return (whole[..., 1] << 32) + whole[..., 0]
