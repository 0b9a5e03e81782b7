"""A forward-looking sonar flown over the seabed."""

from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.geometry.sensor import Polar
from tilemosaic.simulate.aris import aris_sensor
from tilemosaic.simulate.fish import body_and_shadow, swimming
from tilemosaic.simulate.seabed import Seabed
from tilemosaic.simulate.speckle import COUNTS_PER_DECIBEL, fresh_speckle, lasting_speckle
from tilemosaic.simulate.survey import WATER_DEPTH, Simulated, Survey, frames_of
from tilemosaic.simulate.tracks import attitude, sway

_BLACK, _WHITE, _WATER, _FISH = 35.0, 225.0, 25.0, 215.0
_HALF_BEAM = np.radians(14)  # the elevation off the axis at which an echo has lost 3 dB


def sonar_survey(
    track: np.ndarray,
    *,
    sensor: Polar | None = None,
    scene: Seabed | None = None,
    altitude: ArrayLike = 1.5,
    hide_altitude: bool = False,
    roll: float = 0.0,
    pitch: float = 0.0,
    heave: float = 0.0,
    record_attitude: bool = False,
    speckle: float = 1.0,
    speckle_length: float = 0.0,
    fish: int = 0,
    shading: float = 1.0,
    seed: int = 0,
) -> Survey:
    """Frames of 8-bit decibels along a track, on a map in the seabed's own metres.

    Parameters
    ----------
    track : ndarray (frames, 3, 3)
        From the vehicle's plane to the seabed's, as `lawn_mower` gives.
    sensor : Polar, optional
        By default `aris_sensor()`.
    scene : Seabed, optional
        By default a flat one. With relief, slopes are shaded and cast shadows.
    altitude : float or array_like
        Metres above the seabed's mean level, for all frames or for each.
    hide_altitude : bool
        Leave out of the frames the distance to the ground under the sonar.
    roll, pitch, heave : float
        Standard deviations of the vehicle's swinging: degrees, degrees and metres.
    record_attitude : bool
        Give the frames their true pitch, roll and depth.
    speckle : float
        Scales the noise; 1 is a single look, 5.6 dB.
    speckle_length : float
        Metres that the sonar travels before the ground's speckle has changed; 0 for every frame.
    fish : int
        How many swim about the view at a time.
    shading : float
        Scales the beam stripes, the fall-off with range, and the light's drift and play on slopes.
    seed : int

    Returns
    -------
    Survey
        The sonar's axes are x to starboard, y along the middle of its beams and z up. It is tilted
        down to aim at the middle of its range.
    """
    sensor, scene = replace(sensor or aris_sensor(), altitude=0.0), scene or Seabed(seed=seed)
    *drift, rolls, pitches, heaves = (
        sway(len(track), period=period, seed=(seed, key))
        for key, period in [(4, 150), (5, 150), (7, 35), (8, 45), (9, 60)]
    )
    level = np.broadcast_to(altitude, len(track)).astype(np.float32).astype(float)
    position = np.c_[track[:, :2, 2], level + heave * heaves]
    clearance = (position[:, 2] - scene.heights_at(position[:, :2])).astype(np.float32)
    tilt = -np.arcsin(min(level.mean() / (sensor.start + sensor.step * sensor.shape[0] / 2), 1))
    pitches, rolls = tilt + np.radians(pitch) * pitches, np.radians(roll) * rolls
    rotation = attitude(track, pitches, rolls)
    travelled = np.linalg.norm(np.diff(position, axis=0, prepend=position[:1]), axis=1).cumsum()
    source = SimulatedSonar(
        scene=scene,
        sensor=sensor,
        track=track,
        position=position,
        rotation=rotation,
        traced=bool(roll or pitch or fish) or not scene.flat,
        level=float(level.mean()),
        tilt=float(tilt),
        shading=shading,
        pattern=shading * _pattern(sensor, seed),
        drift=shading * np.transpose(drift),
        speckle=speckle,
        looks=travelled / speckle_length if speckle_length else None,
        fish=fish,
        seed=seed,
    )
    recorded = {} if hide_altitude else {"altitude": clearance}
    if record_attitude:
        depth = WATER_DEPTH - position[:, 2]
        recorded |= {"pitch": np.degrees(pitches), "roll": np.degrees(rolls), "depth": depth}
    frames = frames_of(source, sensor, len(track), **recorded)
    unit, levels = (1.0, 1.0), (_BLACK, _WHITE)
    return Survey(frames, track, clearance.astype(float), scene, unit, levels, position, rotation)


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulatedSonar(Simulated):
    scene: Seabed
    sensor: Polar
    track: np.ndarray
    position: np.ndarray
    rotation: np.ndarray
    traced: bool  # false for a level sonar over an empty, flat floor, which its plane describes
    level: float  # the altitude and the pitch at which `pattern` is all of the shading
    tilt: float
    shading: float
    pattern: np.ndarray  # the shading that all frames share, in counts
    drift: np.ndarray  # (frames, 2): of the gain, and of its tilt along the range
    speckle: float
    looks: np.ndarray | None  # how many times the speckle has changed, if it lasts
    fish: int
    seed: int

    def read(self, index: int) -> np.ndarray:
        east, north, echo = (self._traced if self.traced else self._level)(index)
        rng = np.random.default_rng((self.seed, index))
        if self.looks is None:
            noise = fresh_speckle(echo.shape, rng)
        else:
            cell = np.sqrt(np.prod(self.sensor.spacing))
            noise = lasting_speckle(east / cell, north / cell, self.looks[index], self.seed, rng)
        return cv2.addWeighted(echo, 1, noise, self.speckle, 0, dtype=cv2.CV_8U)

    def _level(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each sample lies on the seabed, and its echo."""
        sensor = replace(self.sensor, altitude=self.position[index, 2])
        x, y, on_ground = _plane(sensor)
        east, north = (m[0] * x + m[1] * y + m[2] for m in self.track[index, :2])
        echo = self._echo(index, east, north)
        echo[~on_ground] = _WATER
        return east, north, echo

    def _traced(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        from tilemosaic.simulate.rays import trace_cones

        sensor, position = self.sensor, self.position[index]
        ranges = np.maximum(sensor.start + sensor.step * np.arange(sensor.shape[0]), 1e-3)
        bearings, (starboard, axis, _) = np.array(sensor.bearings), self.rotation[index].T
        forward = np.array([-starboard[1], starboard[0], 0]) / np.hypot(*starboard[:2])
        axes = np.array([starboard, forward, np.cross(starboard, forward)])
        heights, corner = self.scene.lattice(position[:2] - ranges[-1], position[:2] + ranges[-1])
        x, y, elevation, facing = trace_cones(heights, position - corner, axes, ranges, bearings)
        east, north = position[0] + x.astype(float), position[1] + y.astype(float)

        # Lambert's law and the beam's vertical pattern, against those of the level case.
        level = np.minimum(self.level / ranges, 1).astype(np.float32)[:, None]
        aim, tilt = np.float32(np.arcsin(axis @ axes[2])), np.float32(self.tilt)
        off_axis = (np.arcsin(elevation) - aim) ** 2 - (np.arcsin(-level) - tilt) ** 2
        decibels = 10 * np.log10(facing / level + 1e-3) - float(3 / _HALF_BEAM**2) * off_axis
        echo = self._echo(index, east, north) + self.shading * COUNTS_PER_DECIBEL * decibels
        echo[facing == 0] = _WATER
        reach = sensor.ground_range(np.multiply((0.1, 0.7), len(ranges)), self.level)
        for ends in swimming(self.fish, index, self.track, (reach[0], reach[1]), self.seed):
            seen = (ends - position) @ axes.T
            beams, body, shadow = body_and_shadow(seen, ranges, bearings, elevation)
            echo[:, beams] = np.where(body, _FISH, np.where(shadow, _WATER, echo[:, beams]))
        return east, north, np.maximum(echo, _WATER)

    def _echo(self, index: int, east: np.ndarray, north: np.ndarray) -> np.ndarray:
        seen = self.scene.sample(east, north)
        echo = cv2.GaussianBlur(seen, (5, 5), sigmaX=0.8, sigmaY=0.6) * (_WHITE - _BLACK)
        gain, tilt = self.drift[index]
        along = _BLACK + 4 * gain + tilt * np.linspace(-4, 4, len(echo))
        return echo + self.pattern + along.astype(np.float32)[:, None]


@lru_cache(maxsize=4)
def _plane(sensor: Polar) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, columns = sensor.shape
    points = sensor.to_plane(np.arange(columns), np.arange(rows)[:, None])
    x, y = np.moveaxis(np.nan_to_num(points), -1, 0).copy()
    return x, y, y > 0


def _pattern(sensor: Polar, seed: int) -> np.ndarray:
    """A stripe for each beam, dimmer sides, and a fall-off both ways from the best-lit range."""
    rows, beams = sensor.shape
    stripes = np.random.default_rng(seed).normal(0, 3, beams)
    along, across = np.linspace(0, 1, rows)[:, None], np.linspace(-1, 1, beams)
    pattern = stripes - 14 * across**2 - 70 * (along - 0.35) ** 2
    return (pattern - pattern.mean()).astype(np.float32)
