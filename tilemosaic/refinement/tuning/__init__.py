"""Choosing the parameters from the data, once for the whole mosaic."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilemosaic.fusion.sums import Cell
from tilemosaic.refinement.parameters import Method, Parameters
from tilemosaic.refinement.spectra import footprints
from tilemosaic.refinement.tuning.attraction import with_labels, with_least_error
from tilemosaic.refinement.tuning.evidence import Evidence
from tilemosaic.refinement.tuning.noise import with_noise
from tilemosaic.refinement.tuning.patches import Patch
from tilemosaic.refinement.tuning.psf import with_plausible_psf, with_widest_psf

SIDES = 64, 128, 256  # that a block can have; the last is too large to be measured in a window
BLOCK_SAMPLES = 14  # the least that a block should be wide


def choose_parameters(
    method: Method, evidence: Evidence, *, psf: float | None = None, aperture: float = 0.0
) -> Parameters:
    """Measure the noise and the sharpness, and set `method` up for them.

    If the evidence shows nothing, the mosaic is left unrefined. The PSF is a Gaussian with the
    sigma `psf` on a box as wide as `aperture`, both in samples; if `psf` is None, it comes from
    the sensor and the data.
    """
    patches, traits = evidence.patches, evidence.traits
    if method == "none" or not patches:
        return Parameters()
    side = _block_side(patches)
    parameters = Parameters(
        method,
        side=min(side, SIDES[-2]),
        # More rounds would begin to take speckle for edges, and the more so if it lasts.
        rounds=3 - traits.acoustic - traits.lasting,
        speckled=traits.acoustic,
        wariness=3 if traits.lasting else 2,  # its spectrum is known less well
        bell=tuple(traits.bell),
        aliasing=traits.aliasing,
        stillness=traits.stillness,
    )
    if psf is None:
        parameters = with_noise(with_widest_psf(parameters, traits), patches, traits)
        parameters = with_plausible_psf(parameters, patches, traits)
    else:
        psf /= traits.grain
        # Along an axis on which fusion merges samples, it is a pixel's blur that is left.
        kept_psf = psf if traits.merged else 0.0
        parameters = replace(parameters, psf=psf, aperture=aperture, kept_psf=kept_psf)
        parameters = with_noise(parameters, patches, traits)
    if method == "denoise":
        return with_least_error(parameters, patches)
    if method == "discrete":
        return with_labels(parameters, patches, eight_bit=traits.eight_bit)
    return replace(parameters, side=side, non_negative=traits.non_negative)


def _block_side(patches: Sequence[Patch]) -> int:
    cells = np.sum([patch.sums.cells.sum(axis=(1, 2), dtype=float) for patch in patches], axis=0)
    (footprint,) = footprints(cells[None, Cell.SPREAD_XX :] / cells[Cell.WEIGHT])
    return next((side for side in SIDES if side >= BLOCK_SAMPLES * footprint.length), SIDES[-1])
