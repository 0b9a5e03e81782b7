"""How fast a sensor moves, from its poses."""

import numpy as np

LONGEST_STEP = 1.0  # seconds between frames, beyond which their poses say nothing of a velocity


def velocities(poses: np.ndarray, time: np.ndarray, run: np.ndarray) -> np.ndarray:
    """Along its own x and y and about its origin (frames, 3), for each second; 0 where unknown.

    Each is the mean over the steps to the frames before and after it, within one `run`.
    """
    step, seconds = np.linalg.solve(poses[:-1], poses[1:]), np.diff(time)
    known = (np.diff(run) == 0) & (seconds > 0) & (seconds < LONGEST_STEP)
    moves = np.column_stack([step[:, :2, 2], np.arctan2(step[:, 1, 0], step[:, 0, 0]), seconds])
    moves = np.pad(np.where(known[:, None], moves, 0), ((1, 1), (0, 0)))
    both = moves[1:] + moves[:-1]
    return both[:, :3] / np.maximum(both[:, 3:], 1e-9)
