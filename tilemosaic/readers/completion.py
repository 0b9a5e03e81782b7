"""Completing a recording's sensors from its frames, the sensor file and the options."""

import math
from dataclasses import replace

import cv2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Fan, Polar, Raster, Sensor
from tilemosaic.readers.files import find
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.images import stills
from tilemosaic.readers.masking.appearance import PHOTOGRAPHS, Look, look_at, recognise
from tilemosaic.readers.masking.fans import EDGE
from tilemosaic.readers.masking.masks import erode
from tilemosaic.readers.masking.sectors import Sector
from tilemosaic.readers.options import ReadOptions
from tilemosaic.readers.sensor_file import SensorFile
from tilemosaic.readers.treatment import Lens, Treatment, grey

Calibrated = tuple[Sensor, Treatment]


def calibrate(
    frames: Frames, file: SensorFile, options: ReadOptions
) -> tuple[Frames, set[np.dtype]]:
    """One recording, ready to be fused; and the types of its pictures' samples."""
    pairs: dict[int, Calibrated] = {}
    dtypes, all_grey, notes = set(), True, list(frames.notes)
    for index, sensor in enumerate(frames.sensors):
        look = None
        if isinstance(sensor, Raster):
            alike = frames.take(np.flatnonzero(frames.table["sensor"] == index))
            if look := look_at(alike):
                dtypes.add(look.dtype)
                all_grey &= look.is_grey(sensor.valid)
            elif len(alike) <= PHOTOGRAPHS:
                continue  # all are damaged, so even their size is not to be believed
        name = frames.source_of(index)
        if isinstance(sensor, Raster) and not file.polar:
            sensor, masked = _outlined(sensor, look, file, options)
            notes += [_masking_note(name, masked)] if masked else []
        pairs[index] = _calibrated(name, sensor, look, file, options)
    if not dtypes and isinstance(frames.sensors[0], Raster):
        raise InputError(
            f"{frames.source_of(0)}: its frames cannot be decoded. Copy or export it again."
        )
    fallback = next(iter(pairs.values()))
    complete = (pairs.get(index, fallback) for index in range(len(frames.sensors)))
    sensors, treatments = zip(*complete, strict=True)
    if all_grey and hasattr(frames.sources[0], "in_grey"):
        frames = replace(frames, sources=(frames.sources[0].in_grey(),))
    table = _with_times(frames, file)
    frames = replace(frames, table=table, notes=tuple(notes))
    return replace(frames, sensors=sensors, treatments=treatments), dtypes


def _calibrated(
    name: str, sensor: Sensor, look: Look | None, file: SensorFile, options: ReadOptions
) -> Calibrated:
    treatment = Treatment()
    if isinstance(sensor, Raster):
        sensor, treatment = _as_polar(sensor, file) if file.polar else _picture(sensor, look, file)
    elif file.fan or file.polar or file.camera or file.mask or file.metres_per_pixel:
        raise file.fault(
            f"it describes pictures, but {name} carries its own geometry. Remove [fan], "
            "[polar], [camera], mask and metres_per_pixel."
        )
    if options.crop and sensor.reach < math.inf:
        raise InputError(f"{name}: --crop is for pictures. For polar data, use --range.")
    if not sensor.valid.any():
        raise InputError(
            f"{name}: no pixel of its {sensor.shape[1]} x {sensor.shape[0]} frames is left to "
            "use. Check that they hold data, and check --crop and --sensor."
        )
    if file.decibels is not None:
        sensor = replace(sensor, decibels=file.decibels)
    return sensor.mirrored() if file.mirrored else sensor, replace(treatment, mirror=file.mirrored)


def _outlined(
    sensor: Raster, look: Look | None, file: SensorFile, options: ReadOptions
) -> tuple[Raster, dict[str, float]]:
    """The sensor with its mask, and the share of it that was masked unasked, for each cause."""
    masked: dict[str, float] = {}
    allowed = _drawn_mask(sensor, file)
    if options.box:
        box = np.zeros(sensor.shape, bool)
        box[options.box] = True
        allowed = allowed & box
    sensor = _described(sensor, file).masked(allowed)
    if look:
        camera = file.kind == "camera" or file.camera or sensor.focal_length
        outlined = {"apex", "opening", "far"} <= set(file.fan)
        found, masked = recognise(sensor, look, find_fans=not (camera or outlined))
        sensor = replace(found, fan=sensor.fan or found.fan)
    if file.mask:
        sensor, masked = sensor.masked(allowed), {}
    return _within_sector(sensor, file), masked


