"""The PSF of a sensor that does not state one.

Too wide a PSF harms far more than too narrow a one, and pictures that were reduced or rendered may
have next to none. So a picture gets the widest of a few that its own sharpness allows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilemosaic.geometry.sensor import Polar, Sensor
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.patches import Patch, fullest_blocks, power_in, ring_sums
from tilemosaic.refinement.refine import divide
from tilemosaic.refinement.spectra import stacked_spectra
from tilemosaic.refinement.wiener import noise_power

BEAM = 0.45  # sigma, in samples: a beam whose half-power width is about the beams' spacing
# Aperture and sigma in samples, widest first, and the most that the restored spectrum may tilt up.
LENSES = (1.0, 0.35, 0.7), (1.0, 0.25, 0.55), (1.0, 0.0, 0.4), (0.7, 0.0, 0.2)
RINGS = np.array([0.34, 0.42, 0.5, 0.6, 0.7, 0.8])  # cycles a sample


def with_widest_psf(parameters: Parameters, sensor: Sensor) -> Parameters:
    """The result keeps the blur that the sensor would have if its samples were the pixels."""
    aperture, psf = (0.0, BEAM) if isinstance(sensor, Polar) else LENSES[0][:2]
    return replace(parameters, aperture=aperture, psf=psf, kept_psf=psf)


def with_plausible_psf(
    parameters: Parameters, patches: Sequence[Patch], sensor: Sensor
) -> Parameters:
    """Narrow the PSF until undoing it leaves a spectrum that falls as those of scenes do."""
    if isinstance(sensor, Polar):
        return parameters
    blocks = [fullest_blocks(patch.sums, parameters.side) for patch in patches]
    spread = np.concatenate([each.spread for each in blocks])
    spectra = stacked_spectra(spread, parameters)
    ring = np.digitize(spectra.radius, RINGS) * spectra.passes_noise

    def pooled(stacks: Sequence[np.ndarray]) -> np.ndarray:
        return ring_sums(np.concatenate(stacks), ring, len(RINGS) - 1).sum(axis=0)

    power = pooled([power_in(b, divide(p.sums))[0] for b, p in zip(blocks, patches, strict=True)])
    noise = pooled(
        [noise_power(b, stacked_spectra(b.spread, parameters), 0, parameters) for b in blocks]
    )
    for aperture, psf, most in LENSES:
        lens = replace(parameters, aperture=aperture, psf=psf, kept_psf=psf)
        if _tilt(power, noise, pooled([stacked_spectra(spread, lens).signal])) < most:
            return lens
    return replace(parameters, aperture=0.0, psf=0.0, kept_psf=0.0)


def _tilt(power: np.ndarray, noise: np.ndarray, expected: np.ndarray) -> float:
    """The power of the frequency with which the scene in the rings outgrows what is expected."""
    known = (power > 0) & (expected > 0)
    if known.sum() < 2:
        return np.inf
    power, noise, expected = power[known], noise[known], expected[known]
    excess = np.log(np.maximum(power - noise, 0.3 * noise) / expected)
    frequency = np.log(RINGS[1:] * RINGS[:-1])[known] / 2
    clarity = np.maximum(1 - noise / power, 0.03)
    return float(np.polyfit(frequency, excess, 1, w=clarity)[0])
