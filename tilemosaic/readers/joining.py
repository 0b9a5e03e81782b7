"""Making one sequence of several recordings, whose frames can be fused together."""

from dataclasses import replace
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Polar
from tilemosaic.readers.frames import Frames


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
    return _at_one_gamma(
        replace(frames, sensors=sensors, treatments=treatments, table=table, notes=notes)
    )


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
