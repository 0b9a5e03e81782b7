"""Placed frames, and warping them on to the lattice. Summing them is `accumulation`'s job."""

from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.weighing import weigh
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.projection import Projection
from tilemosaic.photometry.light import Light
from tilemosaic.warp.heights import Heights
from tilemosaic.warp.resample import draw_part
from tilemosaic.warp.samples import reduce
from tilemosaic.warp.scanline import Warp, warp_of

LARGE = 1_000_000  # samples, from which only the part of a picture that is needed is weighed
SLACK = 0.04  # of its size: how far relief may take a pixel past the probes of that part


class Role(NamedTuple):
    """A frame's place among the others. Variances are in units of one frame's.

    A group is a short run of frames that are summed first, and then judged as one.
    """

    group: int = -1  # the same for all its frames; -1 is a group of its own
    weight: float = 1.0  # below 1 where other frames repeat this one's speckle
    variance: float = 1.0  # of the group's mean
    covariance: float = 1.0  # of that mean with those of all groups, itself included, added up
    # The best view of a place is the one whose middle is nearest. Frames that stay near each other
    # share a middle, and `z` makes those further from it that come early or late in that stay.
    x: float = np.nan
    y: float = np.nan
    z: float = 0.0


class View(NamedTuple):
    """A frame with all that is needed to add it."""

    frame: Frame
    projection: Projection  # from lattice (column, row)
    light: Light
    role: Role = Role()

    @property
    def middle(self) -> tuple[float, float, float]:
        """As in `Role`, in the lattice's pixels."""
        if self.role.group >= 0:
            return self.role.x, self.role.y, self.role.z
        rows, columns = self.frame.sensor.shape
        middle = self.frame.sensor.to_plane([(columns - 1) / 2], [(rows - 1) / 2])
        x, y = project(self.projection.pose, middle)[0].tolist()
        return x, y, 0.0

    @property
    def viewpoint(self) -> np.ndarray:
        """Where the sensor is, in pixels; its height is 0 unless the pose has three dimensions."""
        projection = self.projection
        if projection.viewpoint is None:
            return np.append(project(projection.pose, np.array([projection.sensor.nadir]))[0], 0)
        return projection.viewpoint.position / abs(projection.to_map[0, 0])


class Prepared(NamedTuple):
    """The part of a frame that a window needs, weighed and merged, as `draw_part` takes it."""

    samples: np.ndarray
    corner: tuple[int, int]
    warp: Warp


def prepare(view: View, blend: Blend, window: Window) -> Prepared:
    merged = merging(view)
    part = _needed(view, window, merged)
    frame = weigh(view.frame, view.light, blend, view.role.weight, part)
    frame = reduce(frame, view.frame.sensor, *merged)
    corner = (part.top // merged[0], part.left // merged[1]) if part else (0, 0)
    return Prepared(frame.samples, corner, warp_of(view.projection.reduced(*merged)))


def warped(view: View, window: Window, blend: Blend, heights: Heights) -> np.ndarray:
    """One view alone in a window: its weight, and each band's weighted values less the level."""
    planes = np.zeros((1 + view.frame.sensor.bands, *window.shape), np.float32)
    under = heights.under(window, view.projection)
    draw_part(*prepare(view, blend, window), window.top, window.left, blend.bell, under, planes)
    return planes


def shrunk(view: View) -> View:
    """A picture with its samples merged before they are weighed: quicker, but it rounds them."""
    samples, sensor, (rows, columns) = view.frame.samples, view.frame.sensor, merging(view)
    if sensor.acoustic or sensor.bands > 4 or samples.dtype.kind != "u" or rows == columns == 1:
        return view
    projection = view.projection.reduced(rows, columns)
    height, width = projection.sensor.shape
    samples = samples[: height * rows, : width * columns]
    samples = cv2.resize(samples, (width, height), interpolation=cv2.INTER_AREA)
    role = view.role._replace(weight=view.role.weight * rows * columns)
    return View(Frame(samples, projection.sensor), projection, view.light, role)


def _needed(view: View, window: Window, merged: tuple[int, int]) -> Window | None:
    """The samples of a large picture that show a window, in whole merged blocks; None for all."""
    sensor = view.frame.sensor
    if sensor.acoustic or sensor.decibels or sensor.shape[0] * sensor.shape[1] < LARGE:
        return None
    seen = Window.around(view.projection.outline).overlap(window)
    x, y = np.linspace((seen.left, seen.top), (seen.right, seen.bottom), 17).T
    at = view.projection.to_samples(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2))[:, ::-1]
    shape, at = np.array(sensor.shape), at[np.isfinite(at).all(axis=1)]
    if len(at) < 17:
        return Window(0, 0, *sensor.shape)
    slack = (SLACK if view.projection.viewpoint else SLACK / 4) * shape.max() + 4 * max(merged)
    first = np.clip(at.min(axis=0) - slack, 0, shape - 2 * np.array(merged)) // merged * merged
    last = np.clip(at.max(axis=0) + slack, first + 2 * np.array(merged), shape)
    return Window(*first.astype(int).tolist(), *(last - first).astype(int).tolist())


def merging(view: View) -> tuple[int, int]:
    """The rows and columns of samples that are merged, so that coarse pixels use them all."""
    (a, b, c), (d, e, f), (g, h, i) = view.projection.pose.tolist()
    zoom = abs((a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)) / i**3) ** 0.5
    sensor = view.frame.sensor
    rows, columns = (
        max(min(int(1 / (step * zoom) + 0.3), count // 2), 1)
        for step, count in zip(sensor.spacing, sensor.shape, strict=True)
    )
    return rows, columns
