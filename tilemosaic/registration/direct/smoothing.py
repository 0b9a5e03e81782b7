"""Averaging poses over time, where the scene is so faint that they jitter more than the vehicle."""

import cv2
import numpy as np

from tilemosaic.geometry.matrices import Model, project
from tilemosaic.registration.graph.fits import fit

HALF_WIDTHS = (2, 4, 8)  # in frames
JUDGED_OVER = 17  # frames
CORNER_ERROR = 3.5  # of each coordinate of a frame's corner, in standard errors of its shift


def smoothed(poses: np.ndarray, error: np.ndarray, outline: np.ndarray, model: Model) -> np.ndarray:
    """The poses of frames in a row, each from the widest parabola that the errors allow.

    `error` is each frame's standard error, in the units that the poses lead to. A track that really
    is jerky departs from every parabola by more than that, and stays as it is.
    """
    if len(poses) < JUDGED_OVER:
        return poses
    corners = project(poses, outline).reshape(len(poses), -1)
    corners -= (origin := corners[:1].copy())
    jitter = np.pad(np.square(np.diff(corners, 4, axis=0)).mean(axis=1) / 70, 2, "edge")
    noise = np.minimum(_local_mean(jitter), _local_mean(np.square(CORNER_ERROR * error)))
    best, allowed = corners.copy(), np.ones(len(poses), bool)
    for half in HALF_WIDTHS:
        kernel = np.linalg.pinv(np.vander(np.arange(-half, half + 1), 3))[-1]
        parabola = cv2.filter2D(corners, -1, kernel[:, None])
        allowed[:half] = allowed[-half:] = False
        change = np.square(parabola - corners).mean(axis=1)
        change[:half] = change[-half:] = 0
        allowed &= (_local_mean(change) < 1.5 * (1 - kernel[half]) * noise) & (change < 9 * noise)
        best[allowed] = parabola[allowed]
    targets = (best + origin).reshape(len(poses), -1, 2)
    return fit(np.broadcast_to(outline, targets.shape), targets, model)


def _local_mean(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values[:, None], (1, JUDGED_OVER))[:, 0]
