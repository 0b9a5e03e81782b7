"""Navigation logs: tables, NMEA and GPX."""

import re
from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Literal

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Navigation
from tilemosaic.readers.files import find
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.ros import bags
from tilemosaic.readers.ros.navigation import read_log
from tilemosaic.readers.tables import quantities as q
from tilemosaic.readers.tables.cells.altitudes import logged_altitudes
from tilemosaic.readers.tables.cells.angles import angles, heading_unit
from tilemosaic.readers.tables.cells.coordinates import GEOGRAPHIC_COLUMNS, degrees, is_geographic
from tilemosaic.readers.tables.cells.files import picture_numbers, single_pictures
from tilemosaic.readers.tables.cells.numbers import counts, numbers
from tilemosaic.readers.tables.cells.times import times
from tilemosaic.readers.tables.log import METRES_PER_DEGREE, Log
from tilemosaic.readers.tables.odm import is_odm, read_geo
from tilemosaic.readers.tables.table import Column, Table, read_table
from tilemosaic.readers.tables.text import Tabular, Text, open_text

_KEYS = q.FILE, q.FRAME, q.TIME, q.DATE, q.TIME_ZONE
_POSITIONS = *GEOGRAPHIC_COLUMNS, q.EASTING, q.NORTHING
_NMEA_SENTENCE = re.compile(r"\$[A-Z]{2}(GGA|RMC|GLL|GNS|HDT|THS|HDG|GSV|VTG|ZDA),")


def read_navigation(source: Tabular, frames: Frames) -> Navigation:
    """The fixes in a table, an NMEA log, a GPX file, ODM's geo.txt or a ROS bag.

    The content tells which it is. `frames` turns file names into frame numbers, and dates a log
    that has only times of day.
    """
    if isinstance(source, str | PathLike) and bags.recognises(file := find(source)):
        return read_log(file)
    with open_text(source) as text:
        if any("<gpx" in line for line in text.head):
            from tilemosaic.readers.tables.gpx import read_gpx

            return read_gpx(text).merged()
        if any(map(_NMEA_SENTENCE.search, text.head)):
            from tilemosaic.readers.tables.nmea import read_nmea

            return read_nmea(text, frames.table["time"]).merged()
        return (read_geo if is_odm(text) else _read_table)(text, frames).merged()


def _read_table(text: Text, frames: Frames) -> Log:
    quantities = *_KEYS, *_POSITIONS, q.HEADING, q.ALTITUDE, q.PITCH, q.ROLL, q.DEPTH
    table = read_table(text, quantities, example="time,latitude,longitude,heading")
    position, geographic = _positions(table)
    keyed_by, key = _keys(table, frames)
    unit = heading_unit(table, _metres(position) if geographic else position, key)
    guessed = [each.name for each in table.columns(q.HEADING) if unit == "rad" and not each.unit]
    notes = [f"{table.name}: {name!r} was read as radians, to fit the track." for name in guessed]
    in_degrees = partial(angles, unit=unit)

    def optional(quantity: q.Quantity, parse: Callable[[Column], np.ndarray]) -> np.ndarray | float:
        """A map can do without it, so a fault in it does not stop the run."""
        try:
            return table.read(quantity, parse)
        except InputError as error:
            notes.append(f"The {quantity.name} was not used. {error}")
            return np.nan

    return Log(
        name=table.name,
        keyed_by=keyed_by,
        key=key,
        position=position,
        geographic=geographic,
        heading=table.read(q.HEADING, in_degrees),
        altitude=logged_altitudes(table, frames, geographic=geographic),
        pitch=optional(q.PITCH, in_degrees),
        roll=optional(q.ROLL, in_degrees),
        depth=optional(q.DEPTH, numbers),
        notes=tuple(notes),
        places=table.lines,
    )


def _metres(degrees: np.ndarray) -> np.ndarray:
    """East and north of the first fix, well enough to tell a course."""
    fixes = np.where(degrees.any(axis=1, keepdims=True), degrees, np.nan)
    first = fixes[np.isfinite(fixes).all(axis=1).argmax()]
    offsets = (fixes - first + 180) % 360 - 180
    return offsets * METRES_PER_DEGREE * (np.cos(np.radians(first[1])), 1)


def _keys(table: Table, frames: Frames) -> tuple[Literal["time", "frame"], np.ndarray]:
    if table.columns(q.FILE) and single_pictures(frames):
        return "frame", picture_numbers(table, frames)
    if columns := table.columns(q.FRAME):
        key = table.read(q.FRAME, counts)
        columns[0].refuse(key < 0, "is negative. Frames are numbered from 0.")
        return "frame", key
    for quantity in q.TIME, q.DATE:
        if table.columns(quantity):
            return "time", table.read(quantity, lambda column: times(column, frames.table["time"]))
    raise table.lacks(
        "the time, the frame or the file",
        "Name one so; a file column serves only when each frame is a picture of its own.",
    )


def _positions(table: Table) -> tuple[np.ndarray, bool]:
    """Positions as (rows, 2), and whether they are longitude and latitude."""
    if is_geographic(table):
        return degrees(table), True
    if not (table.columns(q.EASTING) and table.columns(q.NORTHING)):
        remedy = "Name them so; a table of matrices goes to --poses."
        raise table.lacks("latitude and longitude, or easting and northing", remedy)
    position = np.column_stack([table.read(axis, numbers) for axis in (q.EASTING, q.NORTHING)])
    east, north = table.columns(q.EASTING)[0], table.columns(q.NORTHING)[0]
    if q.squeezed(east.name) == "x" and _could_be_degrees(position):
        raise InputError(
            f"{table.name}: {east.name!r} and {north.name!r} could be degrees or metres. "
            "Name them longitude and latitude, or easting and northing."
        )
    return position, False


def _could_be_degrees(position: np.ndarray) -> bool:
    """Whether the track would be on the globe in degrees, and a mere speck in metres."""
    known = position[np.isfinite(position).all(axis=1) & position.any(axis=1)]
    return bool(
        known.size and (abs(known) <= (180, 90)).all() and np.ptp(known, axis=0).max() < 0.3
    )
