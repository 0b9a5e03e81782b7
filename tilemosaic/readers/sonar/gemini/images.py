"""What both kinds of Gemini log say of one image."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilemosaic.readers.frames import DamagedFrameError
from tilemosaic.readers.sonar.headers import FASTEST, SLOWEST
from tilemosaic.readers.sonar.windows import RangeWindow, checked_bearings

EPOCH = 315_532_800  # 1980, from which Gemini's clocks count, in seconds since 1970
MAX_BEAMS = 4096  # a real one has 1,024 at most
MAX_BYTES = 1 << 26  # of one image
RAW, ZLIB, ZERO_RUNS = range(3)  # how samples are stored


class Image(NamedTuple):
    """All of an image but its samples. The defaults stand for a stretch of damage."""

    place: int = 0  # of the samples in the log
    size: int = -1  # bytes that they take there
    coding: int = RAW
    device: int = -1  # a log may hold several sonars
    time: float = math.nan  # seconds since 1970
    window: RangeWindow | None = None
    right_to_left: bool = False


def geometry(
    rows: range, table: bytes, sound_speed: float, sample_rate: int
) -> tuple[RangeWindow, bool]:
    """The window of an image, and whether its beams run from right to left."""
    if not (SLOWEST <= sound_speed <= FASTEST and sample_rate > 0):
        raise DamagedFrameError
    bearings, right_to_left = _bearings(table)
    step = sound_speed / 2 / sample_rate
    window = RangeWindow(len(rows), rows.start + 0.5, step, sound_speed, bearings)
    return window.checked(), right_to_left


@lru_cache(maxsize=16)
def _bearings(table: bytes) -> tuple[tuple[float, ...], bool]:
    """The table is in radians to port, and usually falls."""
    to_port = np.frombuffer(table, "<f8")
    right_to_left = bool(len(to_port) and float(to_port[0]) < float(to_port[-1]))
    return checked_bearings(-to_port[:: -1 if right_to_left else 1]), right_to_left
