"""Choosing the parameters from the data, once for the whole mosaic."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tilemosaic.fusion.accumulation import Accumulator, View, accumulate
from tilemosaic.fusion.sums import Cell
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.sensor import Polar, Sensor
from tilemosaic.refinement import noise
from tilemosaic.refinement.icm import LABELS, denoise, potts_beta, samples_in
from tilemosaic.refinement.noise import Patch
from tilemosaic.refinement.parameters import Method, Parameters
from tilemosaic.refinement.refine import divide
from tilemosaic.refinement.sampling import probe_sampling

SAMPLE_SIDE = 192  # of each sample window, in pixels
SAMPLE_WINDOWS = 4
MOST_VIEWS, LEAST_VIEWS = 32, 4  # read for each window
MOST_VALUES = 2**22  # in the frames read for each window, if there are more than the least

# Both are on the narrow side, because too wide a PSF harms far more than too narrow a one.
LENS_PSF = 0.25  # in samples, on top of a pixel's own square
BEAM_PSF = 0.45
BLOCK_SAMPLES = 14  # the least that a block should be wide
EVEN_SAMPLING = 0.3  # with less aliasing than this, half the frames alias far more than all do
LONE_FRAME_TRUST = 0.  # how much of what looks like noise in a lone picture is taken for it

Sample = Sequence[tuple[Window, Sequence[View]]]


def choose_parameters(
    method: Method,
    sample: Sample,
    *,
    blend: Blend,
    sensor: Sensor,
    psf: float | None = None,
    aperture: float = 0.0,
) -> Parameters:
    """Measure the noise and the sampling, and set `method` up for them.

    `sample` pairs well-covered, aligned windows with the views that touch them, of which only a few
    are read. The PSF is a Gaussian with the sigma `psf` on a box as wide as `aperture`, both in
    samples; if `psf` is None, it comes from the sensor.
    """
    if method == "none":
        return Parameters()
    sample = [(window, _some(views, sensor)) for window, views in sample if len(views)]
    patches = [_fuse(window, views, blend, sensor) for window, views in sample]
    sample = [pair for pair, patch in zip(sample, patches, strict=True) if patch.sums.weight.any()]
    patches = [patch for patch in patches if patch.sums.weight.any()]
    if not patches:
        return Parameters()
    side = _block_side(patches)
    parameters = Parameters(method, side=min(side, 128), **probe_sampling(sample, blend)._asdict())
    if psf is not None:
        parameters = replace(parameters, psf=psf, aperture=aperture)
    elif isinstance(sensor, Polar):
        parameters = replace(parameters, psf=BEAM_PSF, kept_psf=BEAM_PSF)
    else:
        parameters = replace(parameters, psf=LENS_PSF, kept_psf=LENS_PSF, aperture=1.0)
    table = _noise_table(patches, parameters, sensor)
    scatter = noise.typical_scatter(patches, parameters.side)
    parameters = replace(
        parameters, side=side, noise=table.tolist(), scatter=scatter, variance=float(table.mean())
    )
    if method == "denoise":
        return _with_least_risk(parameters, patches, sample, blend)
    if method == "discrete":
        return _with_labels(parameters, patches, sample[0][1][0].frame)
    return parameters


def _some(views: Sequence[View], sensor: Sensor) -> list[View]:
    affordable = MOST_VALUES // (sensor.shape[0] * sensor.shape[1] * sensor.bands)
    count = min(max(affordable, LEAST_VIEWS), MOST_VIEWS, len(views))
    # The first and the last views often only graze the window.
    return [views[(2 * k + 1) * len(views) // (2 * count)] for k in range(count)]


def _fuse(window: Window, views: Sequence[View], blend: Blend, sensor: Sensor) -> Patch:
    even, odd = (accumulate([window], views[k::2], blend, sensor.bands)[0] for k in range(2))
    both = Accumulator.empty(window, sensor.bands)
    both.merge(even)
    both.merge(odd)
    return Patch(window, both.finish(blend), (even.finish(blend), odd.finish(blend)))


def _block_side(patches: Sequence[Patch]) -> int:
    cells = np.sum([patch.sums.cells.sum(axis=(1, 2), dtype=float) for patch in patches], axis=0)
    xx, xy, yy = cells[Cell.SPREAD_XX :] / cells[Cell.WEIGHT]
    length = np.sqrt((xx + yy) / 2 + np.hypot((xx - yy) / 2, xy))
    return next((side for side in (64, 128) if side >= BLOCK_SAMPLES * length), 256)


def _noise_table(patches: Sequence[Patch], parameters: Parameters, sensor: Sensor) -> np.ndarray:
    """`Parameters.noise`."""
    table = noise.noise_between_halves(patches, parameters)
    if table is not None and parameters.aliasing > EVEN_SAMPLING:
        return table
    # Speckle is everywhere; a camera's noise shows best where the scene is plain.
    ceilings = noise.noise_ceilings(patches, parameters)
    ceiling = np.quantile(ceilings, 0.5 if sensor.acoustic else 0.25, axis=0)[:, None]
    if table is not None:
        return np.minimum(table, ceiling)
    # The fine grain of a picture that is neither enlarged nor deblurred may well be the scene's.
    untouched = parameters.bell[0] > 0.9 and parameters.kept_psf and not sensor.acoustic
    return ceiling * np.full(len(noise.NOISE_KNOTS), LONE_FRAME_TRUST if untouched else 1)


def _with_least_risk(
    parameters: Parameters, patches: Sequence[Patch], sample: Sample, blend: Blend
) -> Parameters:
    """Choose beta and gamma by Stein's unbiased risk estimate (SURE).

    The probe is noise added to the frames themselves, so it is correlated as the real noise is.
    """
    rng, nudge = np.random.default_rng(0), 0.3 * parameters.variance**0.5
    if not nudge:
        return replace(parameters, beta=0.0)
    nudged = []
    for window, views in sample:
        views = [view._replace(frame=_nudged(view.frame, nudge, rng)) for view in views]
        nudged.append(
            divide(accumulate([window], views, blend, len(parameters.noise))[0].finish(blend))
        )
    moved = np.concatenate(nudged, axis=1)
    fused = np.concatenate([divide(patch.sums) for patch in patches], axis=1)
    samples = np.concatenate([samples_in(patch.sums) for patch in patches])
    pixel_variance = float(np.nanmean((moved - fused) ** 2)) / 0.3**2

    def candidate(strength: int, edge: int) -> Parameters:
        gamma = pixel_variance * 4.0**edge
        return replace(parameters, gamma=gamma, beta=2.0**strength * 4.0**edge)

    @cache
    def risk(point: tuple[int, int]) -> float:
        result = denoise(fused, samples, candidate(*point))
        response = denoise(moved, samples, candidate(*point)) - result
        return float(np.nanmean((result - fused) ** 2 + 2 / 0.3**2 * (moved - fused) * response))

    point = -2, 2
    while (best := min(_around(point), key=risk)) != point:
        point = best
    return candidate(*point)


def _around(point: tuple[int, int]) -> list[tuple[int, int]]:
    """A point of the search's grid, and then its neighbours."""
    strength, edge = point
    moves = (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)
    return [
        (strength + i, edge + j) for i, j in moves if abs(strength + i) < 10 and -3 < edge + j < 6
    ]


def _nudged(frame: Frame, size: float, rng: np.random.Generator) -> Frame:
    probe = rng.standard_normal(frame.samples.shape, np.float32)
    return replace(frame, samples=frame.samples + np.float32(size) * probe)


def _with_labels(parameters: Parameters, patches: Sequence[Patch], frame: Frame) -> Parameters:
    """Labels are an 8-bit frame's own values, or else 256 steps across the sample's range."""
    fused = np.concatenate([divide(patch.sums) for patch in patches], axis=1)
    extent = float(np.nanmax(fused) - np.nanmin(fused))
    step = 1.0 if frame.samples.dtype == np.uint8 or not extent else extent / (LABELS - 1)
    samples = np.concatenate([samples_in(patch.sums) for patch in patches])
    noise_in_labels = (parameters.variance / np.median(samples[samples > 0])) ** 0.5 / step
    gamma = 3 * float(CONVEX_BAND * noise_in_labels) ** 2 + 1
    return replace(parameters, step=step, gamma=gamma, beta=potts_beta(np.round(fused / step)))


CONVEX_BAND = 2.0
