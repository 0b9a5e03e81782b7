"""Beta and gamma for the two forms of DA-ICM."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tilemosaic.refinement.deblur import deblur
from tilemosaic.refinement.icm import denoise, samples_in
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.refine import divide
from tilemosaic.refinement.tuning.patches import Patch

LABELS = 256
CONVEX_BAND = 1.0  # standard errors: a neighbour that differs by more lies across a discontinuity
MOVES = (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)


def with_least_error(parameters: Parameters, patches: Sequence[Patch]) -> Parameters:
    """For `denoise`: walk downhill on its distance from the deblurred patches.

    They stand in for the scene. Estimates of the risk that know nothing of the blur, such as
    Stein's, aim at the blurred picture instead, and smooth too much.
    """
    fused, samples = _stacked(patches)
    scene = np.hstack([_deblurred(patch, parameters) for patch in patches])
    pixel_variance = _pixel_variance(parameters, samples)
    if not pixel_variance:
        return replace(parameters, beta=0.0)

    def candidate(strength: int, edge: int) -> Parameters:
        return replace(parameters, gamma=pixel_variance * 4.0**edge, beta=2.0**strength * 4.0**edge)

    @cache
    def error(strength: int, edge: int) -> float:
        if abs(strength) > 9 or not -3 < edge < 6:
            return np.inf
        return float(np.nanmean((denoise(fused, samples, candidate(strength, edge)) - scene) ** 2))

    point, best = None, (-2, 2)
    while best != point:
        point = best
        best = min(((point[0] + i, point[1] + j) for i, j in MOVES), key=lambda at: error(*at))
    return candidate(*best)


def with_labels(parameters: Parameters, patches: Sequence[Patch], *, eight_bit: bool) -> Parameters:
    """For `discrete`. Labels are an 8-bit frame's own values, or 256 steps across the sample."""
    fused, samples = _stacked(patches)
    extent = float(np.nanmax(fused) - np.nanmin(fused))
    step = 1.0 if eight_bit or not extent else extent / (LABELS - 1)
    error = _pixel_variance(parameters, samples) ** 0.5 / step
    gamma = 3 * (CONVEX_BAND * error) ** 2 + 1
    return replace(parameters, step=step, gamma=gamma, beta=potts_beta(np.round(fused / step)))


def potts_beta(labels: np.ndarray) -> float:
    """The maximum pseudo-likelihood beta of equation 6, for pictures (..., rows, columns)."""
    squares = np.lib.stride_tricks.sliding_window_view(labels, (3, 3), axis=(-2, -1)).reshape(-1, 9)
    squares = squares[np.isfinite(squares).all(axis=1)]
    centre, around = squares[:, 4:5], np.delete(squares, 4, axis=1)
    alike = (around[:, :, None] == around[:, None]).sum(axis=2)
    # All that matters of a neighbourhood is how its labels group, which eight digits can say.
    digits = 10 ** np.arange(8)
    codes, counts = np.unique(np.sort(alike, axis=1) @ digits, return_counts=True)
    groups = codes[:, None] // digits % 10
    betas = np.linspace(0, 8, 801)
    # A label held by n neighbours turns up n times in `groups`; every other label adds e^0.
    partition = LABELS + (np.expm1(betas[:, None, None] * groups) / groups).sum(axis=2)
    likelihood = betas * (around == centre).sum() - np.log(partition) @ counts
    return float(betas[np.argmax(likelihood)])


def _stacked(patches: Sequence[Patch]) -> tuple[np.ndarray, np.ndarray]:
    """The patches' pictures one below the other, and what each pixel is worth."""
    fused = np.hstack([divide(patch.sums) for patch in patches])
    return fused, np.vstack([samples_in(patch.sums) for patch in patches])


def _pixel_variance(parameters: Parameters, samples: np.ndarray) -> float:
    return float(parameters.variance / np.median(samples[samples > 0]))


def _deblurred(patch: Patch, parameters: Parameters) -> np.ndarray:
    return deblur(divide(patch.sums), patch.sums, patch.window, parameters, halo=0)
