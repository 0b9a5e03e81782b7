"""The fixes of a part's frames, from its log or their headers, on the frames' own clock."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import is_date
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import Fixes, fixes_for
from tilemosaic.registration.navigation.time_zones import best_offset, possible_offsets, zone_name

LOCAL_CLOCKS = {"ARIS", "DIDSON"}  # formats that record the computer's local time, with no zone


def fixes_of(
    part: Part, settings: Settings, earlier: Poses | None, motion: Callable[[], Poses]
) -> Fixes | None:
    """`motion` gives poses for the part's frames. It is called only if a time zone is in doubt."""
    frames, log = part.frames, part.log
    if earlier and not earlier.georeferenced.any():
        if log:
            raise InputError(
                f"{log.name}: the mosaic was made without navigation, so its map cannot take "
                "a log. Leave out --nav, or make the mosaic anew from all inputs with one log."
            )
        return None
    if (
        earlier
        and not log
        and np.isnan(frames.table["latitude" if earlier.crs else "easting"]).all()
    ):
        return None

    def at(offset: float | None) -> Fixes | None:
        crs = earlier.crs if earlier else settings.crs
        return fixes_for(frames.table, log, crs=crs, nav_offset=offset, mounting=frames.mounting)

    offsets = _zones_in_doubt(part)
    if log is None or offsets in ([], [0]):
        return at(part.entry.nav_offset)
    candidates = {offset: fixes for offset in offsets if (fixes := at(offset))}
    poses = motion()
    largest = np.flatnonzero(
        poses.segment == np.bincount(poses.segment + 1, minlength=2)[1:].argmax()
    )
    extrinsics = Extrinsics.of(frames.sensors, frames.table["sensor"])
    track, zoom = extrinsics.track(poses)[0][largest], not poses.metric
    offset = best_offset(candidates, largest, track, zoom=zoom, name=log.name)
    note = (
        f"The pictures' motion shows that the sonar's clock ran on {zone_name(offset)}. "
        f"--nav-offset {offset:.0f} saves finding that out."
    )
    return replace(candidates[offset], notes=(note, *candidates[offset].notes))


def _zones_in_doubt(part: Part) -> list[float]:
    log, recorded = part.log, part.frames.table["time"]
    if log is None or log.time is None or part.entry.nav_offset is not None:
        return []
    local = LOCAL_CLOCKS.intersection(part.frames.formats) and is_date(recorded).all()
    if not local or not np.isfinite(log.position).any():
        return []
    return possible_offsets(recorded, log.time[np.isfinite(log.position).all(axis=1)])
