"""The container that ARIS and DIDSON share: a file header, then records of one size."""

import os
import zlib
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Polar
from tilemosaic.readers.files import BLOCK, File
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.reader import ReadRequest, counted
from tilemosaic.readers.sonar.headers import DEEPEST, bridged, either, recorded

Fields = dict[str, tuple[int, str]]  # name: offset in the frame header, type

SHARED_FIELDS: Fields = {
    "pc_time": (4, "<u8"),
    "signature": (12, "S4"),
    "depth": (128, "<f4"),
    "altitude": (132, "<f4"),
    "pitch": (136, "<f4"),  # the vehicle's, like roll and heading
    "roll": (144, "<f4"),
    "heading": (152, "<f4"),
    "compass": (160, "<f4"),  # the sonar's own, in its head
    "compass_pitch": (164, "<f4"),
    "compass_roll": (168, "<f4"),
    "latitude": (172, "<f8"),
    "longitude": (180, "<f8"),
    "pan": (244, "<f4"),  # a rotator's
    "tilt": (248, "<f4"),
}
CHANNELS = 16  # beams that an ARIS takes with one ping
PEEK = 2048  # bytes of each record that are read on opening, and go into the fingerprint

# Each read hands the GIL over five times, so small records are read in runs and kept for a while.
_read_run = lru_cache(maxsize=16 + 2 * (os.cpu_count() or 1))(File.read)


def layout(fields: Fields, size: int) -> np.dtype:
    """The type of a header of `size` bytes."""
    offsets, formats = zip(*fields.values(), strict=True)
    return np.dtype({"names": [*fields], "offsets": offsets, "formats": formats, "itemsize": size})


def parse(headers: bytes, fields: Fields, size: int) -> np.ndarray:
    """The fields of back-to-back headers, without the bytes between them."""
    compact = [(name, kind) for name, (_, kind) in fields.items()]
    table = np.frombuffer(headers, layout(fields, size)).astype(compact)
    for column in (table[name] for name, kind in compact if "f" in kind):
        column[np.isnan(column)] = np.nan  # junk may be a signalling NaN, which NumPy warns of
    return table


