"""Where the pictures say that the sensor was, to set beside where navigation says it was."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import jacobian, project
from tilemosaic.geometry.sensor import Raster, Sensor
from tilemosaic.registration.graph.fits import as_complex
from tilemosaic.registration.links import Nodes
from tilemosaic.registration.navigation.fixes import Fixes, unit

EVERY = 8  # frames of a node for each one that is compared with navigation


@dataclass(frozen=True, eq=False)
class Stances:
    """How the sensor stands in the plane of each frame."""

    foot: np.ndarray  # (frames, 2) the point under it, if it is level
    ahead: np.ndarray  # (frames, 2) unit vector of the way it faces; up, in a photograph
    size: np.ndarray  # metres in a unit of the plane; NaN where unknown
    focal_length: np.ndarray  # pixels; 0 where unknown
    sonar: np.ndarray  # a sonar faces the way it travels, which a camera need not

    @classmethod
    def of(cls, sensors: Sequence[Sensor], of_frame: np.ndarray) -> Self:
        return cls(*(np.array(part)[of_frame] for part in zip(*map(_stance, sensors), strict=True)))

    def take(self, frames: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[frames] for field in fields(self)))

    def on_map(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The point under the sensor, and the image of `ahead`, as complex numbers."""
        horizon = poses[:, 2, :2]
        depth = (horizon * self.foot).sum(axis=1) + poses[:, 2, 2]
        # A tilted camera is above the vanishing point of the vertical, not its picture's centre.
        under = self.foot + horizon * (self.focal_length**2 / depth)[:, None]
        look = jacobian(poses, self.foot[:, None])[:, 0] @ self.ahead[..., None]
        return as_complex(project(poses, under[:, None])[:, 0]), as_complex(look[..., 0])


def _stance(sensor: Sensor) -> tuple:
    if not isinstance(sensor, Raster):
        return (0.0, 0.0), (0.0, 1.0), 1.0, 0.0, True
    size = sensor.metres_per_pixel or np.nan
    if fan := sensor.fan:
        return fan.apex, (np.sin(fan.direction), -np.cos(fan.direction)), size, 0.0, True
    centre = sensor.to_plane((sensor.shape[1] - 1) / 2, (sensor.shape[0] - 1) / 2)
    return centre, (0.0, -1.0), size, sensor.focal_length or 0.0, sensor.acoustic


@dataclass(frozen=True, eq=False)
class Sightings:
    """A sample of the frames that have both a node and a fix."""

    frame: np.ndarray
    node: np.ndarray
    local: np.ndarray  # (sightings, 3, 3) from the frame's plane to its node's
    stances: Stances
    share: np.ndarray  # of one independent fix: those close in time repeat each other's error

    @classmethod
    def of(cls, nodes: Nodes, stances: Stances, fixes: Fixes) -> Self:
        frames = np.flatnonzero((nodes.of_frame >= 0) & np.isfinite(fixes.position))
        frames = frames[np.argsort(nodes.of_frame[frames], kind="stable")]
        node = nodes.of_frame[frames]
        chosen = np.flatnonzero((np.arange(len(node)) - np.searchsorted(node, node)) % EVERY == 0)
        stands_for = np.diff(chosen, append=len(frames))
        share = np.minimum(stands_for * fixes.share, 1)
        frames = frames[chosen]
        return cls(frames, node[chosen], nodes.local[frames], stances.take(frames), share)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, which: np.ndarray) -> Self:
        frame, node, local = self.frame[which], self.node[which], self.local[which]
        return type(self)(frame, node, local, self.stances.take(which), self.share[which])

    def seen(self, matrices: np.ndarray, fixes: Fixes) -> tuple[np.ndarray, np.ndarray]:
        """The antenna and the bow, by the nodes' matrices; the bow is a unit of the plane long."""
        under, look = self.stances.on_map(matrices[self.node] @ self.local)
        bow = look / fixes.swing[self.frame]
        return under - fixes.lever * unit(bow), bow
