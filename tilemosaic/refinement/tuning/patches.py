"""Measuring spectra in the sample windows."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from tilemosaic.fusion.sums import Sums
from tilemosaic.geometry.grid import Window
from tilemosaic.refinement.blocks import Blocks, find_blocks
from tilemosaic.refinement.colour import to_components


class Patch(NamedTuple):
    """One sample window: the sums of some of its views, and of two halves of those."""

    window: Window
    sums: Sums
    first_half: Sums
    second_half: Sums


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
