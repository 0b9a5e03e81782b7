"""Quantities that vary smoothly over the map, known at scattered points."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import KDTree

from tilemosaic.geometry.grid import Window
from tilemosaic.output.cutout import Cutout

NEIGHBOURS = 24
STIFFNESS = 0.1  # the weight of the slope 0, which holds a plane through few points level
NODE = 16  # pixels between the places at which a smooth function is evaluated


@dataclass(frozen=True, eq=False)
class Field:
    """A plane fitted to the values nearby, with Gaussian weights. Far from all, it fades to 0."""

    points: np.ndarray  # (n, 2) on the map
    values: np.ndarray  # (n, components)
    sigma: float  # in map units
    doubt: float = 0.005  # the weight of the value 0, where a point right at the spot has 1

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        distance, index = self._tree.query(points, range(1, min(NEIGHBOURS, len(self.points)) + 1))
        offsets = (self.points[index] - points[:, None]) / self.sigma
        terms = np.dstack([np.ones(index.shape), offsets])
        weighted = (terms * np.exp(-0.5 * (distance[..., None] / self.sigma) ** 2)).swapaxes(1, 2)
        normal = weighted @ terms + np.diag([self.doubt, STIFFNESS, STIFFNESS])
        return np.linalg.solve(normal, weighted @ self.values[index])[:, 0]


def running_median(points: np.ndarray, values: np.ndarray, count: int, skip: int = 0) -> np.ndarray:
    """At each point, the median of the values at its `count` nearest, after the `skip` nearest."""
    tree, ranks = KDTree(points), range(1 + skip, min(count + skip, len(points)) + 1)
    batches = np.array_split(points, len(points) // 4096 + 1)
    return np.concatenate([np.median(values[tree.query(b, ranks)[1]], axis=1) for b in batches])


def on_pixels(
    function: Callable[[np.ndarray], np.ndarray], cutout: Cutout, window: Window
) -> np.ndarray:
    """A smooth function of map positions (n, 2), as (components, rows, columns) over a window."""
    cells = window.coarser(NODE).padded(1)
    nodes = np.meshgrid(np.arange(cells.left, cells.right), np.arange(cells.top, cells.bottom))
    values = function(cutout.to_map((np.dstack(nodes).reshape(-1, 2) + 0.5) * NODE))
    covered = Window(*(NODE * term for term in cells))
    planes = (cv2.resize(each.reshape(cells.shape), covered.shape[::-1]) for each in values.T)
    return np.array([plane[window.within(covered)] for plane in planes])


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    """The Gaussian-weighted mean of what is not NaN; NaN where the value itself is."""
    seen = np.isfinite(values)
    total, weight = (
        cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        for plane in (np.where(seen, values, 0).astype(np.float32), seen.astype(np.float32))
    )
    return total / np.where(seen, weight, np.nan)
