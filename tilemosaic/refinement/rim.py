"""Calming pixels that far fewer frames saw than their neighbours, as at the mosaic's rim.

A block's filter takes its noise to be even, and would sharpen theirs into a ragged fringe.
"""

import cv2
import numpy as np

from tilemosaic.fusion.sums import CELL, Sums
from tilemosaic.refinement.icm import samples_in

EVEN = 2.0  # a pixel with this many times less weight than its neighbourhood is left as it is
LEAST_SAMPLES = 0.5  # under 1, as levelling raises the noise at a frame's dim edge
KERNEL = np.array([0.3, 0.4, 0.3], np.float32)
TINY = np.float32(1e-30)


def calmed(fused: np.ndarray, sums: Sums, variance: float) -> np.ndarray:
    """Draw each pixel towards its neighbourhood's mean, by as much as it is noisier than that.

    `variance` is that of one sample. A pixel depends on the two cells around its own.
    """
    weight = sums.weight
    total = np.maximum(_nearby(weight), TINY)
    usual = _enlarged(_nearby(weight * weight) / total)
    samples = np.maximum(samples_in(sums), 1)
    # Towards the rim the frames both get fewer and fade, so their number goes as the weight's root.
    fewer = np.clip(np.sqrt(EVEN * weight / (usual + TINY)), LEAST_SAMPLES / samples, 1)
    excess = (1 / fewer - 1) * (np.float32(variance) / samples)
    result = fused.copy()
    for band in result:
        values = np.nan_to_num(band)
        weighted = weight * values
        mean = _nearby(weighted) / total
        detail = np.maximum(_nearby(weighted * values) / total - mean**2, 0)
        # To a power, as the filter that follows takes out the finer part of the excess anyway.
        band += (excess / (excess + _enlarged(detail) + TINY)) ** 1.5 * (_enlarged(mean) - values)
    return result


def _nearby(plane: np.ndarray) -> np.ndarray:
    """For each cell, the mean over 3 x 3 cells."""
    cells = cv2.resize(plane, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
    return cv2.sepFilter2D(cells, -1, KERNEL, KERNEL)


def _enlarged(cells: np.ndarray) -> np.ndarray:
    return cv2.resize(cells, None, fx=CELL, fy=CELL)
