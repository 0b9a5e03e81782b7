"""From what the user names to the frames of a survey."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Mounting
from tilemosaic.readers.completion import calibrate
from tilemosaic.readers.files import absolute
from tilemosaic.readers.formats import recordings
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.joining import harmonised, join
from tilemosaic.readers.options import Origin, ReadOptions
from tilemosaic.readers.reader import ReadRequest
from tilemosaic.readers.selection import selected
from tilemosaic.readers.sensor_file import SensorFile, read_sensor_file
from tilemosaic.readers.summary import Summary, summarise


def open_frames(
    inputs: Any,
    *,
    sensor: str | os.PathLike[str] | None = None,
    altitude: float | None = None,
    frames: str | slice | None = None,
    range: str | None = None,
    crop: str | None = None,
) -> Frames:
    """Open recordings as one lazy sequence of frames.

    Parameters
    ----------
    inputs
        A path, an address such as ``s3://bucket/key``, a NumPy, Dask or xarray stack of
        (frame, y, x) or (frame, y, x, band), or a list of these; or a list of single frames (y, x).
        `Frames` that are already open take only `altitude` and `frames`.
    sensor
        A TOML file with the geometry that the inputs do not carry.
    altitude
        Metres from the imaged surface, in place of what the inputs record.
    frames
        ``"START:STOP:STEP"`` or a slice, counted from 0 across all inputs.
    range
        ``"NEAR:FAR"``: the metres from a sonar to keep.
    crop
        ``"LEFT:TOP:RIGHT:BOTTOM"``: the pixels of each picture to keep. They keep their positions.
    """
    if not isinstance(sensor, str | os.PathLike | None):
        raise InputError(f"sensor is a {type(sensor).__name__}. Give the path of a TOML file.")
    options = ReadOptions(
        sensor=None if sensor is None else absolute(sensor),
        altitude=None if altitude is None else float(altitude),
        frames=_as_text(frames) if isinstance(frames, slice) else frames,
        range=range,
        crop=crop,
    )
    items = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if len(items) == 1 and isinstance(items[0], Frames):
        if sensor or range or crop:
            raise InputError(
                "sensor, range and crop apply to files and arrays. Give them to open_frames."
            )
        if options == ReadOptions():
            return items[0]
        opened = selected(items[0], options)
    else:
        opened = selected(_read(_stacked(items), options), options)
    named = all(isinstance(item, str | os.PathLike) for item in items)
    return opened.coming_from(Origin(list(map(absolute, items)) if named else [], options))


def describe(path: str | os.PathLike[str], *, sensor: str | None = None) -> Summary:
    """What one input holds. Only a spread of its frames is looked at, however large it is."""
    return summarise(_read([path], ReadOptions(sensor=sensor), glance=True))


def _as_text(frames: slice) -> str:
    parts = frames.start, frames.stop, frames.step
    return ":".join("" if part is None else str(part) for part in parts).removesuffix(":")


def _stacked(items: list[Any]) -> list[Any]:
    """Single frames of one size are one recording."""
    shapes = {getattr(item, "shape", ()) for item in items}
    single = len(shapes) == 1 and (len(shape := shapes.pop()) == 2 or shape[2:] in ((3,), (4,)))
    return [np.stack(items)] if single and len(items) > 1 else items


def _read(inputs: list[Any], options: ReadOptions, *, glance: bool = False) -> Frames:
    if not inputs:
        raise InputError("No input was given. Name a recording, or a folder of pictures.")
    file = read_sensor_file(options.sensor) if options.sensor else SensorFile()
    request = ReadRequest(glance=glance, sound_speed=file.sound_speed, stream=file.stream)
    parts = [calibrate(recording, file, options) for recording in recordings(inputs, request)]
    dtypes = {dtype for _, found in parts for dtype in found}
    frames = harmonised(join([part for part, _ in parts]), dtypes)
    return replace(frames, mounting=Mounting(**file.mounting), psf=file.psf)
