"""An endless seabed of rippled sand and rocks, made patch by patch as it is looked at."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.simulate.noise import Square, fractal
from tilemosaic.simulate.wreck import REACH, wreck_height

GRAIN = 0.01  # metres between the lattice points on which the seabed is made
RELIEF_GRAIN = 0.04  # the same for its relief
_PATCH = 256
_MARGIN = 18  # lattice points from which a shadow can reach into a patch
_SAND, _ROCK, _TIMBER = np.array(
    [(1.08, 1.0, 0.8), (0.9, 1.0, 0.97), (1.15, 0.92, 0.68)], np.float32
)


@dataclass(frozen=True, kw_only=True)
class Seabed:
    """Brightness from 0 to 1 on a plane in metres, x east and y north. It never repeats."""

    seed: int = 0
    colour: bool = False
    wreck: tuple[float, float] | None = (0.0, 0.0)  # where her middle lies; she is 9 m long
    relief: float = 0.0  # standard deviation, in metres, of hills that are some 5 m across
    outcrops: float = 0.0  # typical height, in metres, of steep knolls under a metre across

    @property
    def flat(self) -> bool:
        """Whether the height is 0 everywhere. Ripples, stones and the wreck are only painted on."""
        return not (self.relief or self.outcrops)

    def sample(self, x: ArrayLike, y: ArrayLike, *, blur: float = 0.0) -> np.ndarray:
        """Brightness at positions that broadcast to (n,) or (rows, columns), then RGB if in colour.

        `blur` is the standard deviation of a Gaussian in metres. The cost follows the bounding
        box of the positions.
        """
        x, y = np.broadcast_arrays(x, y)
        margin = 2 + 4 * blur / GRAIN
        left, right = int(x.min() // GRAIN - margin), int(x.max() // GRAIN + margin) + 2
        low, high = int(y.min() // GRAIN - margin), int(y.max() // GRAIN + margin) + 2
        picture = _joined(partial(_patch, self), left, right, low, high)
        if blur:
            picture = cv2.GaussianBlur(picture, (0, 0), blur / GRAIN)
        columns = np.atleast_2d(x * (1 / GRAIN) - left).astype(np.float32)
        rows = np.atleast_2d(y * (1 / GRAIN) - low).astype(np.float32)
        values = cv2.remap(picture, columns, rows, cv2.INTER_LINEAR)
        return values.reshape(x.shape + picture.shape[2:])

    def height(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Metres above the mean level, at positions as for `sample`."""
        x, y = np.broadcast_arrays(x, y)
        heights, corner = self.lattice((x.min(), y.min()), (x.max(), y.max()))
        columns, rows = (
            np.atleast_2d((along - first) / RELIEF_GRAIN).astype(np.float32)
            for along, first in zip((x, y), corner[:2], strict=True)
        )
        return cv2.remap(heights, columns, rows, cv2.INTER_LINEAR).reshape(x.shape)

    def heights_at(self, points: np.ndarray) -> np.ndarray:
        """`height` at points (n, 2), at a cost that does not follow their bounding box."""
        return np.zeros(len(points)) if self.flat else np.array([self.height(*p) for p in points])

    def lattice(self, least: ArrayLike, most: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Heights, `RELIEF_GRAIN` apart, that cover a box; and (x, y, 0) of the first of them."""
        left, low = np.floor_divide(least, RELIEF_GRAIN).astype(int).tolist()
        right, high = (np.floor_divide(most, RELIEF_GRAIN).astype(int) + 2).tolist()
        heights = _joined(partial(_relief, self), left, right, low, high)
        return heights, np.array([left, low, 0]) * RELIEF_GRAIN


def _joined(
    patch: Callable[[int, int], np.ndarray], left: int, right: int, low: int, high: int
) -> np.ndarray:
    rows = range(low - low % _PATCH, high, _PATCH)
    columns = range(left - left % _PATCH, right, _PATCH)
    bands = patch(columns[0], rows[0]).shape[2:]
    picture = np.empty((high - low, right - left, *bands), np.float32)
    for row, column in product(rows, columns):
        part = patch(column, row)[
            max(low - row, 0) : high - row, max(left - column, 0) : right - column
        ]
        target = picture[max(row - low, 0) :, max(column - left, 0) :]
        target[: part.shape[0], : part.shape[1]] = part
    return picture


@lru_cache(maxsize=32)
def _relief(seabed: Seabed, column: int, row: int) -> np.ndarray:
    square, key = Square(column, row, _PATCH), 1000 * seabed.seed
    hills = fractal(square, (0, 0, 0, 0, 0.25, 1.05, 1.8), key + 100)  # of unit variance
    knolls = np.clip(3 * fractal(square, (0, 0, 0, 0.5, 0.9), key + 120) - 1.7, 0, 1.5)
    return seabed.relief * hills + seabed.outcrops * np.sin(knolls) ** 2


@lru_cache(maxsize=128)
def _patch(seabed: Seabed, column: int, row: int) -> np.ndarray:
    square = Square(column - _MARGIN, row - _MARGIN, _PATCH + 2 * _MARGIN)
    steps = np.arange(square.size)
    x, y = (square.column + steps) * GRAIN, (square.row + steps)[:, None] * GRAIN

    def noise(layer: int, *weights: float) -> np.ndarray:
        return fractal(square, weights, 1000 * seabed.seed + 20 * layer)

    stony = noise(0, 0, 0, 0, 0, 0, 0.3, 0.5, 1, 1.3)
    mottle = noise(1, 0.35, 0.8, 0.8, 0.8, 0.8, 0.8, 0.8, 0.8)
    bend = noise(2, 0, 0, 0, 0.2, 0.9, 2.2, 3.5, 6, 9)
    phase = ((12 * x - 17 * y) % (2 * np.pi)).astype(np.float32) + bend
    sand = 0.022 * np.clip(0.7 - 0.7 * stony, 0.1, 1) * (np.sin(phase) + 0.25 * np.sin(2 * phase))
    boulders = 0.16 * _domes(noise(3, 0, 0, 0.08, 0.25, 0.8, 0.8) + 0.3 * stony - 0.95)
    pebbles = 0.05 * _domes(noise(4, 0, 0.1, 0.8, 0.7) + 0.2 * stony - 0.9)
    rock, timber = np.maximum(boulders, pebbles), _timber(seabed.wreck, x, y)
    solid = np.maximum(rock, timber)

    is_solid = np.minimum(solid * 40, 1)
    height = sand * (1 - is_solid) + solid + 0.003 * mottle * is_solid
    albedo = 0.45 + 0.07 * mottle - 0.04 * stony + is_solid * np.where(timber > rock, 0.26, 0.16)
    picture = albedo * _light(height)
    if seabed.colour:
        tint = np.where((timber > rock)[..., None], _TIMBER, _ROCK) - _SAND
        picture = picture[..., None] * (_SAND + is_solid[..., None] * tint)
    return np.clip(picture[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN], 0, 1, dtype=np.float32)


def _domes(field: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(field, 0))


def _timber(middle: tuple[float, float] | None, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if middle is None or np.hypot(abs(x - middle[0]).min(), abs(y - middle[1]).min()) > REACH:
        return np.zeros((len(y), len(x)), np.float32)
    return wreck_height((x - middle[0]).astype(np.float32), (y - middle[1]).astype(np.float32))


def _light(height: np.ndarray) -> np.ndarray:
    """Shading and shadows under a low light from the north-west; 1 on open, level ground."""
    slope = np.zeros_like(height)
    slope[:-1, 1:] = (height[:-1, 1:] - height[1:, :-1]) / GRAIN
    shade = height.copy()  # the height below which a point lies in shadow
    for reach in 1, 2, 4, 8:
        cast = shade[reach:, :-reach] - 1.3 * GRAIN * reach
        np.maximum(shade[:-reach, reach:], cast, out=shade[:-reach, reach:])
    lit = 1 - 0.6 * np.minimum((shade - height) * 25, 1)
    return cv2.GaussianBlur((1 + 0.5 * slope / (0.6 + abs(slope))) * lit, (3, 3), 0.6)
