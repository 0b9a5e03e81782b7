"""The lazy, picklable sequence of frames that every reader returns."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Protocol, Self, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.errors import InputError
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.navigation import Mounting
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.readers.options import Origin
from tilemosaic.readers.treatment import Treatment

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
        ("pitch", "f4"),  # degrees; positive when the sensor's axis points above the horizon
        ("roll", "f4"),  # degrees; positive with starboard down
        ("depth", "f4"),  # metres, positive down
        ("easting", "f8"),  # metres in a local frame, such as a robot's odometry
        ("northing", "f8"),
        ("excluded", "?"),  # by the user: it keeps its row, and reads as a frame without data
    ]
)
_RECORDED = [name for name, kind, *_ in ROW.descr if "f" in kind]


class DamagedFrameError(Exception):
    """A source is there, but one of its frames cannot be decoded."""


@contextmanager
def decoding() -> Iterator[None]:
    """Call whatever a decoder raises damage, unless the file itself could not be reached."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        raise DamagedFrameError(str(error)) from error


@contextmanager
def opening(name: str, cause: str, remedy: str) -> Iterator[None]:
    """Damage that is found while an input is opened leaves nothing of it to use."""
    try:
        with decoding():
            yield
    except DamagedFrameError as error:
        raise InputError(f"{name}: {cause} ({error!s:.200}). {remedy}") from None


class Source(Protocol):
    """One file or array of frames. It is small when pickled, and safe to read from many threads.

    A source that holds its samples also has `narrowed(indices)`, which gives one that pickles
    only those frames.
    """

    @property
    def name(self) -> str:
        """The path or address, without credentials."""

    @property
    def fingerprint(self) -> str:
        """Follows the content, and stays the same when the file is moved or copied."""

    def read(self, index: int) -> np.ndarray:
        """The samples of one frame, laid out as its sensor says; or `DamagedFrameError`."""


