"""Telling a distance from the imaged surface from a GPS altitude."""

import numpy as np

from tilemosaic.readers.frames import Frames
from tilemosaic.readers.tables.cells.numbers import numbers
from tilemosaic.readers.tables.quantities import ALTITUDE, squeezed
from tilemosaic.readers.tables.table import Column, Table


def sonar_reach(frames: Frames) -> np.ndarray:
    """The slant range, in metres, at which each frame ends; infinite for pictures."""
    return np.array([sensor.reach for sensor in frames.sensors])[frames.table["sensor"]]


def logged_altitudes(table: Table, frames: Frames, *, geographic: bool) -> np.ndarray:
    """Metres above the surface; NaN where an altimeter had lost it."""
    camera_with_gps = geographic and not any(sensor.acoustic for sensor in frames.sensors)
    has_width = any(squeezed(name).removeprefix("image") == "width" for name in table.header)

    def is_something_else(column: Column) -> bool:
        name = squeezed(column.name).removesuffix(column.unit)
        return (name == "alt" and camera_with_gps) or (name == "height" and has_width)

    def above_surface(column: Column) -> np.ndarray:
        values, reach = numbers(column), sonar_reach(frames).max(initial=0)
        too_far = values >= reach
        if too_far.sum() > np.isfinite(values).sum() / 2:
            raise column.error(
                too_far.argmax(),
                f"is beyond the sonar's range of {reach:.1f} m, so it is no distance from the "
                "imaged surface. If it is a GPS altitude, name the column gps_altitude.",
            )
        return np.where((values > 0) & ~too_far, values, np.nan)

    while others := list(filter(is_something_else, table.columns(ALTITUDE))):
        table = table.without(*others)
    return table.read(ALTITUDE, above_surface)
