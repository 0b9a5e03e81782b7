"""The ping message of Blueprint Subsea's Oculus sonars, versions 1 and 2."""

import math
import struct
from typing import NamedTuple

import numpy as np

from tilemosaic.readers.frames import DamagedFrameError

MAGIC = b"SO"
ENVELOPE = struct.Struct("<2s4xHHI2x")  # magic, kind, version, bytes that follow
PING = 0x23
MAX_BYTES = 1 << 24  # of one message; a real one has 2 MB at most
HEAD = 202 + 2 * 1024  # bytes that hold all of a ping but its samples
FLAGS, GAIN_ROWS = 20, 0b100
SAMPLE_TYPES = {depth: np.dtype(f"<u{depth}") for depth in (1, 2, 4)}
VERSION_1 = struct.Struct("<85xd4xBdHHII4x")
VERSION_2 = struct.Struct("<121xd16xddBdHH16xII4x")


class Ping(NamedTuple):
    """All of a ping but its samples."""

    rows: int
    bearings: bytes  # hundredths of a degree, as 16-bit integers
    step: float  # metres from row to row
    sound_speed: float
    heading: float  # NaN in version 1
    time: float  # seconds since power-up; NaN in version 1, whose clock is undocumented
    image: slice  # where the samples lie in the message
    depth: int  # bytes in a sample
    gain: int  # bytes of gain before each row


def is_ping(head: bytes) -> bool:
    return len(head) >= ENVELOPE.size and ENVELOPE.unpack_from(head)[:2] == (MAGIC, PING)


def read_ping(head: bytes) -> Ping:
    """From the first `HEAD` bytes of a message; or `DamagedFrameError`."""
    if not is_ping(head):
        raise DamagedFrameError
    _, _, version, payload = ENVELOPE.unpack_from(head)
    form = VERSION_2 if version == 2 else VERSION_1
    if len(head) < form.size:
        raise DamagedFrameError
    if version == 2:
        heading, speed, time, *layout = form.unpack_from(head)
    else:
        heading, time, (speed, *layout) = math.nan, math.nan, form.unpack_from(head)
    depth, step, rows, beams, offset, size = layout
    depth, gain = depth + 1, 4 * bool(head[FLAGS] & GAIN_ROWS)
    bearings = head[form.size : form.size + 2 * beams]
    if not (
        depth in SAMPLE_TYPES
        and 1e-5 < step < 10
        and rows >= 2
        and 4 <= len(bearings) == 2 * beams
        and rows * (gain + beams * depth) <= size
        and form.size + 2 * beams <= offset <= offset + size <= ENVELOPE.size + payload <= MAX_BYTES
    ):
        raise DamagedFrameError
    image = slice(offset, offset + size // rows * rows)
    return Ping(rows, bearings, step, speed, heading, time, image, depth, gain)


def read_bearings(bearings: bytes) -> tuple[float, ...] | None:
    """In radians; None if they are impossible."""
    degrees = np.frombuffer(bearings, "<i2") / 100
    possible = (np.diff(degrees) > 0).all() and abs(degrees).max() < 90
    return tuple(np.radians(degrees).tolist()) if possible else None


def read_samples(message: bytes) -> np.ndarray:
    """(rows, beams), with the gain of each row taken out."""
    ping = read_ping(message)
    if len(message) < ping.image.stop:
        raise DamagedFrameError
    start, stride = ping.image.start, (ping.image.stop - ping.image.start) // ping.rows
    shape, steps = (ping.rows, len(ping.bearings) // 2), (stride, ping.depth)
    samples = np.ndarray(shape, SAMPLE_TYPES[ping.depth], message, start + ping.gain, steps)
    if ping.gain:
        gain = np.ndarray((ping.rows, 1), "<u4", message, start, (stride, 4)).astype(np.float32)
        return samples.astype(np.float32) / np.sqrt(np.where(gain > 0, gain, np.float32(np.nan)))
    return samples.astype(np.float32) if ping.depth == 4 else samples
