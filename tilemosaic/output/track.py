"""Where the frames of a store lie: their track, their links and their footprints."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.output.cutout import Box
from tilemosaic.readers.frames import Frames
from tilemosaic.store.store import Store

MOST_DRAWN, MOST_LOOPS_DRAWN = 10_000, 600
LONGEST_STEP = 2.0  # in frame sizes: beyond this, the track is broken and not drawn across


@dataclass(frozen=True, eq=False)
class Track:
    """A row is a position in the store's frame table. Only `frames` needs the input files."""

    table: dict[str, np.ndarray]
    metric: bool
    inputs: list[dict]

    @classmethod
    def of(cls, store: Store) -> Self:
        attributes = store.attributes
        return cls(store.frames(), attributes["layout"]["metric"], attributes["inputs"])

    @property
    def placed(self) -> np.ndarray:
        return self.table["segment"] >= 0

    @property
    def apart(self) -> np.ndarray:
        """Frames that lie beside a georeferenced mosaic, at a place that means nothing."""
        fixed = self.table["georeferenced"]
        return self.placed & ~fixed & fixed.any()

    @cached_property
    def positions(self) -> np.ndarray:
        """The map's x and y under each sonar, or amid each picture."""
        transform, box = self.table["transform"], self.table["box"]
        # Only a sonar's own plane has y up, so only its pose leads to a metric map unmirrored.
        turning = transform[:, 0, 0] * transform[:, 1, 1] - transform[:, 0, 1] * transform[:, 1, 0]
        under = transform[:, :2, 2] / transform[:, 2, 2:]
        return np.where(
            (self.metric & (turning > 0))[:, None], under, (box[:, :2] + box[:, 2:]) / 2
        )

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

    @cached_property
    def frames(self) -> Frames:
        """The raw frames, at the altitudes of their poses; `InputError` if they are not there."""
        from tilemosaic.readers.reopening import reopen

        frames = reopen(self.inputs)
        if len(frames) != len(self.placed):
            raise InputError(
                f"The inputs hold {len(frames)} frames, and the mosaic was made from "
                f"{len(self.placed)}. Put the original files back."
            )
        return frames.at_altitude(self.table["altitude"])

    def footprints(self, rows: np.ndarray) -> Footprints:
        table = self.frames.table[rows]
        transform = self.table["transform"][rows]
        return Footprints(self.frames.sensors, table["sensor"], table["altitude"], transform)
