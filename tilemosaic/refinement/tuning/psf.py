"""The PSF of a sensor that does not state one.

Too wide a PSF harms far more than too narrow a one, and pictures that were reduced or rendered may
have next to none. So a picture gets the widest of a few that its own sharpness allows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilemosaic.fusion.speckle import BEAM
from tilemosaic.refinement.blocks import Blocks
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.refine import divide
from tilemosaic.refinement.spectra import stacked_spectra
from tilemosaic.refinement.tuning.evidence import Traits
from tilemosaic.refinement.tuning.patches import Patch, fullest_blocks, power_in, ring_sums
from tilemosaic.refinement.wiener import noise_power

# Aperture and sigma in samples, widest first, and the most that the restored spectrum may tilt up.
LENSES = (1.0, 0.35, 0.7), (1.0, 0.25, 0.55), (1.0, 0.0, 0.4), (0.7, 0.0, 0.2)
DOUBT = 0.08  # of a PSF that is only a guess
SHARP_CONFIDENCE = 0.8  # in a picture sharper than any camera's, where the scene model fits badly
MOST_EXCUSED, RESOLVED = 1.0, 1.7  # of the tilt; pixels along a sample that show all of `RINGS`
LONE_SHARE = 0.35  # a pixel that keeps more of a sample's noise has in effect one frame
DEEP_SHARE = 0.08  # and with less than this, the finest rings are clear of noise and aliases
RINGS = np.array([0.34, 0.42, 0.5, 0.6, 0.7, 0.8])  # cycles a sample
COARSE_RINGS, USUAL_TILT = np.array([0.12, 0.17, 0.23, 0.3, 0.38]), 0.8  # from nine photographs


def with_widest_psf(parameters: Parameters, traits: Traits) -> Parameters:
    if not traits.beams:
        return _with_psf(parameters, *LENSES[0][:2])
    # Fusion blurs a cell of several samples less than it is taken to, so the transfer is less sure.
    return replace(_with_psf(parameters, 0.0, BEAM), doubt=DOUBT * traits.grain**1.5)


def with_plausible_psf(
    parameters: Parameters, patches: Sequence[Patch], traits: Traits
) -> Parameters:
    """Narrow the PSF until undoing it leaves a spectrum that falls as those of scenes do."""
    if traits.beams:
        return parameters
    blocks = [fullest_blocks(patch.sums, parameters.side) for patch in patches]
    powers = [power_in(b, divide(patch.sums))[0] for b, patch in zip(blocks, patches, strict=True)]
    lenses = ((_with_psf(parameters, aperture, psf), most) for aperture, psf, most in LENSES)
    # Frames that all sample the same spots show little but aliases past half a cycle a sample.
    share = np.concatenate([each.share for each in blocks]).mean()
    aliased = share > LONE_SHARE or parameters.stillness > 0.3
    rings = RINGS * (0.75 if aliased else 1)
    # A scene of fine texture tilts the spectrum too, but it does so where the lens hardly matters.
    resolved = np.median(np.concatenate([each.spread[:, 0] for each in blocks])) > RESOLVED**2
    clear = resolved and share < DEEP_SHARE and not aliased
    coarse = _tilt(blocks, powers, COARSE_RINGS, parameters) if clear else 0.0
    excused = np.clip(coarse - USUAL_TILT, 0, MOST_EXCUSED) if np.isfinite(coarse) else 0
    plausible = (
        lens
        for lens, most in lenses
        if _tilt(blocks, powers, rings, lens) < most + excused * (lens.psf > 0)
    )
    lens = next(plausible, _with_psf(parameters, 0.0, 0.0))
    if lens.aperture == 1 or traits.acoustic:
        return lens
    return replace(lens, confidence=SHARP_CONFIDENCE)


def _with_psf(parameters: Parameters, aperture: float, psf: float) -> Parameters:
    """The result keeps the blur that the sensor would have if its samples were the pixels."""
    return replace(parameters, aperture=aperture, psf=psf, kept_psf=psf, doubt=DOUBT)


def _tilt(
    blocks: Sequence[Blocks],
    powers: Sequence[np.ndarray],
    edges: np.ndarray,
    parameters: Parameters,
) -> float:
    """The power of the frequency with which the scene outgrows what a PSF leads one to expect."""
    rings = np.sum(
        [_rings(*pair, edges, parameters) for pair in zip(blocks, powers, strict=True)], axis=0
    )
    known = rings[0] > 0
    if known.sum() < 2:
        return np.inf
    power, noise, expected = rings[:, known]
    excess = np.log(np.maximum(power - noise, 0.3 * noise) / expected)
    frequency = np.log(edges[1:] * edges[:-1])[known] / 2
    clarity = np.maximum(1 - noise / power, 0.03)
    return float(np.polyfit(frequency, excess, 1, w=clarity)[0])


def _rings(
    blocks: Blocks, power: np.ndarray, edges: np.ndarray, parameters: Parameters
) -> list[np.ndarray]:
    """In each ring: the power, the noise in it, and what a scene of unit strength would add."""
    spectra = stacked_spectra(blocks.spread, parameters)
    ring = np.digitize(spectra.radius, edges) * spectra.passes_noise
    stacks = power, noise_power(blocks, spectra, 0, parameters), spectra.signal
    return [ring_sums(stack, ring, len(edges) - 1).sum(axis=0) for stack in stacks]
