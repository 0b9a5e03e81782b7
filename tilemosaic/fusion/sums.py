"""What accumulation hands to refinement."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from tilemosaic.geometry.grid import Window

CELL = 8  # slowly varying quantities are kept once for each square of this many pixels


class Cell(IntEnum):
    """The planes of `Sums.cells`. All are sums over a cell's pixels, so they pool by adding.

    A group of frames has the value v and the weight w in a pixel. Scatter is taken between groups,
    because that among one frame's samples is largely the scene's. It and the squared weight are
    scaled by `noise_kept`, so that they speak of single samples.
    """

    WEIGHT = 0  # of w
    SQUARED_WEIGHT = 1  # of w^2, times the group's `Role.covariance`
    SCATTER = 2  # of w (v - the pixel's mean)^2, averaged over the bands
    FREEDOM = 3  # what SCATTER would be if one sample had the variance 1
    # Of w times the squared size of the sample's cell on the lattice: J J', where J takes a step
    # of one sample to pixels. Over WEIGHT and times a blur's variance in samples, it is the PSF.
    SPREAD_XX = 4
    SPREAD_XY = 5
    SPREAD_YY = 6


@dataclass(frozen=True, eq=False)
class Sums:
    """The accumulators of one window, all float32. The window starts and ends on whole cells."""

    weight: np.ndarray  # (rows, columns); 0 where nothing was seen
    weighted_sum: np.ndarray  # (bands, rows, columns)
    cells: np.ndarray  # (len(Cell), rows / CELL, columns / CELL)
    # Of the ratio, like `weighted_sum`; NaN where nothing was seen. Refinement does without it.
    std_error: np.ndarray | None = None

    @classmethod
    def gathered(cls, window: Window, tiles: Mapping[Window, "Sums"]) -> Self:
        """A window's sums from those of the tiles that meet it, which may be cut short."""
        bands = len(next(iter(tiles.values())).weighted_sum)
        planes = np.zeros((1 + bands, *window.shape), np.float32)
        cells = np.zeros((len(Cell), *window.coarser(CELL).shape), np.float32)
        for tile, sums in tiles.items():
            own = Window(tile.top, tile.left, *sums.weight.shape)
            _paste(sums.weight, own, planes[0], window)
            _paste(sums.weighted_sum, own, planes[1:], window)
            _paste(sums.cells, own.coarser(CELL), cells, window.coarser(CELL))
        return cls(planes[0], planes[1:], cells)


def _paste(source: np.ndarray, own: Window, target: np.ndarray, window: Window) -> None:
    shared = own.overlap(window)
    target[..., *shared.within(window)] = source[..., *shared.within(own)]


def noise_kept(bell: tuple[float, float, float]) -> float:
    """The share of a sample's noise variance that is left in a typical pixel of its frame."""
    distance = np.linspace(0, 1, 65)
    near = (1 - distance) * np.polyval([*bell[::-1], 1], distance)
    return float((2 * np.square(near).sum() / np.square(near + near[::-1]).sum()) ** 2)
