"""The small, evenly contrasted copy of a frame that features are found in."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.sensor import Polar
from tilemosaic.photometry.homomorphic import grey, low_pass
from tilemosaic.warp.resample import TENT, splat
from tilemosaic.warp.samples import weighted

CAMERA_PIXELS = 240_000  # at most, in the copy
SONAR_PIXELS = 60_000  # fewer, which averages the speckle
SPECKLE = 1.0  # pixels of blur that a sonar's copy gets as well
ILLUMINATION = 1 / 16  # width of the low-pass, as a share of the frame
CONTRAST = 12.0  # pixels over which contrast is evened
GREY_LEVELS = 36.0  # in one standard deviation


@dataclass(frozen=True, eq=False)
class Detail:
    """A picture around grey level 128, and 0 where it shows nothing."""

    image: np.ndarray  # uint8 (rows, columns)
    to_plane: np.ndarray  # (3, 3) from (column, row) to the frame's plane

    @classmethod
    def of(
        cls,
        values: np.ndarray,
        valid: np.ndarray,
        to_plane: np.ndarray | None = None,
        *,
        faint: float = 0.01,
    ) -> Self:
        """From grey values in any units.

        Dim parts are raised to the contrast of bold ones, down to `faint` times the mean power.
        """
        mask = (valid > 0).astype(np.float32)
        values = np.where(mask, values, 0).astype(np.float32)
        values = (values - low_pass(values, mask, (CONTRAST, CONTRAST))) * mask
        power = low_pass(values**2, mask, (CONTRAST, CONTRAST))
        floor = faint * float((values**2).sum() / max(mask.sum(), 1)) + 1e-30
        levels = np.clip(128.5 + GREY_LEVELS * values / np.sqrt(power + floor), 1, 255)
        return cls((levels * mask).astype(np.uint8), np.eye(3) if to_plane is None else to_plane)

    @cached_property
    def filled(self) -> np.ndarray:
        """The image with mid grey where it shows nothing, so that its rim is no feature."""
        return np.where(self.image, self.image, np.uint8(128))

    @cached_property
    def from_plane(self) -> np.ndarray:
        return np.linalg.inv(self.to_plane)

    def halved(self) -> "Detail":
        image, shown = self.image.astype(np.float32), (self.image > 0).astype(np.float32)
        values, valid, to_pixels = _shrunk(image, shown, max(float(shown.sum()) / 4, 1))
        values = cv2.GaussianBlur(values - 128 * valid, (0, 0), 0.9)
        return Detail.of(values, valid, self.to_plane @ to_pixels, faint=2.0)

    def inside(self, margin: int) -> np.ndarray:
        """Non-zero at the pixels whose square of half side `margin` is wholly shown."""
        square = np.ones((2 * margin + 1,) * 2, np.uint8)
        return cv2.erode(self.image, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))


def detail_of(frame: Frame) -> Detail:
    """The frame over its illumination (Kim et al. 2008, equation 21), in Cartesian coordinates."""
    frame, to_plane = _binned(frame)
    sensor, (values, valid) = frame.sensor, grey(frame)
    if not isinstance(sensor, Polar):
        most = SONAR_PIXELS if sensor.acoustic else CAMERA_PIXELS
        values, valid, to_samples = _shrunk(values, valid, most)
        to_plane = to_plane @ to_samples
    rows, columns = values.shape
    light = low_pass(values, valid, (rows * ILLUMINATION, columns * ILLUMINATION))
    if sensor.decibels or values.min() < 0:
        values = (values - light) * valid
    else:
        values = (values - light) / (light + 0.02 * light.max() + 1e-30) * valid
    if isinstance(sensor, Polar):
        values, valid, to_plane = _rendered(values, valid, sensor)
    if sensor.acoustic:  # what is faint in a sonar's frame is speckle
        return Detail.of(cv2.GaussianBlur(values, (0, 0), SPECKLE), valid, to_plane, faint=2.0)
    return Detail.of(values, valid, to_plane)


def _binned(frame: Frame) -> tuple[Frame, np.ndarray]:
    """A large photograph in blocks of pixels, before any of it is held as floats; and its plane."""
    sensor, samples = frame.sensor, frame.samples
    side = int((sensor.shape[0] * sensor.shape[1] / CAMERA_PIXELS) ** 0.5 / 2)
    if side < 2 or sensor.acoustic or samples.dtype.kind != "u" or not sensor.valid.all():
        return frame, np.eye(3)
    sensor = sensor.reduced(side, side)
    whole = samples[: side * sensor.shape[0], : side * sensor.shape[1]]
    samples = cv2.resize(whole, sensor.shape[::-1], interpolation=cv2.INTER_AREA)
    return Frame(samples, sensor), similarity((side - 1) / 2, (side - 1) / 2, zoom=side)


def _shrunk(
    values: np.ndarray, valid: np.ndarray, most: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = values.shape
    zoom = min((most / max(valid.sum(), 1)) ** 0.5, 1.0)
    size = max(round(columns * zoom), 1), max(round(rows * zoom), 1)
    values, valid = (
        cv2.resize(part, size, interpolation=cv2.INTER_AREA) for part in (values, valid)
    )
    valid = (valid > 0.999).astype(np.float32)
    x, y = columns / size[0], rows / size[1]
    return values * valid, valid, np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def _rendered(
    values: np.ndarray, valid: np.ndarray, sensor: Polar
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The fan on square pixels, without the stripes and rings that would vote for no motion."""
    for axis in (0, 1):
        mean = values.sum(axis, keepdims=True) / np.maximum(valid.sum(axis, keepdims=True), 1)
        values = (values - mean) * valid
    area = cv2.contourArea(sensor.outline.astype(np.float32))
    pixel = max((area / SONAR_PIXELS) ** 0.5, float(np.prod(sensor.spacing)) ** 0.5)
    values = cv2.blur(values, tuple(round(pixel / step) | 1 for step in sensor.spacing[::-1]))
    window = Window.around(sensor.outline / pixel)
    sums = np.zeros((2, *window.shape), np.float32)
    fan = weighted(values[None], valid, sensor)
    splat(fan, similarity(zoom=1 / pixel), window.top, window.left, TENT, sums)
    shown = sums[0] > 0.99
    to_plane = similarity(window.left * pixel, window.top * pixel, zoom=pixel)
    return sums[1] * shown, shown, to_plane
