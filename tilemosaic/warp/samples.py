"""A frame's samples, paired with their weights, as the kernel reads them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.warp.scanline import ZERO, lens_of


class Weighted(NamedTuple):
    samples: np.ndarray  # float32 (bands, rows + 2, columns + 2, 2): value and weight; rim of 0
    lens: np.ndarray  # from the plane to the padded samples; see `lens_of`
    outline: np.ndarray  # convex, in the plane


def weighted(values: np.ndarray, weights: np.ndarray, sensor: Sensor) -> Weighted:
    """Pair finite values (bands, rows, columns) with weights (rows, columns)."""
    bands, rows, columns = values.shape
    samples = np.zeros((bands, rows + 2, columns + 2, 2), np.float32)
    samples[:, 1:-1, 1:-1, 0], samples[:, 1:-1, 1:-1, 1] = values, weights
    return Weighted(samples, *lens_of(sensor))


def reduce(frame: Weighted, sensor: Sensor, rows: int, columns: int) -> Weighted:
    """Merge blocks of samples, as `Sensor.reduced` does: weighted means with summed weights."""
    if rows == columns == 1:
        return frame
    return Weighted(_merge(frame.samples, rows, columns), *_reduced_lens(sensor, rows, columns))


@lru_cache(maxsize=64)
def _reduced_lens(sensor: Sensor, rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    return lens_of(sensor.reduced(rows, columns))


@compiled
def clear_rim(samples: np.ndarray) -> None:
    bands, rows, columns, _ = samples.shape
    for band in range(bands):
        for row in range(rows):
            for column in range(0, columns, columns - 1 if 0 < row < rows - 1 else 1):
                samples[band, row, column, 0] = samples[band, row, column, 1] = 0


@compiled
def _merge(samples: np.ndarray, rows: int, columns: int) -> np.ndarray:
    bands, height, width = len(samples), samples.shape[1] - 2, samples.shape[2] - 2
    merged = np.empty((bands, height // rows + 2, width // columns + 2, 2), np.float32)
    source, out = samples.reshape(-1), merged.reshape(-1)
    total, weight = np.empty(width, np.float32), np.empty(width, np.float32)
    for band in range(bands):
        for row in range(height // rows):
            for column in range(width):
                total[column] = weight[column] = 0
            for part in range(rows):
                at = 2 * (width + 2) * (band * (height + 2) + 1 + row * rows + part)
                for column in range(width):
                    share = source[np.uint64(at + 2 * column + 3)]
                    total[column] += source[np.uint64(at + 2 * column + 2)] * share
                    weight[column] += share
            for column in range(width // columns if columns > 1 else 0):
                block_total = block_weight = ZERO
                for part in range(columns):
                    block_total += total[np.uint64(column * columns + part)]
                    block_weight += weight[np.uint64(column * columns + part)]
                total[column], weight[column] = block_total, block_weight
            at = 2 * merged.shape[2] * (band * merged.shape[1] + row + 1)
            for column in range(width // columns):
                share = weight[column]
                out[np.uint64(at + 2 * column + 2)] = total[column] / share if share > 0 else ZERO
                out[np.uint64(at + 2 * column + 3)] = share
    clear_rim(merged)
    return merged