@dataclass(frozen=True, eq=False, repr=False)
class Frames(Sequence[Frame]):
    """The frames of a survey. No samples are read until a frame is asked for.

    An integer index gives a `Frame`. A slice, a list of positions or a mask gives `Frames`.
    """

    sources: tuple[Source, ...]
    sensors: tuple[Sensor, ...]
    table: np.ndarray  # a `ROW` for each frame
    treatments: tuple[Treatment, ...]  # one for each sensor
    notes: tuple[str, ...] = ()  # what was skipped or assumed, in sentences for the user
    formats: tuple[str, ...] = ()  # of each recording, by name
    total: int = 0  # how many frames the inputs hold, before any selection
    mounting: Mounting = field(default_factory=Mounting)
    psf: float | None = None  # standard deviation of the sensor's blur, in samples
    origin: Origin = field(default_factory=Origin, init=False)  # so no changed copy inherits it

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        sensors: Sequence[Sensor],
        count: int,
        *,
        format: str,
        notes: Sequence[str] = (),
        total: int | None = None,
        **columns: Any,
    ) -> Self:
        """One recording of `count` frames. `columns` are fields of `ROW`, where known."""
        table = np.zeros(count, ROW)
        table[_RECORDED] = np.nan
        table["number"] = table["index"] = np.arange(count)
        for name, values in columns.items():
            table[name] = values
        return cls(
            tuple(sources),
            tuple(sensors),
            table,
            treatments=(Treatment(),) * len(sensors),
            notes=tuple(notes),
            formats=(format,),
            total=total or count,
        )

    def coming_from(self, origin: Origin) -> Self:
        object.__setattr__(copy := replace(self), "origin", origin)
        return copy

    def __repr__(self) -> str:
        kinds = dict.fromkeys(
            " x ".join(map(str, (*sensor.shape, sensor.bands)[: 2 + (sensor.bands > 1)]))
            for sensor in self.sensors
        )
        sizes = " or ".join(kinds) if len(kinds) < 3 else f"{len(kinds)} sizes"
        first, more = self.sources[0].name if self.sources else "", len(self.sources) - 1
        source = f"{first} and {more} more" if more > 0 else first
        return f"<Frames: {len(self)} of {sizes}, from {source}>" if self else "<Frames: none>"

    def __len__(self) -> int:
        return len(self.table)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.__getitem__, range(len(self)))

    @overload
    def __getitem__(self, position: int) -> Frame: ...
    @overload
    def __getitem__(self, position: slice | list[int] | np.ndarray) -> "Frames": ...
    def __getitem__(self, position: int | slice | list[int] | np.ndarray) -> "Frame | Frames":
        if isinstance(position, slice):
            return self.take(np.arange(*position.indices(len(self))))
        if isinstance(position, list | np.ndarray) and np.ndim(position):
            return self.take(position)
        row = self.table.item(cast(int, position))
        _, _, source, index, kind, _, altitude, *_, excluded = row
        sensor = _at_altitude(self.sensors[kind], altitude)
        if excluded:
            return Frame.lost(sensor)
        try:
            samples = self.sources[source].read(index)
        except DamagedFrameError:
            return Frame.lost(sensor)
        samples = self.treatments[kind].apply(samples)
        return Frame(samples, sensor) if samples.shape[:2] == sensor.shape else Frame.lost(sensor)

    def sensor(self, position: int) -> Sensor:
        """The geometry of one frame, at its own altitude."""
        row = self.table[position]
        return _at_altitude(self.sensors[row["sensor"]], float(row["altitude"]))

    def source_of(self, sensor: int) -> str:
        """The name of the first source that uses one of `sensors`, for messages."""
        return self.sources[self.table["source"][np.argmax(self.table["sensor"] == sensor)]].name

    def take(self, positions: ArrayLike) -> "Frames":
        """Some of the frames, with only the sources they need: what a task is sent."""
        positions = np.asarray(positions)
        table = self.table[positions if positions.size else np.empty(0, int)]
        used, table["source"] = np.unique(table["source"], return_inverse=True)
        sensors, table["sensor"] = np.unique(table["sensor"], return_inverse=True)
        sources = [self.sources[index] for index in used]
        for index, source in enumerate(sources):
            if hasattr(source, "narrowed"):
                sources[index] = source.narrowed(table["index"][table["source"] == index])
        return replace(
            self,
            sources=tuple(sources),
            sensors=tuple(self.sensors[index] for index in sensors),
            treatments=tuple(self.treatments[index] for index in sensors),
            table=table,
        )

    def at_altitude(self, altitude: ArrayLike) -> "Frames":
        """The same frames at other altitudes; NaN keeps a frame's own."""
        table = self.table.copy()
        table["altitude"] = np.where(np.isnan(altitude), table["altitude"], altitude)
        return replace(self, table=table)

    def identities(self) -> np.ndarray:
        """A uint64 for each frame that follows its content alone, however it is read."""
        of_sources = _hashes([source.fingerprint for source in self.sources])
        return _scramble(of_sources[self.table["source"]] ^ self.table["index"].astype(np.uint64))

    def digests(self) -> np.ndarray:
        """A uint64 for each frame that follows its content, geometry and altitude.

        It is the same in every process, and after the files are moved.
        """
        table, pairs = self.table, zip(self.sensors, self.treatments, strict=True)
        of_sources = _hashes([source.fingerprint for source in self.sources])
        of_sensors = _hashes([repr(pair) for pair in pairs])
        altitude = np.nan_to_num(table["altitude"]).view(np.uint32)
        digests = of_sources[table["source"]]
        for part in of_sensors[table["sensor"]], table["index"], altitude:
            digests = _scramble(digests ^ part.astype(np.uint64))
        return np.where(table["excluded"], ~digests, digests)

    def recording_fingerprints(self) -> dict[int, str]:
        """For each recording that has frames here, a text that follows its files' content alone."""
        fingerprints = {}
        for recording in np.unique(self.table["recording"]).tolist():
            used = np.unique(self.table["source"][self.table["recording"] == recording])
            text = " ".join(self.sources[index].fingerprint for index in used)
            fingerprints[recording] = hashlib.sha256(text.encode()).hexdigest()[:32]
        return fingerprints


@lru_cache(maxsize=64)
def _at_altitude(sensor: Sensor, altitude: float) -> Sensor:
    return sensor.at_altitude(altitude) if altitude > 0 else sensor


def _hashes(texts: list[str]) -> np.ndarray:
    digests = b"".join(hashlib.sha256(text.encode()).digest()[:8] for text in texts)
    return np.frombuffer(digests, "<u8")


def _scramble(words: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele, Lea and Flood, 2014): each bit changes all others."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))
