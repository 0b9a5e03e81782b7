"""Which keyframes are compared: a bounded number for each, so that the cost follows the track."""

import numpy as np
from scipy.spatial import KDTree

from tilemosaic.registration.surface.trajectory import Trajectory

# Keyframes apart: near ones hold the track, and far ones show the heights.
STEPS = 1, 2, 4, 8, 13, 18, 23
NEAREST, PASSES = 96, 4
REACH = 0.8  # of a footprint's size, between the middles of two that overlap usefully


def along_track(trajectory: Trajectory, run: np.ndarray) -> np.ndarray:
    """Pairs (pairs, 2) of keyframes that the tracker has joined into one `run`."""
    first, step = np.meshgrid(np.arange(len(run)), STEPS)
    pairs = np.column_stack([first.ravel(), (first + step).ravel()])
    pairs = pairs[pairs[:, 1] < len(run)]
    ends = trajectory.middles[pairs]
    near = np.hypot(*(ends[:, 0] - ends[:, 1]).T) < REACH * trajectory.size
    return pairs[near & (run[pairs[:, 0]] == run[pairs[:, 1]])]


def across_passes(trajectory: Trajectory, run: np.ndarray) -> np.ndarray:
    """For each keyframe, the nearest of a few other passes over its place."""
    middles, count = trajectory.middles, len(run)
    nearest = KDTree(middles).query(
        middles, np.arange(min(NEAREST, count)) + 1, distance_upper_bound=REACH * trajectory.size
    )[1]
    own, rows = np.arange(count), []
    other_run = np.append(run, -1)[nearest] != run[:, None]
    open_ = (nearest < count) & (other_run | (abs(nearest - own[:, None]) > STEPS[-1]))
    for _ in range(PASSES):
        best = nearest[own, open_.argmax(axis=1)]
        rows.append(np.column_stack([own, best])[open_.any(axis=1)])
        open_ &= abs(nearest - best[:, None]) > STEPS[2]
    return np.unique(np.sort(np.concatenate(rows), axis=1), axis=0)
