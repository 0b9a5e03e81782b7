"""Placed frames, in the form that a task is sent."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tilemosaic.fusion.views import Role, View
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.geometry.grid import Lattice, Window
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.poses import Poses
from tilemosaic.photometry.light import Lighting
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import fingerprint

SURFACE_MARGIN = 0.25  # of a footprint: the kernel works on whole runs of pixels, past its outline


@dataclass(frozen=True, eq=False)
class Scene(Sequence[View]):
    """A lazy sequence of views."""

    frames: Frames
    poses: Poses
    lattice: Lattice
    lighting: Lighting
    roles: np.ndarray  # a `ROLE` for each frame
    witness: np.ndarray  # whether each frame helps to form the consensus

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, position: int) -> View:  # type: ignore[override]
        frame = self.frames[position]
        (from_map, to_map), own = self._matrices, self.poses.projection(position, frame.sensor)
        projection = replace(own, pose=from_map @ own.pose, to_map=to_map)
        return View(frame, projection, self.lighting[position], Role(*self.roles.item(position)))

    @cached_property
    def _matrices(self) -> tuple[np.ndarray, np.ndarray]:
        return self.lattice.from_map, self.lattice.to_map

    def take(self, positions: np.ndarray) -> Self:
        frames, poses = placed_part(self.frames, self.poses, positions)
        return type(self)(
            frames,
            poses,
            self.lattice,
            self.lighting.take(positions),
            self.roles[positions],
            self.witness[positions],
        )

    @property
    def bands(self) -> int:
        return self.frames.sensors[0].bands


def placed_part(frames: Frames, poses: Poses, positions: np.ndarray) -> tuple[Frames, Poses]:
    """Some frames with their poses, and only the surface that lies under them."""
    frames, poses = frames.take(positions), replace(poses, links=poses.links[:0]).take(positions)
    if poses.surface is None or not poses.placed.any():
        return frames, replace(poses, surface=None)
    boxes = footprints_of(frames, poses).boxes()[poses.placed]
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    margin = SURFACE_MARGIN * (boxes[:, 2:] - boxes[:, :2]).max()
    return frames, replace(poses, surface=poses.surface.within(low - margin, high + margin))


def surface_under(scene: Scene, window: Window) -> tuple[object, ...]:
    """Where a window's pixels lie on the map and how high, for a fingerprint."""
    if scene.poses.surface is None:
        return (scene.lattice,)
    ends = np.array([axis[[0, -1]] for axis in scene.lattice.centres(window)])
    part = scene.poses.surface.within(ends.min(axis=1), ends.max(axis=1))
    return scene.lattice, part.spacing, part.knots, part.height


def footprints_of(frames: Frames, poses: Poses) -> Footprints:
    """On the map."""
    columns = frames.table["sensor"], poses.altitude, poses.transform, poses.overhang
    return Footprints(frames.sensors, *columns)


def places_of(frames: Frames, poses: Poses, lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's viewpoint (frames, 3) and its middle (frames, 2), in the lattice's pixels."""
    marks = np.array(
        [
            (each.nadir, each.to_plane((each.shape[1] - 1) / 2, (each.shape[0] - 1) / 2))
            for each in frames.sensors
        ]
    )
    on_map = project(poses.transform, marks[frames.table["sensor"]])
    level = np.column_stack([on_map[:, 0], np.zeros(len(poses))])
    viewpoints = np.where(np.isnan(poses.position), level, poses.position) / lattice.pixel
    return viewpoints, project(lattice.from_map, on_map[:, 1])


def frame_columns(scene: Scene) -> tuple[np.ndarray, ...]:
    """Arrays with a row for each frame, which hold all that it brings to a sum."""
    lighting = scene.lighting
    shadings = np.array([fingerprint(*vars(each).values()) for each in lighting.shadings], "S8")
    light = shadings[lighting.shading], lighting.exposure, lighting.trust
    return scene.frames.digests(), scene.poses.geometry, *light, scene.roles, scene.witness


def sample_fingerprint(sample: Sequence[tuple[Window, Scene]]) -> list[str]:
    return [
        fingerprint(window, *frame_columns(scene), *surface_under(scene, window))
        for window, scene in sample
    ]
