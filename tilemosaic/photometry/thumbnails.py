"""The little that levelling needs to know of each frame."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.photometry.homomorphic import brightness

SIDE = 16  # cells
PROBE = 192  # the side of the middle part in which sharpness and noise are measured


def thumbnail(frame: Frame) -> np.ndarray:
    """Cell means (bands + 1, SIDE, SIDE); the last plane is each cell's share of valid samples."""
    values = np.ascontiguousarray(frame.samples).astype(np.float32)
    invalid, share = _coverage(frame.sensor)
    if frame.samples.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        valid = frame.sensor.valid & finite.reshape(*frame.sensor.shape, -1).all(axis=2)
        invalid, share = ~valid, _cell_means(valid.astype(np.float32))
    if invalid is not None:
        values[invalid] = 0
    return np.concatenate([_cell_means(values) / np.maximum(share, 1e-6), share])


@lru_cache(maxsize=16)
def _coverage(sensor: Sensor) -> tuple[np.ndarray | None, np.ndarray]:
    """The samples that are not valid, if any, and each cell's share of those that are."""
    valid = sensor.valid
    return None if valid.all() else ~valid, _cell_means(valid.astype(np.float32))


@lru_cache(maxsize=16)
def cell_centres(sensor: Sensor) -> np.ndarray:
    """Where a thumbnail's cells lie in the plane, as (SIDE * SIDE, 2)."""
    rows, columns = ((np.arange(SIDE) + 0.5) * count / SIDE - 0.5 for count in sensor.shape)
    return sensor.to_plane(*np.meshgrid(columns, rows)).reshape(-1, 2)


def sharpness(frame: Frame) -> float:
    """The energy of differences over one sample, over that of differences over three."""
    values = _middle(frame)

    def energy(lag: int) -> float:
        along_y = cv2.norm(values[lag:], values[:-lag], cv2.NORM_L2SQR)
        return along_y + cv2.norm(values[:, lag:], values[:, :-lag], cv2.NORM_L2SQR)

    return energy(1) / max(energy(3), 1e-30) if min(values.shape) > 3 else 1.0


def noise(frames: Sequence[Frame]) -> float:
    """A rough standard deviation of one sample, from mixed second differences in single frames."""
    curvature = [np.diff(np.diff(_middle(frame), 2, axis=0), 2, axis=1) for frame in frames]
    sizes = abs(np.concatenate([each.ravel() for each in curvature]))
    return float(np.median(sizes[sizes > 0]) / 0.6745 / 6) if sizes.any() else 0.0


def _cell_means(values: np.ndarray) -> np.ndarray:
    means = cv2.resize(values, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return means.reshape(SIDE, SIDE, -1).transpose(2, 0, 1)


def _middle(frame: Frame) -> np.ndarray:
    top, left = (max(count - PROBE, 0) // 2 for count in frame.sensor.shape)
    values = frame.samples[top : top + PROBE, left : left + PROBE]
    return np.nan_to_num(brightness(values), copy=False, posinf=0, neginf=0)
