"""The raw frames behind a spot of the mosaic, and where in each the spot lies."""

import io
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import cv2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.navigation import is_date
from tilemosaic.geometry.sensor import Polar, Sensor
from tilemosaic.output.formats.picture import write_picture
from tilemosaic.output.painting import Painter, limits_of
from tilemosaic.output.track import Track

MOST_FRAMES = 2000  # of more than this over one spot, an even selection is offered
LONGEST_SIDE = 1600


def frames_at(track: Track, x: float, y: float, crs: str | None) -> dict[str, Any]:
    """The frames that saw a map position, in order; or the `problem` that keeps them away."""
    rows = track.near(x, y)
    every = len(rows) // MOST_FRAMES + 1
    apart = bool(track.apart[rows].any())
    answer: dict[str, Any] = {"frames": [], "thinned": every > 1, "apart": apart}
    if crs and not apart:
        answer["degrees"] = _degrees(x, y, crs)
    try:
        for row in rows[::every].tolist():
            point = project(np.linalg.inv(track.table["transform"][row]), np.array([[x, y]]))[0]
            if mark := _mark(track.frames.sensor(row), point):
                answer["frames"].append(_described(track, row) | {"mark": mark})
    except InputError as error:
        answer["problem"] = str(error)
    return answer


def frame_picture(track: Track, row: int) -> bytes:
    """A frame as a PNG, with only its contrast set. A sonar's is a fan in slant range."""
    frame = track.frames[row]
    values: np.ndarray = np.asarray(frame.samples, np.float32)
    photograph = frame.samples.dtype == np.uint8 and not frame.sensor.acoustic
    painter = Painter(*(0, 255) if photograph else limits_of(values[::2, ::2]))
    if isinstance(frame.sensor, Polar):
        values = _fan(values, frame.sensor)
    elif (zoom := LONGEST_SIDE / max(values.shape)) < 1:
        values = cv2.resize(values, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    file = io.BytesIO()
    write_picture(file, painter.paint(np.moveaxis(np.atleast_3d(values), -1, 0)), "png")
    return file.getvalue()


def _mark(sensor: Sensor, point: np.ndarray) -> list[float] | None:
    """Where a point of the plane lies in the picture, as fractions of its width and height."""
    place, size = sensor.to_samples(point), sensor.shape[::-1]
    if not ((place >= -0.5) & (place + 0.5 < size)).all():
        return None
    column, row = (place + 0.5).astype(int)
    if not sensor.valid[row, column]:
        return None
    if isinstance(sensor, Polar):
        slant, corner, extent = _fan_view(sensor)
        return ((slant.to_plane(*place) - corner) / extent).tolist()
    return ((place + 0.5) / size).tolist()


def _fan_view(sensor: Polar) -> tuple[Polar, np.ndarray, np.ndarray]:
    """The sensor in slant range, and its picture's top left corner and extent in metres."""
    slant = replace(sensor, altitude=0.0)
    (left, near), (right, far) = slant.outline.min(axis=0), slant.outline.max(axis=0)
    return slant, np.array([left, far]), np.array([right - left, near - far])


def _fan(values: np.ndarray, sensor: Polar) -> np.ndarray:
    slant, corner, extent = _fan_view(sensor)
    longest = np.clip(sensor.shape[0], LONGEST_SIDE // 2, LONGEST_SIDE)
    size = np.ceil(abs(extent) / abs(extent).max() * longest).astype(int)
    fractions = np.dstack(np.meshgrid(*((np.arange(side) + 0.5) / side for side in size)))
    places = slant.to_samples(corner + fractions * extent).astype(np.float32)
    fan = cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    fan[((places < -0.5) | (places + 0.5 > sensor.shape[::-1])).any(axis=-1)] = np.nan
    return fan


def _described(track: Track, row: int) -> dict[str, Any]:
    table = track.table
    return {
        "row": row,
        "frame": int(table["frame"][row]),
        "source": str(table["source"][row]),
        "index": int(table["index"][row]),
        "time": _time_text(float(table["time"][row])),
    }


def _time_text(seconds: float) -> str:
    if is_date(seconds):
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S.%f}"[:-4]
    return f"{seconds:.2f} s" if np.isfinite(seconds) else ""


def _degrees(x: float, y: float, crs: str) -> str:
    import pyproj

    east, north = pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True).transform(x, y)
    return f"{abs(north):.7f}° {'NS'[north < 0]}, {abs(east):.7f}° {'EW'[east < 0]}"
