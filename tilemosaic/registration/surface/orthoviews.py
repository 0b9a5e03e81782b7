"""Keyframes drawn on the surface, and how their detail would move if the unknowns changed."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.direct.align import with_gradients
from tilemosaic.registration.direct.submap import Level
from tilemosaic.registration.surface.trajectory import ROLL, UNKNOWNS, YAW, Trajectory, axes_of
from tilemosaic.warp.resample import TENT, draw
from tilemosaic.warp.scanline import Warp, fan_lens, origin_of

CELL = 8  # pixels from knot to knot; each knot lies in the middle of a cell
HEIGHT = UNKNOWNS  # the place of a knot's height, after the unknowns of a pose
FADE = 9  # pixels
STEEPEST = 0.2  # the least cosine of a grazing angle at which a shift still means something

Picture = tuple[np.ndarray, tuple[float, float]]


class Orthoview(NamedTuple):
    """A keyframe on the map, in a window of whole cells."""

    window: Window
    planes: np.ndarray  # as `with_gradients` gives them
    slopes: np.ndarray  # (cell rows, cell columns, 2, UNKNOWNS + 1): pixels for each unit of change


class Orthoviews:
    """Draws keyframes that lie near each other. Rows rise with y."""

    def __init__(
        self,
        trajectory: Trajectory,
        surface: Surface,
        pixel: float,
        picture: Callable[[int], Picture],
        picture_pixel: float,
    ) -> None:
        self.pixel = pixel
        self.origin = -pixel * (CELL - 1) / 2  # the map's x and y of pixel (0, 0)
        self._trajectory, self._picture, self._picture_pixel = trajectory, picture, picture_pixel
        self._corners = (trajectory.outlines - self.origin) / pixel
        self.window = whole = Window.around(self._corners)
        x, y = np.arange(whole.left, whole.right), np.arange(whole.top, whole.bottom)
        self._heights = surface.on_grid(self.origin + pixel * x, self.origin + pixel * y)
        to_axes, position = axes_of(trajectory.pose).swapaxes(1, 2), trajectory.pose[:, :3]
        self._matrices = np.tile(np.eye(4), (len(trajectory), 1, 1))
        self._matrices[:, :3, :3] = to_axes * (pixel, pixel, 1)
        self._matrices[:, :3, 3:] = to_axes @ ((self.origin, self.origin, 0) - position)[..., None]
        self._matrices[:, :3] /= trajectory.zoom[:, None, None]

    def sums(self, index: int) -> tuple[Window, np.ndarray]:
        """A keyframe's weight and weighted detail, and their window."""
        (samples, corner), corners = self._picture(index), self._corners[index]
        window, matrix = Window.around(corners), self._matrices[index].copy()
        matrix[:, 3] += matrix[:, :2] @ origin_of(corners)
        lens = fan_lens(*corner, self._picture_pixel, self._trajectory.drawn_at[index])
        heights = self._heights[window.within(self.window)].copy()
        sums = np.zeros((2, *window.shape), np.float32)
        draw(samples, Warp(corners, matrix, lens), window.top, window.left, TENT, heights, sums)
        # Weights fade only now: drawn under a fading weight, detail would creep towards the middle.
        inside = cv2.blur(sums[0], (FADE, FADE), borderType=cv2.BORDER_CONSTANT)
        sums *= np.square(np.maximum(2 * inside - 1, 0))
        return window, sums

    def fused(self, indices: np.ndarray, about: np.ndarray) -> Level:
        """Counted from the point `about`, since float32 cannot hold a UTM coordinate."""
        whole = Window.around(self._corners[indices])
        total = np.zeros((2, *whole.shape), np.float32)
        for window, sums in map(self.sums, indices):
            total[:, *window.within(whole)] += sums
        x, y = self.origin + self.pixel * np.array([whole.left, whole.top]) - about
        return Level(self.pixel, (x, y), total)

    def __getitem__(self, index: int) -> Orthoview:
        window, sums = self.sums(index)
        heights = self._heights[window.within(self.window)][CELL // 2 :: CELL, CELL // 2 :: CELL]
        pose = self._trajectory.pose[index]
        slopes = _slopes(
            pose, window.left * self.pixel, window.top * self.pixel, self.pixel, heights.copy()
        )
        return Orthoview(window, with_gradients(sums, window.shape), slopes)


@compiled
def _slopes(pose: np.ndarray, x: float, y: float, pixel: float, heights: np.ndarray) -> np.ndarray:
    """How far from its true place a cell's detail is drawn, for each error of an unknown.

    The sonar measures a point's offset along its cross axis, and its range. A change of these is
    drawn as the step along the surface that would change them as much.
    """
    slopes = np.zeros((*heights.shape, 2, UNKNOWNS + 1))
    cos, sin, level, dip = (
        np.cos(pose[YAW]),
        np.sin(pose[YAW]),
        np.cos(pose[ROLL]),
        np.sin(pose[ROLL]),
    )
    sx, sy, sz = cos * level, sin * level, -dip
    for row in range(heights.shape[0]):
        for column in range(heights.shape[1]):
            dx, dy = x + CELL * pixel * column - pose[0], y + CELL * pixel * row - pose[1]
            dz = heights[row, column] - pose[2]
            slant = np.sqrt(dx * dx + dy * dy + dz * dz)
            ex, ey, ez = dx / slant, dy / slant, dz / slant
            determinant = sx * ey - sy * ex
            if not determinant > STEEPEST:
                continue
            turned, rolled = sx * dy - sy * dx, -dip * (cos * dx + sin * dy) - level * dz
            across, along = (-sx, -sy, -sz, turned, rolled, sz), (-ex, -ey, -ez, 0.0, 0.0, ez)
            for unknown in range(UNKNOWNS + 1):
                a, b = (
                    across[unknown] / (determinant * pixel),
                    along[unknown] / (determinant * pixel),
                )
                slopes[row, column, 0, unknown] = ey * a - sy * b
                slopes[row, column, 1, unknown] = sx * b - ex * a
    return slopes
