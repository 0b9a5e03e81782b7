"""Beta and gamma for the two forms of DA-ICM."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tilemosaic.fusion.accumulation import View, accumulate
from tilemosaic.fusion.weighing import Blend
from tilemosaic.refinement.icm import denoise, samples_in
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.patches import Patch
from tilemosaic.refinement.refine import divide

LABELS = 256
CONVEX_BAND = 1.0  # standard errors: a neighbour that differs by more lies across a discontinuity
NUDGE = 0.3  # of the noise: the size of the probe
MOVES = (0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, -1), (-1, 1)


def with_least_risk(parameters: Parameters, patches: Sequence[Patch], blend: Blend) -> Parameters:
    """For `denoise`: walk downhill on Stein's unbiased estimate of the squared error (SURE).

    Its probe is noise added to the frames themselves, so it is correlated as the real noise is.
    """
    fused, samples = _stacked(patches)
    rng, size = np.random.default_rng(0), NUDGE * parameters.variance**0.5
    moved = np.hstack([_nudged(patch, size, rng, blend) for patch in patches])
    probe = moved - fused
    pixel_variance = float(np.nanmean(probe**2)) / NUDGE**2
    if not pixel_variance:
        return replace(parameters, beta=0.0)

    def candidate(strength: int, edge: int) -> Parameters:
        return replace(parameters, gamma=pixel_variance * 4.0**edge, beta=2.0**strength * 4.0**edge)

    @cache
    def risk(strength: int, edge: int) -> float:
        if abs(strength) > 9 or not -3 < edge < 6:
            return np.inf
        result, response = (denoise(y, samples, candidate(strength, edge)) for y in (fused, moved))
        return float(np.nanmean((result - fused) ** 2 + 2 / NUDGE**2 * probe * (response - result)))

    point, best = None, (-2, 2)
    while best != point:
        point = best
        best = min(((point[0] + i, point[1] + j) for i, j in MOVES), key=lambda at: risk(*at))
    # SURE aims at the fused picture without noise, which is already blurred: so smooth less.
    return candidate(best[0] - 1, best[1])


def with_labels(parameters: Parameters, patches: Sequence[Patch]) -> Parameters:
    """For `discrete`. Labels are an 8-bit frame's own values, or 256 steps across the sample."""
    fused, samples = _stacked(patches)
    extent = float(np.nanmax(fused) - np.nanmin(fused))
    eight_bit = patches[0].views[0].frame.samples.dtype == np.uint8
    step = 1.0 if eight_bit or not extent else extent / (LABELS - 1)
    error = float(parameters.variance / np.median(samples[samples > 0])) ** 0.5 / step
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


def _nudged(patch: Patch, size: float, rng: np.random.Generator, blend: Blend) -> np.ndarray:
    def nudge(view: View) -> View:
        noise = size * rng.standard_normal(view.frame.samples.shape, np.float32)
        return view._replace(frame=replace(view.frame, samples=view.frame.samples + noise))

    bands = len(patch.sums.weighted_sum)
    return divide(
        accumulate([patch.window], map(nudge, patch.views), blend, bands)[0].finish(blend)
    )
