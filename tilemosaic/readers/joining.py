"""Making one sequence of several recordings, whose frames can be fused together."""

from dataclasses import replace
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Polar
from tilemosaic.readers.frames import Frames

LONGEST_PAUSE = 60.0  # seconds between two bags, too short for a robot to have been restarted


def join(recordings: list[Frames]) -> Frames:
    """The recordings one after another, with their frames numbered through."""
    tables, earlier, sources, sensors, total = [], 0, 0, 0, 0
    for recording in recordings:
        table = recording.table.copy()
        table["recording"] += earlier
        table["number"] += total
        table["source"] += sources
        table["sensor"] += sensors
        tables.append(table)
        earlier += len(recording.formats)
        sources += len(recording.sources)
        sensors += len(recording.sensors)
        total += recording.total
    joined = {
        field: tuple(item for recording in recordings for item in getattr(recording, field))
        for field in ("sources", "sensors", "notes", "treatments", "formats")
    }
    return replace(recordings[0], table=np.concatenate(tables), total=total, **joined)  # type: ignore[arg-type]


def harmonised(frames: Frames, dtypes: set[np.dtype]) -> Frames:
    """The frames with the same bands and depth, and equal sensors listed once."""
    _refuse_mixtures(frames)
    sensors, treatments, notes = frames.sensors, frames.treatments, frames.notes
    if len({sensor.bands for sensor in sensors}) > 1:
        sensors = tuple(replace(sensor, bands=3) for sensor in sensors)
        treatments = tuple(replace(treatment, bands=3) for treatment in treatments)
        notes += ("Some frames are grey and some in colour; the mosaic is in colour.",)
    if {np.dtype(np.uint8), np.dtype(np.uint16)} <= dtypes:
        treatments = tuple(replace(treatment, widen=True) for treatment in treatments)
        notes += ("Some frames have 8 bits and some 16; the 8-bit ones are multiplied by 257.",)
    distinct: dict[tuple, int] = {}
    pairs = zip(sensors, treatments, strict=True)
    merged = np.array([distinct.setdefault(pair, len(distinct)) for pair in pairs])
    table = frames.table.copy()
    table["sensor"] = merged[table["sensor"]]
    sensors, treatments = zip(*distinct, strict=True)
    frames = replace(frames, sensors=sensors, treatments=treatments, table=table, notes=notes)
    return _from_one_origin(_at_one_gamma(frames))


def _from_one_origin(frames: Frames) -> Frames:
    """Odometry starts anew when a robot does. Keep that of the first recording and its sequels."""
    table, notes, span = frames.table, frames.notes, None
    for recording in np.unique(table["recording"][np.isfinite(table["easting"])]):
        own = table["recording"] == recording
        first, last = table["time"][own].min(), table["time"][own].max()
        span = span or (first, last)
        if span[0] - LONGEST_PAUSE <= last and first <= span[1] + LONGEST_PAUSE:
            span = min(span[0], first), max(span[1], last)
            continue
        for column in "easting", "northing", "heading", "depth":
            table[column][own] = np.nan
        notes += (
            f"{frames.sources[table['source'][own][0]].name}: its odometry is not used, as it may "
            "have another origin than that of the recordings before it.",
        )
    return replace(frames, notes=notes)


def _at_one_gamma(frames: Frames) -> Frames:
    """Oculus recordings at the gamma of the first. A source that can change it has that field."""
    sources: list[Any] = list(frames.sources)
    own = [index for index, source in enumerate(sources) if getattr(source, "gamma", None)]
    if len({sources[index].gamma for index in own}) < 2:
        return frames
    for index in own:
        sources[index] = replace(sources[index], gamma=sources[own[0]].gamma)
    note = "The recordings differ in gamma; all are brought to the first one's."
    return replace(frames, sources=tuple(sources), notes=(*frames.notes, note))


def _refuse_mixtures(frames: Frames) -> None:
    examples: dict[str, int] = {}
    for index, sensor in enumerate(frames.sensors):
        kind = "a sonar's own samples" if isinstance(sensor, Polar) else "pictures"
        bands = f" of {sensor.bands} bands" * (sensor.bands not in (1, 3))
        examples.setdefault(kind + bands + " in decibels" * sensor.decibels, index)
    if len(examples) > 1:
        one, other, *_ = (f"{frames.source_of(at)} holds {kind}" for kind, at in examples.items())
        raise InputError(f"{one}, but {other}. They cannot be fused; make a mosaic of each.")
