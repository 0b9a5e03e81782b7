"""From the keyframes' poses to those of all frames, and to their flat forms."""

from dataclasses import replace

import numpy as np

from tilemosaic.geometry.footprints import enlarged
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.sensor import slanted
from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.graph.fits import lengths
from tilemosaic.registration.surface.adjustment import over
from tilemosaic.registration.surface.trajectory import YAW, Trajectory, axes_of

LEAST_OVERHANG, MOST_OVERHANG = 0.01, 0.25


def between(
    keyframes: Trajectory,
    surface: Surface,
    around: np.ndarray,
    local: np.ndarray,
    share: np.ndarray,
) -> Trajectory:
    """The trajectory of frames, each as two keyframes `around` (frames, 2) it would have it.

    `local` (frames, 2, 3, 3) is the tracker's pose of the frame's sonar in the axes of each of
    them, and `share` is the say of the second.
    """
    pose = keyframes.pose[around]
    step = (local[..., 0, 2] + 1j * local[..., 1, 2]) * keyframes.zoom[around]
    step *= np.exp(1j * pose[..., YAW])
    pose[..., :2] += np.stack([step.real, step.imag], axis=-1)
    pose[..., YAW] += np.arctan2(local[..., 1, 0], local[..., 0, 0])
    change = pose[:, 1] - pose[:, 0]
    change[:, YAW] = np.angle(np.exp(1j * change[:, YAW]))
    nearest = keyframes.take(np.where(share < 0.5, *around.T))
    return over(replace(nearest, pose=pose[:, 0] + share[:, None] * change), surface)


def flat_forms(
    trajectory: Trajectory, surface: Surface, altitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The matrices that fit the footprints best at the true heading, and the overhang of each.

    They lead from starboard and ahead, in each frame's own units, on the level plane that lies
    `altitude` map units under the sonar.
    """
    rim, position = trajectory.footprints, trajectory.pose[:, None, :3]
    points = np.concatenate([rim, enlarged(rim, -0.3), enlarged(rim, -0.6)], axis=1)
    heights = np.where(np.isnan(heights := surface.at(points)), trajectory.floor[:, None], heights)
    x, y = np.moveaxis(
        slanted((np.dstack([points, heights]) - position) @ axes_of(trajectory.pose)), -1, 0
    )
    level = np.dstack([x, np.sqrt(np.maximum(y**2 - altitude[:, None] ** 2, 0))])
    inner = np.s_[:, rim.shape[1] :]
    turned = similarity(angle=trajectory.pose[:, YAW])
    matrices = similarity(*(points - project(turned, level))[inner].mean(axis=1).T) @ turned
    misses = lengths(project(matrices, level) - points)[:, : rim.shape[1]]
    overhang = (misses / lengths(rim - rim.mean(axis=1, keepdims=True))).max(axis=1)
    matrices[:, :2, :2] *= trajectory.zoom[:, None, None]
    return matrices, np.clip(1.5 * overhang, LEAST_OVERHANG, MOST_OVERHANG)
