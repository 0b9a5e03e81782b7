"""The `.SRT` file that a DJI drone writes beside a video."""

import math
import re
from contextlib import suppress

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Navigation
from tilemosaic.readers.files import File, find
from tilemosaic.readers.telemetry.columns import columns_at
from tilemosaic.readers.telemetry.dji import NUMBER, Flight

SUFFIXES = ".SRT", ".srt"
CUE = re.compile(r"(\d{1,3}):(\d\d):(\d\d[,.]\d{1,3})\s*-->")
NAMED = re.compile(rf"\b([a-z_]+) ?: *{NUMBER}(?![.,]?\d)")  # [latitude: 59.3] [rel_alt: 1.3 ...]
# Longitude first, with a count of satellites; but latitude first where an altitude in M follows.
POSITION = re.compile(rf"\b(?:gps|rtk) ?\( *{NUMBER}, *{NUMBER}(?:, *[-+\d.]+(m)?)? *\)")
HEIGHT = re.compile(rf"\bh {NUMBER}m")
GIMBAL = re.compile(rf"\bg\.pry ?\( *{NUMBER}[^,\d]*, *{NUMBER}[^,\d]*, *{NUMBER}")


def columns_beside(video: File, times: np.ndarray) -> tuple[dict[str, np.ndarray], list[str]]:
    """Navigation for frames at `times` from the start of a video, and notes; or nothing."""
    file = _beside(video)
    if file is None:
        return {}, []
    from tilemosaic.readers.tables.text import open_text  # its package imports pandas

    with open_text(file.name) as text:
        parts = CUE.split(" ".join(text.stream.read().lower().split()))[1:]
    clocks = zip(parts[0::4], parts[1::4], parts[2::4], strict=True)
    starts = np.array(
        [3600 * int(h) + 60 * int(m) + float(s.replace(",", ".")) for h, m, s in clocks]
    )
    flights = np.array([_flight(cue) for cue in parts[3::4]]).reshape(-1, len(Flight._fields))
    if not np.isfinite(flights[:, 0]).any():
        return {}, [f"{file.basename}: it holds no position in a form that DJI's drones write."]
    starts, first = np.unique(_snapped(starts, times), return_index=True)
    latitude, longitude, heading, pitch, roll, altitude, depth = flights[first].T
    position = np.column_stack([longitude, latitude])
    log = Navigation(file.name, starts, None, position, True, heading, altitude, pitch, roll, depth)
    return columns_at(log, times), [f"{video.basename}: took its navigation from {file.basename}."]


def _beside(video: File) -> File | None:
    for suffix in SUFFIXES:
        with suppress(InputError):
            return find(video.stem + suffix)
    return None


def _snapped(starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Cues are rounded to milliseconds. One that starts with a frame gives it its very values."""
    nearest = times[np.searchsorted(times, starts - 0.002).clip(max=len(times) - 1)]
    return np.where(abs(nearest - starts) <= 0.002, nearest, starts)


def _flight(cue: str) -> Flight:
    named = dict(NAMED.findall(cue))

    def value(*names: str) -> float:
        return next((float(named[name]) for name in names if name in named), math.nan)

    position = value("latitude"), value("longitude", "longtitude")
    if pair := POSITION.search(cue):
        first, second = float(pair[1]), float(pair[2])
        position = (first, second) if pair[3] else (second, first)
    gimbal = value("gb_yaw"), value("gb_pitch"), value("gb_roll")
    if angles := GIMBAL.search(cue):
        gimbal = float(angles[3]), float(angles[1]), float(angles[2])
    height = HEIGHT.search(cue)
    return Flight.of(
        position, gimbal, float(height[1]) if height else value("rel_alt", "barometer")
    )
