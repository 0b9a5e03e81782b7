"""From what the user names to the frames of a survey."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Mounting
from tilemosaic.readers.completion import calibrate
from tilemosaic.readers.files import absolute
from tilemosaic.readers.formats import recordings
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.joining import harmonised, join
from tilemosaic.readers.options import FrameChoice, Origin, ReadOptions, typed_bounds, typed_frames
from tilemosaic.readers.reader import ReadRequest
from tilemosaic.readers.selection import selected
from tilemosaic.readers.sensor_file import SensorFile, as_json, read_sensor_file
from tilemosaic.readers.summary import Summary, summarise

if TYPE_CHECKING:
    import dask.array
    import xarray

Stack: TypeAlias = "np.ndarray | dask.array.Array | xarray.DataArray"
Input: TypeAlias = "str | os.PathLike[str] | Stack"
Inputs: TypeAlias = "Input | Sequence[Input] | Frames"


def open_frames(
    inputs: Inputs,
    *,
    sensor: str | os.PathLike[str] | Mapping[str, object] | None = None,
    altitude: float | None = None,
    frames: FrameChoice | None = None,
    exclude: FrameChoice | None = None,
    range: str | tuple[float | None, float | None] | None = None,
    crop: str | tuple[int | None, int | None, int | None, int | None] | None = None,
) -> Frames:
    """Open recordings as one lazy sequence of frames.

    Parameters
    ----------
    inputs : path, address, array, or a list of these
        A recording or a folder of pictures, on disk or at an address such as ``s3://bucket/key``;
        a NumPy, Dask or xarray stack of (frame, y, x) or (frame, y, x, band); or a list of single
        frames (y, x). `Frames` that are already open take only `altitude`, `frames` and `exclude`.
    sensor : path or mapping, optional
        A TOML file with the geometry that the inputs do not carry, or the same keys in a mapping.
    altitude : float, optional
        Metres from the imaged surface, in place of what the inputs record.
    frames : str, int, slice, range, or a list of these, optional
        The frames to take, counted from 0 across all inputs: ``"7,20-29,100:500:2"``. They stay in
        their order. ``FIRST-LAST`` includes both ends; ``START:STOP:STEP`` is a Python slice.
    exclude : as `frames`, optional
        Frames to leave unplaced, which may also be named by their files. They keep their rows, so
        that a mosaic computes again only what they touch.
    range : (near, far) or "NEAR:FAR", optional
        The slant ranges to keep, in metres from a sonar.
    crop : (left, top, right, bottom) or "LEFT:TOP:RIGHT:BOTTOM", optional
        The pixels of each picture to keep, without the right and the bottom. They keep their
        positions.

    Returns
    -------
    Frames
        An integer index reads one `Frame`, with its `samples` and its `sensor`. A slice or a list
        gives `Frames` again. `table` has each frame's number, time and navigation, and `notes` says
        what was skipped, masked or assumed.

    Raises
    ------
    InputError
        If an input cannot be read, or an option does not fit it.

    Examples
    --------
    Twenty pings of 100 ranges by 48 beams, of which every other one is kept from 3 to 8 m:

    >>> import numpy as np
    >>> pings = np.random.default_rng(0).integers(0, 256, (20, 100, 48), np.uint8)
    >>> sonar = {"polar": {"far": 10, "opening": 30}}
    >>> frames = open_frames(pings, sensor=sonar, frames="::2", range=(3, 8))
    >>> len(frames), frames[0].samples.shape
    (10, (50, 48))
    >>> frames[[0, 1, 5]].table["number"].tolist()
    [0, 2, 10]
    """
    if not isinstance(sensor, str | os.PathLike | Mapping | None):
        raise InputError(
            f"sensor is a {type(sensor).__name__}. Give the path of a TOML file, or a mapping."
        )
    described = as_json(sensor) if isinstance(sensor, Mapping) else sensor and absolute(sensor)
    options = ReadOptions(
        sensor=described or None,
        altitude=None if altitude is None else float(altitude),
        frames=typed_frames(frames),
        exclude=typed_frames(exclude) or None,
        range=typed_bounds(range),
        crop=typed_bounds(crop),
    )
    items: list[Any] = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if len(items) == 1 and isinstance(items[0], Frames):
        if options.sensor or options.range or options.crop:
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
