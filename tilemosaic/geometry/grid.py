"""The mosaic's pixels: an endless lattice fixed to the map, and the part of it that is stored."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

ALIGNMENT = 16  # tiles start and end on multiples of this many pixels


class Window(NamedTuple):
    """A rectangle of lattice pixels. A tile is the window of one stored chunk."""

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def around(cls, points: np.ndarray) -> "Window":
        """The smallest aligned window that holds lattice points (..., 2), given as x, y."""
        flat = points.reshape(-1, 2)
        left, top = (int(low) * ALIGNMENT for low in np.ceil(flat.min(axis=0)) // ALIGNMENT)
        right, bottom = ((int(high) + 1) * ALIGNMENT for high in flat.max(axis=0) // ALIGNMENT)
        return cls(top, left, max(bottom - top, ALIGNMENT), max(right - left, ALIGNMENT))

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    def padded(self, halo: int) -> "Window":
        return Window(
            self.top - halo, self.left - halo, self.height + 2 * halo, self.width + 2 * halo
        )

    def overlap(self, other: "Window") -> "Window":
        """The pixels in both windows; its height or width is 0 if there are none."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Window(top, left, max(bottom - top, 0), max(right - left, 0))

    def union(self, other: "Window") -> "Window":
        top, left = min(self.top, other.top), min(self.left, other.left)
        bottom, right = max(self.bottom, other.bottom), max(self.right, other.right)
        return Window(top, left, bottom - top, right - left)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The rows and columns of this window in an array that covers `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.height), slice(left, left + self.width)

    def coarser(self, factor: int) -> "Window":
        """The same area, in pixels `factor` times as large."""
        top, left = self.top // factor, self.left // factor
        return Window(top, left, -(-self.bottom // factor) - top, -(-self.right // factor) - left)


@dataclass(frozen=True)
class Lattice:
    """Square pixels without end. Pixel (0, 0) has its corner at the map's origin.

    In a map of pixels, that origin is the outer corner of frame pixel (0, 0).
    """

    pixel: float  # the side of a pixel, in map units
    metric: bool  # y falls with the row, and does not rise

    @property
    def to_map(self) -> np.ndarray:
        """The matrix from lattice (column, row) to the map."""
        size = self.pixel
        if self.metric:
            return np.array([[size, 0, size / 2], [0, -size, -size / 2], [0, 0, 1]])
        return np.array([[size, 0, (size - 1) / 2], [0, size, (size - 1) / 2], [0, 0, 1]])

    @property
    def from_map(self) -> np.ndarray:
        return np.linalg.inv(self.to_map)

    def centres(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The map's x of each column, and its y of each row."""
        (across, _, x), (_, down, y), _ = self.to_map
        columns, rows = np.arange(window.left, window.right), np.arange(window.top, window.bottom)
        return x + across * columns, y + down * rows


@dataclass(frozen=True)
class Tiling:
    """A window, cut into tiles from its top left corner."""

    window: Window
    tile: int

    def tile_at(self, row: int, column: int) -> Window:
        """Tiles are whole, even where they reach past the bottom or the right of the window."""
        top, left = self.window.top + row * self.tile, self.window.left + column * self.tile
        return Window(top, left, self.tile, self.tile)

    def index_of(self, tile: Window) -> tuple[int, int]:
        top, left = tile.top - self.window.top, tile.left - self.window.left
        return top // self.tile, left // self.tile

    def tiles_in(self, window: Window) -> list[Window]:
        """The tiles that meet a window."""
        inside = window.overlap(self.window)
        if not inside.height or not inside.width:
            return []
        top, left = self.index_of(inside)
        bottom, right = self.index_of(Window(inside.bottom - 1, inside.right - 1, 1, 1))
        return [self.tile_at(r, c) for r in range(top, bottom + 1) for c in range(left, right + 1)]

    def grown(self, window: Window) -> Self:
        """A tiling that also holds `window`, and whose tiles include all of this one's."""
        both = self.window.union(window)
        return replace(self, window=both.union(self.tile_at(*self.index_of(both))))


@dataclass(frozen=True)
class Grid(Tiling):
    """The stored part of a lattice."""

    lattice: Lattice
