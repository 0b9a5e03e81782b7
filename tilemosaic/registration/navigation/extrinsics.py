"""Where the sensor stands in each frame's plane, and so where a pose puts it on the map."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import jacobian, project
from tilemosaic.geometry.sensor import Raster, Sensor
from tilemosaic.registration.graph.fits import as_complex


@dataclass(frozen=True, eq=False)
class Extrinsics:
    """One row for each frame."""

    nadir: np.ndarray  # (frames, 2) the point under the sensor, if it is level
    forward: np.ndarray  # (frames, 2) unit vector of the way it faces; up, in a photograph
    size: np.ndarray  # metres in a unit of the plane; NaN where unknown
    focal_length: np.ndarray  # pixels; 0 where unknown
    sonar: np.ndarray  # a sonar faces roughly the way it travels, which a camera need not

    @classmethod
    def of(cls, sensors: Sequence[Sensor], of_frame: np.ndarray) -> Self:
        return cls(*(np.array(part)[of_frame] for part in zip(*map(_stance, sensors), strict=True)))

    def take(self, frames: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[frames] for field in fields(self)))

    def on_map(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point under the sensor, and the image of `forward`, as complex numbers."""
        horizon = poses[:, 2, :2]
        depth = (horizon * self.nadir).sum(axis=1) + poses[:, 2, 2]
        # A tilted camera is above the vanishing point of the vertical, not its picture's centre.
        under = self.nadir + horizon * (self.focal_length**2 / depth)[:, None]
        look = jacobian(poses, self.nadir[:, None])[:, 0] @ self.forward[..., None]
        return as_complex(project(poses, under[:, None])[:, 0]), as_complex(look[..., 0])

    def sizes(self, altitude: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Metres in a unit of each plane: as given, by altitude, or as `measured` in others."""
        by_altitude = altitude / np.where(self.focal_length > 0, self.focal_length, np.nan)
        usual = np.median(measured) if len(measured) else np.nan
        return np.where(
            np.isnan(self.size), np.where(by_altitude > 0, by_altitude, usual), self.size
        )


def _stance(sensor: Sensor) -> tuple:
    if not isinstance(sensor, Raster):
        return (0.0, 0.0), (0.0, 1.0), 1.0, 0.0, True
    size = sensor.metres_per_pixel or np.nan
    if fan := sensor.fan:
        return fan.apex, (np.sin(fan.direction), -np.cos(fan.direction)), size, 0.0, True
    centre = sensor.to_plane((sensor.shape[1] - 1) / 2, (sensor.shape[0] - 1) / 2)
    return centre, (0.0, -1.0), size, sensor.focal_length or 0.0, sensor.acoustic
