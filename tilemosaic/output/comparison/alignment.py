"""Where a spot of the first mosaic lies in the second, and the second read on to the first."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import cv2
import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import project
from tilemosaic.output.comparison.fields import Field, on_pixels
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.earth import converted


@dataclass(frozen=True, eq=False)
class Alignment:
    """Smooth shifts, then a matrix, then a change of CRS."""

    matrix: np.ndarray = field(default_factory=lambda: np.eye(3))
    shifts: tuple[Field, ...] = ()
    systems: tuple[str, str] | None = None  # the CRS of each mosaic, if they differ

    def __call__(self, points: np.ndarray) -> np.ndarray:
        moved = project(self.matrix, points + sum(shift(points) for shift in self.shifts))
        return converted(moved, *self.systems) if self.systems else moved

    def shifted(self, shift: Field) -> Self:
        return replace(self, shifts=(*self.shifts, shift))

    def zoom(self, before: Cutout, after: Cutout) -> float:
        """How many pixels of `after` one of `before` spans."""
        ends = replace(self, shifts=())(before.to_map(np.array([(0, 0), (1, 0)])))
        return math.dist(*after.to_pixels(ends))


@dataclass(frozen=True, eq=False)
class Aligned:
    """A layer of the second mosaic, on the pixels of a cutout of the first."""

    source: Cutout
    target: Cutout
    alignment: Alignment

    @classmethod
    def of(cls, after: Cutout, target: Cutout, alignment: Alignment) -> Self:
        halvings = max(math.floor(math.log2(alignment.zoom(target, after)) + 0.25), 0)
        return cls(after.coarser(2**halvings), target, alignment)

    def read(self, window: Window) -> np.ndarray:
        if not self.reaches(window):
            return np.full((self.source.bands, *window.shape), np.nan, np.float32)
        x, y = on_pixels(self._places, self.target, window)
        needed = Window.around(np.array([(x.min(), y.min()), (x.max(), y.max())])).padded(3)
        maps = (x - needed.left).astype(np.float32), (y - needed.top).astype(np.float32)
        return np.array(
            [cv2.remap(band, *maps, cv2.INTER_CUBIC) for band in self.source.read(needed)]
        )

    def reaches(self, window: Window) -> bool:
        """Whether the source may have data there."""
        sides = np.linspace((window.left, window.top), (window.right, window.bottom), 5).T
        places = self._places(self.target.to_map(np.dstack(np.meshgrid(*sides)).reshape(-1, 2)))
        return bool(np.isfinite(places).all() and self.source.tiles_under(Window.around(places)))

    def _places(self, points: np.ndarray) -> np.ndarray:
        return self.source.to_pixels(self.alignment(points)) - 0.5
