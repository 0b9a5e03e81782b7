"""Matching single sonar frames that lie too far apart to be tracked.

Keypoints fail on them, as a sonar's picture changes with the aspect. Navigation says which frames
overlap and roughly how, and a dense search near that finds the rest.
"""

from typing import NamedTuple

import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import Model, project
from tilemosaic.registration.direct.loops import Link, link_of
from tilemosaic.registration.direct.pyramid import Pyramid, pixel_sizes, pyramid
from tilemosaic.registration.direct.search import search
from tilemosaic.registration.direct.submap import Submap

PARTNERS = 6  # the frames that each is tried on
NEAREST = 32  # among which those are chosen
LEAST_OVERLAP = 0.25
REACH = 5.0  # metres by which two fixes may be off against each other
TURN = np.radians(10)  # and two headings
# On a marina's frames, unrelated ones reach a significance of 11, and once 16, within that reach.
SIGNIFICANCE, UNGUIDED_SIGNIFICANCE = 18.0, 25.0
UNGUIDED_SONAR, UNGUIDED_CAMERA = 0.25, 0.6  # the least correlation of a match with no guess


class Prepared(NamedTuple):
    """A frame in both of the forms that a search takes."""

    detail: Pyramid
    drawn: Submap
    speckled: bool

    @classmethod
    def of(cls, frame: Frame) -> "Prepared":
        sizes = pixel_sizes(frame.sensor)
        detail, drawn = pyramid(frame, sizes), Submap.empty(frame.sensor.outline, 0, sizes)
        drawn.add(detail, np.eye(3))
        return cls(detail, drawn, frame.sensor.acoustic)


def match(
    first: Prepared, second: Prepared, guess: np.ndarray, reach: float, model: Model
) -> tuple[Link, float] | None:
    """The link and its correlation, within `reach` plane units of a guess, if it is not NaN."""
    if np.isfinite(guess).all():
        # Piles and other small targets, which hold at any aspect, vanish on the coarse levels.
        fit = search(first.drawn, second.detail[-1:], guess, model, turn=TURN, reach=reach)
        least = SIGNIFICANCE
    else:
        fit = search(first.drawn, second.detail, np.eye(3), model, turn=np.pi)
        least = UNGUIDED_SIGNIFICANCE
        if fit.correlation < (UNGUIDED_SONAR if first.speckled else UNGUIDED_CAMERA):
            return None
    return (link_of(first.drawn, fit), fit.correlation) if fit.significance > least else None


def overlapping(poses: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Pairs (n, 2) of the frames that share most by `poses`, which may be NaN."""
    import shapely

    known = np.flatnonzero(np.isfinite(poses).all(axis=(1, 2)))
    corners = project(poses[known], outlines[known])
    first, second = nearest(corners.mean(axis=1), NEAREST).T
    shapes = shapely.convex_hull(shapely.multipoints(corners))
    share = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    share /= shapely.area(shapes[first])
    order = np.lexsort((-share, first))
    rank = np.arange(len(order)) - np.searchsorted(first[order], first[order])
    chosen = order[(rank < PARTNERS) & (share[order] > LEAST_OVERLAP)]
    return np.unique(np.sort(known[np.column_stack([first, second])[chosen]]), axis=0)


def nearest(points: np.ndarray, count: int) -> np.ndarray:
    """Pairs (n, 2) of each of the finite points (points, 2) and its nearest others."""
    from scipy.spatial import KDTree

    known = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(known) < 2:
        return np.empty((0, 2), int)
    others = KDTree(points[known]).query(points[known], min(count + 1, len(known)))[1]
    pairs = np.column_stack([known.repeat(others.shape[1]), known[others.ravel()]])
    return pairs[pairs[:, 0] != pairs[:, 1]]
