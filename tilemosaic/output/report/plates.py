"""The report's pictures of the map: north up, or turned and cut into strips if it is long."""

import base64
import io
import math
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import shapely
from PIL import Image

from tilemosaic.output.cutout import Cutout
from tilemosaic.output.painting import Painter, palette
from tilemosaic.output.wording import round_length

SLENDER = 5  # length over width, from which a mosaic is turned and cut
MOST_STRIPS = 10
MARGIN = 0.03  # of the shorter side


@dataclass(frozen=True, eq=False)
class Panel:
    """A rectangle of the map, which may be turned."""

    corner: np.ndarray  # the map's x and y at its top left
    axes: np.ndarray  # rows: the unit vectors of the map that point right and down
    size: np.ndarray  # its width and height, in map units

    @classmethod
    def around(cls, points: np.ndarray, axes: np.ndarray, least: float) -> Self:
        """It holds the points, and each side is at least `least` long."""
        along = (points - points[0]) @ axes.T
        low, high = along.min(axis=0), along.max(axis=0)
        size = np.maximum(high - low + 2 * MARGIN * (high - low).min(), least)
        return cls(points[0] + (low + high - size) / 2 @ axes, axes, size)

    def shares(self, points: np.ndarray) -> np.ndarray:
        """Map positions (..., 2) as shares of its width and height."""
        return (np.asarray(points) - self.corner) @ self.axes.T / self.size

    def path(self, points: np.ndarray) -> str:
        """Map positions as the points of an SVG shape, in a box of 1000 by 1000."""
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in 1000 * self.shares(points))

    def holds(self, points: np.ndarray) -> bool:
        """Whether their bounding box meets it."""
        shares = self.shares(np.reshape(points, (-1, 2)))
        return bool((shares.min(axis=0) <= 1).all() and (shares.max(axis=0) >= 0).all())

    def picture(self, whole: Cutout, painter: Painter, side: int) -> np.ndarray:
        pixel = max(self.size.max() / side, whole.step[0])
        corners = self.corner + np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * self.size @ self.axes
        window = whole.window_of((*corners.min(axis=0), *corners.max(axis=0)))
        upright = whole.cropped(window).coarser(pixel / whole.step[0])
        shape = np.maximum(np.rint(self.size / pixel), 1)
        origin, right, down = upright.to_pixels(corners[:3])
        linear = np.column_stack([right - origin, down - origin]) / shape
        matrix = np.column_stack([linear, origin - 0.5 + linear.sum(axis=1) / 2])
        how = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if self.axes[0, 1] else cv2.INTER_NEAREST)
        return cv2.warpAffine(
            painter.picture(upright), matrix, shape.astype(int).tolist(), flags=how
        )


def upright_axes(whole: Cutout) -> np.ndarray:
    return np.diag(np.sign(whole.step))


def panels_for(points: np.ndarray, whole: Cutout) -> list[Panel]:
    """One upright panel around map positions, or strips in order along their length."""
    upright, least = upright_axes(whole), 16 * whole.step[0]
    box = shapely.oriented_envelope(shapely.multipoints(points - points[0]))
    sides = np.diff(shapely.get_coordinates(box)[:3], axis=0)
    lengths = np.hypot(*sides.T)
    if len(sides) < 2 or lengths.max() < SLENDER * max(lengths.min(), least):
        return [Panel.around(points, upright, least)]
    x, y = sides[lengths.argmax()] / lengths.max() * np.sign(whole.step)
    turn = np.array([(x, y), (-y, x)]) * (1 if x > 0 else -1)
    turned = Panel.around(points, turn @ upright, least)
    count = min(round(math.sqrt(turned.size[0] / turned.size[1] / 1.2)), MOST_STRIPS)
    size = turned.size / (count, 1)
    starts = (turned.corner + number * size[0] * turned.axes[0] for number in range(count))
    return [replace(turned, corner=start, size=size) for start in starts]


@dataclass(frozen=True, eq=False)
class Plate:
    """A layer on one panel, or on several at one scale."""

    panels: list[Panel]
    whole: Cutout
    painter: Painter
    side: int  # of each picture, in pixels at most

    def address(self, panel: Panel) -> str:
        return data_url(panel.picture(self.whole, self.painter, self.side))

    def ramp(self) -> str:
        """Its colours from low to high, for a CSS gradient."""
        colours = palette(self.painter.colour_map)[::17]
        return ", ".join(f"#{colour.tobytes().hex()}" for colour in colours)

    def scale_bar(self) -> tuple[float, float]:
        """A round length on the map, and its share of a panel's width."""
        width = float(self.panels[0].size[0])
        return round_length(width / 3), round_length(width / 3) / width

    @property
    def north(self) -> float:
        """Where the map's y points, in degrees clockwise from up the page."""
        right, down = self.panels[0].axes[:, 1]
        return math.degrees(math.atan2(right, -down))


def data_url(painted: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(painted).save(file, "webp", quality=90, method=2)
    return f"data:image/webp;base64,{base64.b64encode(file.getvalue()).decode()}"
