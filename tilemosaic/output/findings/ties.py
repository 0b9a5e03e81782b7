"""What ties a point of the map to the frames that show it, so that it follows them on a rerun."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath

import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.output.raw_frames import sightings_of, slant_view
from tilemosaic.output.track import Track

TIES = 5  # for each point: their median outvotes two misplaced frames
UNMOVED = 1e-6  # map units


@dataclass(frozen=True)
class FrameName:
    """Says which frame is meant, however the inputs are ordered, selected or moved later."""

    file: str  # without its folder
    index: int
    time: float | None
    identity: str | None  # follows the content; None if the inputs were not at hand


@dataclass(frozen=True)
class Tie:
    frame: FrameName
    plane: list[float]  # the point in the frame's plane
    view: list[float] | None  # and in its `slant_view`, which no altitude or surface changes


@dataclass(frozen=True, eq=False)
class Ties:
    """Makes and follows ties on one mosaic."""

    track: Track

    def name_of(self, row: int) -> FrameName:
        table, identities = self.track.table, self._identities
        time = float(table["time"][row])
        return FrameName(
            PureWindowsPath(table["source"][row]).name,  # splits at either slash
            int(table["index"][row]),
            time if np.isfinite(time) else None,
            None if identities is None else f"{identities[row]:016x}",
        )

    def row_of(self, frame: FrameName) -> int | None:
        """Where a frame is in today's table, if it is there and placed."""
        if frame.identity and self._identities is not None:
            same = self.track.placed & (self._identities == np.uint64(int(frame.identity, 16)))
            if same.any():
                return int(same.argmax())
            if frame.time is None:  # a name alone may be that of another survey's picture
                return None
        rows = self._rows_at.get((frame.index, frame.time), ())
        return next((row for row in rows if self.name_of(row).file == frame.file), None)

    def tie(self, point: np.ndarray) -> list[Tie]:
        """To the frames that show a point best; or, if none does, to the nearest."""
        track = self.track
        seen = sightings_of(track, point) if track.has_frames else []
        views = {s.row: s.view.tolist() for s in sorted(seen, key=lambda s: s.off_centre)[:TIES]}
        placed = np.flatnonzero(track.placed)
        distance = np.hypot(*(track.table["box"][placed].reshape(-1, 2, 2).mean(axis=1) - point).T)
        return [
            Tie(self.name_of(row), self._in_plane(row, point), views.get(row))
            for row in list(views) or placed[distance.argsort()[:TIES]].tolist()
        ]

    def follow(self, point: np.ndarray, ties: list[Tie]) -> np.ndarray | None:
        """Where the point that was tied lies now; None if none of its frames is left."""
        places = [
            self._place(row, point, tie)
            for tie in ties
            if (row := self.row_of(tie.frame)) is not None
        ]
        places = [place for place in places if np.isfinite(place).all()]
        return np.median(places, axis=0) if places else None

    def _in_plane(self, row: int, point: np.ndarray) -> list[float]:
        return project(np.linalg.inv(self.track.table["transform"][row]), point[None])[0].tolist()

    def _place(self, row: int, point: np.ndarray, tie: Tie) -> np.ndarray:
        flat = project(self.track.table["transform"][row], np.array([tie.plane]))[0]
        if tie.view is None or not self.track.has_frames:
            return flat
        projection = self.track.projection(row)
        sample = slant_view(projection.sensor).to_samples(np.array([tie.view]))
        if abs(flat - point).max() < UNMOVED and np.allclose(
            projection.to_samples(point[None]), sample, atol=0.01
        ):
            return point
        return projection.from_samples(sample)[0]

    @cached_property
    def _identities(self) -> np.ndarray | None:
        return self.track.frames.identities() if self.track.has_frames else None

    @cached_property
    def _rows_at(self) -> dict[tuple[int, float | None], list[int]]:
        rows, table = defaultdict(list), self.track.table
        for row in np.flatnonzero(self.track.placed).tolist():
            time = float(table["time"][row])
            rows[int(table["index"][row]), time if np.isfinite(time) else None].append(row)
        return rows
