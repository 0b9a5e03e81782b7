"""A view's detail on a coarse lattice of the map, drawn just as the mosaic draws it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from tilemosaic.checks.views import PIXELS
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.registration.direct.pyramid import level_of, pyramid
from tilemosaic.warp.heights import Heights
from tilemosaic.warp.resample import TENT, draw
from tilemosaic.warp.scanline import warp_of

WIDEST = 3 * PIXELS  # a camera that looks ahead is compared on the near part of its footprint
DIM = 0.15  # of a view's greatest weight: its rim counts for less below that


@dataclass(frozen=True, eq=False)
class Drawing:
    """Lattice pixel (column, row) lies at that many times the pixel's size on the map."""

    window: Window
    values: np.ndarray  # float32 about 0; they fade to 0 where nothing is seen
    seen: np.ndarray  # float32 from 0 to 1

    @classmethod
    def of(cls, frames: Iterable[tuple[Frame, Projection]], pixel: float) -> Self:
        window, heights = None, Heights()
        for frame, on_map in frames:
            projection, sensor = on_map.moved(similarity(zoom=1 / pixel)), frame.sensor
            if window is None:
                middle = project(projection.pose, sensor.outline.mean(axis=0)[None])
                window = Window.around(
                    projection.outline.clip(middle - WIDEST / 2, middle + WIDEST / 2)
                )
                sums = np.zeros((2, *window.shape), np.float32)
                size = _pixel_in_plane(projection)
            [detail], merged = pyramid(frame, (size,)), level_of(sensor, size)[:2]
            warp, under = warp_of(projection.reduced(*merged)), heights.under(window, projection)
            draw(detail.samples, warp, window.top, window.left, TENT, under, sums)
        assert window is not None
        seen = np.minimum(sums[0] / max(DIM * sums[0].max(), 1e-20), 1)
        values = cv2.GaussianBlur(sums[1] / np.maximum(sums[0], 1e-20) * seen, (3, 3), 0.6)
        return cls(window, values / max(abs(values).max(), 1e-20), seen)

    def within(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The values and what is seen in any window, with 0 outside this one."""
        planes, shared = np.zeros((2, *window.shape), np.float32), self.window.overlap(window)
        if shared.height and shared.width:
            for plane, own in zip(planes, (self.values, self.seen), strict=True):
                plane[shared.within(window)] = own[shared.within(self.window)]
        return planes[0], planes[1]

    @cached_property
    def halved(self) -> "Drawing":
        return Drawing(self.window.coarser(2), cv2.pyrDown(self.values), cv2.pyrDown(self.seen))


def _pixel_in_plane(projection: Projection) -> float:
    """A lattice pixel in the plane's units, rounded so that like frames share their tables."""
    outline = projection.sensor.outline
    areas = (
        cv2.contourArea((each - each[0]).astype(np.float32))
        for each in (outline, project(projection.pose, outline))
    )
    return float(2 ** (round(2 * np.log2(next(areas) / max(next(areas), 1e-9))) / 4))
