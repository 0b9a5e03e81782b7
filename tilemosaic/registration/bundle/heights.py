"""The height map, from the tie points."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree

from tilemosaic.geometry.matrices import project, zoom_of
from tilemosaic.geometry.surface import Surface, knot_keys
from tilemosaic.registration.bundle.adjustment import Bundle
from tilemosaic.registration.bundle.flow import GRID, sampled
from tilemosaic.registration.bundle.footprints import FURTHEST

LEAST_FALL = 0.05  # of a ray, for each unit of depth
TALLEST = 0.3  # of the camera's height: further off the ground lie masts, reflections and mistakes
VAGUEST = 0.05  # of its depth: the greatest error of a point that is used
NEIGHBOURS = 12  # points that give a knot its height
# A point that stands more steeply than this over so many of the points around it is on a fish, a
# frond or a wire. Among simulated fish, leaving those out halves the error of the heights.
STEEPEST, UNDER, AROUND = 1.5, 3, 32
REWEIGHTINGS = 4
MARGIN = 0.35  # of a footprint's size: how far the surface reaches past it
BATCH = 32768  # knots fitted at one time


def sound_points(bundle: Bundle) -> np.ndarray:
    """Rows of x, y, z and the error of z, for the points whose depth the ties do show."""
    cameras, rho = bundle.cameras, bundle.inverse_depth
    share = 1.5 * bundle.typical_error / (rho * np.sqrt(bundle.information + 1e-30))
    views = np.zeros(rho.shape, int)
    np.add.at(views, bundle.ties.pairs[:, 0], bundle.ties.found)
    offsets = bundle.points - cameras.position[:, None]
    drop = -offsets[..., 2]
    sound = (share < VAGUEST) & (2 * bundle.witnesses > views)
    sound &= np.hypot(offsets[..., 0], offsets[..., 1]) < FURTHEST * drop
    usual = np.ma.median(np.ma.array(drop, mask=~sound), axis=1).filled(0)[:, None]
    sound &= abs(drop - usual) < TALLEST * usual
    # One target cannot tell a wrong match along the line of motion from a height.
    error = share * drop * np.where(bundle.witnesses > 1, 1, 3)
    return np.column_stack([bundle.points[sound], error[sound]])


def ground_under(bundle: Bundle, hosts: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    """The points (hosts, n, 3) that pixels (hosts, n, 2) show, by the depths around them."""
    cameras, places = bundle.cameras.take(hosts), bundle.ties.points[hosts]
    # Over a level plane, inverse depth is the ray's fall over the height. Smooth what is left.
    level = np.maximum(-bundle.rays[hosts, :, 2], LEAST_FALL) / cameras.position[:, 2:]
    witnessed = bundle.witnesses[hosts] > 0
    weight = witnessed * bundle.information[hosts] * level**2
    weight = weight / (weight + VAGUEST**-2) + 1e-9
    excess = np.where(witnessed, bundle.inverse_depth[hosts] / level, 1).clip(0.3, 3)
    low, high = (bound(places, axis=1, keepdims=True) for bound in (np.min, np.max))
    cells = ((pixels - low) / (high - low + 1e-9) * GRID - 0.5).astype(np.float32)
    nearness = np.empty(pixels.shape[:2])
    for index, sums in enumerate(np.stack([weight, weight * excess], axis=-1)):
        sums = sums.reshape(GRID, GRID, 2).astype(np.float32)
        sums = cv2.GaussianBlur(sums, (0, 0), 0.8) + 0.02 * cv2.GaussianBlur(sums, (0, 0), 4)
        total, weighted = sampled(sums, cells[index, None])[0].T
        nearness[index] = weighted / total
    rays = cameras.rays(pixels)
    depth = cameras.position[:, 2:] / (np.maximum(-rays[..., 2], LEAST_FALL) * nearness)
    return cameras.position[:, None] + rays * depth[..., None]


def knots_around(boxes: np.ndarray, spacing: float) -> np.ndarray:
    """The knots in and around boxes (n, 4), each once."""
    block = 8
    margin = MARGIN * (boxes[:, 2:] - boxes[:, :2])
    ends = np.hstack([boxes[:, :2] - margin, boxes[:, 2:] + margin]) // (block * spacing)
    blocks = [
        np.mgrid[left : right + 1, top : bottom + 1].reshape(2, -1).T
        for left, top, right, bottom in np.unique(ends.astype(int), axis=0)
    ]
    every = np.concatenate(blocks)
    every = every[np.unique(knot_keys(every), return_index=True)[1]]
    return (block * every[:, None] + np.indices((block, block)).reshape(2, -1).T).reshape(-1, 2)


def spacing_of(points: np.ndarray) -> float:
    """The distance between knots that keeps the detail which the points hold."""
    sample = points[:: len(points) // 2000 + 1, :2]
    return float(np.median(KDTree(points[:, :2]).query(sample, [NEIGHBOURS])[0])) * 0.75


def fit_surface(
    points: np.ndarray, knots: np.ndarray, spacing: float, earlier: Surface | None = None
) -> Surface:
    """Heights from `sound_points`: a robust plane at each knot, and a membrane across the gaps.

    The knots that an `earlier` surface has seen keep their heights.
    """
    surface = Surface.of(spacing, knots, np.zeros(len(knots)), np.zeros(len(knots), bool))
    points = _grounded(_merged(points, spacing))
    tree, places = KDTree(points[:, :2]), surface.knots * spacing
    parts = [
        _local_planes(points, tree, batch)
        for batch in np.split(places, np.arange(BATCH, len(places), BATCH))
    ]
    height, gap = np.concatenate(parts, axis=1)
    trust = 20 / (1 + (gap / spacing) ** 4)
    if earlier is None:
        return replace(surface, height=_membrane(surface, height, trust))
    # Knots next to those that were seen carry the earlier frames' edges.
    around = earlier.knots[earlier.seen][:, None] + np.indices((3, 3)).reshape(2, -1).T - 1
    kept = np.unique(earlier.index_of(around))
    kept = kept[kept >= 0]
    index = surface.index_of(earlier.knots[kept])
    height[index[index >= 0]], trust[index[index >= 0]] = earlier.height[kept[index >= 0]], 1e3
    surface = replace(surface, height=_membrane(surface, height, trust))
    rows = [
        (each.knots[own], each.height[own], each.seen[own])
        for each, own in ((earlier, kept), (surface, ...), (earlier, ...))
    ]
    return Surface.of(spacing, *map(np.concatenate, zip(*rows, strict=True)))


def moved_surface(
    surface: Surface, moves: list[tuple[np.ndarray, np.ndarray]], rise: float
) -> Surface:
    """The surface under sets of boxes (n, 4), each of which a similarity has moved there."""
    spacing, parts = surface.spacing * float(zoom_of(moves[0][1])), []
    for boxes, move in moves:
        knots = knots_around(boxes, spacing)
        before = project(np.linalg.inv(move), knots * spacing)
        height = surface.at(before) * zoom_of(move) + rise
        seen = surface.seen[surface.index_of((before / surface.spacing).round())]
        parts.append([each[np.isfinite(height)] for each in (knots, height, seen)])
    knots, height, seen = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(~seen, kind="stable")
    return Surface.of(spacing, knots[order], height[order], seen[order])


def seen_by(surface: Surface, footprints: np.ndarray) -> Surface:
    """With the knots inside convex footprints (frames, corners, 2) marked as seen."""
    seen = surface.seen.copy()
    for corners in footprints / surface.spacing:
        low = np.floor(corners.min(axis=0))
        inside = np.zeros(np.ceil(corners.max(axis=0) - low + 1).astype(int)[::-1], np.uint8)
        cv2.fillConvexPoly(inside, (corners - low).round().astype(np.int32), (1,))
        index = surface.index_of(np.argwhere(inside)[:, ::-1] + low)
        seen[index[index >= 0]] = True
    return replace(surface, seen=seen)


def _merged(points: np.ndarray, spacing: float) -> np.ndarray:
    """One point for each small box. Many frames pick the same corner, which should count once."""
    boxes = np.floor(points[:, :3] / (spacing * np.array([1, 1, 2]))).astype(int)
    box, weight = np.unique(boxes, axis=0, return_inverse=True)[1], points[:, 3] ** -2
    total = np.bincount(box, weight)
    means = [np.bincount(box, weight * axis) / total for axis in points[:, :3].T]
    return np.column_stack([*means, np.sqrt(np.bincount(box) / total)])


def _grounded(points: np.ndarray) -> np.ndarray:
    """Without the points that float over ground which other views show."""
    for _ in range(2):  # the edge of a shoal hides its middle
        tree, kept = KDTree(points[:, :2]), []
        for batch in np.split(points, np.arange(BATCH, len(points), BATCH)):
            distance, index = _nearest(tree, batch[:, :2], AROUND)
            limit = STEEPEST * distance + 2 * np.hypot(batch[:, 3:], points[index, 3])
            kept.append(batch[(batch[:, 2:3] - points[index, 2] > limit).sum(axis=1) < UNDER])
        points = np.concatenate(kept)
    return points


def _nearest(tree: KDTree, places: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    return tree.query(places, np.arange(min(count, tree.n)) + 1)


def _local_planes(points: np.ndarray, tree: KDTree, places: np.ndarray) -> np.ndarray:
    """The height at each place, and how far off the points lie that give it."""
    distance, index = _nearest(tree, places, NEIGHBOURS)
    near, radius = points[index], distance[:, -1:] + 1e-30
    height = np.median(near[..., 2], axis=1, keepdims=True)
    misses = rises = near[..., 2] - height
    design = np.dstack(
        [np.ones(index.shape), (near[..., :2] - places[:, None]) / radius[..., None]]
    )
    closeness = np.exp(-2 * np.square(distance / radius))
    for _ in range(REWEIGHTINGS):
        scatter = 1.5 * np.median(abs(misses), axis=1, keepdims=True)
        variance = np.square(near[..., 3]) + np.square(scatter)
        weights = closeness / variance / np.square(1 + np.square(misses) / (6 * variance))
        weighted = (design * (weights / weights.sum(axis=1, keepdims=True))[..., None]).mT
        # The ridge levels a plane whose points all lie to one side.
        plane = np.linalg.solve(
            weighted @ design + np.diag([0, 0.03, 0.03]), weighted @ rises[..., None]
        )
        misses = rises - (design @ plane)[..., 0]
    return np.stack([height[:, 0] + plane[:, 0, 0], distance[:, :6].mean(axis=1)])


def _membrane(surface: Surface, height: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Heights that follow those given as far as they are trusted, and else their neighbours."""
    beside = surface.index_of(surface.knots[:, None] + np.eye(2, dtype=int))
    own, other = np.nonzero(beside >= 0)[0], beside[beside >= 0]
    joins = sparse.csr_array((np.ones(len(own)), (own, other)), (len(height),) * 2)
    joins, trust = joins + joins.T, np.maximum(trust, 1e-2)
    diagonal = trust + joins.sum(axis=1)
    system, scale = sparse.diags_array(diagonal) - joins, sparse.diags_array(1 / diagonal)
    change = cg(system, trust * height - system @ height, rtol=1e-3, maxiter=200, M=scale)[0]
    return (height + change).astype(np.float32)
