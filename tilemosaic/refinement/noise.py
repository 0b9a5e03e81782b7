"""The noise of one sample, measured in the sample windows.

Two halves of the frames show the same scene, so their difference is noise: of any colour, and with
what bad registration and parallax add. Without two halves, the quietest frequencies bound it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import fft

from tilemosaic.fusion.sums import CELL, Sums
from tilemosaic.geometry.grid import Window
from tilemosaic.refinement.blocks import Blocks, cell_shares, find_blocks
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.refine import divide
from tilemosaic.refinement.spectra import NOISE_KNOTS, NOISE_LEAK, stacked_spectra
from tilemosaic.refinement.wiener import alias_power

QUIET_SHARE = 0.05  # of the frequencies
LEAST_OVERLAP = 0.1  # of the halves, in a block, for their difference to be measured there


class Patch(NamedTuple):
    """The sums of a sample window: of all its frames, and of every other one."""

    window: Window
    sums: Sums
    halves: tuple[Sums, Sums]


def noise_between_halves(patches: Sequence[Patch], parameters: Parameters) -> np.ndarray | None:
    """The variance (component, knot) at `NOISE_KNOTS`, or None if the halves hardly overlap."""
    tables = [table for patch in patches for table in _differences(patch, parameters)]
    if not tables:
        return None
    # The median passes over the few blocks that hold something that moves.
    table = np.ma.median(np.ma.masked_invalid(tables), axis=0)
    known = ~np.ma.getmaskarray(table)[0]
    if not known.any():
        return None
    return np.array([np.interp(NOISE_KNOTS, NOISE_KNOTS[known], row[known]) for row in table])


def noise_ceilings(patches: Sequence[Patch], parameters: Parameters) -> np.ndarray:
    """The variance (block, component) if the quietest frequencies held nothing but noise."""
    return np.concatenate([_quietest(patch, parameters) for patch in patches])


def typical_scatter(patches: Sequence[Patch], side: int) -> float:
    scatter = np.concatenate(
        [_fullest(patch.sums, patch.window, side).scatter for patch in patches]
    )
    return float(np.nanmedian(scatter)) if np.isfinite(scatter).any() else 0.0


def _fullest(sums: Sums, window: Window, side: int) -> Blocks:
    """The blocks that are best covered, on a grid that fits the window wherever that lies."""
    blocks = find_blocks(sums, window._replace(top=0, left=0), side)
    return blocks[blocks.cover >= 0.95 * blocks.cover.max(initial=0)]


def _differences(patch: Patch, parameters: Parameters) -> np.ndarray:
    """A table for each block; NaN at knots that the block's frequencies do not reach."""
    even, odd = patch.halves
    share = (cell_shares(even)[1] + cell_shares(odd)[1]).repeat(CELL, axis=0).repeat(CELL, axis=1)
    difference = (divide(even) - divide(odd)) / np.sqrt(share, dtype=np.float32)
    both = replace(patch.sums, weight=patch.sums.weight * np.isfinite(difference[0]))
    blocks = _fullest(both, patch.window, parameters.side)
    blocks = blocks[blocks.cover > LEAST_OVERLAP]
    if not len(blocks):
        return np.empty(0)
    spectra = stacked_spectra(blocks.spread, parameters)
    edges = np.convolve([0, *NOISE_KNOTS, 0.7], [0.5, 0.5], "valid")
    rings = (
        np.digitize(spectra.radius, edges)[:, None]
        == 1 + np.arange(len(NOISE_KNOTS))[:, None, None]
    )
    power = _power(blocks, difference)
    expected = np.einsum("bkyx,byx->bk", rings, spectra.noise)[:, None]
    return np.einsum("bkyx,bcyx->bck", rings, power) / np.where(expected > 0, expected, np.nan)


def _quietest(patch: Patch, parameters: Parameters) -> np.ndarray:
    blocks = _fullest(patch.sums, patch.window, parameters.side)
    spectra = stacked_spectra(blocks.spread, parameters)
    scene = (
        spectra.transfer**2 * spectra.scene
        + spectra.doubt
        + alias_power(blocks, spectra, parameters)
    )
    # Where the bell has shut out the noise itself, there is nothing to measure.
    usable = spectra.noise > 5 * NOISE_LEAK * spectra.noise[:, :1, :1]
    loudness = np.where(usable, scene / spectra.noise, np.inf).reshape(len(blocks), -1)
    count = int(QUIET_SHARE * usable[0].sum()) + 1
    quiet = usable & (loudness <= np.partition(loudness, count)[:, count, None]).reshape(
        usable.shape
    )
    power = np.einsum("byx,bcyx->bc", quiet, _power(blocks, divide(patch.sums)))
    return power / (blocks.share * (quiet * spectra.noise).sum(axis=(1, 2)))[:, None]


def _power(blocks: Blocks, picture: np.ndarray) -> np.ndarray:
    """The periodograms (block, component, row, column)."""
    return blocks.periodogram(fft.rfft2(blocks.components(picture)).swapaxes(0, 1)).swapaxes(0, 1)
