"""Discontinuity-adaptive restoration with the blur in the data term.

Each block is first Wiener-filtered. Then two conditional modes are taken in turn: that of the
discontinuities given the picture, and that of the picture given them and the data, which is the
same filter about another prior mean (the additive half-quadratic scheme of Geman and Yang).
"""

from functools import lru_cache

import cv2
import numpy as np
from scipy import fft

from tilemosaic.compiled import compiled
from tilemosaic.fusion.sums import Sums
from tilemosaic.geometry.grid import Window
from tilemosaic.refinement.blocks import Blocks, find_blocks, taper
from tilemosaic.refinement.colour import to_bands, to_components
from tilemosaic.refinement.parameters import DIAGONAL, Parameters
from tilemosaic.refinement.rim import calmed
from tilemosaic.refinement.spectra import curvature, frequencies, stacked_spectra
from tilemosaic.refinement.wiener import alias_power, noise_power, noise_to_scene

MOMENTUM = 0.8
STIFFNESS = 1.7  # of the prior away from discontinuities, over that of the Wiener filter
STIFFENING, LEAST_CLEAR = 0.22, 0.02  # it grows with this power as clear frequencies get fewer
GAMMA = 0.7  # of the adaptive function, over the block's mean squared difference of neighbours


def deblur(
    fused: np.ndarray, sums: Sums, window: Window, parameters: Parameters, *, halo: int
) -> np.ndarray:
    """Restore `fused` (bands, rows, columns), the ratio of a window's sums, inside a halo."""
    if parameters.speckled:
        fused = calmed(fused, sums, parameters.variance)
    components = to_components(fused, len(parameters.noise))
    change = np.zeros_like(components)
    core = Window(0, 0, *window.shape).padded(-halo)
    for blocks in find_blocks(sums, window, parameters.side).meeting(core).batches():
        blocks.add(_changes(blocks.cut(components), blocks, parameters), change)
    change *= parameters.confidence
    restored = fused + to_bands(change, len(fused))
    if parameters.speckled:
        _within_neighbours(restored, fused, parameters.side // 8)
    return np.maximum(restored, np.minimum(fused, 0)) if parameters.non_negative else restored


def _within_neighbours(restored: np.ndarray, fused: np.ndarray, reach: int) -> None:
    """Clip to the range of the fused values nearby, so that a bright echo gets no dark ring."""
    square = np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)
    for band, plain in zip(restored, fused, strict=True):
        np.maximum(band, cv2.erode(cv2.patchNaNs(plain.copy(), 1e30), square), out=band)
        np.minimum(band, cv2.dilate(cv2.patchNaNs(plain.copy(), -1e30), square), out=band)


def _changes(stack: np.ndarray, blocks: Blocks, parameters: Parameters) -> np.ndarray:
    """Replace tapered blocks (block, component, row, column) by what is to be added to them."""
    spectra = stacked_spectra(blocks.spread, parameters)
    aliases, passed = alias_power(blocks, spectra, parameters), spectra.transfer**2
    for component in range(stack.shape[1]):
        before = stack[:, component]
        # In units of each block's own range, float32 holds every power that is formed.
        unit = abs(before).max(axis=(1, 2), keepdims=True) + np.float32(1e-15)
        data = fft.rfft2(before / unit)
        noise = np.clip(noise_power(blocks, spectra, component, parameters) / unit**2, 1e-12, 1e6)
        prior = noise_to_scene(
            blocks.periodogram(data), noise, aliases, spectra, parameters.wariness
        )
        data *= spectra.transfer
        estimate = data * (1 / (passed + prior))
        if component == 0:  # colour differences hold too little detail to repay more work
            estimate = _adapt(estimate, data, passed, prior, blocks, parameters.rounds)
        stack[:, component] = fft.irfft2(estimate, overwrite_x=True) * unit - before
    return stack


def _adapt(
    estimate: np.ndarray,
    data: np.ndarray,
    passed: np.ndarray,
    prior: np.ndarray,
    blocks: Blocks,
    rounds: int,
) -> np.ndarray:
    """Smooth harder between the discontinuities, and less across them."""
    along_axes, softness = _neighbour_spectra(blocks.side)
    gamma = GAMMA * (blocks.periodogram(estimate) * along_axes).mean(axis=(1, 2)) + 1e-20
    # The fewer frequencies rise above the noise, the more of what looks like an edge is noise.
    clear = (passed > prior).mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    prior = prior * (STIFFNESS * np.maximum(clear, LEAST_CLEAR) ** -STIFFENING)
    scale = 1 / (passed + prior)
    data, held = data * scale, prior * scale
    ahead = estimate
    for _ in range(rounds):
        pull = fft.rfft2(_pull(fft.irfft2(ahead), taper(blocks.side).ravel(), gamma))
        previous, estimate = estimate, data + held * (ahead - softness * pull)
        ahead = estimate + MOMENTUM * (estimate - previous)
    return estimate


@lru_cache(maxsize=4)
def _neighbour_spectra(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The power in the difference of two neighbours, and the inverse of an unweakened `_pull`."""
    x, y = frequencies(side)
    along_axes = curvature(x) + curvature(y)
    pull = along_axes + DIAGONAL * (curvature(x + y) + curvature(x - y))
    pull[0, 0] = np.inf
    return along_axes / 2, 1 / pull


@compiled
def _pull(stack: np.ndarray, taper: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """Each pixel's differences from its eight neighbours, weakened across discontinuities.

    The adaptive function is given the squared differences of the 3 x 3 parallel pairs, which tell
    an edge from noise better than one pair can. A block is worked as one long row, which
    vectorises; the taper has left nothing at its ends to wrap around.
    """
    count, side, _ = stack.shape
    size, rim = side * side, side + 1
    blocks, pulls = stack.reshape(count, size), np.empty((count, size), np.float32)
    work = np.empty((3, size + 2 * rim), np.float32)
    for plane in range(3):
        for i in range(size + 2 * rim):
            work[plane, i] = 0
    picture, step, energy = work[0, rim:], work[1, rim:], work[2, rim:]
    west, east, north, south = work[1, rim - 1 :], work[1, rim + 1 :], work[2, 1:], energy[side:]
    for block in range(count):
        source, pull = blocks[block], pulls[block]
        for i in range(size):
            picture[i], pull[i] = source[i], 0
        for offset in (1, side, side + 1, side - 1):
            weight = np.float32(1 if offset in (1, side) else DIAGONAL)
            nine_gamma = np.float32(9) * gamma[block] / weight
            neighbour, behind = picture[offset:], work[1, rim - offset :]
            for i in range(size):
                step[i] = picture[i] - neighbour[i]
            for i in range(size):
                energy[i] = west[i] * west[i] + step[i] * step[i] + east[i] * east[i]
            for i in range(size):
                limit = nine_gamma * taper[i] * taper[i]
                step[i] *= weight * limit / (limit + north[i] + energy[i] + south[i])
            for i in range(size):
                pull[i] += step[i] - behind[i]
    return pulls.reshape(stack.shape)
