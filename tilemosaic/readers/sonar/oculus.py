"""Blueprint Subsea Oculus recordings."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Polar
from tilemosaic.readers.cache import pack, unpack
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.reader import GLANCE, ReadRequest, counted
from tilemosaic.readers.sonar import pings
from tilemosaic.readers.sonar.headers import bridged, recorded, sound_speeds, steadied
from tilemosaic.readers.sonar.oculus_logs import OLD_LOG, SQLITE, Database, Dump, LogEntry, OldLog

KINDS = b"\x15\0", b"\x21\0", b"\x22\0", b"\x23\0", b"\x55\0", b"\x80\0", b"\xff\0"  # of message
LISTED = np.dtype(
    [(name, "i8") for name in ("key", "size", "rows", "bearings", "checksum")]
    + [(name, "f8") for name in ("logged", "step", "sound_speed", "heading", "clock")]
)


@dataclass(frozen=True)
class Pings:
    log: Dump | OldLog | Database
    places: bytes  # packed: the key and size of each ping; a size of -1 if it is damaged
    fingerprint: str

    @property
    def file(self) -> File:
        return self.log.file

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        key, size = unpack(self.places)[:, index].tolist()
        if size < 0:
            raise DamagedFrameError
        with self.file.unless_changed():
            return pings.read_samples(self.log.message(key, size))


def recognises(file: File) -> bool:
    if file.starts_with(pings.MAGIC):
        return file.read(6, 2) in KINDS
    return file.starts_with(OLD_LOG) or (file.starts_with(SQLITE) and file.suffix != ".db3")


def read(file: File, request: ReadRequest) -> Frames:
    kind = OldLog if file.starts_with(OLD_LOG) else Database if file.starts_with(SQLITE) else Dump
    log = kind(file)
    entries, total, notes = _entries(log, request)
    fans: dict[tuple[float, ...], int] = {}
    listed = np.fromiter(_listed(entries, fans), LISTED)
    sound = listed["size"] >= 0
    if not sound.any():
        raise InputError(
            f"{file.name}: it holds no whole Oculus ping with a possible size and bearings. "
            "Copy it again, or record it as simple ping results."
        )
    if not sound.all():
        notes.append(f"{file.basename}: {counted((~sound).sum(), 'ping')} damaged or cut off.")
    sensors, kinds = _sensors(listed[sound], list(fans), request)
    checksum = zlib.crc32(listed["checksum"].tobytes())
    fingerprint = "" if request.glance else f"{file.fingerprint()}{checksum:08x}"
    time = recorded(listed["logged"], sound, 1e10)
    return Frames.of(
        [Pings(log, pack(listed["key"], listed["size"]), fingerprint)],
        sensors,
        len(listed),
        format="Oculus",
        notes=notes,
        total=total,
        sensor=kinds[np.maximum(np.cumsum(sound) - 1, 0)],
        time=bridged(time if np.isfinite(time).any() else recorded(listed["clock"], sound, 1e10)),
        heading=recorded(listed["heading"], sound, 360),
    )


def _entries(
    log: Dump | OldLog | Database, request: ReadRequest
) -> tuple[Iterable[LogEntry], int | None, list[str]]:
    """The entries to list; for a glance, also how many there are, and a note if that is a guess."""
    if isinstance(log, Database):
        keys, whole = log.keys()
        chosen = [keys[index] for index in request.indices(len(keys))]
        notes = (
            [] if whole else [f"{log.file.basename}: the log is cut off after {len(keys)} rows."]
        )
        return log.entries(chosen), len(keys) if len(chosen) < len(keys) else None, notes
    if not request.glance:
        return log.entries(), None, []
    first = list(islice(log.entries(), 16 * GLANCE))
    if len(first) < 16 * GLANCE:
        return first, None, []
    size = max(first[-1].key - first[0].key, 1) / (len(first) - 1)
    last = [entry for entry in log.entries(max(log.file.size - int(8 * size), 0)) if entry.head]
    note = f"{log.file.basename}: the frame count is estimated from the size of the first pings."
    return first + last, round(log.file.size / size), [note]


def _listed(entries: Iterable[LogEntry], fans: dict[tuple[float, ...], int]) -> Iterator[tuple]:
    """A row of `LISTED` for each entry. Each new table of bearings is added to `fans`."""

    @lru_cache(maxsize=64)
    def fan(bearings: bytes) -> int:
        radians = pings.read_bearings(bearings)
        if radians is None:
            raise DamagedFrameError
        return fans.setdefault(radians, len(fans))

    for key, size, time, head in entries:
        try:
            ping = pings.read_ping(head)
            counts = key, size, ping.rows, fan(ping.bearings), zlib.crc32(head)
            yield *counts, time, ping.step, ping.sound_speed, ping.heading, ping.time
        except DamagedFrameError:
            yield key, -1, 0, 0, 0, *[np.nan] * 5


def _sensors(
    listed: np.ndarray, fans: list[tuple[float, ...]], request: ReadRequest
) -> tuple[list[Polar], np.ndarray]:
    """The distinct geometries, and which of them each ping has."""
    step = listed["step"]
    if request.sound_speed:
        used = np.nan_to_num(sound_speeds(listed["sound_speed"], None), nan=request.sound_speed)
        step = step * request.sound_speed / used
    settings = np.stack([listed["rows"], listed["bearings"], steadied(step)], axis=1)
    distinct, kinds = np.unique(settings, axis=0, return_inverse=True)
    return [
        Polar(shape=(int(rows), len(fans[int(fan)])), start=m / 2, step=m, bearings=fans[int(fan)])
        for rows, fan, m in distinct.tolist()
    ], kinds.ravel()
