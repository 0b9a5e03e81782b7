"""Blueprint Subsea Oculus recordings."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.cache import pack, unpack
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.reader import GLANCE, ReadRequest, counted
from tilemosaic.readers.sonar import pings
from tilemosaic.readers.sonar.headers import DEEPEST, bridged, recorded
from tilemosaic.readers.sonar.oculus_logs import OLD_LOG, SQLITE, Database, Dump, LogEntry, OldLog
from tilemosaic.readers.sonar.windows import RangeWindow, polar_sensors

KINDS = b"\x15\0", b"\x21\0", b"\x22\0", b"\x23\0", b"\x55\0", b"\x80\0", b"\xff\0"  # of message


@dataclass(frozen=True)
class Pings:
    log: Dump | OldLog | Database
    places: bytes  # packed: the key and size of each ping; a size of -1 if it is damaged
    fingerprint: str
    gamma: int  # the gamma byte to which all pings are brought

    @property
    def file(self) -> File:
        return self.log.file

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        places = unpack(self.places)
        if (size := places.item(1, index)) < 0:
            raise DamagedFrameError
        return pings.read_samples(self.log.message(places.item(0, index), size), self.gamma)


class Listed(NamedTuple):
    """What is kept of a ping's header. The defaults stand for a damaged one."""

    key: int
    size: int = -1
    checksum: int = 0
    logged: float = np.nan  # seconds since 1970
    gamma: int = 0
    window: RangeWindow | None = None
    motion: pings.Motion = pings.Motion()


def recognises(file: File) -> bool:
    if file.starts_with(pings.MAGIC):
        return file.read(6, 2) in KINDS
    return file.starts_with(OLD_LOG) or (file.starts_with(SQLITE) and file.suffix != ".db3")


def read(file: File, request: ReadRequest) -> Frames:
    kind = OldLog if file.starts_with(OLD_LOG) else Database if file.starts_with(SQLITE) else Dump
    log = kind(file)
    entries, total, notes = _entries(log, request)
    listed = list(map(_listed, entries))
    sound = np.array([bool(ping.window) for ping in listed])
    if not sound.any():
        raise InputError(
            f"{file.name}: it holds no whole Oculus ping with a possible size and bearings. "
            "Copy it again, or record it as simple ping results."
        )
    if not sound.all():
        notes.append(f"{file.basename}: {counted((~sound).sum(), 'ping')} damaged or cut off.")
    keys, sizes, checksums, logged, gammas, windows, motions = zip(*listed, strict=True)
    gamma, *others = dict.fromkeys(np.array(gammas)[sound].tolist())
    if others:
        notes.append(f"{file.basename}: its gamma changes; all pings are brought to the first's.")
    sensors, kinds = polar_sensors(windows, request)
    checksum = zlib.crc32(np.array(checksums, "<i8").data)
    fingerprint = "" if request.glance else f"{file.fingerprint()}{checksum:08x}"
    depth, heading, pitch, roll, clock = np.array(motions).T
    time = recorded(np.array(logged), sound, 1e10)
    return Frames.of(
        [Pings(log, pack(keys, sizes), fingerprint, gamma)],
        sensors,
        len(listed),
        format="Oculus",
        notes=notes,
        total=total,
        sensor=kinds,
        time=bridged(time if np.isfinite(time).any() else recorded(clock, sound, 1e10)),
        heading=recorded(heading, sound, 360),
        pitch=recorded(pitch, sound, 90),
        roll=recorded(roll, sound, 180),
        depth=recorded(depth, sound, DEEPEST),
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


def _listed(entry: LogEntry) -> Listed:
    key, size, time, head = entry
    try:
        window, motion = pings.read_window(head), pings.read_motion(head)
    except DamagedFrameError:
        return Listed(key)
    return Listed(key, size, zlib.crc32(head), time, head[pings.GAMMA] or 255, window, motion)
