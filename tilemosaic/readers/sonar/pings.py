"""The ping message of Blueprint Subsea's Oculus sonars, versions 1 and 2."""

import math
import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilemosaic.readers.frames import DamagedFrameError
from tilemosaic.readers.sonar.windows import RangeWindow, checked_bearings

MAGIC = b"SO"
ENVELOPE = struct.Struct("<2s4xHHI2x")  # magic, kind, version, bytes that follow
PING = 0x23
MAX_BYTES = 1 << 24  # of one message; a real one has 2 MB at most
HEAD = 202 + 2 * 1024  # bytes that hold all of a ping but its samples
GAMMA = 19  # where a byte holds 255 times the power to which the amplitudes were raised
GAIN = 4  # bytes before each row, where rows carry their gain
SAMPLE_TYPES = {depth: np.dtype(f"<u{depth}") for depth in (1, 2, 4)}
VERSION_1 = struct.Struct("<85xd4xBdHHII4x")
VERSION_2 = struct.Struct("<145xd8xBdHH16xII4x")
MOTION = struct.Struct("<113x4d8xd")  # in version 2: pressure, heading, pitch, roll and time
METRES_PER_BAR = 9.95  # in sea water


class Motion(NamedTuple):
    """What version 2 says of the sonar itself. The clock of version 1 is undocumented."""

    depth: float = math.nan
    heading: float = math.nan
    pitch: float = math.nan
    roll: float = math.nan
    time: float = math.nan  # seconds since power-up


class Layout(NamedTuple):
    """How the samples of a ping lie in its message, and what they cover."""

    rows: int
    beams: int
    depth: int  # bytes in a sample
    start: int  # of the first row
    stride: int  # bytes from row to row
    step: float  # metres from row to row
    sound_speed: float
    bearings: int  # where their table begins


def is_ping(head: bytes) -> bool:
    return len(head) >= ENVELOPE.size and ENVELOPE.unpack_from(head)[:2] == (MAGIC, PING)


def read_layout(head: bytes) -> Layout:
    """From the first `HEAD` bytes of a message; or `DamagedFrameError`."""
    try:
        magic, kind, version, payload = ENVELOPE.unpack_from(head)
        form = VERSION_2 if version == 2 else VERSION_1
        speed, depth, step, rows, beams, start, size = form.unpack_from(head)
    except struct.error:
        raise DamagedFrameError from None
    table = form.size + 2 * beams
    if not (
        (magic, kind) == (MAGIC, PING)
        and depth + 1 in SAMPLE_TYPES
        and 0 < rows * beams * (depth + 1) <= size
        and table <= min(start, len(head))
        and start + size <= ENVELOPE.size + payload <= MAX_BYTES
    ):
        raise DamagedFrameError
    return Layout(rows, beams, depth + 1, start, size // rows, step, speed, form.size)


def read_window(head: bytes) -> RangeWindow:
    layout = read_layout(head)
    bearings = read_bearings(head[layout.bearings : layout.bearings + 2 * layout.beams])
    return RangeWindow(layout.rows, 0.5, layout.step, layout.sound_speed, bearings).checked()


def read_motion(head: bytes) -> Motion:
    if ENVELOPE.unpack_from(head)[2] != 2:
        return Motion()
    pressure, *others = MOTION.unpack_from(head)
    return Motion(pressure * METRES_PER_BAR, *others)


@lru_cache(maxsize=64)
def read_bearings(table: bytes) -> tuple[float, ...]:
    """In radians, from hundredths of a degree as 16-bit integers; or `DamagedFrameError`."""
    return checked_bearings(np.radians(np.frombuffer(table, "<i2") / 100))


def read_samples(message: bytes, gamma: int) -> np.ndarray:
    """(rows, beams), with the gain of each row taken out, as if taken with the given gamma byte."""
    rows, beams, depth, start, stride, _, _, _ = read_layout(message)
    samples = read_rows(message, rows, beams, depth, start, stride)
    return samples if message[GAMMA] == gamma else with_gamma(samples, depth, message[GAMMA], gamma)


def with_gamma(samples: np.ndarray, depth: int, own: int, wanted: int) -> np.ndarray:
    """Samples of `depth` bytes at another gamma. A gamma byte of 0 means none, as 255 does."""
    if (own or 255) == (wanted or 255):
        return samples
    full = np.float32(256**depth - 1)
    return full * (samples / full) ** np.float32((wanted or 255) / (own or 255))


def read_rows(
    data: bytes | np.ndarray, rows: int, beams: int, depth: int, start: int, stride: int
) -> np.ndarray:
    """Rows carry a gain if they have room for one. The flag that should say so is unreliable."""
    if start < 0 or len(data) < start + rows * stride:
        raise DamagedFrameError
    gain = GAIN if stride >= beams * depth + GAIN else 0
    samples = np.ndarray((rows, beams), SAMPLE_TYPES[depth], data, start + gain, (stride, depth))
    if gain:
        gains = np.ndarray((rows, 1), "<u4", data, start, (stride, GAIN)).astype(np.float32)
        return samples.astype(np.float32) / np.sqrt(np.where(gains > 0, gains, np.float32(np.nan)))
    return samples.astype(np.float32) if depth == 4 else samples
