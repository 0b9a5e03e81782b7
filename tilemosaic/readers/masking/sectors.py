"""The outline of a rendered sonar fan, and how it is fitted to a patch of pixels."""

from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Fan
from tilemosaic.readers.masking.masks import convex_hull, edge_points

NARROWEST, WIDEST = np.radians(8), np.radians(172)


@dataclass(frozen=True)
class Sector:
    """In pixels and radians."""

    fan: Fan
    opening: float
    near: float = 0.0
    far: float = np.inf

    def covers(self, shape: tuple[int, ...]) -> np.ndarray:
        radius, bearing = polar_coordinates(self.fan, shape)
        return (abs(bearing) <= self.opening / 2) & (radius >= self.near) & (radius <= self.far)


def polar_coordinates(fan: Fan, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the apex, and its bearing from the middle beam."""
    x = np.arange(shape[1], dtype=np.float32) - np.float32(fan.apex[0])
    y = np.arange(shape[0], dtype=np.float32)[:, None] - np.float32(fan.apex[1])
    sine, cosine = np.float32(np.sin(fan.direction)), np.float32(np.cos(fan.direction))
    return np.sqrt(x * x + y * y), np.arctan2(x * cosine + y * sine, x * sine - y * cosine)


def fit_sector(patch: np.ndarray, least_match: float) -> Sector | None:
    """The sector that best matches a patch's convex hull, by intersection over union."""
    corners, hull = convex_hull(patch)
    if np.count_nonzero(hull) > 0.95 * np.prod(np.ptp(corners, axis=0) + 1):
        return None  # a picture within the picture, whose corner is no apex
    edge = edge_points(patch).astype(float)
    best = None
    for sides in combinations(_long_sides(corners, patch.shape), 2):
        if sector := _between(sides, edge):
            covered = sector.covers(patch.shape)
            match = np.count_nonzero(covered & hull) / np.count_nonzero(covered | hull)
            if match > least_match:
                best, least_match = sector, match
    return best


def _long_sides(corners: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The ends of a hull's four longest straight sides, but for those along the picture's edge."""
    ends = cv2.approxPolyDP(corners, 1.5 + max(shape) / 400, closed=True).reshape(-1, 2)
    sides = np.stack([ends, np.roll(ends, -1, axis=0)], axis=1).astype(float)
    cut = (sides <= 1).all(axis=1) | (sides >= np.array(shape[::-1]) - 2).all(axis=1)
    sides = sides[~cut.any(axis=1)]
    return sides[np.argsort(-np.hypot(*(sides[:, 1] - sides[:, 0]).T))[:4]]


def _between(sides: tuple[np.ndarray, np.ndarray], edge: np.ndarray) -> Sector | None:
    """The sector whose apex is where two sides meet, if they could be a fan's."""
    points, rays = np.array([_line(side, edge) for side in sides]).swapaxes(0, 1)
    if abs(np.linalg.det(rays)) < np.sin(NARROWEST):
        return None
    apex = points[0] + rays[0] * np.linalg.solve(rays.T, points[1] - points[0])[0]
    rays *= np.sign(((points - apex) * rays).sum(axis=1, keepdims=True))
    opening = float(np.arccos(np.clip(rays[0] @ rays[1], -1, 1)))
    radii = np.hypot(*(edge - apex).T)
    shortest = min(np.hypot(*(side[1] - side[0])) for side in sides)
    if not NARROWEST <= opening <= WIDEST or shortest < 0.4 * np.ptp(radii):
        return None
    middle = rays.sum(axis=0)
    fan = Fan(
        apex=(round(float(apex[0]), 1), round(float(apex[1]), 1)),
        direction=round(float(np.arctan2(middle[0], -middle[1])), 3),
    )
    return Sector(fan, opening, float(radii.min()), float(radii.max()))


def _line(side: np.ndarray, edge: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A point and a direction, fitted to the points of the patch's edge along one side."""
    length = np.hypot(*(side[1] - side[0]))
    ray = (side[1] - side[0]) / max(length, 1e-9)
    along, across = (edge - side[0]) @ ray, (edge - side[0]) @ (ray[1], -ray[0])
    near = edge[(abs(across) < 4) & (along > 0.05 * length) & (along < 0.95 * length)]
    if len(near) < max(length / 2, 8):
        return side.mean(axis=0), ray
    line = cv2.fitLine(near.astype(np.float32), cv2.DIST_HUBER, 0, 0.01, 0.001).ravel()
    return line[2:].astype(float), line[:2].astype(float)
