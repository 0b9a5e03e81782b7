"""Pinhole cameras in a right-handed space whose z axis rises from the ground.

A camera's axes are OpenCV's: x along the rows, y down the columns, z along the view.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

POSE, LENS = 6, 5  # unknowns: a shift and a turn; focal length, principal point, k1 and k2
UNDISTORTION_STEPS = 6


@dataclass(frozen=True, eq=False)
class Similarity:
    """A change of size, attitude and place in three dimensions."""

    zoom: float
    rotation: np.ndarray  # (3, 3)
    shift: np.ndarray  # (3,)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.zoom * points @ self.rotation.T + self.shift

    def then(self, later: "Similarity") -> "Similarity":
        return Similarity(self.zoom * later.zoom, later.rotation @ self.rotation, later(self.shift))

    @classmethod
    def level(cls, factor: complex = 1, shift: complex = 0, rise: float = 0.0) -> Self:
        """The one that takes x + iy to `factor` times that plus `shift`, and keeps z upright."""
        turn = Rotation.from_rotvec([0, 0, np.angle(factor)]).as_matrix()
        return cls(float(abs(factor)), turn, np.array([shift.real, shift.imag, rise]))


@dataclass(frozen=True, eq=False)
class Cameras:
    """One row for each camera, and the lenses that they share."""

    position: np.ndarray  # (cameras, 3)
    rotation: np.ndarray  # (cameras, 3, 3) from the camera's axes to those of the space
    lens_of: np.ndarray  # (cameras,) rows of `lenses`
    lenses: np.ndarray  # (lenses, LENS) in the pixels of the frame's plane

    def __len__(self) -> int:
        return len(self.position)

    def take(self, which: np.ndarray) -> Self:
        rows = self.position[which], self.rotation[which], self.lens_of[which]
        return type(self)(*rows, self.lenses)

    def moved(self, by: Similarity) -> Self:
        return replace(self, position=by(self.position), rotation=by.rotation @ self.rotation)

    def stepped(self, poses: np.ndarray, lenses: np.ndarray | None = None) -> Self:
        """After small shifts and turns (cameras, POSE), both along the axes of the space."""
        rotation = Rotation.from_rotvec(poses[:, 3:]).as_matrix() @ self.rotation
        moved = replace(self, position=self.position + poses[:, :3], rotation=rotation)
        if lenses is None:
            return moved
        # Pictures fix the distortion in pixels, which is k1 / f^2 and k2 / f^4, long before they
        # fix the focal length. A step that is straight in those can be far longer.
        new, growth, powers = self.lenses + lenses, lenses[:, :1] / self.lenses[:, :1], (2, 4)
        new[:, 3:] = (new[:, 3:] - self.lenses[:, 3:] * growth * powers) * (1 + growth) ** powers
        return replace(moved, lenses=new)

    def undistorted(self, pixels: np.ndarray) -> np.ndarray:
        """The directions (cameras, n, 3) of pixels (cameras, n, 2) in the cameras' axes, at z 1."""
        lens = self.lenses[self.lens_of, None]
        bent = (pixels - lens[..., 1:3]) / lens[..., :1]
        square, k1, k2 = np.square(bent).sum(axis=-1), lens[..., 3], lens[..., 4]
        factor = np.ones_like(square)
        for _ in range(UNDISTORTION_STEPS):  # Newton's method
            r2 = square * factor**2
            slope = np.maximum(1 + r2 * (3 * k1 + 5 * k2 * r2), 0.2)
            factor = (factor - (factor * (1 + r2 * (k1 + k2 * r2)) - 1) / slope).clip(0.5, 2)
        return np.concatenate([bent * factor[..., None], np.ones_like(factor)[..., None]], axis=-1)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The same directions in the space. A point lies at its depth times its ray."""
        return self.undistorted(pixels) @ self.rotation.swapaxes(1, 2)

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """Where each camera sees its points (cameras, n, 3); NaN if the lens cannot show them."""
        lens = self.lenses[self.lens_of, None]
        local = (points - self.position[:, None]) @ self.rotation
        flat = local[..., :2] / np.where(local[..., 2:] > 0, local[..., 2:], np.nan)
        r2, k1, k2 = np.square(flat).sum(axis=-1, keepdims=True), lens[..., 3:4], lens[..., 4:]
        folded = 1 + r2 * (3 * k1 + 5 * k2 * r2) <= 0
        bent = np.where(folded, np.nan, flat * (1 + r2 * (k1 + k2 * r2)))
        return lens[..., 1:3] + lens[..., :1] * bent