def _masking_note(name: str, masked: dict[str, float]) -> str:
    causes = ", ".join(f"{cause} ({max(share, 0.001):.1%})" for cause, share in masked.items())
    return (
        f"Masked in each frame of {name}: {causes}. To choose otherwise, set mask in a "
        "--sensor file."
    )


def _picture(sensor: Raster, look: Look | None, file: SensorFile) -> Calibrated:
    one_band = sensor.bands == 3 and look and look.has_one_band(sensor)
    if one_band:
        sensor = replace(sensor, bands=1)
    return _undistorted(sensor, Treatment(bands=1 if one_band else None), file)


def _described(sensor: Raster, file: SensorFile) -> Raster:
    if "apex" in file.fan:
        fan = Fan(apex=file.fan["apex"], direction=math.radians(file.fan.get("direction", 0)))
        sensor = replace(sensor, fan=fan)
    return replace(
        sensor,
        acoustic=sensor.acoustic or bool(file.fan) or file.kind == "sonar",
        metres_per_pixel=file.metres_per_pixel or sensor.metres_per_pixel,
        focal_length=file.camera.get("focal_length", sensor.focal_length),
    )


def _drawn_mask(sensor: Raster, file: SensorFile) -> np.ndarray:
    if not file.mask or file.mask == "none":
        return sensor.valid
    picture = find(file.mask)
    try:
        with stills.quiet_headers():
            levels = np.nan_to_num(grey(stills.probe(picture)[0].read(0)))
    except DamagedFrameError:
        raise file.fault(f"the mask {picture.name} cannot be read. Save it as PNG.") from None
    if levels.shape != sensor.shape:
        raise file.fault(
            f"the mask is {levels.shape[1]} x {levels.shape[0]} pixels, but the frames are "
            f"{sensor.shape[1]} x {sensor.shape[0]}. Draw it over one of them."
        )
    return levels > levels.max() / 2


def _within_sector(sensor: Raster, file: SensorFile) -> Raster:
    if not {"opening", "near", "far", "direction"} & set(file.fan):
        return sensor
    if sensor.fan is None:
        raise file.fault("no fan was found in the pictures. Give its apex = [x, y] under [fan].")
    scale = file.metres_per_pixel or 1
    near, far = file.fan.get("near", 0) / scale, file.fan.get("far", math.inf) / scale
    sector = Sector(sensor.fan, math.radians(file.fan.get("opening", 360)), near, far)
    return sensor.masked(sensor.valid & erode(sector.covers(sensor.shape), EDGE))


def _undistorted(sensor: Raster, treatment: Treatment, file: SensorFile) -> Calibrated:
    if "distortion" not in file.camera:
        return sensor, treatment
    lens = Lens(
        focal_length=file.camera["focal_length"],
        centre=file.camera.get("centre"),
        coefficients=(*file.camera["distortion"], 0.0, 0.0, 0.0, 0.0)[:5],
    )
    valid = lens.undistort(sensor.valid.astype(np.float32), cv2.BORDER_CONSTANT) > 0.99
    return sensor.masked(valid), replace(treatment, lens=lens)


def _as_polar(picture: Raster, file: SensorFile) -> Calibrated:
    """A picture whose rows and columns are a sonar's ranges and beams."""
    nearest = file.polar.get("nearest", "top")
    transpose = nearest in ("left", "right")
    rows, beams = picture.shape[::-1] if transpose else picture.shape
    even = ((np.arange(beams) + 0.5) / beams - 0.5) * file.polar.get("opening", 0)
    bearings = np.radians(file.polar.get("bearings", even))
    if len(bearings) != beams:
        raise file.fault(
            f"it lists {len(bearings)} bearings, but the pictures have {beams} beams. "
            "Check the list, and which edge is nearest."
        )
    near = file.polar.get("near", 0.0)
    step = (file.polar["far"] - near) / rows
    sensor = Polar(
        shape=(rows, beams), start=near + step / 2, step=step, bearings=tuple(bearings.tolist())
    )
    return sensor, Treatment(bands=1, transpose=transpose, flip_rows=nearest in ("bottom", "right"))


def _with_times(frames: Frames, file: SensorFile) -> np.ndarray:
    if not file.time:
        return frames.table
    table = frames.table.copy()
    times = table["time"]
    if "rate" in file.time:
        times[:] = (
            np.nan_to_num(times[0])
            + np.linspace(0, frames.total - 1, len(table)) / file.time["rate"]
        )
    if np.isnan(times).all():
        raise file.fault("the frames have no times to shift. Give their rate under [time].")
    if "start" in file.time:
        times += file.time["start"] - np.nanmin(times)
    times += file.time.get("offset", 0)
    return table
