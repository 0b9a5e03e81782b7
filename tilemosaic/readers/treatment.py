"""What is done to a frame's samples between the file and the sensor that describes them."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np


@dataclass(frozen=True, kw_only=True)
class Lens:
    """A camera's distortion in Brown's model, as OpenCV calibrates it."""

    focal_length: float  # pixels
    centre: tuple[float, float] | None  # x, y of the principal point; None for the middle
    coefficients: tuple[float, ...]  # k1, k2, p1, p2, k3

    def undistort(self, picture: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        """What a pinhole camera of the same focal length and centre would have seen."""
        x, y = _lens_maps(self, picture.shape[:2])
        if picture.ndim == 3 and picture.shape[2] > 4:  # more than OpenCV takes
            return np.dstack([self.undistort(band, border) for band in np.moveaxis(picture, 2, 0)])
        return cv2.remap(picture, x, y, cv2.INTER_LINEAR, borderMode=border)


@dataclass(frozen=True, kw_only=True)
class Treatment:
    """The steps are taken in the order of the fields. The default leaves samples untouched."""

    bands: int | None = None  # 1 turns colour into grey, and 3 grey into colour
    widen: bool = False  # from 8 bits to 16, to match other frames
    lens: Lens | None = None
    transpose: bool = False
    flip_rows: bool = False
    mirror: bool = False
    rows: tuple[int, int] | None = None  # start and stop of those to keep

    def apply(self, samples: np.ndarray) -> np.ndarray:
        if self.bands == 1 and samples.ndim == 3:
            samples = grey(samples)
        elif self.bands == 3 and samples.ndim == 2:
            samples = np.dstack([samples] * 3)
        if self.widen and samples.dtype == np.uint8:
            samples = samples * np.uint16(257)
        if self.lens:
            samples = self.lens.undistort(samples)
        if self.transpose:
            samples = samples.swapaxes(0, 1)
        if self.flip_rows:
            samples = samples[::-1]
        if self.mirror:
            samples = samples[:, ::-1]
        return samples[slice(*self.rows)] if self.rows else samples


def grey(picture: np.ndarray) -> np.ndarray:
    """The mean of the bands: unlike luminance, it keeps the levels of a blue palette."""
    if picture.ndim == 2:
        return picture
    if picture.shape[2] > 4:  # more than OpenCV takes
        return picture.mean(axis=2, dtype=np.float32).astype(picture.dtype, copy=False)
    return cv2.transform(picture, np.full((1, picture.shape[2]), 1 / picture.shape[2]))


def as_samples(array: np.ndarray) -> np.ndarray:
    """Any real array in one of a frame's three types, with NaN for all that is not finite."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32, copy=False)
    infinite = np.isinf(array)
    return np.where(infinite, np.float32(np.nan), array) if infinite.any() else array


def without_alpha(picture: np.ndarray) -> np.ndarray:
    """Drop the alpha band of a picture of 2 or 4 bands. What is wholly transparent is no data."""
    if picture.ndim == 2 or picture.shape[2] not in (2, 4):
        return picture
    colour, alpha = picture[..., :-1], picture[..., -1:]
    return np.ascontiguousarray(
        colour if alpha.all() else np.where(alpha == 0, np.float32(np.nan), colour)
    )


@lru_cache(maxsize=2)
def _lens_maps(lens: Lens, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    x, y = lens.centre or ((shape[1] - 1) / 2, (shape[0] - 1) / 2)
    camera = np.array([[lens.focal_length, 0, x], [0, lens.focal_length, y], [0, 0, 1]])
    return cv2.initUndistortRectifyMap(
        camera, np.array(lens.coefficients), np.eye(3), camera, shape[::-1], cv2.CV_32FC1
    )
