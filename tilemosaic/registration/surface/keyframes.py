"""Keyframes: a few frames in a row, fused as the middle one sees them.

Over so short a way the tracker's flat poses are exact. So the adjustment works on a fraction of the
frames, with less speckle, and never reads the recording again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.registration.direct.pyramid import lit_pyramid
from tilemosaic.registration.direct.submap import Level, Submap

LEVELS = 3  # each has pixels twice as large as the one before
TRAVEL, TURN = 0.035, np.radians(7)  # a keyframe spans at most this share of its size, and turn
MOST_FRAMES = 24
CORNERS = 12
LEAST_SEEN = 0.3  # of its frames must show a pixel
GLINT = 2.2  # standard deviations
COUNTS = 127


def to_sonar(sensor: Sensor) -> np.ndarray:
    """The matrix from a sensor's plane to starboard and ahead of the sonar, in the same units."""
    x, y = sensor.forward
    side = 1 if sensor.y_up else -1
    axes = np.array([(side * y, -side * x), (x, y)])
    return np.vstack([np.column_stack([axes, -axes @ sensor.nadir]), (0, 0, 1)])


def grouped(poses: np.ndarray, run: np.ndarray, size: np.ndarray) -> np.ndarray:
    """For each frame its keyframe, from rigid `poses` (frames, 3, 3) of the sonar.

    Keyframes do not cross a change of `run`. `size` is that of each footprint.
    """
    place, ahead = (poses[:, 0, axis] + 1j * poses[:, 1, axis] for axis in (2, 1))
    starts, first = np.zeros(len(poses), bool), 0
    places, aheads, runs = place.tolist(), (ahead / abs(ahead)).tolist(), run.tolist()
    for frame in range(1, len(poses)):
        moved = abs(places[frame] - places[first]) / (TRAVEL * size[frame])
        turned = abs(aheads[frame] - aheads[first]) / TURN
        if max(moved, turned) > 1 or frame - first == MOST_FRAMES or runs[frame] != runs[first]:
            starts[first := frame] = True
    return np.cumsum(starts)


def fused(
    frames: Sequence[Frame], poses: np.ndarray, velocities: np.ndarray, pixel: float
) -> Submap:
    """The frames' lit detail. `poses` lead to the sonar's axes at the keyframe."""
    sizes = tuple(pixel * 2.0 ** np.arange(LEVELS)[::-1])
    submap = Submap.empty(project(poses, frames[0].sensor.outline).reshape(-1, 2), 0, sizes)
    for frame, pose, velocity in zip(frames, poses, velocities, strict=True):
        submap.add(lit_pyramid(frame, sizes, velocity), pose)
    return submap


def hull_of(sensor: Sensor) -> np.ndarray:
    """The outline in the sonar's axes, with the same number of corners for every sensor."""
    points = project(to_sonar(sensor), sensor.outline)
    return points[np.linspace(0, len(points), CORNERS, endpoint=False).astype(int)]


@dataclass(frozen=True, eq=False)
class Pictures:
    """One level of some keyframes, in eight bits."""

    boxes: np.ndarray  # (keyframes, 5): x and y of the first pixel, rows, columns, and the offset
    pixels: np.ndarray  # int8 (all pixels, 2): the value, and 1 where it counts

    @classmethod
    def of(cls, submaps: Sequence[Submap], level: int) -> Self:
        """Level 0 is the finest."""
        boxes, parts, offset = [], [], 0
        for submap in submaps:
            own = submap.levels[-1 - level]
            counts, seen = _evened(own)
            parts.append(np.dstack([counts, seen]).astype(np.int8).reshape(-1, 2))
            boxes.append((*own.corner, *seen.shape, offset))
            offset += seen.size
        return cls(np.array(boxes), np.concatenate(parts))

    def picture(self, index: int) -> tuple[np.ndarray, tuple[float, float]]:
        """A keyframe's samples as the kernel reads them, and where the first of them lies."""
        x, y, *whole = self.boxes[index].tolist()
        rows, columns, offset = map(int, whole)
        samples = np.zeros((1, rows + 2, columns + 2, 2), np.float32)
        samples[0, 1:-1, 1:-1] = self.pixels[offset : offset + rows * columns].reshape(rows, -1, 2)
        return samples, (x, y)

    def to_arrays(self, level: int) -> dict[str, np.ndarray]:
        return dict(zip(self.array_names(level), (self.boxes, self.pixels), strict=True))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], level: int) -> Self:
        return cls(*(arrays[name] for name in cls.array_names(level)))

    @staticmethod
    def array_names(level: int) -> tuple[str, str]:
        return f"boxes_{level}", f"pixels_{level}"


def _evened(level: Level) -> tuple[np.ndarray, np.ndarray]:
    """A picture's counts, and where they hold. Fish and glints, being off the surface, do not."""
    seen = level.sums[0] > LEAST_SEEN * level.sums[0].max()
    values = level.values * seen
    values /= np.sqrt(np.square(values).sum() / max(seen.sum(), 1)) + 1e-20
    glints = cv2.dilate((cv2.blur(values, (2, 2)) > GLINT).view(np.uint8), np.ones((3, 3), "u1"))
    return np.rint(COUNTS * values / np.sqrt(1 + np.square(values))), seen & (glints == 0)
