"""What an input holds, told from a glance at it."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from tilemosaic.geometry.navigation import is_date
from tilemosaic.geometry.sensor import Polar, Raster, Sensor
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.masking.sectors import polar_coordinates


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Values that JSON can hold; None where the input does not say."""

    format: str
    sensor: str  # "polar sonar", "sonar fan" or "camera"
    frames: int
    shape: tuple[int, int]  # rows and columns of the commonest kind of frame
    bands: int
    start: str | None  # ISO 8601
    duration: float | None  # seconds from the first frame to the last
    range: tuple[float, float] | None  # nearest and farthest, in metres
    opening: float | None  # degrees across a polar sonar's beams
    apex: tuple[float, float] | None  # x, y of a rendered fan's apex, in pixels
    altitude: float | None  # median, in metres
    navigation: tuple[str, ...]  # which of position, odometry, heading, altitude and so on it has
    position: tuple[float, float] | None  # latitude and longitude of the first fix
    notes: tuple[str, ...]


def summarise(frames: Frames) -> Summary:
    table = frames.table
    sensor = frames.sensors[np.bincount(table["sensor"]).argmax()]
    times, altitudes = (table[name][np.isfinite(table[name])] for name in ("time", "altitude"))
    fixes = table[["latitude", "longitude"]][np.isfinite(table["latitude"])]
    dated = len(times) and is_date(times.min())
    columns = {"position": "latitude", "odometry": "easting"}
    columns |= {name: name for name in ("heading", "altitude", "pan", "pitch", "roll", "depth")}
    return Summary(
        format=", ".join(dict.fromkeys(frames.formats)),
        sensor=_kind(sensor),
        frames=int(frames.total),
        shape=sensor.shape,
        bands=sensor.bands,
        start=datetime.fromtimestamp(times.min(), UTC).isoformat() if dated else None,
        duration=round(float(np.ptp(times)), 3) if len(times) else None,
        range=_range(frames.sensors),
        opening=_opening(sensor) if isinstance(sensor, Polar) else None,
        apex=sensor.fan.apex if isinstance(sensor, Raster) and sensor.fan else None,
        altitude=round(float(np.median(altitudes)), 3) if len(altitudes) else None,
        navigation=tuple(name for name in columns if np.isfinite(table[columns[name]]).any()),
        position=fixes[0].item() if len(fixes) else None,
        notes=frames.notes,
    )


def _kind(sensor: Sensor) -> str:
    if isinstance(sensor, Polar):
        return "polar sonar"
    return "sonar fan" if sensor.acoustic else "camera"


def _opening(sensor: Polar) -> float:
    return round(math.degrees(sensor.bearings[-1] - sensor.bearings[0]), 1)


def _range(sensors: tuple[Sensor, ...]) -> tuple[float, float] | None:
    metres: list[float] = []
    for sensor in sensors:
        if isinstance(sensor, Polar):
            metres += sensor.start, sensor.start + sensor.step * sensor.shape[0]
        elif isinstance(sensor, Raster) and sensor.fan and sensor.metres_per_pixel:
            radius = polar_coordinates(sensor.fan, sensor.shape)[0][sensor.valid]
            metres += (float(end) * sensor.metres_per_pixel for end in (radius.min(), radius.max()))
    return (round(min(metres), 3), round(max(metres), 3)) if metres else None
