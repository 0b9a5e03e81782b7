"""The lazy, picklable sequence of frames that every reader returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, overload

import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.sensor import Polar, Sensor

ROW = np.dtype(
    [
        ("number", "i8"),  # counted from 0 across all inputs, before any selection
        ("recording", "i4"),  # which input; motion is continuous only within one
        ("source", "i4"),  # position in `Frames.sources`
        ("index", "i8"),  # position in that source
        ("sensor", "i4"),  # position in `Frames.sensors`
        # What the file itself records; NaN where it does not.
        ("time", "f8"),  # seconds since 1970, or since the start if the file has no date
        ("altitude", "f4"),  # metres from the surface
        ("latitude", "f8"),
        ("longitude", "f8"),
        ("heading", "f4"),  # degrees clockwise from north
        ("pan", "f4"),  # degrees clockwise that a rotator has turned the sensor
    ]
)


class DamagedFrameError(Exception):
    """A source is there, but one of its frames cannot be decoded."""


class Source(Protocol):
    """One file or array of frames. It is small when pickled, and safe to read from many threads."""

    @property
    def name(self) -> str:
        """The path or address, without credentials."""

    @property
    def fingerprint(self) -> str:
        """Follows the content, and stays the same when the file is moved or copied."""

    def read(self, index: int) -> np.ndarray:
        """The samples of one frame, laid out as its sensor says; or `DamagedFrameError`."""


@dataclass(frozen=True, eq=False)
class Frames(Sequence[Frame]):
    """The frames of a survey. No samples are read until a frame is asked for."""

    sources: tuple[Source, ...]
    sensors: tuple[Sensor, ...]
    table: np.ndarray  # a `ROW` for each frame
    notes: tuple[str, ...] = ()  # what was skipped or assumed, in sentences for the user

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, position: int) -> Frame: ...
    @overload
    def __getitem__(self, position: slice) -> "Frames": ...
    def __getitem__(self, position: int | slice) -> "Frame | Frames":
        if isinstance(position, slice):
            return self.take(np.arange(*position.indices(len(self))))
        row, sensor = self.table[position], self.sensor(position)
        try:
            return Frame(self.sources[row["source"]].read(int(row["index"])), sensor)
        except DamagedFrameError:
            return Frame.lost(sensor)

    def sensor(self, position: int) -> Sensor:
        """The geometry of one frame, at its own altitude."""
        row = self.table[position]
        sensor = self.sensors[row["sensor"]]
        if isinstance(sensor, Polar) and row["altitude"] > 0:
            return replace(sensor, altitude=float(row["altitude"]))
        return sensor

    def take(self, positions: ArrayLike) -> "Frames":
        """Some of the frames, with only the sources they need: what a task is sent."""
        table = self.table[np.asarray(positions)]
        sources, table["source"] = np.unique(table["source"], return_inverse=True)
        sensors, table["sensor"] = np.unique(table["sensor"], return_inverse=True)
        return Frames(
            tuple(self.sources[index] for index in sources),
            tuple(self.sensors[index] for index in sensors),
            table,
            self.notes,
        )

    def at_altitude(self, altitude: ArrayLike) -> "Frames":
        """The same frames at other altitudes; NaN keeps a frame's own."""
        table = self.table.copy()
        table["altitude"] = np.where(np.isnan(altitude), table["altitude"], altitude)
        return replace(self, table=table)
