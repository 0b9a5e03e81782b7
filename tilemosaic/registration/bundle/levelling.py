"""Which way is up. The adjustment works over the ground's own plane, but a map must be level."""

import numpy as np
from scipy.spatial.transform import Rotation

from tilemosaic.registration.bundle.cameras import Cameras
from tilemosaic.registration.bundle.priors import REWEIGHTINGS, robust_weights

# Much surveyed ground is level within this slope, and some is a hillside: the prior is Cauchy's.
GROUND_SLOPE = 0.005
INDEPENDENT = 12  # cameras, at most, whose heights or tilts stray independently
# The least errors of the vertical, in radians, by each kind of evidence. That a vehicle holds its
# level, or its tilt as it turns, is only a habit.
BY_CONTROL, BY_DEPTHS, BY_HABIT = 0.0005, 0.003, 0.02

Evidence = tuple[np.ndarray, np.ndarray]  # the vertical's x and y at z 1, and their information


def by_heights(cameras: Cameras, depth: np.ndarray) -> Evidence:
    """A vehicle holds its level, or changes it as its `depth` says, given in the space's units."""
    known = np.isfinite(depth) if np.isfinite(depth).sum() > 3 else np.ones(len(depth), bool)
    position = cameras.position[known]
    # A barometer drifts and a tide rises, which from line to line looks just like a tilt.
    design = np.column_stack([position[:, :2], np.ones(len(position)), np.flatnonzero(known)])
    level = -position[:, 2] - np.nan_to_num(depth[known])
    least_tilt = BY_DEPTHS if np.isfinite(depth).sum() > 3 else BY_HABIT
    least = 0.005 * np.median(position[:, 2])
    return _evidence(design, level, least, INDEPENDENT / len(design), least_tilt)


def by_turns(cameras: Cameras, up: np.ndarray) -> Evidence:
    """A vehicle turns about the vertical. `up` is as `priors.attitude` takes it."""
    known = np.isfinite(up[:, 0]) if np.isfinite(up[:, 0]).sum() > 3 else np.ones(len(up), bool)
    axes = cameras.rotation[known].mT
    design = np.dstack([axes[..., :2], np.broadcast_to(np.eye(3), axes.shape)])[:, :2]
    felt = (np.nan_to_num(up[known]) - axes[..., 2])[:, :2]
    return _evidence(design.reshape(-1, 5), felt.ravel(), 0.005, INDEPENDENT / len(axes), BY_HABIT)


def by_control(points: np.ndarray, heights: np.ndarray, least_error: float) -> Evidence:
    """Points (n, 3) have surveyed `heights`; all is in the space's units."""
    design = np.column_stack([points[:, :2], np.ones(len(points))])
    return _evidence(design, heights - points[:, 2], least_error, 1, BY_CONTROL)


def levelling(evidence: list[Evidence], ground: np.ndarray) -> np.ndarray:
    """The least rotation that makes the likeliest vertical the z axis, over points (n, 3)."""
    normal = by_control(ground, np.zeros(len(ground)), 1.0)[0] if len(ground) > 3 else np.zeros(2)
    information = np.zeros((2, 2)) + sum(weight for _, weight in evidence)
    pull = np.zeros(2) + sum(weight @ (tilt - normal) for tilt, weight in evidence)
    tilt: np.ndarray = np.ones(2)
    for _ in range(REWEIGHTINGS):
        tilt = np.linalg.solve(information + 3 * np.eye(2) / (GROUND_SLOPE**2 + tilt @ tilt), pull)
    vertical = np.append(normal + tilt, 1)
    return Rotation.align_vectors([0, 0, 1], vertical)[0].as_matrix()


def _evidence(
    design: np.ndarray, values: np.ndarray, least_error: float, share: float, least_tilt: float
) -> Evidence:
    """From a robust linear fit whose first two unknowns are the tilt."""
    weights = np.ones(len(values))
    for _ in range(REWEIGHTINGS):
        found = np.linalg.lstsq(design * weights[:, None], values * weights)[0]
        weights = robust_weights(abs(design @ found - values), least_error)
    tilts, others = np.hsplit(design * weights[:, None] * min(share, 1) ** 0.5, [2])
    tilts = tilts - others @ np.linalg.lstsq(others, tilts)[0]
    information = tilts.T @ tilts
    return found[:2], information @ np.linalg.inv(np.eye(2) + least_tilt**2 * information)
