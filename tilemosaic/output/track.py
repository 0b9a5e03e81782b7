"""Where the frames of a store lie: their track, their links and their footprints."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.projection import Projection
from tilemosaic.output.cutout import Box
from tilemosaic.readers.frames import Frames
from tilemosaic.store.store import Store

MOST_DRAWN, MOST_LOOPS_DRAWN = 10_000, 600
LONGEST_STEP = 2.0  # in frame sizes: beyond this, the track is broken and not drawn across
NO_FRAMES = {
    **{name: np.empty(0, int) for name in ("frame", "index", "segment")},
    **{name: np.empty(0) for name in ("time", "quality", "altitude")},
    **{name: np.empty(0, str) for name in ("source", "reason")},
    "georeferenced": np.empty(0, bool),
    "transform": np.empty((0, 3, 3)),
    "box": np.empty((0, 4)),
    "links": np.empty((0, 2), int),
}


@dataclass(frozen=True, eq=False)
class Track:
    """A row is a position in the store's frame table. Only `frames` needs the input files."""

    table: dict[str, np.ndarray]
    metric: bool
    inputs: list[dict]
    store: Store | None = None

    @classmethod
    def of(cls, store: Store) -> Self:
        """A comparison has no frames."""
        attributes = store.attributes
        table = store.frames() if "inputs" in attributes else NO_FRAMES
        return cls(table, attributes["layout"]["metric"], attributes.get("inputs", []), store)

    @property
    def unit(self) -> str:
        return "m" if self.metric else "px"

    @cached_property
    def placed(self) -> np.ndarray:
        return self.table["segment"] >= 0

    @cached_property
    def apart(self) -> np.ndarray:
        """Frames that lie beside a georeferenced mosaic, at a place that means nothing."""
        fixed = self.table["georeferenced"]
        return self.placed & ~fixed & fixed.any()

    @property
    def navigated(self) -> bool:
        """Whether a log places the map, with or without a CRS."""
        return bool(self.table["georeferenced"].any())

    def is_apart(self, x: float, y: float) -> bool:
        return bool(self.apart[self.near(x, y)].any())

    @cached_property
    def positions(self) -> np.ndarray:
        """The map's x and y of the sensor; where that is unknown, of its plane's nadir."""
        known = self.table.get("position", np.full((len(self.placed), 2), np.nan))[:, :2]
        if np.isfinite(known[self.placed]).all():
            return known
        return np.where(np.isfinite(known), known, self._nadirs())

    def _nadirs(self) -> np.ndarray:
        transform, box = self.table["transform"], self.table["box"]
        if self.has_frames:
            nadirs = np.array([sensor.nadir for sensor in self.frames.sensors])
            return project(transform, nadirs[self.frames.table["sensor"], None])[:, 0]
        # With no sensor to ask: only a plane that has y up, and its origin under the sensor, leads
        # to a metric map unmirrored.
        unmirrored = np.linalg.det(np.nan_to_num(transform)) * transform[:, 2, 2] > 0
        origins, middles = transform[:, :2, 2] / transform[:, 2, 2:], (box[:, :2] + box[:, 2:]) / 2
        return np.where((self.metric & unmirrored)[:, None], origins, middles)

    def runs(self) -> list[np.ndarray]:
        """The rows of each unbroken stretch of the track."""
        rows = np.flatnonzero(self.placed)
        box = self.table["box"][rows[1:]]
        step = np.hypot(*np.diff(self.positions[rows], axis=0).T)
        broken = step > LONGEST_STEP * np.hypot(*(box[:, 2:] - box[:, :2]).T)
        broken |= np.diff(self.table["segment"][rows]) != 0
        return np.split(rows, np.flatnonzero(broken) + 1) if len(rows) else []

    def loops(self) -> np.ndarray:
        """The links (loops, 2), as rows, that tie a place to a later visit to it."""
        links = np.searchsorted(self.table["frame"], self.table["links"])
        links = links[self.placed[links].all(axis=1)]
        steps = np.hypot(*np.diff(self.positions[self.placed], axis=0).T)
        travelled = np.zeros(len(self.placed))
        travelled[np.flatnonzero(self.placed)[1:]] = np.cumsum(steps)
        first, second = links.T
        direct = np.hypot(*(self.positions[first] - self.positions[second]).T)
        return links[abs(travelled[first] - travelled[second]) > 2 * direct]

    def sketch(self) -> dict[str, list]:
        """The runs and the loops as map positions, thinned to what can be drawn at once."""
        every, loops = len(self.placed) // MOST_DRAWN + 1, self.loops()
        runs = [
            {
                "segment": int(self.table["segment"][run[0]]),
                "points": self.positions[[*run[:-1:every], run[-1]]].round(3).tolist(),
            }
            for run in self.runs()
        ]
        loops = loops[:: len(loops) // MOST_LOOPS_DRAWN + 1]
        return {"runs": runs, "loops": self.positions[loops].round(3).tolist()}

    def box_around(self, rows: np.ndarray) -> Box:
        boxes = self.table["box"][rows]
        return (*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist())

    def near(self, x: float, y: float) -> np.ndarray:
        """The rows of the frames whose bounding box holds a point of the map."""
        box = self.table["box"]
        return np.flatnonzero(((box[:, :2] <= (x, y)) & (box[:, 2:] >= (x, y))).all(axis=1))

    @property
    def frames(self) -> Frames:
        """The raw frames, at the altitudes of their poses; `InputError` if they are not there."""
        if isinstance(self._reopened, str):
            raise InputError(self._reopened)
        return self._reopened

    @property
    def has_frames(self) -> bool:
        return not isinstance(self._reopened, str)

    @cached_property
    def _reopened(self) -> Frames | str:
        """The frames, or what keeps them away."""
        from tilemosaic.readers.reopening import reopen

        if not self.inputs:
            return "This store has no frames of its own."
        try:
            frames = reopen(self.inputs)
        except InputError as error:
            return str(error)
        if len(frames) != len(self.placed):
            return (
                f"The inputs hold {len(frames)} frames, and the mosaic was made from "
                f"{len(self.placed)}. Put the original files back."
            )
        return frames.at_altitude(self.table["altitude"])

    @cached_property
    def poses(self) -> Poses:
        assert self.store is not None
        return self.store.poses()

    def projection(self, row: int) -> Projection:
        return self.poses.projection(row, self.frames.sensor(row))

    def footprints(self, rows: np.ndarray) -> Footprints:
        table = self.frames.table[rows]
        transform = self.table["transform"][rows]
        return Footprints(self.frames.sensors, table["sensor"], table["altitude"], transform)
