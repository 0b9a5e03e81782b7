"""Half-overlapping square blocks, within each of which the blur and the noise count as even.

Blocks are fixed to the lattice and never see each other, so any tiling gives the same result.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.sums import CELL, Cell, Sums
from tilemosaic.geometry.grid import Window
from tilemosaic.refinement.holes import filled

BATCH_PIXELS = 2**18  # enough that threads seldom wait for the GIL between calls
TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Blocks:
    """Blocks that hold seen pixels. Every array has a row for each block."""

    side: int
    corners: np.ndarray  # top and left, in the window's own pixels; may lie outside it
    cover: np.ndarray  # the share of the tapered block that was seen
    share: np.ndarray  # a pixel's noise variance over a sample's
    scatter: np.ndarray  # the variance of samples about their pixel's mean; NaN if unknown
    spread: np.ndarray  # xx, xy and yy of a sample's squared size in pixels

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Blocks":
        arrays = self.corners, self.cover, self.share, self.scatter, self.spread
        return Blocks(self.side, *(array[chosen] for array in arrays))

    def meeting(self, part: Window) -> "Blocks":
        reach = self.corners + self.side > (part.top, part.left)
        return self[(reach & (self.corners < (part.bottom, part.right))).all(axis=1)]

    def batches(self) -> Iterator["Blocks"]:
        count = max(BATCH_PIXELS // self.side**2, 1)
        return (self[first : first + count] for first in range(0, len(self), count))

    def cut(self, picture: np.ndarray) -> np.ndarray:
        """The blocks (block, band, row, column) of a picture, less their means, and tapered."""
        stack = np.full((len(self), len(picture), self.side, self.side), np.nan, np.float32)
        _copy_or_add(np.ascontiguousarray(picture, np.float32), self.corners, stack, False)
        if (holed := np.isnan(stack[:, 0].sum(axis=(1, 2)))).any():
            stack[holed] = filled(stack[holed])
        stack -= stack.mean(axis=(2, 3), keepdims=True)
        return stack * taper(self.side)

    def periodogram(self, spectrum: np.ndarray) -> np.ndarray:
        """The power in the FFT of cut blocks, scaled so that white noise gives its variance."""
        return (spectrum.real**2 + spectrum.imag**2) * each(4 / self.side**2 / self.cover)

    def add(self, stack: np.ndarray, picture: np.ndarray) -> None:
        """Blend changes to the blocks into a picture."""
        _copy_or_add(picture, self.corners, stack * taper(self.side), True)


def find_blocks(sums: Sums, window: Window, side: int) -> Blocks:
    """The blocks that meet the seen pixels of a window."""
    seen, share = cell_shares(sums)
    weight, freedom = sums.cells[Cell.WEIGHT], sums.cells[Cell.FREEDOM]
    # Dividing by the weight gives each seen pixel the same say, however faintly it was seen.
    say = seen / np.maximum(weight, TINY, dtype=float)
    planes = seen, seen * share, say * sums.cells[Cell.SCATTER], say * freedom
    pooled, origin = _pool(np.array([*planes, *(say * sums.cells[Cell.SPREAD_XX :])]), window, side)
    rows, columns = np.nonzero(pooled[0])
    cover, shares, scatter, freedoms, *spread = pooled[:, rows, columns]
    return Blocks(
        side,
        corners=np.stack([rows, columns], axis=1) * (side // 2) + origin,
        cover=cover,
        share=shares / cover,
        scatter=scatter / np.where(freedoms > cover / 100, freedoms, np.nan),
        spread=np.transpose(spread / cover),
    )


def cell_shares(sums: Sums) -> tuple[np.ndarray, np.ndarray]:
    """For each cell: how much of it was seen, and its pixels' noise variance over a sample's."""
    size = sums.cells.shape[:0:-1]
    seen, squares = (
        cv2.resize(plane, size, interpolation=cv2.INTER_AREA).astype(float)
        for plane in ((sums.weight > 0).astype(np.float32), np.square(sums.weight))
    )
    share = sums.cells[Cell.SQUARED_WEIGHT] / np.maximum(CELL**2 * squares, TINY)
    return seen, np.where(squares > TINY, np.minimum(share, 1), 1)


def each(values: np.ndarray) -> np.ndarray:
    """One value for each block, shaped to broadcast over the block."""
    return values.astype(np.float32)[:, None, None]


@lru_cache(maxsize=8)
def taper(side: int) -> np.ndarray:
    """A block's window. It is applied twice, and the squares of overlapping ones add up to 1."""
    ramp = np.sin(np.pi * (np.arange(side) + 0.5) / side)
    return np.outer(ramp, ramp).astype(np.float32)


def _pool(cells: np.ndarray, window: Window, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The tapered mean of the cells (plane, row, column) in each block, and the first's corner."""
    stride, count = side // 2, side // CELL
    before = np.array([window.top, window.left]) % stride + stride
    after = -np.array([window.bottom, window.right]) % stride + stride
    pooled = np.pad(cells, [(0, 0), *np.transpose([before, after]) // CELL])
    weights = np.sin(np.pi * (np.arange(count) + 0.5) / count) ** 2 * 2 / count
    for _ in range(2):
        reach = pooled.shape[1] - count + 1
        parts = (w * pooled[:, k : k + reach : count // 2] for k, w in enumerate(weights))
        pooled = np.swapaxes(sum(parts, np.zeros(1)), 1, 2)
    return pooled, -before


@compiled
def _copy_or_add(picture: np.ndarray, corners: np.ndarray, stack: np.ndarray, add: bool) -> None:
    """Copy from a picture into blocks, or add from the blocks to the picture, where they meet."""
    bands, height, width = picture.shape
    side = stack.shape[2]
    for block in range(len(stack)):
        top, left = corners[block, 0], corners[block, 1]
        first, last = max(-left, 0), min(width - left, side)
        for band in range(bands):
            for row in range(max(-top, 0), min(height - top, side)):
                inside = stack[block, band, row, first:last]
                outside = picture[band, top + row, left + first :]
                for i in range(len(inside) if add else 0):
                    outside[i] += inside[i]
                for i in range(0 if add else len(inside)):
                    inside[i] = outside[i]
