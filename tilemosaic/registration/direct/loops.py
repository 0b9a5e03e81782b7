"""Loop closure: which submaps may show the same place, and whether they do."""

from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.geometry.matrices import Model, project
from tilemosaic.registration.direct.drift import Drift
from tilemosaic.registration.direct.pyramid import Pyramid
from tilemosaic.registration.direct.search import candidates
from tilemosaic.registration.direct.submap import Fit, Submap

NEAREST = 48  # submaps looked at around each, so that hovering costs no more than travelling
PASSES = 3  # other passes that each submap is linked to
LEAST_OVERLAP = 0.2
LEAST_CORRELATION = 0.25  # opposite passes over relief reach 0.25 to 0.55
UNGUIDED = 24.0  # significance away from the guess; false peaks on real sonar stayed under 17
NEAR = 0.05  # of a submap's size
RIVAL = 0.8  # of the best fit's merit
LARGEST_ZOOM = 4.0
BENDING_STEPS = 2
WIDEST_TURN = np.radians(40)
LEAST_UNGUIDED = 0.5  # for a match that no track predicts
TURN_DRIFT = np.radians(3)  # with no drift; as much again for each tenth of a submap's size
ERROR_FACTOR = 4.0  # neighbouring pixels share their noise, and the ties share the measurement
LEAST_ERROR = 0.02  # pixels
TIES = np.array([(0, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)])  # in the overlap's deviations


class Link(NamedTuple):
    ties: np.ndarray  # (2, ties, 2): in the first submap's plane, and in the second's
    error: float


