"""Iterated conditional modes with a discontinuity-adaptive prior (Martins and Mascarenhas).

A sweep visits the four parities of (row, column) in a fixed order. Pixels of one parity are not
neighbours, and windows start on even pixels, so any tiling gives the same bits.
"""

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.sums import CELL, Cell, Sums
from tilemosaic.refinement.parameters import DIAGONAL, SWEEPS, Parameters

PARITIES = (0, 0), (0, 1), (1, 1), (1, 0)  # in this order a sweep reaches only two pixels far
NEIGHBOURS = (-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)
LEAST_INTERACTION = 0.05  # what is left across a discontinuity


def samples_in(sums: Sums) -> np.ndarray:
    """How many samples of equal weight each pixel is worth."""
    weight, squared = sums.cells[Cell.WEIGHT], sums.cells[Cell.SQUARED_WEIGHT]
    scale = weight / np.maximum(squared, np.float32(1e-30))
    return sums.weight * scale.repeat(CELL, axis=0).repeat(CELL, axis=1)


def denoise(fused: np.ndarray, samples: np.ndarray, parameters: Parameters) -> np.ndarray:
    """DA-ICM for continuous values: equation 13 is the potential of a pair of neighbours."""
    unit = np.float32(parameters.gamma**0.5)
    attraction = np.float32(parameters.beta * parameters.variance / parameters.gamma)
    data, trust = _rimmed(fused / unit), _rimmed(samples)
    picture = data.copy()
    for band in range(len(fused)):
        for sweep in range(SWEEPS):
            # The first sweeps take nothing for an edge, lest noise be kept as one.
            sharpness = np.float32(4.0 ** min(sweep - 2, 0))
            _sweep(picture[band], data[band], trust, attraction, sharpness)
    return picture[:, 1:-1, 1:-1] * unit


def discrete(fused: np.ndarray, samples: np.ndarray, parameters: Parameters) -> np.ndarray:
    """DA-ICM as printed (section 4.5). With an infinite gamma it is plain ICM."""
    step = parameters.step
    data = _rimmed(fused / step)
    trust = _rimmed(samples * np.float32(step**2 / max(parameters.variance, 1e-6 * step**2)))
    labels = np.round(data)
    for band in range(len(fused)):
        for _ in range(SWEEPS):
            _sweep_labels(labels[band], data[band], trust, parameters.beta, parameters.gamma)
    return labels[:, 1:-1, 1:-1] * step


def _rimmed(picture: np.ndarray) -> np.ndarray:
    rim = [(0, 0)] * (picture.ndim - 2) + [(1, 1)] * 2
    return np.pad(picture, rim, constant_values=np.nan)


@compiled
def _sweep(
    picture: np.ndarray,
    data: np.ndarray,
    trust: np.ndarray,
    attraction: np.float32,
    sharpness: np.float32,
) -> None:
    """Take each pixel one half-quadratic step towards its conditional mode."""
    one, least = np.float32(1), np.float32(LEAST_INTERACTION)
    for first_row, first_column in PARITIES:
        for y in range(1 + first_row, picture.shape[0] - 1, 2):
            for x in range(1 + first_column, picture.shape[1] - 1, 2):
                value = picture[y, x]
                if np.isnan(value):
                    continue
                weight = trust[y, x] + np.float32(1e-20)
                total = weight * (data[y, x] - value)
                for down, across in NEIGHBOURS:
                    gap = picture[y + down, x + across] - value
                    if not np.isnan(gap):
                        adapted = one / (one + sharpness * gap * gap)
                        pull = attraction * (least + (one - least) * adapted * adapted)
                        pull *= np.float32(DIAGONAL) if down and across else one
                        weight += pull
                        total += pull * gap
                picture[y, x] = value + total / weight


@compiled
def _sweep_labels(
    labels: np.ndarray, data: np.ndarray, trust: np.ndarray, beta: float, gamma: float
) -> None:
    """Give each pixel the likeliest of its own label and those of its neighbours.

    A neighbour's label is a candidate if the adaptive function is convex at their difference.
    """
    around = np.empty(9)
    for first_row, first_column in PARITIES:
        for y in range(1 + first_row, labels.shape[0] - 1, 2):
            for x in range(1 + first_column, labels.shape[1] - 1, 2):
                if np.isnan(labels[y, x]):
                    continue
                around[0], count, total = labels[y, x], 1, 0.0
                for down, across in NEIGHBOURS:
                    label = labels[y + down, x + across]
                    if not np.isnan(label):
                        around[count], count, total = label, count + 1, total + label
                best = -np.inf
                for k in range(count):
                    if (around[k] - around[0]) ** 2 >= gamma / 3:
                        continue
                    misfit = data[y, x] - (total + around[k]) / count  # equation 15
                    score = -trust[y, x] * misfit * misfit / 2
                    for other in range(1, count):
                        score += beta * (around[other] == around[k])  # equation 6
                    if score > best:
                        best, labels[y, x] = score, around[k]
