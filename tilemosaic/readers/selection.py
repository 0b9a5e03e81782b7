"""Keeping some of the frames, some of their range, and setting their altitude."""

from dataclasses import replace

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Polar, Raster, Sensor
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.masking.sectors import polar_coordinates
from tilemosaic.readers.names import NameIndex
from tilemosaic.readers.options import ReadOptions, typed_frames
from tilemosaic.readers.treatment import Treatment


def selected(frames: Frames, options: ReadOptions) -> Frames:
    if options.exclusion:
        frames = _with_exclusions(frames, options.exclusion)
    if options.frames is not None:
        spans = [_span(item, len(frames), "frames") for item in options.selection]
        frames = frames.take(np.unique(np.concatenate(spans)))
    if options.exclusion and frames.table["excluded"].all():
        raise InputError(f"--exclude {options.exclude} leaves no frame. Exclude fewer.")
    if options.window:
        pairs = [_in_range(frames, index, *options.window) for index in range(len(frames.sensors))]
        sensors, treatments = zip(*pairs, strict=True)
        frames = replace(frames, sensors=sensors, treatments=treatments)
    return frames if options.altitude is None else _at_altitude(frames, options.altitude)


def _span(item: slice, count: int, option: str) -> np.ndarray:
    if not len(span := np.arange(*item.indices(count))):
        single = item.start is not None and item.stop == item.start + 1
        raise InputError(
            f"--{option} {item.start if single else typed_frames(item)} selects nothing: the "
            f"inputs hold frames 0 to {count - 1}. Choose among those."
        )
    return span


def _with_exclusions(frames: Frames, items: list[slice | str]) -> Frames:
    table, names = frames.table.copy(), NameIndex(source.name for source in frames.sources)
    numbers = [
        _span(item, max(frames.total, len(frames)), "exclude")
        for item in items
        if isinstance(item, slice)
    ]
    sources = [_source_named(item, names) for item in items if isinstance(item, str)]
    table["excluded"] |= np.isin(table["number"], np.concatenate([[], *numbers]))
    table["excluded"] |= np.isin(table["source"], sources)
    return replace(frames, table=table)


def _source_named(name: str, names: NameIndex) -> int:
    found = names.best(name)[1]
    if len(found) > 1:
        raise InputError(f"--exclude {name} could be several of the files. Write its folder too.")
    if not found:
        raise InputError(
            f"--exclude {name} is none of the files, such as {names.names[0]}. Give a file's name, "
            "a frame's number, or a range such as 20-29, with commas between them."
        )
    return found[0]


def _in_range(frames: Frames, index: int, near: float, far: float) -> tuple[Sensor, Treatment]:
    sensor, treatment = frames.sensors[index], frames.treatments[index]
    if isinstance(sensor, Polar):
        metres = sensor.start + sensor.step * np.arange(sensor.shape[0])
        first, stop = np.searchsorted(metres, (near, far)).tolist()
        if stop - first >= 2:
            sensor = replace(
                sensor, shape=(stop - first, sensor.shape[1]), start=metres.item(first)
            )
            return sensor, replace(treatment, rows=(first, stop))
    elif isinstance(sensor, Raster) and sensor.fan and sensor.metres_per_pixel:
        metres = polar_coordinates(sensor.fan, sensor.shape)[0] * sensor.metres_per_pixel
        if (valid := sensor.valid & (metres >= near) & (metres <= far)).any():
            return sensor.masked(valid), treatment
        metres = metres[sensor.valid]
    else:
        raise InputError(
            f"{frames.source_of(index)}: --range needs the apex and the scale of a sonar's fan. "
            "Give them in a --sensor file, or use --crop."
        )
    raise InputError(
        f"{frames.source_of(index)}: --range leaves nothing of frames that reach from "
        f"{metres.min():.2f} to {metres.max():.2f} m. Widen it, or leave them out with --frames."
    )


def _at_altitude(frames: Frames, altitude: float) -> Frames:
    reach = max(sensor.reach for sensor in frames.sensors)
    if altitude >= reach:
        raise InputError(
            f"{frames.source_of(0)}: at --altitude {altitude:g} the surface lies beyond the "
            f"sonar's reach of {reach:.2f} m. Give the distance from it in metres."
        )
    return frames.at_altitude(altitude)
