"""Navigation logs: tables, NMEA and GPX."""

import re
from os import PathLike
from typing import Literal

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Navigation
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.tables import quantities as q
from tilemosaic.readers.tables.altitudes import logged_altitudes
from tilemosaic.readers.tables.files import frame_numbers, single_pictures
from tilemosaic.readers.tables.log import Log
from tilemosaic.readers.tables.numbers import coordinates, counts, numbers
from tilemosaic.readers.tables.table import Column, Table, read_table
from tilemosaic.readers.tables.text import Text, open_text
from tilemosaic.readers.tables.times import times

_KEYS = q.FILE, q.FRAME, q.TIME, q.DATE
_POSITIONS = q.LONGITUDE, q.LATITUDE, q.EAST_WEST, q.NORTH_SOUTH, q.EASTING, q.NORTHING
_NMEA_SENTENCE = re.compile(r"\$[A-Z]{2}(GGA|RMC|GLL|GNS|HDT|HDG|GSV|VTG|ZDA),")


def read_navigation(path: str | PathLike[str], frames: Frames) -> Navigation:
    """The fixes in a table, an NMEA log or a GPX file; the content tells which it is.

    `frames` turns file names into frame numbers, and dates a log that has only times of day.
    """
    with open_text(path) as text:
        if any("<gpx" in line for line in text.head):
            from tilemosaic.readers.tables.gpx import read_gpx

            return read_gpx(text).merged()
        if any(map(_NMEA_SENTENCE.search, text.head)):
            from tilemosaic.readers.tables.nmea import read_nmea

            return read_nmea(text, frames.table["time"]).merged()
        return _read_table(text, frames).merged()


def _read_table(text: Text, frames: Frames) -> Log:
    quantities = *_KEYS, *_POSITIONS, q.HEADING, q.ALTITUDE
    table = read_table(text, quantities, example="time,latitude,longitude,heading")
    position, geographic = _positions(table)
    keyed_by, key = _keys(table, frames)
    return Log(
        name=table.name,
        keyed_by=keyed_by,
        key=key,
        position=position,
        geographic=geographic,
        heading=table.read(q.HEADING, _headings),
        altitude=logged_altitudes(table, frames, geographic=geographic),
        places=table.lines,
    )


def _keys(table: Table, frames: Frames) -> tuple[Literal["time", "frame"], np.ndarray]:
    if (files := table.columns(q.FILE)) and (pictures := single_pictures(frames)):
        key = table.read(q.FILE, lambda column: frame_numbers(column, pictures))
        if np.isnan(key).all():
            raise files[0].error(
                0,
                f"is none of the pictures, such as {next(iter(pictures))}, and nor is any other "
                "row. Correct the names, or remove the column to match by frame or time.",
            )
        return "frame", key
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
    if table.columns(q.LONGITUDE) and table.columns(q.LATITUDE):
        pair = [table.read(axis, coordinates) for axis in (q.LONGITUDE, q.LATITUDE)]
        return np.column_stack(pair), True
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


def _headings(column: Column) -> np.ndarray:
    values = numbers(column)
    values[np.isin(abs(values), (999, 999.9, 9999))] = np.nan  # loggers' marks for no reading
    is_bare_yaw = q.squeezed(column.name).endswith("yaw") and "°" not in column.name
    if is_bare_yaw and 0 < np.nanmax(abs(values), initial=0) <= 2 * np.pi:
        raise InputError(
            f"{column.table.name}: {column.name!r} could be in degrees or radians. Name it "
            "heading_deg or heading_rad if it runs clockwise from north, or else remove it."
        )
    return values
