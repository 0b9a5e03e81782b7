"""Choosing the parameters from the data, once for the whole mosaic."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilemosaic.fusion.accumulation import View, prepare
from tilemosaic.fusion.sums import Cell
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.refinement.attraction import with_labels, with_least_error
from tilemosaic.refinement.noise import with_noise
from tilemosaic.refinement.parameters import Method, Parameters
from tilemosaic.refinement.patches import Patch
from tilemosaic.refinement.psf import with_plausible_psf, with_widest_psf
from tilemosaic.refinement.sampling import with_sampling
from tilemosaic.refinement.spectra import footprints

SAMPLE_SIDE = 192  # of each sample window, in pixels
SAMPLE_WINDOWS = 4
SIDES = 64, 128, 256  # that a block can have; the last is too large to be measured in a window
DENOISE_EFFORT = 8  # its beta suits only stacks about as deep as those it was chosen on
BLOCK_SAMPLES = 14  # the least that a block should be wide


def choose_parameters(
    method: Method,
    sample: Sequence[tuple[Window, Sequence[View]]],
    *,
    blend: Blend,
    sensor: Sensor,
    psf: float | None = None,
    aperture: float = 0.0,
) -> Parameters:
    """Measure the sampling, the noise and the sharpness, and set `method` up for them.

    `sample` pairs well-covered, aligned windows of one size with the views that touch them, of
    which only a few are read. If they show nothing, the mosaic is left unrefined. The PSF is a
    Gaussian with the sigma `psf` on a box as wide as `aperture`, both in samples; if `psf` is None,
    it comes from the sensor and the data.
    """
    if method == "none":
        return Parameters()
    effort = DENOISE_EFFORT if method == "denoise" else 1
    patches = [Patch.fuse(window, views, blend, sensor, effort) for window, views in sample]
    patches = [patch for patch in patches if patch.sums.weight.any()]
    if not patches:
        return Parameters()
    side = _block_side(patches)
    # A third round would begin to take speckle for edges.
    parameters = Parameters(method, side=min(side, SIDES[-2]), rounds=2 if sensor.acoustic else 3)
    parameters = with_sampling(parameters, patches, blend)
    if psf is None:
        parameters = with_noise(with_widest_psf(parameters, sensor), patches, sensor, blend)
        parameters = with_plausible_psf(parameters, patches, sensor)
    else:
        # Along an axis on which fusion merges samples, it is a pixel's blur that is left.
        kept_psf = psf if _merges(patches[0].views[0], blend) else 0.0
        parameters = replace(parameters, psf=psf, aperture=aperture, kept_psf=kept_psf)
        parameters = with_noise(parameters, patches, sensor, blend)
    if method == "denoise":
        return with_least_error(parameters, patches)
    if method == "discrete":
        return with_labels(parameters, patches)
    samples = (view.frame.samples for patch in patches for view in patch.views)
    non_negative = not sensor.decibels and not any((each < 0).any() for each in samples)
    return replace(parameters, side=side, non_negative=non_negative)


def _merges(view: View, blend: Blend) -> bool:
    rows, columns = prepare(view, blend).samples.shape[1:3]
    return (rows - 2, columns - 2) != view.frame.sensor.shape


def _block_side(patches: Sequence[Patch]) -> int:
    cells = np.sum([patch.sums.cells.sum(axis=(1, 2), dtype=float) for patch in patches], axis=0)
    (footprint,) = footprints(cells[None, Cell.SPREAD_XX :] / cells[Cell.WEIGHT])
    return next((side for side in SIDES if side >= BLOCK_SAMPLES * footprint.length), SIDES[-1])
