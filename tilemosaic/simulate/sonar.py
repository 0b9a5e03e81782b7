"""A forward-looking sonar flown over the seabed."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.geometry.sensor import Polar
from tilemosaic.simulate.aris import aris_sensor
from tilemosaic.simulate.seabed import Seabed
from tilemosaic.simulate.survey import Simulated, Survey, frames_of
from tilemosaic.simulate.tracks import sway

COUNTS_PER_DECIBEL = 255 / 80
_BLACK, _WHITE, _WATER = 35.0, 225.0, 25.0

# The power of fully developed speckle is exponential; these are its quantiles, in counts.
_SPECKLE = COUNTS_PER_DECIBEL * 10 * np.log10(-np.log((np.arange(256) + 0.5) / 256))
_SPECKLE = (_SPECKLE - _SPECKLE.mean()).astype(np.float32)


def sonar_survey(
    track: np.ndarray,
    *,
    sensor: Polar | None = None,
    scene: Seabed | None = None,
    altitude: ArrayLike = 1.5,
    hide_altitude: bool = False,
    speckle: float = 1.0,
    shading: float = 1.0,
    seed: int = 0,
) -> Survey:
    """Frames of 8-bit decibels along a track, on a map in the seabed's own metres.

    The default sensor is `aris_sensor()`. `altitude` is in metres, one for all frames or one for
    each. `speckle` scales the noise (1 is a single look, 5.6 dB); `shading` scales the beam
    stripes, the fall-off with range and the drift of the illumination.
    """
    sensor, scene = replace(sensor or aris_sensor(), altitude=0.0), scene or Seabed(seed=seed)
    heights = np.broadcast_to(altitude, len(track)).astype(np.float32).astype(float)
    drift = np.stack([sway(len(track), period=150, seed=(seed, k)) for k in (4, 5)], axis=1)
    source = SimulatedSonar(
        scene,
        sensor,
        track,
        heights,
        shading * _pattern(sensor, seed),
        shading * drift,
        speckle,
        seed,
    )
    frames = frames_of(source, sensor, np.where(hide_altitude, np.nan, heights))
    return Survey(frames, track, heights, scene, (1.0, 1.0), (_BLACK, _WHITE))


@dataclass(frozen=True, eq=False)
class SimulatedSonar(Simulated):
    scene: Seabed
    sensor: Polar
    track: np.ndarray
    altitude: np.ndarray
    pattern: np.ndarray  # the shading that all frames share, in counts
    drift: np.ndarray  # (frames, 2): of the gain, and of its tilt along the range
    speckle: float
    seed: int

    def read(self, index: int) -> np.ndarray:
        rows, pose = self.sensor.shape[0], self.track[index]
        ground = self.sensor.ground_range(np.arange(rows), self.altitude[index])[:, None]
        bearings = np.array(self.sensor.bearings)
        east, north = pose[:2, :2] @ (np.sin(bearings), np.cos(bearings))
        seen = self.scene.sample(pose[0, 2] + ground * east, pose[1, 2] + ground * north)
        echo = cv2.GaussianBlur(seen, (5, 5), sigmaX=0.8, sigmaY=0.6) * (_WHITE - _BLACK)
        gain, tilt = self.drift[index]
        echo += self.pattern
        echo += (_BLACK + 4 * gain + tilt * np.linspace(-4, 4, rows)).astype(np.float32)[:, None]
        echo[ground[:, 0] == 0] = _WATER
        chance = np.random.default_rng((self.seed, index)).integers(0, 256, echo.shape, np.uint8)
        noise = cv2.LUT(chance, _SPECKLE)
        return cv2.addWeighted(echo, 1, noise, self.speckle, 0, dtype=cv2.CV_8U)


def _pattern(sensor: Polar, seed: int) -> np.ndarray:
    """A stripe for each beam, dimmer sides, and a fall-off both ways from the best-lit range."""
    rows, beams = sensor.shape
    stripes = np.random.default_rng(seed).normal(0, 3, beams)
    along, across = np.linspace(0, 1, rows)[:, None], np.linspace(-1, 1, beams)
    pattern = stripes - 14 * across**2 - 70 * (along - 0.35) ** 2
    return (pattern - pattern.mean()).astype(np.float32)
