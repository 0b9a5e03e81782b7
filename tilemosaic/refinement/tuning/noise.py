"""The noise of one sample, measured in the sample windows.

Two halves of the frames show the same scene, so their difference is noise: of any colour, and with
what aliasing and bad registration add. Without two halves, the quietest frequencies bound it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilemosaic.fusion.sums import CELL, Cell
from tilemosaic.refinement.blocks import cell_shares
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.refine import divide
from tilemosaic.refinement.spectra import NOISE_KNOTS, stacked_spectra
from tilemosaic.refinement.tuning.evidence import Traits
from tilemosaic.refinement.tuning.patches import Patch, fullest_blocks, power_in, ring_sums
from tilemosaic.refinement.wiener import alias_power

RINGS = np.convolve([0, *NOISE_KNOTS, 2], [0.5, 0.5], "valid")  # the edges around the knots
LEAST_OVERLAP = 0.1  # of the halves, in a block, for their difference to be measured there
EVEN_SAMPLING = 0.5  # with less aliasing than this, half the frames alias far more than all do
QUIET_SHARE = 0.05  # of the frequencies
LONE_TRUST = 0.7  # how much of what looks like noise in a lone picture is taken to be noise
PARALLAX_TRUST = 0.2  # the same where the best view is to be shown, which should keep its grain


def with_noise(parameters: Parameters, patches: Sequence[Patch], traits: Traits) -> Parameters:
    """Fill in `noise`, `variance` and `scatter`."""
    if traits.parallax:  # parallax is no noise: each view is right
        brightness = _ceiling(patches, parameters, traits)[:1]  # the colours can stay as they are
        return _with_table(parameters, PARALLAX_TRUST * brightness)
    table = _between_halves(patches, parameters, traits.lasting)
    if table is None:
        table = _ceiling(patches, parameters, traits) * _lone_trust(parameters, traits)
    elif parameters.aliasing < EVEN_SAMPLING:
        table = np.minimum(table, _ceiling(patches, parameters, traits))
    # Coarse differences come from light and relief. Only speckle has grains of several samples.
    grain = np.searchsorted(NOISE_KNOTS, 0.2 if traits.acoustic else 0.5)
    table[:, :grain] = np.minimum(table[:, :grain], table[:, grain, None])
    scatter = np.concatenate([fullest_blocks(p.sums, parameters.side).scatter for p in patches])
    typical = float(np.nanmedian(scatter)) if np.isfinite(scatter).any() else 0.0
    return replace(_with_table(parameters, table), scatter=typical)


def _with_table(parameters: Parameters, table: np.ndarray) -> Parameters:
    variance = float(table[:, NOISE_KNOTS < 0.5].mean())
    return replace(parameters, noise=table.tolist(), variance=variance)


def _lone_trust(parameters: Parameters, traits: Traits) -> float:
    """Speckle is noise, but fine grain in a photograph may well be the scene's."""
    if traits.acoustic or not parameters.kept_psf:  # a PSF that was given is to be undone in full
        return 1
    on_the_lattice = parameters.bell[0] > 0.9
    return 0 if on_the_lattice else LONE_TRUST


def _between_halves(
    patches: Sequence[Patch], parameters: Parameters, lasting: bool
) -> np.ndarray | None:
    """The variance (component, knot), or None if the halves hardly overlap."""
    tables = [table for patch in patches for table in _differences(patch, parameters, lasting)]
    if not np.isfinite(tables).any():
        return None
    # The median passes over the few blocks that hold something that moves.
    table = np.ma.median(np.ma.masked_invalid(tables), axis=0)
    known = ~np.ma.getmaskarray(table)[0]
    return np.array([np.interp(NOISE_KNOTS, NOISE_KNOTS[known], row[known]) for row in table])


def _differences(patch: Patch, parameters: Parameters, lasting: bool) -> np.ndarray:
    """The variance (block, component, knot); NaN at knots that the lattice cannot hold."""
    even, odd = patch.first_half, patch.second_half
    share = _share_of_difference(patch, lasting).repeat(CELL, axis=0).repeat(CELL, axis=1)
    difference = (divide(even) - divide(odd)) / np.sqrt(share, dtype=np.float32)
    overlap = replace(patch.sums, weight=patch.sums.weight * np.isfinite(difference[0]))
    blocks = fullest_blocks(overlap, parameters.side)
    if not (blocks.cover > LEAST_OVERLAP).any():
        return np.empty(0)
    spectra = stacked_spectra(blocks.spread, parameters)
    ring = np.digitize(spectra.radius, RINGS)
    expected, *found = (
        ring_sums(power, ring, len(NOISE_KNOTS))
        for power in (spectra.noise, *power_in(blocks, difference))
    )
    return np.stack(found / np.where(expected > 0, expected, np.nan), axis=1)


def _share_of_difference(patch: Patch, lasting: bool) -> np.ndarray:
    """For each cell, the noise variance of the difference of the halves, over a sample's."""
    whole, first, second = (cell_shares(sums)[1] for sums in patch[1:])
    if not lasting:
        return first + second
    # What the halves have in common shows in the variance of the whole.
    one, other = (sums.cells[Cell.WEIGHT].astype(float) + 1e-30 for sums in patch[2:])
    part = np.clip(one / (one + other), 0.01, 0.99)
    common = (whole - part**2 * first - (1 - part) ** 2 * second) / (2 * part * (1 - part))
    return np.maximum(first + second - 2 * np.maximum(common, 0), 0.02 * (first + second))


def _ceiling(patches: Sequence[Patch], parameters: Parameters, traits: Traits) -> np.ndarray:
    """The variance (component, knot) if the quietest frequencies held nothing but noise."""
    ceilings = np.hstack([_quietest(patch, parameters) for patch in patches])
    # Speckle is everywhere; a camera's noise shows best where the scene is plain.
    ceiling = np.quantile(ceilings, 0.5 if traits.acoustic else 0.25, axis=1)
    return np.outer(ceiling, np.ones(len(NOISE_KNOTS)))


def _quietest(patch: Patch, parameters: Parameters) -> np.ndarray:
    """The variance (component, block) at the frequencies where the scene should be faintest."""
    blocks = fullest_blocks(patch.sums, parameters.side)
    spectra = stacked_spectra(blocks.spread, parameters)
    scene = spectra.signal + spectra.doubt + alias_power(blocks, spectra, parameters)
    usable = spectra.passes_noise
    loudness = np.where(usable, scene / spectra.noise, np.inf)
    count = int(QUIET_SHARE * usable[0].sum())
    limit = np.partition(loudness.reshape(len(blocks), -1), count)[:, count]
    quiet = usable & (loudness <= limit[:, None, None])
    power = (quiet * power_in(blocks, divide(patch.sums))).sum(axis=(2, 3))
    return power / (blocks.share * (quiet * spectra.noise).sum(axis=(1, 2)))
