"""How a finished map agrees with its ground control."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class ControlFit:
    """Residuals are the map's value less the surveyed one, in metres; NaN where there is none."""

    points: tuple[str, ...]  # their names
    check: np.ndarray  # (points,) whether it is a check point, which had no say
    outvoted: np.ndarray  # (points,) whether the other points contradict its coordinates
    residual: np.ndarray  # (points, 3) east, north and height
    mark_point: np.ndarray  # (marks,) positions in `points`
    mark_frame: np.ndarray  # (marks,) frame numbers, as counted before any selection
    mark_outvoted: np.ndarray  # (marks,) whether it lies far from its point's other marks
    mark_residual: np.ndarray  # (marks, 2) east and north
    bar_points: np.ndarray  # (bars, 2)
    bar_length: np.ndarray  # (bars,) as measured
    bar_residual: np.ndarray  # (bars,)
