"""How the tracked frames hang on their keyframes: the way into the adjustment, and out of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tilemosaic.geometry.matrices import MIRROR, similarity, zoom_of
from tilemosaic.geometry.poses import SPATIAL, Poses
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.surface.frames import between, flat_forms
from tilemosaic.registration.surface.keyframes import grouped, to_sonar
from tilemosaic.registration.surface.priors import Priors
from tilemosaic.registration.surface.trajectory import UNKNOWNS, YAW, Trajectory, Z, axes_of

USUAL_ALTITUDE = 0.2  # of the furthest range: a start where nothing else is known
STEADY = 401  # keyframes over which a logged roll's offset is taken to hold


class Logged(NamedTuple):
    """What headers or a log say of each frame; NaN where they say nothing."""

    pitch: np.ndarray  # degrees
    roll: np.ndarray
    depth: np.ndarray  # metres
    altitude: np.ndarray


@dataclass(frozen=True, eq=False)
class Tracks:
    """One row for each tracked frame."""

    frames: np.ndarray  # their positions in the survey
    keyframe: np.ndarray
    run: np.ndarray  # frames of one run were tracked from each other
    held: np.ndarray  # anchors
    sonar: np.ndarray  # (frames, 3, 3) the tracker's pose of the sonar's axes, with y up
    to_sonar: np.ndarray  # (frames, 3, 3) from the frame's plane
    drawn_at: np.ndarray  # the altitude of that plane
    metres: np.ndarray  # in one of its units; NaN if unknown
    rendered: np.ndarray  # a fan, whose plane is its picture at any altitude

    @classmethod
    def of(cls, sensors: Sequence[Sensor], node: np.ndarray, flat: Poses, anchors: int) -> Self:
        frames = np.flatnonzero(node >= 0)
        own, held = [sensors[each] for each in frames.tolist()], frames < anchors
        axes = {sensor: to_sonar(sensor) for sensor in set(own)}
        planes = np.array([axes[sensor] for sensor in own])
        sonar = upright(flat.metric) @ flat.transform[frames] @ np.linalg.inv(planes)
        label = np.where(held, -1 - node[frames], flat.segment[frames])
        size = np.ptp(own[-1].outline, axis=0).max() * np.median(zoom_of(sonar))
        return cls(
            frames,
            grouped(sonar, node[frames], np.where(held, np.inf, size)),
            np.cumsum(np.diff(label, prepend=label[0]) != 0),
            held,
            sonar,
            planes,
            np.array([sensor.altitude for sensor in own]),
            np.array([sensor.metres_per_unit or np.nan for sensor in own]),
            np.array([not sensor.y_up for sensor in own]),
        )

    def take(self, keyframes: np.ndarray) -> Self:
        rows = np.isin(self.keyframe, keyframes)
        part = type(self)(*(column[rows] for column in vars(self).values()))
        return replace(part, keyframe=np.searchsorted(keyframes, part.keyframe))

    @property
    def middle(self) -> np.ndarray:
        """The row of each keyframe's own frame."""
        _, first, count = np.unique(self.keyframe, return_index=True, return_counts=True)
        return first + count // 2

    @property
    def in_keyframes(self) -> np.ndarray:
        """From each frame's plane to the sonar's axes at its keyframe."""
        return np.linalg.solve(self.sonar[self.middle[self.keyframe]], self.sonar @ self.to_sonar)

    def level(self, hulls: np.ndarray, known: Poses) -> Trajectory:
        """The keyframes as the tracker has them; and the anchors as they are `known`."""
        middle = self.middle
        sonar, zoom = self.sonar[middle], zoom_of(self.sonar[middle])
        altitude, pose = self.drawn_at[middle] * zoom, np.zeros((len(middle), UNKNOWNS))
        pose[:, :2], pose[:, Z] = sonar[:, :2, 2], altitude
        pose[:, YAW] = np.arctan2(sonar[:, 1, 0], sonar[:, 0, 0])
        anchors, flip = self.frames[middle[self.held[middle]]], upright(known.metric)
        spatial = np.flatnonzero(np.isfinite(known.position[anchors, 0]))
        x, y, z = flip @ known.rotation[anchors[spatial], :, 0].T
        angles = np.arctan2(y, x), -np.arcsin(z)
        pose[spatial] = np.column_stack([known.position[anchors[spatial]] @ flip, *angles])
        return Trajectory(pose, altitude, zoom, self.drawn_at[middle], hulls)

    def raised(self, level: Trajectory, logged: Logged) -> Trajectory:
        """With an altitude for the keyframes that were tracked at none."""
        given = self._per_keyframe(logged.altitude) * self._per_metre(level)
        usual = USUAL_ALTITUDE * np.linalg.norm(level.hull, axis=-1).max(axis=1) * level.zoom
        lift = np.where(given > 0, given, usual) * (~self.held[self.middle] & (level.altitude == 0))
        pose = level.pose + np.outer(lift, np.eye(UNKNOWNS)[Z])
        return replace(level, pose=pose, altitude=level.altitude + lift)

    def priors(self, trajectory: Trajectory, logged: Logged, known: Poses) -> Priors:
        roll = np.radians(self._per_keyframe(logged.roll))
        # Roll against a wall or a hull is not roll against gravity, but their quick changes agree.
        given = np.isfinite(roll)
        roll[given] = np.unwrap(roll[given])
        for stretch in np.array_split(np.flatnonzero(given), -(-len(roll) // STEADY)):
            roll[stretch] -= np.median(roll[stretch]) if len(stretch) else 0
        depth, altitude = (
            self._per_keyframe(each) * self._per_metre(trajectory) for each in logged[2:]
        )
        roll, depth, altitude = map(_if_alive, (roll, depth, altitude))
        ground = known.surface and turned_over(known.surface, known.metric)
        run, held = self.run[self.middle], self.held[self.middle]
        return Priors(run, held, roll, -depth, altitude, ground)

    def flat_poses(self, keyframes: Trajectory, surface: Surface) -> np.ndarray:
        """From the frames' present planes to the map."""
        frames = self._of_frames(keyframes, surface)
        flat = flat_forms(frames, surface, self.drawn_at * frames.zoom)[0]
        return np.where(self.held[:, None, None], self.sonar, flat) @ self.to_sonar

    def poses(
        self, placed: Poses, keyframes: Trajectory, surface: Surface, logged: Logged
    ) -> Poses:
        """The flat poses of the survey, with these frames in three dimensions."""
        frames, flip = self._of_frames(keyframes, surface), upright(placed.metric)
        # In steps of a percent, so that many frames share the tables of one sensor.
        altitude = np.float32(np.exp(np.round(np.log(frames.altitude / frames.zoom), 2)))
        flat, overhang = flat_forms(frames, surface, altitude * frames.zoom * ~self.rendered)
        aim = -np.arctan2(altitude, frames.hull[..., 1].mean(axis=1))
        pitch = np.radians(logged.pitch[self.frames])
        # A turn about the first axis is one about the third, with the axes taken in turn.
        tilt = np.roll(similarity(angle=np.where(np.isnan(pitch), aim, pitch)), 1, axis=(1, 2))
        intrinsics = np.tile(SPATIAL["intrinsics"], (len(frames), 1))
        intrinsics[self.rendered, 0] = 1 / frames.zoom[self.rendered]
        found = {
            "transform": flip @ flat @ self.to_sonar,
            "altitude": altitude * self.metres,
            "position": frames.pose[:, :3] @ flip,
            "rotation": flip @ axes_of(frames.pose) @ tilt,
            "intrinsics": intrinsics,
            "overhang": overhang,
        }
        columns = {name: np.array(getattr(placed, name)) for name in found}
        for name, values in found.items():
            columns[name][self.frames[~self.held]] = values[~self.held]
        return replace(placed, surface=turned_over(surface, placed.metric), **columns)  # type: ignore[arg-type]

    def _of_frames(self, keyframes: Trajectory, surface: Surface) -> Trajectory:
        middle, own, rows = self.middle, self.keyframe, np.arange(len(self.frames))
        other = (own + np.sign(rows - middle[own])).clip(0, len(middle) - 1)
        other = np.where(self.run[middle[other]] == self.run, other, own)
        share = (rows - middle[own]) / np.where(other == own, np.inf, middle[other] - middle[own])
        around = np.column_stack([own, other])
        local = np.linalg.solve(self.sonar[middle[around]], self.sonar[:, None])
        return between(keyframes, surface, around, local, share)

    def _per_keyframe(self, values: np.ndarray) -> np.ndarray:
        own = values[self.frames]
        total, count = (
            np.bincount(self.keyframe, w) for w in (np.nan_to_num(own), np.isfinite(own))
        )
        return total / np.where(count, count, np.nan)

    def _per_metre(self, trajectory: Trajectory) -> np.ndarray:
        return trajectory.zoom / self.metres[self.middle]


def upright(metric: bool) -> np.ndarray:
    """Between a map and its form with y up, both ways."""
    return np.eye(3) if metric else MIRROR


def turned_over(surface: Surface, metric: bool) -> Surface:
    """`upright` for a surface."""
    knots = surface.knots * (1, 1 if metric else -1)
    return Surface.of(surface.spacing, knots, surface.height, surface.seen)


def _if_alive(values: np.ndarray) -> np.ndarray:
    """A reading that never changes is a default or one typed figure, and says nothing of motion."""
    known = values[np.isfinite(values)]
    return values if known.size and np.ptp(known) > 1e-6 * abs(known).max() else values * np.nan
