"""A rectangle of one layer, at any pixel size, read block by block where there is data."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from tilemosaic.geometry.grid import Tiling, Window
from tilemosaic.output.sheets import Sheet
from tilemosaic.store.layer import Layer, write_tiles

Box = tuple[float, float, float, float]  # the least x and y, and the greatest, on the map
Parts = Iterable[tuple[np.ndarray, Window]]  # the values of tiles, each with its tile

BLOCK = 512
SLACK = 1e-4  # of a pixel: edges that are this close are the same edge


@dataclass(frozen=True, eq=False)
class Cutout:
    """Each pixel is the mean of the data that it covers, and NaN if it covers none."""

    sheets: tuple[Sheet, ...]  # the layer and its overviews, finest first
    corner: tuple[float, float]  # the map's x and y at the outer corner of the first pixel
    step: tuple[float, float]  # in x from column to column, and in y from row to row
    shape: tuple[int, int]
    hidden: tuple[Box, ...] = ()  # parts of the map that are left blank

    @classmethod
    def whole(cls, sheets: tuple[Sheet, ...]) -> Self:
        (across, _, x), (_, down, y), _ = sheets[0].layer.to_map.tolist()
        window = sheets[0].layer.tiling.window
        corner = x + across * (window.left - 0.5), y + down * (window.top - 0.5)
        return cls(sheets, corner, (across, down), window.shape)

    @property
    def bands(self) -> int:
        return self.sheets[0].layer.bands

    @property
    def window(self) -> Window:
        return Window(0, 0, *self.shape)

    @property
    def box(self) -> Box:
        ends = np.array([self.corner, self.corner + np.multiply(self.step, self.shape[::-1])])
        return tuple(np.sort(ends, axis=0).ravel().tolist())

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The map's x of each column, and its y of each row."""
        (x, y), (across, down), (rows, columns) = self.corner, self.step, self.shape
        return x + across * (np.arange(columns) + 0.5), y + down * (np.arange(rows) + 0.5)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Map positions (..., 2) as columns and rows, counted from the outer corner."""
        return (points - self.corner) / self.step

    def to_map(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `to_pixels`."""
        return self.corner + pixels * np.array(self.step)

    def window_of(self, box: Box) -> Window:
        """The pixels that a part of the map touches, even beyond the cutout."""
        low, high = np.sort(self.to_pixels(np.reshape(box, (2, 2))), axis=0)
        left, top = (math.floor(edge + SLACK) for edge in low)
        right, bottom = (math.ceil(edge - SLACK) for edge in high)
        return Window(top, left, bottom - top, right - left)

    def cropped(self, window: Window) -> Self:
        (x, y), (across, down) = self.corner, self.step
        corner = x + across * window.left, y + down * window.top
        return replace(self, corner=corner, shape=window.shape)

    def without(self, boxes: Iterable[Box]) -> Self:
        return replace(self, hidden=(*self.hidden, *boxes))

    def coarser(self, factor: float) -> Self:
        """From the same corner, in pixels `factor` times as large."""
        rows, columns = (max(math.ceil(side / factor - SLACK), 1) for side in self.shape)
        step = self.step[0] * factor, self.step[1] * factor
        return replace(self, step=step, shape=(rows, columns))

    def resized(self, shape: tuple[int, int]) -> Self:
        """Exactly the same part of the map, in pixels that need not be square."""
        across, down = np.multiply(self.step, np.divide(self.shape, shape)[::-1]).tolist()
        return replace(self, step=(across, down), shape=shape)

    def fitted(self, side: int, pixels: float = math.inf) -> Self:
        """Coarser by the least whole factor that keeps within a longest side and an area."""
        excess = max(max(self.shape) / side, math.sqrt(math.prod(self.shape) / pixels))
        return self.coarser(math.ceil(excess))

    def pyramid(self) -> list[Self]:
        """This cutout, then each half of the one before, down to one block."""
        halvings = ((max(self.shape) - 1) // BLOCK).bit_length()
        return [self.coarser(2**level) for level in range(halvings + 1)]

    @cached_property
    def sheet(self) -> Sheet:
        """The coarsest that loses no detail."""
        pixel = min(map(abs, self.step)) * (1 + SLACK)
        return [self.sheets[0], *(sheet for sheet in self.sheets if sheet.pixel <= pixel)][-1]

    @cached_property
    def occupied(self) -> dict[Window, list[Window]]:
        """The blocks that may hold data, row by row, each with the tiles that reach it."""
        blocks, tiles_of = Tiling(self.window, BLOCK), defaultdict(list)
        for tile in self.sheet.tiles:
            for block in blocks.tiles_in(self._reach(tile)):
                tiles_of[block.overlap(self.window)].append(tile)
        return dict(sorted(tiles_of.items()))

    def blocks(self) -> Iterator[tuple[Window, np.ndarray]]:
        """The blocks that hold data, with their values (bands, rows, columns)."""
        for block in self.occupied:
            values = self.read(block)
            if not np.isnan(values).all():
                yield block, values

    def read(self, window: Window) -> np.ndarray:
        """The values (bands, rows, columns) of any window."""
        parts = (
            (values, tile)
            for tile in self.tiles_under(window)
            if (values := self.sheet.read_tile(tile)) is not None
        )
        result = (self._copied if self._shares_pixels else self._averaged)(window, parts)
        for box in self.hidden:
            result[:, *self.window_of(box).overlap(window).within(window)] = np.nan
        return result

    def tiles_under(self, window: Window) -> list[Window]:
        """The occupied tiles of `sheet` that reach a window."""
        blocks = (
            block.overlap(self.window) for block in Tiling(self.window, BLOCK).tiles_in(window)
        )
        tiles = {tile for block in blocks for tile in self.occupied.get(block, ())}
        return [tile for tile in sorted(tiles) if min(self._reach(tile).overlap(window).shape)]

    @cached_property
    def _shares_pixels(self) -> bool:
        """Whether every pixel is one of the sheet's own, from one end to the other."""
        whole = self.sheet.layer.tiling.window
        ends = self.to_pixels(self._box_of(whole))
        expected = np.rint(ends[0]) + np.array([(0, 0), whole.shape[::-1]])
        return bool((abs(ends - expected) < SLACK).all())

    def _copied(self, window: Window, parts: Parts) -> np.ndarray:
        result = np.full((self.bands, *window.shape), np.nan, np.float32)
        for values, tile in parts:
            place = self._reach(tile)
            shared = place.overlap(window)
            result[:, *shared.within(window)] = values[:, *shared.within(place)]
        return result

    def _averaged(self, window: Window, parts: Parts) -> np.ndarray:
        sums = np.zeros((2, self.bands, *window.shape), np.float32)
        for values, tile in parts:
            part = self._reach(tile).overlap(window)
            sums[..., *part.within(window)] += self._pooled(values, tile, part)
        total, area = sums
        return total / np.where(area > 0, area, np.nan)

    def _box_of(self, tile: Window) -> np.ndarray:
        """The map's x and y at the outer corners of a tile's first and last pixels."""
        matrix = self.sheet.layer.to_map
        corners = np.array([(tile.left, tile.top), (tile.right, tile.bottom)]) - 0.5
        return corners * matrix.diagonal()[:2] + matrix[:2, 2]

    def _reach(self, tile: Window) -> Window:
        return self.window_of(tuple(self._box_of(tile).ravel()))

    def _pooled(self, values: np.ndarray, tile: Window, part: Window) -> np.ndarray:
        """The sum and the area of a tile's data within each pixel of `part`."""
        (left, top), (right, bottom) = self.to_pixels(self._box_of(tile))
        rows = (np.arange(part.top, part.bottom + 1) - top) * tile.height / (bottom - top)
        columns = (np.arange(part.left, part.right + 1) - left) * tile.width / (right - left)
        seen = np.isfinite(values)
        both = np.stack([np.where(seen, values, 0), seen])
        return _between(_between(both, rows).swapaxes(-1, -2), columns).swapaxes(-1, -2)


def fill_overviews(pyramid: list[Layer]) -> None:
    """Write each layer of a pyramid as the half of the one before."""
    for below, above in pairwise(pyramid):
        halved, tiling = Cutout.whole((Sheet(below),)).coarser(2), below.tiling
        parents = {(row // 2, column // 2) for row, column in map(tiling.index_of, below.stored())}
        for tile in (above.tiling.tile_at(*index) for index in sorted(parents)):
            write_tiles([(above, tile, halved.read(tile))])


def _between(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Sum the rows from each edge to the next; a row that an edge cuts is shared out."""
    whole = np.rint(edges)
    edges = np.where(abs(edges - whole) < SLACK, whole, edges).clip(0, values.shape[-2])
    cuts = np.union1d(edges, np.arange(math.ceil(edges[0]), edges[-1]))
    if len(cuts) < 2:
        return np.zeros_like(values, shape=(*values.shape[:-2], len(edges) - 1, values.shape[-1]))
    pieces = values[..., cuts[:-1].astype(int), :] * np.diff(cuts).astype(np.float32)[:, None]
    starts = np.searchsorted(cuts, edges)
    if (np.diff(starts) == 1).all():
        return pieces
    sums = np.add.reduceat(pieces, starts[:-1].clip(max=len(cuts) - 2), axis=-2)
    return sums * (np.diff(starts) > 0)[:, None]
