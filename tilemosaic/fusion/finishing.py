"""From running sums to finished ones, with the standard error."""

from typing import NamedTuple, Self

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.spread import SPREAD_SIDE
from tilemosaic.fusion.sums import CELL, Cell, Sums, noise_kept

ASSUMED_FREEDOM = 0.002  # the share of a cell's weight with which `Blend.noise` has a say
LASTING_DOUBT = 0.05  # more, for lasting speckle: few looks then scatter much as they please
ZERO, TINY = np.float32(0), np.float32(1e-30)


class Moments(NamedTuple):
    """Float32 sums over the groups that have the weight w and the value v, less the level."""

    weight: np.ndarray  # of w
    total: np.ndarray  # (bands, rows, columns): of w v
    square: np.ndarray  # (bands, rows, columns): of w v^2
    variance: np.ndarray  # of w times `Role.variance`
    squared_weight: np.ndarray  # of w^2 times `Role.covariance`

    @classmethod
    def zeros(cls, shape: tuple[int, int], bands: int) -> Self:
        layers = (), (bands,), (bands,), (), ()
        return cls(*(np.zeros((*layer, *shape), np.float32) for layer in layers))


def finish(moments: Moments, spread: np.ndarray, blend: Blend) -> Sums:
    """The sums take over the memory of the moments."""
    weight, total, square, variance, squared_weight = moments
    cells = np.zeros((len(Cell), weight.shape[0] // CELL, weight.shape[1] // CELL), np.float32)
    kept = noise_kept(blend.bell)
    # At the rim, fewer frames see a pixel than a look was taken to have.
    np.minimum(squared_weight, weight * variance, out=squared_weight)
    cells[Cell.WEIGHT] = _pooled(weight)
    cells[Cell.SQUARED_WEIGHT] = kept * _pooled(squared_weight)
    cells[Cell.FREEDOM] = _pooled(_less_quotient(variance, squared_weight, weight, False))
    assumed = (ASSUMED_FREEDOM + LASTING_DOUBT * blend.lasting) * cells[Cell.WEIGHT]
    for band_total, band_square in zip(total, square, strict=True):
        scatter = _pooled(_less_quotient(band_square, band_total, weight, True))
        cells[Cell.SCATTER] += scatter / (kept * len(total))
        noise = scatter + assumed * (kept * blend.noise**2)
        noise /= np.maximum(cells[Cell.FREEDOM] + assumed, TINY)
        _standard_errors(noise, squared_weight, weight, band_square)
    _shorten(weight, total, square, np.float32(blend.level))
    shapes = spread[1:] / np.maximum(spread[0], 1e-300)
    shapes = shapes.repeat(SPREAD_SIDE // CELL, axis=1).repeat(SPREAD_SIDE // CELL, axis=2)
    cells[Cell.SPREAD_XX :] = cells[Cell.WEIGHT] * shapes
    return Sums(weight, total, cells, square)


@compiled
def _pooled(plane: np.ndarray) -> np.ndarray:
    """The sum over each cell."""
    cells = np.zeros((plane.shape[0] // CELL, plane.shape[1] // CELL), np.float32)
    line = np.empty(plane.shape[1], np.float32)
    for row in range(len(cells)):
        line[:] = 0
        for y in range(row * CELL, (row + 1) * CELL):
            for x in range(len(line)):
                line[x] += plane[y, x]
        for x in range(len(line)):
            cells[row, x // CELL] += line[x]
    return cells


@compiled
def _less_quotient(
    whole: np.ndarray, part: np.ndarray, weight: np.ndarray, squared: bool
) -> np.ndarray:
    """Take `part`, or its square, over `weight` from `whole`, in place; never below 0."""
    for y in range(whole.shape[0]):
        for x in range(whole.shape[1]):
            quotient = part[y, x] / max(weight[y, x], TINY)
            whole[y, x] = max(whole[y, x] - (quotient * part[y, x] if squared else quotient), ZERO)
    return whole


@compiled
def _standard_errors(
    noise: np.ndarray, squared_weight: np.ndarray, weight: np.ndarray, errors: np.ndarray
) -> None:
    line = np.empty(weight.shape[1], np.float32)
    for y in range(weight.shape[0]):
        for x in range(len(line) if y % CELL == 0 else 0):
            line[x] = noise[y // CELL, x // CELL]
        for x in range(len(line)):
            error = np.sqrt(line[x]) * np.sqrt(squared_weight[y, x]) / weight[y, x]
            errors[y, x] = error if weight[y, x] > ZERO else np.float32(np.nan)


@compiled
def _shorten(weight: np.ndarray, total: np.ndarray, errors: np.ndarray, level: np.float32) -> None:
    """Put the level back. Weights and errors keep 8 bits, which takes a third off a store."""
    exact, weights = weight.ravel().copy(), weight.ravel()
    _round(weights)
    _round(errors.ravel())
    for band in range(len(total)):
        values = total[band].ravel()
        for i in range(len(values)):
            values[i] = (values[i] / max(exact[i], TINY) + level) * weights[i]


@compiled
def _round(values: np.ndarray) -> None:
    bits = values.view(np.uint32)
    for i in range(len(bits)):
        bits[i] = (bits[i] + np.uint32(1 << 15)) & np.uint32(0xFFFF0000)
