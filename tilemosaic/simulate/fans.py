"""Sonar frames drawn as fans, as a sonar's own software shows and exports them."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Fan, Polar, Raster
from tilemosaic.readers.frames import Frames
from tilemosaic.simulate.survey import Simulated, Survey, frames_of


def rendered_fans(survey: Survey, *, metres_per_pixel: float = 0.02) -> Survey:
    """A sonar survey as pictures that plot slant range against bearing, the apex at the bottom.

    Parameters
    ----------
    survey : Survey
        From `sonar_survey`.
    metres_per_pixel : float
        Of slant range.

    Returns
    -------
    Survey
        Its frames record no altitude. A fan is not a plan of the ground, so its `transform` is only
        the affine form that fits a level floor best; `position` and `rotation` stay exact.
    """
    polar = survey.frames.sensors[0]
    if not isinstance(polar, Polar):
        raise ValueError("Only a survey from sonar_survey() can be drawn as fans.")
    sensor, apex, _ = _drawing(polar, metres_per_pixel)
    pixels = np.argwhere(sensor.valid)[::97, ::-1]
    aside, ahead = ((pixels - apex) * (metres_per_pixel, -metres_per_pixel)).T
    pixels = np.c_[pixels, np.ones(len(pixels))]
    ground = np.sqrt(np.maximum(ahead**2 - survey.altitude[:, None] ** 2, 0))
    plane = np.stack(np.broadcast_arrays(aside, ground, 1.0), axis=1)
    source = RenderedFans(survey.frames, polar, metres_per_pixel)
    return replace(
        survey,
        frames=frames_of(source, sensor, len(survey.frames)),
        transform=survey.transform @ plane @ np.linalg.pinv(pixels).T,
    )


@dataclass(frozen=True, eq=False)
class RenderedFans(Simulated):
    frames: Frames
    polar: Polar
    metres_per_pixel: float

    @property
    def fingerprint(self) -> str:
        return f"{self.frames.sources[0].fingerprint} {self.metres_per_pixel}"

    def read(self, index: int) -> np.ndarray:
        sensor, _, (columns, rows) = _drawing(self.polar, self.metres_per_pixel)
        samples = self.frames[index].samples
        fan = cv2.remap(samples, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return fan * sensor.valid


@lru_cache(maxsize=4)
def _drawing(polar: Polar, pixel: float) -> tuple[Raster, tuple[float, float], np.ndarray]:
    """The pictures' sensor, their apex, and the column and row that each pixel shows."""
    far = polar.start + polar.step * polar.shape[0]
    half = int(far * np.sin(np.abs(polar.bearings).max()) / pixel) + 4
    apex = float(half), float(int(far / pixel) + 4)
    x, y = np.arange(-half, half + 1), np.arange(apex[1], -1, -1)[:, None]
    columns = np.interp(np.arctan2(x, y), polar.bearings, np.arange(polar.shape[1]), -1, -1)
    rows = (np.hypot(x, y) * pixel - polar.start) / polar.step
    valid = (columns >= 0) & (rows >= 0) & (rows <= polar.shape[0] - 1)
    sensor = Raster(
        shape=valid.shape, acoustic=True, decibels=True, fan=Fan(apex=apex), metres_per_pixel=pixel
    )
    return sensor.masked(valid), apex, np.array([columns, rows], np.float32)
