"""Where the sensor stands in each frame's plane, and so where a pose puts it on the map."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import jacobian, project
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Sensor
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
        rows = [
            (s.nadir, s.forward, s.metres_per_unit or np.nan, s.focal_length or 0.0, s.acoustic)
            for s in sensors
        ]
        return cls(*(np.array(column)[of_frame] for column in zip(*rows, strict=True)))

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

    def track(self, poses: Poses) -> tuple[np.ndarray, np.ndarray]:
        """`on_map` for finished poses, with y up even in a map of pixels."""
        under, look = self.on_map(poses.transform)
        under = np.where(np.isnan(poses.position[:, 0]), under, as_complex(poses.position))
        return (under, look) if poses.metric else (under.conj(), look.conj())

    def sizes(self, altitude: np.ndarray, measured: np.ndarray) -> np.ndarray:
        """Metres in a unit of each plane: as given, by altitude, or as `measured` in others."""
        by_altitude = altitude / np.where(self.focal_length > 0, self.focal_length, np.nan)
        usual = np.median(measured) if len(measured) else np.nan
        return np.where(
            np.isnan(self.size), np.where(by_altitude > 0, by_altitude, usual), self.size
        )