def propose(outlines: np.ndarray, group: np.ndarray, reach: Drift) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of submaps that may overlap, and by how many of their sizes each pair may be off.

    `outlines` (submaps, corners, 2) are in time order, in planes that are shared within each
    `group`.
    """
    import shapely

    shapes = shapely.convex_hull(shapely.multipoints(outlines))
    areas, centres = shapely.area(shapes), outlines.mean(axis=1)
    apart = np.column_stack([centres - centres[0], group * np.ptp(centres, axis=0).sum()])
    # One exact k-d tree. SciPy's takes longer to import than a small survey does to close.
    tree = cv2.flann.Index(points := apart.astype(np.float32), {"algorithm": 4})
    nearest = tree.knnSearch(points, min(NEAREST, len(apart)), params={"checks": -1})[0].astype(int)
    first, second = np.repeat(np.arange(len(apart)), nearest.shape[1]), np.sort(nearest).ravel()
    sizes = np.ptp(outlines, axis=1).max(axis=1)
    drift = reach.between(first, second)
    distance = np.hypot(*(centres[first] - centres[second]).T)
    near = (first != second) & (group[first] == group[second])
    near &= distance < (sizes[first] + sizes[second]) / 2 + drift
    first, second, drift, distance = first[near], second[near], drift[near], distance[near]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    overlap = shared / np.maximum(np.minimum(areas[first], areas[second]), 1e-30)
    gap = shapely.distance(shapes[first], shapes[second]) + LEAST_OVERLAP * sizes[first]
    possible = (overlap > LEAST_OVERLAP) | (gap < drift)
    merit = overlap - 0.01 * distance / sizes[first]
    chosen = np.flatnonzero(possible)[
        _best_of_passes(first[possible], second[possible], merit[possible])
    ]
    pairs, index = np.unique(
        np.sort(np.stack([first[chosen], second[chosen]], axis=1)), axis=0, return_index=True
    )
    return pairs, (drift / sizes[first])[chosen][index]


def _best_of_passes(first: np.ndarray, second: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The next two submaps, and the best one of each of a few other passes; as a mask."""
    chosen = (second > first) & (second <= first + 2)
    starts = np.ones(len(first), bool)
    starts[1:] = (np.diff(first) != 0) | (np.diff(second) > 2) | (np.diff(second // 8) != 0)
    passes = np.cumsum(starts)
    others = np.flatnonzero(abs(first - second) > 4)
    by_merit = others[np.lexsort((-merit[others], passes[others]))]
    best = by_merit[np.unique(passes[by_merit], return_index=True)[1]]
    best = best[np.lexsort((-merit[best], first[best]))]
    rank = np.arange(len(best)) - np.searchsorted(first[best], first[best])
    chosen[best[rank < PASSES]] = True
    return chosen


def close_loop(
    first: Submap, second: Submap, guess: np.ndarray, drift: float, model: Model
) -> Link | None:
    """Verify a proposal. `guess` leads from the second submap's plane to the first's."""
    moving, size = second.as_frame(), np.ptp(first.outline, axis=0).max()
    if not _is_sane(guess, second.outline, size):
        return None
    fit = first.fit(moving, guess, model)
    middle = second.outline.mean(axis=0, keepdims=True)

    def moved(each: Fit) -> float:
        return float(np.linalg.norm(project(each.pose, middle) - project(guess, middle))) / size

    if not fit.holds(LEAST_UNGUIDED) or first.repeats:
        turn = min(TURN_DRIFT * (1 + 10 * drift), WIDEST_TURN)
        fits = [
            fit,
            *candidates(first, moving, guess, model, turn=turn, reach=(drift + 0.1) * size),
        ]
        within = [each for each in fits if moved(each) < 2 * (drift + 0.1)]
        if (best := _unrivalled(within, middle, size)) is None:
            return None
        fit = best
    sure = fit.holds(LEAST_CORRELATION) and (moved(fit) < NEAR or fit.significance > UNGUIDED)
    return (
        _measured(first, moving, fit, model)
        if sure and _is_sane(fit.pose, second.outline, size)
        else None
    )


def join(first: Submap, second: Submap, guess: np.ndarray | None, model: Model) -> Link | None:
    """Link two submaps that no track relates: from a guess if there is one, else by a search."""
    moving = second.as_frame()
    size, fit = np.ptp(first.outline, axis=0).max(), None
    if guess is None:
        fits = candidates(first, moving, np.eye(3), model, turn=np.pi, reach=np.inf)
        fit = _unrivalled(fits, second.outline.mean(axis=0, keepdims=True), size)
    elif _is_sane(guess, second.outline, size):
        fit = first.fit(moving, guess, model)
    if fit and fit.holds(LEAST_UNGUIDED) and _is_sane(fit.pose, second.outline, size):
        return _measured(first, moving, fit, model)
    return None


def _is_sane(pose: np.ndarray, outline: np.ndarray, size: float) -> bool:
    """Whether a pose keeps a submap in front of the horizon, and near the size of the other."""
    depth = outline @ pose[2, :2] + pose[2, 2]
    if not (depth * depth[0] > 0).all():
        return False
    return bool(
        1 / LARGEST_ZOOM < np.ptp(project(pose, outline), axis=0).max() / size < LARGEST_ZOOM
    )


def _unrivalled(fits: list[Fit], middle: np.ndarray, size: float) -> Fit | None:
    """The best fit, unless one at another place is nearly as good, as on plating or mesh."""
    if not fits:
        return None
    best = max(fits, key=Fit.merit)
    places = project(np.array([best.pose, *(each.pose for each in fits)]), middle)[:, 0]
    elsewhere = np.hypot(*(places[1:] - places[0]).T) > NEAR / 2 * size
    rivals = elsewhere & (np.array([each.merit() for each in fits]) > RIVAL * best.merit())
    return None if rivals.any() else best


def _measured(first: Submap, moving: Pyramid, fit: Fit, model: Model) -> Link:
    """A link whose error includes how far the two submaps are bent against each other."""
    link = link_of(first, fit)
    if model == "homography":
        return link
    bent = first.fit(moving[-1:], fit.pose, "homography", BENDING_STEPS)
    gaps = project(bent.pose, link.ties[1]) - link.ties[0]
    return link._replace(error=float(np.sqrt(link.error**2 + np.square(gaps).mean())))


def tracked_link(outline: np.ndarray, to_first: np.ndarray, pixel: float) -> Link:
    """What the tracker itself says of two submaps in a row. `outline` is that of the second."""
    points = outline.mean(axis=0) + TIES * outline.std(axis=0)
    return Link(np.stack([project(to_first, points), points]), 0.5 * pixel)


def link_of(first: Submap, fit: Fit) -> Link:
    """A fit as ties that are spread as the shared detail is, and so weigh a turn as it does."""
    level = first.levels[-1]
    _, _, error, x, y, xx, xy, yy = fit.report
    variances, axes = np.linalg.eigh([[xx - x * x, xy - x * y], [xy - x * y, yy - y * y]])
    points = project(level.to_plane, (x, y) + TIES * np.sqrt(np.maximum(variances, 1)) @ axes.T)
    ties = np.stack([points, project(np.linalg.inv(fit.pose), points)])
    return Link(ties, level.size * np.hypot(ERROR_FACTOR * error, LEAST_ERROR))
