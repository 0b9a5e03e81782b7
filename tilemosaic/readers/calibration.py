"""Completing a recording's sensors from its frames, the sensor file and the options."""

import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Fan, Polar, Raster, Sensor
from tilemosaic.readers import stills
from tilemosaic.readers.appearance import Look, look_at, recognise
from tilemosaic.readers.fans import EDGE, Sector, erode, polar_coordinates
from tilemosaic.readers.files import find
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.options import ReadOptions
from tilemosaic.readers.sensor_file import SensorFile
from tilemosaic.readers.treatment import Lens, Treatment, grey

Calibrated = tuple[Sensor, Treatment]


def calibrate(
    frames: Frames, file: SensorFile, options: ReadOptions
) -> tuple[Frames, set[np.dtype]]:
    """One recording, ready to be fused; and the types of its pictures' samples."""
    name, pairs, dtypes = frames.sources[0].name, [], set()
    is_grey = False
    for index, sensor in enumerate(frames.sensors):
        if isinstance(sensor, Raster):
            look = look_at(frames.take(np.flatnonzero(frames.table["sensor"] == index)))
            if look:
                dtypes, is_grey = dtypes | {look.dtype}, look.is_grey
            pair = _as_polar(sensor, file) if file.polar else _picture(sensor, look, file, options)
        elif file.fan or file.polar or file.camera or file.mask or file.metres_per_pixel:
            raise file.fault(
                f"it describes pictures, but {name} carries its own geometry. Remove [fan], "
                "[polar], [camera], mask and metres_per_pixel."
            )
        else:
            pair = sensor, Treatment()
        pairs.append(_narrowed(name, *(_mirrored(*pair) if file.mirrored else pair), options))
    if not dtypes and isinstance(frames.sensors[0], Raster):
        raise InputError(f"{name}: its frames cannot be decoded. Copy or export it again.")
    sensors, treatments = zip(*pairs, strict=True)
    if file.decibels is not None:
        sensors = tuple(replace(sensor, decibels=file.decibels) for sensor in sensors)
    if is_grey and hasattr(frames.sources[0], "in_grey"):
        frames = replace(frames, sources=(frames.sources[0].in_grey(),))
    table = _with_times(frames.table, file)
    return replace(frames, sensors=sensors, treatments=treatments, table=table), dtypes


def _picture(
    sensor: Raster, look: Look | None, file: SensorFile, options: ReadOptions
) -> Calibrated:
    valid = sensor.valid & _drawn_mask(sensor, file)
    if options.box:
        box = np.zeros_like(valid)
        box[options.box] = True
        valid &= box
    if "apex" in file.fan:
        fan = Fan(apex=file.fan["apex"], direction=math.radians(file.fan.get("direction", 0)))
        sensor = replace(sensor, fan=fan)
    sensor = replace(sensor, acoustic=sensor.acoustic or bool(file.fan) or file.kind == "sonar")
    given = sensor.fan
    camera = file.kind == "camera" or file.camera or sensor.focal_length
    if look and not file.mask:
        outlined = given and "opening" in file.fan and "far" in file.fan
        sensor = recognise(sensor, look, valid, find_fans=not (camera or outlined))
    else:
        sensor = sensor.masked(valid)
    sensor = replace(
        sensor,
        fan=given or sensor.fan,
        metres_per_pixel=file.metres_per_pixel or sensor.metres_per_pixel,
        focal_length=file.camera.get("focal_length", sensor.focal_length),
    )
    sensor = _within_sector(sensor, file)
    treatment = Treatment()
    if sensor.bands > 1 and look and (look.is_grey or (sensor.acoustic and look.is_one_ramp)):
        sensor, treatment = replace(sensor, bands=1), Treatment(bands=1)
    return _undistorted(sensor, treatment, file)


def _drawn_mask(sensor: Raster, file: SensorFile) -> np.ndarray:
    if file.mask in (None, "none"):
        return np.True_
    folder = file.name.removesuffix(find(file.name).basename)
    picture = find(
        file.mask if "://" in file.mask or Path(file.mask).is_absolute() else folder + file.mask
    )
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


def _mirrored(sensor: Sensor, treatment: Treatment) -> Calibrated:
    if isinstance(sensor, Polar):
        sensor = replace(sensor, bearings=tuple(-bearing for bearing in sensor.bearings[::-1]))
    elif isinstance(sensor, Raster):
        fan = sensor.fan and Fan(
            apex=(sensor.shape[1] - 1 - sensor.fan.apex[0], sensor.fan.apex[1]),
            direction=-sensor.fan.direction,
        )
        sensor = replace(sensor, fan=fan).masked(sensor.valid[:, ::-1])
    return sensor, replace(treatment, mirror=True)


def _narrowed(name: str, sensor: Sensor, treatment: Treatment, options: ReadOptions) -> Calibrated:
    """Apply `--range`, and see that something is left."""
    if isinstance(sensor, Polar):
        return _rows_in_range(name, sensor, treatment, options)
    if isinstance(sensor, Raster) and options.window:
        if not (sensor.fan and sensor.metres_per_pixel):
            raise InputError(
                f"{name}: --range needs the apex and the scale of a sonar's fan. Give them in a "
                "--sensor file, or use --crop."
            )
        metres = polar_coordinates(sensor.fan, sensor.shape)[0] * sensor.metres_per_pixel
        near, far = options.window
        sensor = sensor.masked(sensor.valid & (metres >= near) & (metres <= far))
    if not sensor.valid.any():
        raise InputError(
            f"{name}: no pixel of its {sensor.shape[1]} x {sensor.shape[0]} frames is left to "
            "use. Check that they hold data, and check --crop, --range and --sensor."
        )
    return sensor, treatment


def _rows_in_range(
    name: str, sensor: Polar, treatment: Treatment, options: ReadOptions
) -> Calibrated:
    if options.crop:
        raise InputError(f"{name}: --crop is for pictures. For a sonar's own data, use --range.")
    if not options.window:
        return sensor, treatment
    ranges = sensor.start + sensor.step * np.arange(sensor.shape[0])
    first, stop = np.searchsorted(ranges, options.window).tolist()
    if stop - first < 2:
        raise InputError(
            f"{name}: --range {options.range} leaves nothing of frames that reach from "
            f"{ranges[0]:.2f} to {ranges[-1]:.2f} m. Widen it, or leave those out with --frames."
        )
    sensor = replace(sensor, shape=(stop - first, sensor.shape[1]), start=float(ranges[first]))
    return sensor, replace(treatment, rows=(first, stop))


def _with_times(table: np.ndarray, file: SensorFile) -> np.ndarray:
    if not file.time:
        return table
    table = table.copy()
    times = table["time"]
    if "rate" in file.time:
        times[:] = np.nan_to_num(times[0]) + table["number"] / file.time["rate"]
    if np.isnan(times).all():
        raise file.fault("the frames have no times to shift. Give their rate under [time].")
    if "start" in file.time:
        times += file.time["start"] - np.nanmin(times)
    times += file.time.get("offset", 0)
    return table
