"""Footprints: the polygons that frames cover, and the tiles that they touch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tilemosaic.geometry.grid import Grid, Window
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.sensor import Sensor

BATCH = 8192  # frames whose polygons are held at one time


@dataclass(frozen=True, eq=False)
class Footprints:
    """One convex polygon for each frame, made only when asked for."""

    sensors: Sequence[Sensor]
    sensor: np.ndarray  # (frames,) position in `sensors`
    altitude: np.ndarray  # (frames,) NaN where unknown
    transform: np.ndarray  # (frames, 3, 3) from the frame's plane; NaN where unplaced
    overhang: np.ndarray | float = 0.0  # (frames,) as in `Poses`

    def moved(self, matrix: np.ndarray) -> Self:
        return replace(self, transform=matrix @ self.transform)

    def take(self, positions: np.ndarray) -> Self:
        columns = self.sensor, self.altitude, self.transform, self._overhangs
        return type(self)(self.sensors, *(column[positions] for column in columns))

    @property
    def _overhangs(self) -> np.ndarray:
        return np.broadcast_to(self.overhang, len(self.sensor))

    def polygons(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of placed frames: their positions, and their corners (frames, corners, 2)."""
        for start in range(0, len(self.sensor), BATCH):
            batch = start + np.flatnonzero(np.isfinite(self.transform[start : start + BATCH, 0, 0]))
            for index in np.unique(self.sensor[batch]):
                frames, sensor = batch[self.sensor[batch] == index], self.sensors[index]
                flat = project(self.transform[frames], sensor.outlines(self.altitude[frames]))
                yield frames, enlarged(flat, self._overhangs[frames, None, None])

    def boxes(self) -> np.ndarray:
        """The least x and y and the greatest x and y of each frame; NaN where unplaced."""
        boxes = np.full((len(self.sensor), 4), np.nan)
        for frames, corners in self.polygons():
            boxes[frames] = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        return boxes

    def by_tile(self, grid: Grid, margin: int = 0) -> dict[Window, np.ndarray]:
        """The frames that come within `margin` pixels of each tile, rising, where any do.

        The transforms lead to the lattice.
        """
        origin = grid.window.left - 0.5, grid.window.top - 0.5
        rows, columns = grid.window.shape
        across, down = -(-columns // grid.tile), -(-rows // grid.tile)
        keys, owners = [np.empty(0, int)], [np.empty(0, int)]
        for frames, corners in self.polygons():
            which, cells = cells_touched((corners - origin) / grid.tile, margin / grid.tile)
            inside = ((cells >= 0) & (cells < (across, down))).all(axis=1)
            keys.append(cells[inside, 1] * across + cells[inside, 0])
            owners.append(frames[which[inside]])
        key, owner = np.concatenate(keys), np.concatenate(owners)
        order = np.lexsort((owner, key))
        tiles, starts = np.unique(key[order], return_index=True)
        return {
            grid.tile_at(*divmod(tile, across)): frames
            for tile, frames in zip(
                tiles.tolist(), np.split(owner[order], starts[1:]), strict=False
            )
        }


def enlarged(polygons: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """Polygons (..., corners, 2), each larger by a share about the mean of its corners."""
    return polygons + share * (polygons - polygons.mean(axis=-2, keepdims=True))


def cells_touched(corners: np.ndarray, margin: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Every (polygon, unit square) that meet: the polygons' positions, and the squares' x, y."""
    ends = corners.min(axis=1) - margin, corners.max(axis=1) + margin
    first, last = np.floor(ends).astype(int)
    size = last - first + 1
    count = size.prod(axis=1)
    which = np.repeat(np.arange(len(corners)), count)
    place = np.arange(len(which)) - np.repeat(np.cumsum(count) - count, count)
    cells = first[which] + np.stack(np.divmod(place, size[which, 0])[::-1], axis=1)
    # A square in the bounding box misses only if it lies wholly outside one of the sides.
    meets, centre = np.ones(len(which), bool), corners.mean(axis=1)
    for side in range(corners.shape[1]):
        start = corners[:, side - 1]
        normal = (corners[:, side] - start)[:, ::-1] * (1, -1)
        normal *= np.sign(np.sum(normal * (start - centre), axis=1, keepdims=True))
        limit = np.sum(normal * (start - 0.5) + abs(normal) * (0.5 + margin), axis=1)
        meets &= np.einsum("ij,ij->i", normal[which], cells) <= limit[which]
    return which[meets], cells[meets]
