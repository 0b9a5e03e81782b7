"""The sample windows, fused from a bounded number of their frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft

from tilemosaic.fusion.accumulation import Accumulator, View, accumulate
from tilemosaic.fusion.sums import Sums
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.refinement.blocks import Blocks, find_blocks
from tilemosaic.refinement.colour import to_components

MOST_VIEWS, LEAST_VIEWS = 32, 4  # that are read for a window
MOST_VALUES = 2**21  # in those views, unless they are the least number


@dataclass(frozen=True, eq=False)
class Patch:
    """One sample window."""

    window: Window
    views: list[View]
    sums: Sums
    halves: tuple[Sums, Sums]  # of every other view

    @classmethod
    def fuse(
        cls, window: Window, views: Sequence[View], blend: Blend, sensor: Sensor, effort: int
    ) -> Self:
        """Read a bounded number of the views, which `effort` multiplies."""
        affordable = MOST_VALUES // (sensor.shape[0] * sensor.shape[1] * sensor.bands)
        count = min(effort * min(max(affordable, LEAST_VIEWS), MOST_VIEWS), len(views))
        # The first and the last views often only graze the window.
        chosen = [views[(2 * k + 1) * len(views) // (2 * count)] for k in range(count)]
        even, odd = (accumulate([window], chosen[k::2], blend, sensor.bands)[0] for k in range(2))
        both = Accumulator.empty(window, sensor.bands)
        both.merge(even)
        both.merge(odd)
        return cls(window, chosen, both.finish(blend), (even.finish(blend), odd.finish(blend)))


def fullest_blocks(sums: Sums, side: int) -> Blocks:
    """The blocks that are best covered, on a grid that fits the window wherever that lies."""
    blocks = find_blocks(sums, Window(0, 0, *sums.weight.shape), side)
    return blocks[blocks.cover >= 0.95 * blocks.cover.max(initial=0)]


def power_in(blocks: Blocks, picture: np.ndarray) -> np.ndarray:
    """The periodograms (component, block, row, column) of a picture."""
    return blocks.periodogram(fft.rfft2(blocks.cut(to_components(picture)).swapaxes(0, 1)))


def ring_sums(stack: np.ndarray, ring: np.ndarray, rings: int) -> np.ndarray:
    """Sum (block, row, column) to (block, ring). `ring` is what np.digitize makes of the edges."""
    bins = ring + (rings + 2) * np.arange(len(stack))[:, None, None]
    sums = np.bincount(bins.ravel(), stack.ravel(), (rings + 2) * len(stack))
    return sums.reshape(len(stack), -1)[:, 1:-1]
