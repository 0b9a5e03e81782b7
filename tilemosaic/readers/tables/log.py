"""From the rows of a log, in any order and perhaps repeated, to a `Navigation`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Navigation

METRES_PER_DEGREE = 111_320
_ONE_INSTANT = 50.0  # metres: fixes with one time stamp that are further apart contradict


@dataclass(frozen=True, eq=False, kw_only=True)
class Log:
    """The rows of a log as they were written. Missing values are NaN."""

    name: str
    keyed_by: Literal["time", "frame"]
    key: np.ndarray
    position: np.ndarray
    geographic: bool
    heading: np.ndarray | float = np.nan
    altitude: np.ndarray | float = np.nan
    pitch: np.ndarray | float = np.nan
    roll: np.ndarray | float = np.nan
    depth: np.ndarray | float = np.nan
    notes: tuple[str, ...] = ()
    places: np.ndarray  # where each row stands in the file
    place_word: str = "line"

    def merged(self) -> Navigation:
        """Sorted, with the rows of one key averaged: loggers often stamp only whole seconds."""
        no_fix = np.isnan(self.position).any(axis=1) | (
            self.geographic & ~self.position.any(axis=1)
        )
        position = np.where(no_fix[:, None], np.nan, self.position)
        others = self.heading, self.altitude, self.pitch, self.roll, self.depth
        values = np.column_stack(np.broadcast_arrays(*position.T, *others))
        if (no_fix | np.isnan(self.key)).all():
            raise InputError(
                f"{self.name}: nothing in it gives both a position and a {self.keyed_by}. "
                "Check that the receiver had a fix, and export the log again."
            )
        rows = np.flatnonzero(np.isfinite(self.key) & np.isfinite(values).any(axis=1))
        key, group = np.unique(self.key[rows], return_inverse=True)
        periods = (360 * self.geographic, 0, 360, 0, 0, 360, 0)
        metres = METRES_PER_DEGREE if self.geographic else 1
        slack = _ONE_INSTANT if self.keyed_by == "time" and len(key) > 1 else 1e-3
        limits = (slack / metres, slack / metres, *[np.inf] * len(others))
        east, north, heading, altitude, pitch, roll, depth = (
            self._mean(column, rows, group, period, limit)
            for column, period, limit in zip(values[rows].T, periods, limits, strict=True)
        )
        return Navigation(
            name=self.name,
            time=key if self.keyed_by == "time" else None,
            frame=key.astype(int) if self.keyed_by == "frame" else None,
            position=np.column_stack([east, north]),
            geographic=self.geographic,
            heading=heading % 360,
            altitude=altitude,
            pitch=pitch,
            roll=roll,
            depth=depth,
            notes=self.notes,
        )

    def _mean(
        self, values: np.ndarray, rows: np.ndarray, group: np.ndarray, period: float, limit: float
    ) -> np.ndarray:
        """The mean of each group, which may stray from its first value by `limit` at most."""
        means, known = np.full(group.max() + 1, np.nan), np.isfinite(values)
        values, rows = values[known], rows[known]
        groups, first, group = np.unique(group[known], return_index=True, return_inverse=True)
        offsets = values - values[first][group]
        if period:
            offsets -= period * np.round(offsets / period)
        if (strays := abs(offsets) > limit).any():
            stray = strays.argmax()
            one, other = self.places[rows[[first[group[stray]], stray]]]
            remedy = "Write the times in full" if self.keyed_by == "time" else "Keep one of them"
            raise InputError(
                f"{self.name}: {self.place_word}s {one} and {other} give different positions for "
                f"the same {self.keyed_by}. {remedy}, or correct the wrong one."
            )
        means[groups] = values[first] + np.bincount(group, offsets) / np.bincount(group)
        return means
