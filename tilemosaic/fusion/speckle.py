"""Measuring a sonar's speckle: how large its grains are, and how long they last."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.photometry.homomorphic import grey

BEAM = 0.45  # sigma, in samples, of a beam whose half-power width is about the beams' spacing
BELL_SIGMA = 0.38  # of fusion's own blur, in samples
LARGEST_LAG, RANGE_BANDS = 8, 4  # samples; parts of a frame that are measured apart
# With Gaussian grains, second differences over a lag have this share of the power of those over
# twice the lag when the lag is this many sigmas of the intensity's PSF.
KNEE, KNEE_SIGMAS = 0.6, 2.16
LEAST_SHARED = 0.07  # with fresh speckle, neighbours correlate less than this above far views
MOST_LASTING = 0.95
STILL = 0.06  # of `Blend.reach`: a sensor that moves less may keep its speckle throughout
LONGEST = 0.25  # of `Blend.reach`: what lasts longer is the scene


def grain_of(frames: Sequence[Frame]) -> tuple[float, float]:
    """The rows and the columns in a resolution cell: 1, unless the echo is oversampled.

    Speckle is white noise seen through the PSF, so its autocorrelation measures the PSF.
    """
    pictures = [np.where(valid, values, np.nan) for values, valid in map(grey, frames)]
    parts = [part for picture in pictures for part in np.array_split(picture, RANGE_BANDS)]
    found = np.array([[_sigma(part.swapaxes(0, axis)) for axis in (0, 1)] for part in parts])
    # The scene can only make the grains look larger.
    found = found[np.isfinite(found).all(axis=1)]
    sigmas = np.maximum(np.quantile(found, 0.25, axis=0), BEAM) if len(found) else (BEAM, BEAM)
    rows, columns = (np.hypot(s, BELL_SIGMA) / np.hypot(BEAM, BELL_SIGMA) for s in sigmas)
    return round(float(rows), 1), round(float(columns), 1)


def _sigma(picture: np.ndarray) -> float:
    """Of the PSF down the rows, in samples; NaN if no grain shows."""

    @cache
    def roughness(lag: int) -> float:
        bends = picture[2 * lag :, ::2] - 2 * picture[lag:-lag, ::2] + picture[: -2 * lag, ::2]
        bends = abs(bends[np.isfinite(bends)])
        return float(bends.mean() ** 2) if bends.size else 0.0  # edges sway this less than squares

    before = 1 / 16
    for lag in range(1, min(LARGEST_LAG, len(picture) // 5) + 1):
        ratio = roughness(lag) / max(roughness(2 * lag), 1e-30)
        if ratio >= KNEE:
            return (lag - (ratio - KNEE) / (ratio - before)) / KNEE_SIGMAS
        before = ratio
    return np.nan


def decorrelation_of(
    baselines: np.ndarray, sample_size: float, reach: float
) -> tuple[float, float]:
    """`Blend.lasting` and `Blend.decorrelation`.

    `baselines` has a row for each pair of views: how far apart their sensors are, in pixels, and
    the correlation of their finest detail. What is left of that far apart is the scene's.
    """
    baselines = baselines[np.isfinite(baselines).all(axis=-1)]
    if baselines.size < 2 * 4:
        return 0.0, 1.0
    distance, correlation = baselines.T
    still = np.quantile(distance, 0.9) < STILL * reach  # all the finest detail may then be speckle
    longest = LONGEST * reach if still else min(LONGEST * reach, distance.max() / 3)
    nearest = float(np.quantile(distance, 0.05))
    shortest = max(nearest, sample_size / 2)  # a steeper decay would lie outside the evidence
    lengths = np.geomspace(shortest, max(longest, 2 * shortest), 40)
    fits = [_fit(np.exp(-distance / each), correlation, scene=not still) for each in lengths]
    (_, height, floor), length = min(zip(fits, lengths, strict=True))
    # Only what some pairs really share counts, not what the curve would reach nearer still.
    if height * np.exp(-nearest / length) < LEAST_SHARED:
        return 0.0, 1.0
    return min(height / max(1 - floor, 1e-3), MOST_LASTING), float(length)


def _fit(decay: np.ndarray, correlation: np.ndarray, *, scene: bool) -> tuple[float, float, float]:
    """The misfit of a decay on a floor, which is the scene's; the decay's height; and the floor."""
    design = np.stack([decay, np.full_like(decay, scene)], axis=1)
    height, floor = np.linalg.lstsq(design, correlation)[0].tolist()
    height = min(max(height, 0), max(1 - floor, 0))
    return float(np.square(correlation - floor - height * decay).sum()), height, floor
