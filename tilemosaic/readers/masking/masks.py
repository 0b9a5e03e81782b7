"""Shapes of boolean pictures."""

import cv2
import numpy as np


def erode(mask: np.ndarray, pixels: int) -> np.ndarray:
    """The edge of the picture does not eat into the mask."""
    return cv2.erode(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def dilate(mask: np.ndarray, pixels: int) -> np.ndarray:
    return ~erode(~mask, pixels)


def parts(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of each pixel's connected part, and each part's area; 0 is outside, of area 0."""
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return numbers, np.r_[0, statistics[1:, cv2.CC_STAT_AREA]]


def largest_part(mask: np.ndarray) -> np.ndarray:
    numbers, areas = parts(mask)
    return mask & (numbers == areas.argmax())


def solid(mask: np.ndarray) -> np.ndarray:
    """With pinholes closed, and thin lines and specks removed."""
    return dilate(erode(dilate(mask, 2), 5), 3)


def edge_points(mask: np.ndarray) -> np.ndarray:
    """The (x, y) of the pixels along the outer edges of a mask that is not empty."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return np.concatenate(contours).reshape(-1, 2)


def convex_hull(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners (x, y) of the convex hull of a mask that is not empty, and its pixels."""
    corners = cv2.convexHull(edge_points(mask)).reshape(-1, 2)
    return corners, cv2.fillConvexPoly(np.zeros(mask.shape, np.uint8), corners, 1) > 0