@dataclass(frozen=True, kw_only=True)
class Records:
    """The frames of one file."""

    file: File
    first: int  # bytes before the first record
    header: int  # bytes before the samples of a record
    shape: tuple[int, int]  # samples, beams
    signature: bytes = b""  # that every sound frame header holds
    rejected: frozenset[int] = frozenset()  # signed frames whose settings are impossible
    right_to_left: bool = True
    fingerprint: str = ""

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return self.header + self.shape[0] * self.shape[1]

    @property
    def count(self) -> int:
        """From the file's size: the stored count is wrong after a recording was interrupted."""
        return max(self.file.size - self.first, 0) // self.size

    def read(self, index: int) -> np.ndarray:
        size = self.size
        run = BLOCK // size if size <= BLOCK // 4 else 1
        start, skip = self.first + (index - index % run) * size, index % run * size
        record = (_read_run if run > 1 else File.read)(self.file, start, run * size)
        record = record[skip : skip + size]
        signed = record.startswith(self.signature, 12)
        if not signed or len(record) < size or index in self.rejected:
            raise DamagedFrameError
        samples = self.arrange(record)
        return samples[:, ::-1] if self.right_to_left else samples

    def arrange(self, record: bytes) -> np.ndarray:
        return np.ndarray(self.shape, np.uint8, record, self.header)

    def scan(self, fields: Fields, request: ReadRequest) -> tuple[Self, np.ndarray]:
        """These records with their fingerprint, and the frame headers that were asked for."""
        if self.count == 0:
            raise InputError(
                f"{self.name}: it ends before its first frame does. Copy or record it again."
            )
        offsets = self.first + request.indices(self.count) * self.size
        size, checksum, headers = min(PEEK, self.size), 0, []
        for batch in np.array_split(offsets, len(offsets) // 512 + 1):
            starts = b"".join(self.file.gather(batch.tolist(), size))
            checksum = zlib.crc32(starts, checksum)
            headers.append(parse(starts, fields, size))
        fingerprint = "" if request.glance else f"{self.file.fingerprint()}{checksum:08x}"
        return replace(self, fingerprint=fingerprint), np.concatenate(headers)


def recording(
    records: Records,
    headers: np.ndarray,
    request: ReadRequest,
    *,
    format: str,
    start: np.ndarray,
    step: np.ndarray,
    bearings: tuple[float, ...],
    time: np.ndarray,
    pan: np.ndarray,
    ping_period: np.ndarray | None = None,
) -> Frames:
    """Frames from their headers. `start` and `step` are metres, and NaN where impossible.

    `ping_period` is the seconds between the pings that make up each frame; 0 where not known.
    """
    indices = request.indices(records.count)
    signed = (headers["signature"] == records.signature) | (not records.signature)
    sound = signed & np.isfinite(start + step)
    if not sound.any():
        raise InputError(
            f"{records.name}: no frame header holds a possible range window, so the file is "
            "damaged. Copy it again from the recorder."
        )
    windows, kinds = np.unique((start + 1j * step)[sound], return_inverse=True)
    sensors = [
        Polar(shape=records.shape, start=w.real, step=w.imag, bearings=bearings, decibels=True)
        for w in windows.tolist()
    ]
    if ping_period is not None:
        periods = (
            float(np.median(ping_period[sound][kinds == kind])) for kind in range(len(sensors))
        )
        sensors = [
            replace(sensor, pings=records.shape[1] // CHANNELS, ping_period=period)
            if period
            else sensor
            for sensor, period in zip(sensors, periods, strict=True)
        ]
    return Frames.of(
        [replace(records, rejected=frozenset(indices[signed & ~sound].tolist()))],
        sensors,
        len(headers),
        format=format,
        notes=_losses(records, int((~sound).sum()), len(headers)),
        total=records.count,
        index=indices,
        sensor=kinds[np.maximum(np.cumsum(sound) - 1, 0)],  # a damaged frame takes the last one's
        time=bridged(np.where(sound, time, np.nan)),
        **_attitude(headers, sound, recorded(pan, sound, 720)),
        **_navigation(headers, sound, start + step * records.shape[0]),
    )


def _navigation(headers: np.ndarray, sound: np.ndarray, far: np.ndarray) -> dict[str, np.ndarray]:
    latitude, longitude, altitude = (headers[n] for n in ("latitude", "longitude", "altitude"))
    fixed = sound & (abs(latitude) <= 90) & (abs(longitude) <= 360)
    fixed &= (latitude != 0) | (longitude != 0)
    return {
        "latitude": np.where(fixed, latitude, np.nan),
        "longitude": np.where(fixed, longitude, np.nan),
        "depth": recorded(headers["depth"], sound, DEEPEST),
        "altitude": bridged(np.where(sound & (altitude > 0) & (altitude < far), altitude, np.nan)),
    }


def _attitude(headers: np.ndarray, sound: np.ndarray, pan: np.ndarray) -> dict[str, np.ndarray]:
    """The heading is that of the mount, without the pan; pitch and roll are the sonar's own."""

    def angle(name: str) -> np.ndarray:
        return recorded(headers[name], sound, 360)

    pitch, tilt = angle("pitch"), angle("tilt")
    tilted = either(pitch + tilt, either(tilt, pitch))
    return {
        "pan": pan,
        # The compass sits in the head, and so turns with the rotator.
        "heading": either(angle("heading"), (angle("compass") - np.nan_to_num(pan)) % 360),
        "pitch": either(angle("compass_pitch"), tilted),
        "roll": either(angle("compass_roll"), angle("roll")),
    }


def _losses(records: Records, damaged: int, listed: int) -> list[str]:
    name, notes = records.file.basename, []
    if damaged:
        among = f", of {listed} looked at," if listed < records.count else ""
        notes.append(
            f"{name}: {counted(damaged, 'frame')} with a damaged header{among} cannot be used."
        )
    if (records.file.size - records.first) % records.size:
        notes.append(f"{name}: the file is cut off, so 1 partial frame at its end is left out.")
    return notes
