"""Submaps: a few dozen frames fused in the plane of the first. They are nearly free of speckle."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import GENERATORS, Model, project, similarity
from tilemosaic.geometry.sensor import Raster
from tilemosaic.registration.direct.align import align
from tilemosaic.registration.direct.pyramid import Pyramid
from tilemosaic.warp.resample import TENT, splat
from tilemosaic.warp.samples import Weighted, weighted
from tilemosaic.warp.scanline import place_outline, plane_lens

COARSE_DOUBT = 6.0  # standard errors by which a coarse level must move a frame to be heeded
REPEATS, OWN_PEAK = 0.4, 3  # a correlation; and the pixels within which it says nothing
BEST = 0.9999
STEPS = 6  # at most, on each level
SIGNIFICANCE = 15.0  # more than another scene reaches at the best of thousands of places


class Fit(NamedTuple):
    """How a frame, or another submap, lies on a submap."""

    pose: np.ndarray  # from its plane to the submap's
    report: np.ndarray  # as `align` gives it, on the finest level
    evidence: float  # the significance of all levels together

    @property
    def correlation(self) -> float:
        return self.report[0]

    @property
    def pixels(self) -> float:
        return self.report[1]

    @property
    def significance(self) -> float:
        return self.correlation * self.pixels**0.5

    @property
    def strength(self) -> float:
        """Fisher's z of the correlation, which tells 0.998 from 0.98 as well as 0.5 from 0.3."""
        return float(np.arctanh(np.clip(self.correlation, -BEST, BEST)))

    def merit(self) -> float:
        """By which fits at different places are ranked."""
        return self.strength * self.pixels**0.25

    def holds(self, least_correlation: float) -> bool:
        return self.significance > SIGNIFICANCE and self.correlation > least_correlation


@dataclass(frozen=True, eq=False)
class Level:
    size: float  # of a pixel, in the plane's units
    corner: tuple[float, float]  # x and y of pixel (0, 0) in the plane
    sums: np.ndarray  # float32 (2, rows, columns): weight and weighted sum

    @cached_property
    def to_plane(self) -> np.ndarray:
        return similarity(*self.corner, zoom=self.size)

    @cached_property
    def from_plane(self) -> np.ndarray:
        return np.linalg.inv(self.to_plane)

    @property
    def values(self) -> np.ndarray:
        return self.sums[1] / np.maximum(self.sums[0], 1e-20)

    def as_frame(self, share: float = 1.0) -> Weighted:
        """The level as the kernel reads it, in the submap's plane."""
        raster = Raster(shape=self.sums.shape[1:])
        samples, _, outline = weighted(self.values[None], self.sums[0] * share, raster)
        lens = plane_lens(*self.corner, self.size)
        return Weighted(samples, lens, project(self.to_plane, outline))

    def cropped(self) -> "Level":
        left, top, width, height = cv2.boundingRect((self.sums[0] > 0).view(np.uint8))
        corner = self.corner[0] + left * self.size, self.corner[1] + top * self.size
        return Level(
            self.size, corner, self.sums[:, top : top + height, left : left + width].copy()
        )


@dataclass(frozen=True, eq=False)
class Submap:
    levels: tuple[Level, ...]  # coarse to fine

    @classmethod
    def empty(cls, outline: np.ndarray, margin: float, sizes: tuple[float, ...]) -> Self:
        """With room for the polygon `outline` and a margin around it."""
        box = np.array([outline.min(axis=0) - margin, outline.max(axis=0) + margin])
        levels = []
        for size in sizes:
            # Pixel centres fall on those of the first frame's merged pixels, if it is a picture.
            shift = (size - 1) / 2 % size
            window = Window.around((box - shift) / size)
            corner = shift + window.left * size, shift + window.top * size
            levels.append(Level(size, corner, np.zeros((2, *window.shape), np.float32)))
        return cls(tuple(levels))

    @property
    def sizes(self) -> tuple[float, ...]:
        return tuple(level.size for level in self.levels)

    @cached_property
    def outline(self) -> np.ndarray:
        """Eight corners of a convex polygon around what the submap shows."""
        level = self.levels[0]
        points = project(level.to_plane, np.argwhere(level.sums[0] > 0)[:, ::-1])
        angles = np.arange(8) * np.pi / 4 + 0.1
        return points[(points @ [np.cos(angles), np.sin(angles)]).argmax(axis=0)]

    @cached_property
    def repeats(self) -> bool:
        """Whether it looks much like itself elsewhere, as tiles, plating and mesh do."""
        level = self.levels[max(len(self.levels) - 2, 0)]
        values = level.values * np.minimum(level.sums[0] / (0.2 * level.sums[0].max() + 1e-20), 1)
        likeness = np.fft.irfft2(abs(np.fft.rfft2(values)) ** 2, values.shape)
        rows, columns = (np.minimum(np.arange(n), n - np.arange(n)) for n in values.shape)
        elsewhere = np.maximum.outer(rows, columns) > OWN_PEAK
        return bool(likeness[elsewhere].max(initial=0) > REPEATS * likeness[0, 0])

    def as_frame(self, share: float = 1.0) -> Pyramid:
        return tuple(level.as_frame(share) for level in self.levels)

    def add(self, frame: Pyramid, pose: np.ndarray) -> None:
        for level, detail in zip(self.levels[::-1], frame[::-1], strict=False):
            splat(detail, level.from_plane @ pose, 0, 0, TENT, level.sums)

    def fit(self, frame: Pyramid, pose: np.ndarray, model: Model, steps: int = STEPS) -> Fit:
        """Align from coarse to fine, on as many of the finest levels as both have."""
        pairs, evidence = list(zip(self.levels[::-1], frame[::-1], strict=False)), 0.0
        for level, detail in pairs[::-1]:
            start = level.from_plane @ pose
            found, report = align(detail, start, level.sums, GENERATORS[model], steps)
            evidence += report[0] * (report[1] / len(pairs)) ** 0.5
            # On a faint scene, a coarse level's own error can be greater than that of the guess.
            moved = place_outline(detail.outline, found) - place_outline(detail.outline, start)
            if level is self.levels[-1] or abs(moved).max() > COARSE_DOUBT * report[2]:
                pose = level.to_plane @ found
        return Fit(pose / pose[2, 2], report, evidence)

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        """For a receipt. Half floats are exact enough once they are scaled to the largest."""
        rows, parts = [], []
        for level in self.levels:
            planes = np.stack([level.sums[0], level.values])
            scales = np.maximum(abs(planes).max(axis=(1, 2)), 1e-20)
            parts.append((planes / scales[:, None, None]).astype(np.float16).ravel())
            rows.append((level.size, *level.corner, *scales, *planes.shape))
        return {f"{name}_levels": np.array(rows), f"{name}_pixels": np.concatenate(parts)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self:
        rows, levels = arrays[f"{name}_levels"], []
        shapes = rows[:, 5:].astype(int)
        parts = np.split(arrays[f"{name}_pixels"], np.cumsum(shapes.prod(axis=1))[:-1])
        for (size, x, y, *scales), shape, part in zip(rows[:, :5], shapes, parts, strict=True):
            sums = part.reshape(shape) * np.array(scales, np.float32)[:, None, None]
            sums[1] *= sums[0]
            levels.append(Level(size, (x, y), sums))
        return cls(tuple(levels))
