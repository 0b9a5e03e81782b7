"""Match the second mosaic's brightness to the first: one gain, and an offset that varies slowly."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.output.comparison.alignment import Aligned, Alignment
from tilemosaic.output.comparison.fields import Field, on_pixels, running_median
from tilemosaic.output.comparison.matching import Mapper
from tilemosaic.output.cutout import Cutout

COARSER = 4  # the level at which it is measured: there, contrast is the scene's and not noise
CELL = 16  # pixels of that level
NEIGHBOURHOOD = 121  # cells. A change that fills over half of so many is taken for lighting.
GROUND = 49  # cells: more than twice the largest shadow that is to be told from the ground


@dataclass(frozen=True, eq=False)
class Brightness:
    gain: np.ndarray  # for each band
    offset: np.ndarray
    local: Field  # the offset's departures from that
    ground: Field  # the usual brightness around a spot, where the brighter of the two counts
    area: float  # that both mosaics saw, in the first map's units squared

    @classmethod
    def of(cls, before: Cutout, after: Cutout, alignment: Alignment, mapper: Mapper) -> Self | None:
        """None if they have no ground in common."""
        level = before.coarser(COARSER)
        found = mapper(
            partial(_cells_in, level, Aligned.of(after, level, alignment)), level.occupied
        )
        places, means, spreads = (np.concatenate(parts) for parts in zip(*found, strict=True))
        if not len(places):
            return None
        texture = spreads.prod(axis=1).sum(axis=-1)
        ours, theirs = spreads[texture >= np.median(texture)].swapaxes(0, 1)
        gain = np.median(
            np.divide(ours, theirs, np.ones_like(ours), where=ours * theirs > 0), axis=0
        )
        points, side = level.to_map(places), CELL * level.step[0]
        offsets = running_median(points, means[:, 0] - gain * means[:, 1], NEIGHBOURHOOD)
        offset = np.median(offsets, axis=0)
        local = Field(points, offsets - offset, 1.5 * side)
        brighter = np.maximum(means[:, 0], gain * means[:, 1] + offsets).mean(axis=1, keepdims=True)
        ground = Field(points, running_median(points, brighter, GROUND), side, doubt=1e-9)
        return cls(gain, offset, local, ground, len(points) * side**2)

    def matched(self, after: np.ndarray, target: Cutout, window: Window) -> np.ndarray:
        offset = on_pixels(lambda points: self.offset + self.local(points), target, window)
        return (self.gain[:, None, None] * after + offset).astype(np.float32)


def _cells_in(before: Cutout, after: Aligned, block: Window) -> tuple[np.ndarray, ...]:
    """Of the cells that both saw: their middles, and their means and spreads (cells, 2, bands)."""
    cells = block.coarser(CELL)
    window = Window(*(CELL * term for term in cells))
    both = np.stack([before.read(window), after.read(window)])
    both[..., np.isnan(both).any(axis=(0, 1))] = np.nan
    both = both.reshape(2, -1, cells.height, CELL, cells.width, CELL).transpose(2, 4, 0, 1, 3, 5)
    rows, columns = np.nonzero(np.isfinite(both[:, :, 0, 0]).mean(axis=(2, 3)) > 0.5)
    middles = (np.column_stack([columns + cells.left, rows + cells.top]) + 0.5) * CELL
    values = both[rows, columns]
    return middles, np.nanmean(values, axis=(3, 4)), np.nanstd(values, axis=(3, 4))
