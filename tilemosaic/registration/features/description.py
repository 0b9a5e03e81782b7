"""What is kept of a frame to match it with others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from tilemosaic.registration.features import rivals
from tilemosaic.registration.features.detail import Detail

KEYPOINTS = 800  # at most, in a frame
SIFT_PIXELS = 60_000  # at most, in the picture that keypoints are sought in
NO_KEYPOINTS = np.empty((0, 3), np.float32), np.empty((0, 128), np.uint8)
CORNERS = 300
PATCH = 10  # half the side of the square that is matched around a corner, in pixels


@dataclass(frozen=True, eq=False)
class Features:
    """Positions are (column, row) in the detail image."""

    detail: Detail
    corners: np.ndarray  # int (n, 2), the strongest first
    keypoints: np.ndarray  # float32 (m, 3): position, and direction in radians; the largest first
    descriptors: np.ndarray  # uint8 (m, 128)
    repeats: bool = False  # whether it shows a pattern, so that a match may have rivals

    @cached_property
    def coarse(self) -> "Features":
        """The corners at half the size, where speckle is weaker and a wide search is cheap."""
        return describe(self.detail.halved(), keypoints=0)

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        parts = (
            self.detail.image,
            self.detail.to_plane,
            self.corners,
            self.keypoints,
            self.descriptors,
            np.array(self.repeats),
        )
        return dict(zip(self.array_names(name), parts, strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self:
        image, to_plane, *others, repeats = (arrays[each] for each in cls.array_names(name))
        return replace(cls(Detail(image, to_plane), *others), repeats=bool(repeats))  # type: ignore[arg-type]

    @staticmethod
    def array_names(name: str) -> list[str]:
        parts = "image", "to_plane", "corners", "keypoints", "descriptors", "repeats"
        return [f"{name}_{part}" for part in parts]


def describe(detail: Detail, *, keypoints: int = KEYPOINTS) -> Features:
    """Corners (Tomasi and Kanade, 1991) and up to so many SIFT keypoints (Lowe, 2004)."""
    image, inside = detail.filled, detail.inside(PATCH)
    apart = max(np.sqrt(np.count_nonzero(inside) / CORNERS / 2), 4)
    found = cv2.goodFeaturesToTrack(image, CORNERS, 0.01, apart, mask=inside, blockSize=7)
    corners = np.empty((0, 2), int) if found is None else found.reshape(-1, 2).astype(int)
    if not keypoints or not len(corners):
        return Features(detail, corners, *NO_KEYPOINTS)
    return Features(detail, corners, *_keypoints(detail, keypoints), rivals.repeats(detail))


def _keypoints(detail: Detail, most: int) -> tuple[np.ndarray, np.ndarray]:
    # SIFT doubles its picture first, and keypoints need only be near: patches make a match exact.
    zoom = min((SIFT_PIXELS / detail.image.size) ** 0.5, 1.0)
    image = cv2.resize(detail.filled, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    inside = cv2.resize(detail.inside(4), image.shape[::-1], interpolation=cv2.INTER_NEAREST)
    sift = cv2.SIFT.create(most, contrastThreshold=0.02, enable_precise_upscale=True)
    points, histograms = sift.detectAndCompute(image, inside)
    if not points:
        return NO_KEYPOINTS
    rows = np.array([(*p.pt, np.radians(p.angle), -p.size) for p in points], np.float32)
    rows[:, :2] = (rows[:, :2] + 0.5) / zoom - 0.5
    order = np.lexsort(rows.T)
    # Square roots compare histograms better (Arandjelovic and Zisserman, 2012).
    roots = np.sqrt(histograms / np.maximum(histograms.sum(axis=1, keepdims=True), 1))
    return rows[order, :3], np.minimum(roots[order] * 512, 255).astype(np.uint8)
