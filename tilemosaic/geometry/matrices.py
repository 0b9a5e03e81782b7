"""Plane transforms as 3 x 3 matrices. Every function takes stacks of them."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

Model = Literal["translation", "rigid", "similarity", "affine", "homography"]

MIRROR = np.diag([1.0, -1.0, 1.0])  # between a plane with y up and one with y down, both ways

# The small changes that each model allows, as rows of (m00, m01, m02, m10, m11, m12, m20, m21).
_ENTRY = np.eye(8)
_SHIFTS = [_ENTRY[2], _ENTRY[5]]
_TURN, _ZOOM = _ENTRY[3] - _ENTRY[1], _ENTRY[0] + _ENTRY[4]
_SHEARS = [_ENTRY[0] - _ENTRY[4], _ENTRY[1] + _ENTRY[3]]
GENERATORS: dict[Model, np.ndarray] = {
    "translation": np.array(_SHIFTS),
    "rigid": np.array([*_SHIFTS, _TURN]),
    "similarity": np.array([*_SHIFTS, _TURN, _ZOOM]),
    "affine": np.array([*_SHIFTS, _TURN, _ZOOM, *_SHEARS]),
    "homography": np.array([*_SHIFTS, _TURN, _ZOOM, *_SHEARS, _ENTRY[6], _ENTRY[7]]),
}


def project(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map points (..., n, 2) through matrices (..., 3, 3)."""
    mapped = points @ matrices[..., :2].swapaxes(-1, -2) + matrices[..., None, :, 2]
    return mapped[..., :2] / mapped[..., 2:]


def similarity(
    x: ArrayLike = 0.0, y: ArrayLike = 0.0, angle: ArrayLike = 0.0, zoom: ArrayLike = 1.0
) -> np.ndarray:
    """Zoom, turn from the x axis towards the y axis by `angle` radians, then shift."""
    cos, sin = np.multiply(zoom, np.cos(angle)), np.multiply(zoom, np.sin(angle))
    entries = np.stack(np.broadcast_arrays(cos, -sin, x, sin, cos, y, 0.0, 0.0, 1.0), axis=-1)
    return entries.reshape(*entries.shape[:-1], 3, 3)


def jacobian(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The linear part (..., n, 2, 2) of each transform at each of the points (..., n, 2)."""
    depth = points @ matrices[..., 2, :2, None] + matrices[..., 2:, 2:]
    bend = project(matrices, points)[..., None] * matrices[..., None, 2:, :2]
    return (matrices[..., None, :2, :2] - bend) / depth[..., None]


def zoom_of(matrices: np.ndarray) -> np.ndarray:
    """By how much each transform enlarges lengths, about the origin of its plane."""
    local = jacobian(matrices, np.zeros((1, 2)))[..., 0, :, :]
    return np.sqrt(abs(local[..., 0, 0] * local[..., 1, 1] - local[..., 0, 1] * local[..., 1, 0]))
