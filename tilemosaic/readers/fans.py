"""Finding the fan of a sonar in pictures that it was rendered into."""

from dataclasses import dataclass

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Fan

NARROWEST, WIDEST = np.radians(8), np.radians(172)
MIN_AREA = 0.04  # of the picture
EDGE = 2  # pixels at the fan's edge that are mixed with the background


@dataclass(frozen=True)
class Sector:
    """A fan's outline, in pixels and radians."""

    fan: Fan
    opening: float
    near: float = 0.0
    far: float = np.inf

    def covers(self, shape: tuple[int, int]) -> np.ndarray:
        radius, bearing = polar_coordinates(self.fan, shape)
        return (abs(bearing) <= self.opening / 2) & (radius >= self.near) & (radius <= self.far)


def polar_coordinates(fan: Fan, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's distance from the apex, and its bearing from the middle beam."""
    x = np.arange(shape[1], dtype=np.float32) - np.float32(fan.apex[0])
    y = np.arange(shape[0], dtype=np.float32)[:, None] - np.float32(fan.apex[1])
    sine, cosine = np.float32(np.sin(fan.direction)), np.float32(np.cos(fan.direction))
    return np.sqrt(x * x + y * y), np.arctan2(x * cosine + y * sine, x * sine - y * cosine)


def find_fan(low: np.ndarray, high: np.ndarray) -> tuple[Fan, np.ndarray] | None:
    """A fan and its valid pixels, from each pixel's lowest and highest 8-bit level over time.

    A fan is a patch with two straight sides and an arc around the point where they meet, on a
    plain background. Speckle makes it change, which tells it from the labels and panels around
    it; failing that, it is what differs from the colour at the picture's edge.
    """
    rim = np.concatenate([high[0], high[-1], high[:, 0], high[:, -1]])
    background = np.full_like(high, np.bincount(rim).argmax())
    differs = np.maximum(cv2.absdiff(high, background), cv2.absdiff(low, background))
    for evidence in high - low, differs:
        for tolerance in 0, 4, 12:  # compression leaves ripples around the fan
            found = _fan_in(evidence > tolerance, low, high)
            if found:
                return found
    return None


def erode(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.erode(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def dilate(mask: np.ndarray, pixels: int) -> np.ndarray:
    return ~erode(~mask, pixels)


def largest_patch(mask: np.ndarray) -> np.ndarray:
    """The largest connected part, once pinholes are closed and thin lines removed."""
    solid = dilate(erode(dilate(mask, 2), 5), 3)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(solid.view(np.uint8))
    return solid if count < 3 else labels == 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()


def convex_hull(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners (x, y) of the convex hull of a mask that is not empty, and its pixels."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    corners = cv2.convexHull(np.concatenate(contours)).reshape(-1, 2)
    return corners, cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), corners, 1) > 0


def _fan_in(lit: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[Fan, np.ndarray] | None:
    if not MIN_AREA / 2 < lit.mean() < 0.95:
        return None
    patch = largest_patch(lit)
    if patch.mean() < MIN_AREA:
        return None
    corners, hull = convex_hull(patch)
    if not _is_plain(dilate(hull, 12) & ~dilate(hull, 6), low, high):
        return None
    fits = [_fit(one, other, patch, hull) for one, other in _pairs_of_sides(corners, lit.shape)]
    score, sector = max(fits, key=lambda fit: fit[0], default=(0, None))
    if sector is None or score < 0.9:
        return None
    valid = sector.covers(lit.shape) & hull
    if patch[valid].mean() < 0.6:
        return None
    return sector.fan, erode(valid, EDGE)


def _is_plain(surround: np.ndarray, low: np.ndarray, high: np.ndarray) -> bool:
    if not surround.any():
        return False
    level = np.median(high[surround])
    return np.mean((high[surround] <= level + 4) & (low[surround] >= level - 4)) > 0.7


def _pairs_of_sides(corners: np.ndarray, shape: tuple[int, ...]) -> list[tuple[np.ndarray, ...]]:
    """Pairs of the hull's longest straight sides, each as its two ends."""
    ends = cv2.approxPolyDP(corners, 1.5 + max(shape) / 400, closed=True).reshape(-1, 2)
    sides = np.stack([ends, np.roll(ends, -1, axis=0)], axis=1).astype(float)
    on_border = ((sides <= 1).all(axis=1) | (sides >= np.array(shape[::-1]) - 2).all(axis=1)).any(1)
    sides = sides[~on_border]
    longest = sides[np.argsort(-np.hypot(*(sides[:, 1] - sides[:, 0]).T))[:4]]
    return [(one, other) for count, one in enumerate(longest) for other in longest[:count]]


def _fit(
    one: np.ndarray, other: np.ndarray, patch: np.ndarray, hull: np.ndarray
) -> tuple[float, Sector | None]:
    """The sector between two sides, and how well it matches the hull, from 0 to 1."""
    contours, _ = cv2.findContours(patch.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    edge = np.concatenate(contours).reshape(-1, 2).astype(float)
    (point, ray), (other_point, other_ray) = _line(one, edge), _line(other, edge)
    if abs(np.linalg.det([ray, other_ray])) < np.sin(NARROWEST):
        return 0, None
    apex = point + ray * np.linalg.solve(np.stack([ray, -other_ray], 1), other_point - point)[0]
    rays = [(p - apex) / max(np.hypot(*(p - apex)), 1e-9) for p in (point, other_point)]
    opening, middle = np.arccos(np.clip(rays[0] @ rays[1], -1, 1)), rays[0] + rays[1]
    radii = np.hypot(*(edge - apex).T)
    shortest = min(np.hypot(*(side[1] - side[0])) for side in (one, other))
    if not NARROWEST <= opening <= WIDEST or shortest < 0.4 * np.ptp(radii):
        return 0, None
    direction = round(float(np.arctan2(middle[0], -middle[1])), 3)
    fan = Fan(apex=(round(float(apex[0]), 1), round(float(apex[1]), 1)), direction=direction)
    sector = Sector(fan, float(opening), float(radii.min()), float(radii.max()))
    covered = sector.covers(hull.shape)
    return (covered & hull).sum() / (covered | hull).sum(), sector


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
