"""Placed frames, in the form that a task is sent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.fusion.accumulation import View
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.geometry.poses import Poses
from tilemosaic.photometry.light import Lighting
from tilemosaic.readers.frames import Frames


@dataclass(frozen=True, eq=False)
class Scene(Sequence[View]):
    """A lazy sequence of views."""

    frames: Frames
    poses: np.ndarray  # (frames, 3, 3) to the lattice
    lighting: Lighting

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, position: int) -> View:  # type: ignore[override]
        return View(self.frames[position], self.poses[position], self.lighting[position])

    def take(self, positions: np.ndarray) -> Self:
        frames, lighting = self.frames.take(positions), self.lighting.take(positions)
        return type(self)(frames, self.poses[positions], lighting)


def footprints_of(frames: Frames, poses: Poses) -> Footprints:
    """On the map."""
    return Footprints(frames.sensors, frames.table["sensor"], poses.altitude, poses.transform)
