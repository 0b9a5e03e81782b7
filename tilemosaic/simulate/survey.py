"""A simulated survey: its frames, and the truth about them."""

import hashlib
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.readers.frames import Frames, Source
from tilemosaic.simulate.seabed import Seabed

START_TIME = 1_750_000_000.0
FRAME_RATE = 10.0
CRS = "EPSG:32631"  # of the navigation log
ORIGIN = (510_000.0, 5_800_000.0)  # easting and northing of the seabed's origin: the North Sea
WATER_DEPTH = 20.0  # metres over the seabed's mean level


@dataclass(frozen=True, eq=False)
class Survey:
    """Frames are made when they are read, and are the same each time."""

    frames: Frames
    transform: np.ndarray  # (frames, 3, 3): the true poses, on the seabed's mean level
    altitude: np.ndarray  # the true ones in metres, recorded or not; NaN for a camera
    scene: Seabed
    map_unit: tuple[float, float]  # metres east for a unit of the map's x, and north for y
    levels: tuple[float, float]  # the sample values of a black and of a white seabed
    position: np.ndarray  # (frames, 3): the sensor's, in the seabed's metres east, north and up
    rotation: np.ndarray  # (frames, 3, 3): from the sensor's axes to those

    @property
    def poses(self) -> Poses:
        return Poses.of(self.transform, metric=self.map_unit[1] > 0, altitude=self.altitude)

    def truth(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The scene at map positions, in the frames' units, as a perfect sensor would see it."""
        black, white = self.levels
        east, north = np.multiply(x, self.map_unit[0]), np.multiply(y, self.map_unit[1])
        return black + (white - black) * self.scene.sample(east, north)

    def height(self, x: ArrayLike, y: ArrayLike) -> np.ndarray:
        """The seabed's height in metres, at map positions."""
        return self.scene.height(np.multiply(x, self.map_unit[0]), np.multiply(y, self.map_unit[1]))

    def write_poses(self, path: Path) -> Path:
        """Write the true poses as a table for `--poses`."""
        names = ["frame", "m00", "m01", "m02", "m10", "m11", "m12"]
        columns = [np.arange(len(self.frames)), *self.transform.reshape(-1, 9).T[:6]]
        if np.isfinite(self.altitude).all():
            names, columns = [*names, "altitude"], [*columns, self.altitude]
        return _write_table(path, names, columns)

    def write_navigation(
        self,
        path: Path,
        *,
        every: int = 10,
        metres: float = 0.3,
        degrees: float = 2.0,
        seed: int = 0,
    ) -> Path:
        """Write a log for `--nav`, in `CRS`, with a fix `every` so many frames.

        `metres` and `degrees` are the standard deviations of its position and heading errors.
        """
        fixes = np.unique([*range(0, len(self.frames), every), len(self.frames) - 1])
        position = self.position[fixes, :2] + ORIGIN
        starboard = self.rotation[fixes, :2, 0]
        rng = np.random.default_rng(seed)
        heading = (
            rng.normal(np.degrees(np.arctan2(-starboard[:, 1], starboard[:, 0])), degrees) % 360
        )
        columns = [self.frames.table["time"][fixes], *rng.normal(position, metres).T, heading]
        return _write_table(path, ["time", "easting", "northing", "heading"], columns)


class Simulated:
    """What makes a dataclass that can `read` a frame into a `Source`."""

    @property
    def name(self) -> str:
        return f"<{type(self).__name__}>"

    @property
    def fingerprint(self) -> str:
        values = [np.asarray(v).tobytes() if np.ndim(v) else repr(v) for v in vars(self).values()]
        return hashlib.sha256(pickle.dumps(values)).hexdigest()


def frames_of(source: Source, sensor: Sensor, count: int, **recorded: np.ndarray) -> Frames:
    """One recording at `FRAME_RATE`. `recorded` are further columns of its table."""
    frames = Frames.of([source], [sensor], count, format="simulated")
    for name, values in {"time": START_TIME + np.arange(count) / FRAME_RATE, **recorded}.items():
        frames.table[name] = values
    return frames


def _write_table(path: Path, names: Sequence[str], columns: Sequence[np.ndarray]) -> Path:
    np.savetxt(path, np.transpose(columns), "%.14g", ",", header=",".join(names), comments="")
    return path
