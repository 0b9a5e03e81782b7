"""Ground control: surveyed points, their marks in the frames, and scale bars."""

import re
from contextlib import suppress

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Control
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.tables import quantities as q
from tilemosaic.readers.tables.cells.coordinates import GEOGRAPHIC_COLUMNS, degrees, is_geographic
from tilemosaic.readers.tables.cells.numbers import numbers
from tilemosaic.readers.tables.marks import read_marks
from tilemosaic.readers.tables.odm import is_odm, named_system, read_gcp_list
from tilemosaic.readers.tables.systems import GEOGRAPHIC, metres_per_unit, transformed
from tilemosaic.readers.tables.table import Column, Table, read_table
from tilemosaic.readers.tables.text import Tabular, open_text
from tilemosaic.registration.navigation.crs import on_map

_HEADER = "name,file,x,y,easting,northing,height"
_GROUND = q.EASTING, q.NORTHING, q.HEIGHT, q.SYSTEM, *GEOGRAPHIC_COLUMNS
_QUANTITIES = q.POINT, q.FILE, q.FRAME, *q.PIXEL, *_GROUND, q.ROLE, q.BAR_END, q.BAR_LENGTH
_CHECK = re.compile(r"check(point)?|chk|cp|validation|true|yes|y|x|10*")
_NO_CHECK = re.compile(r"(ground)?control(point)?|gcp|scale(bar)?|bar|tie|false|no|n|0*")
_SAME_PLACE = 0.002  # metres by which the rows of one point may be rounded apart


def read_control(source: Tabular, frames: Frames, crs: str | None = None) -> Control:
    """The control in a table, or in OpenDroneMap's gcp_list.txt.

    Positions go to `crs`; without one they stay in the file's own system if that is a map in
    metres, and else go to their UTM zone. Marks in frames that are not in use are passed over.
    """
    with open_text(source) as text:
        system, odm = named_system(text), is_odm(text)
        table = read_gcp_list(text) if odm else read_table(text, _QUANTITIES, example=_HEADER)
    rows, frame, pixel, table = read_marks(table, frames)
    position, crs = _positions(table, system, crs)
    if odm and not np.nan_to_num(position[:, 2]).any():
        position[:, 2] = np.nan  # that format demands a height, so zeros stand for none
    length, ends = table.read(q.BAR_LENGTH, numbers), _words(table, q.BAR_END)
    bars = np.flatnonzero(np.isfinite(length) & (ends != ""))
    if (half := (ends != "") & ~(length > 0)).any():
        raise table.error(half.argmax(), "a scale bar needs a length above 0. Give it in metres.")
    names = _names(table, position, np.union1d(rows, bars))
    points = tuple(dict.fromkeys(filter(None, names)))
    index = {name: place for place, name in enumerate(points)}
    point = np.array([index.get(name, -1) for name in names])
    control = Control(
        name=table.name,
        crs=crs,
        points=points,
        position=_one_place_each(table, point, position),
        check=np.isin(np.arange(len(points)), point[_checks(table, names)]),
        mark_point=point[rows],
        mark_frame=frame,
        mark_pixel=pixel,
        bar_points=np.array([(point[k], index.get(ends[k], -1)) for k in bars], int).reshape(-1, 2),
        bar_length=length[bars],
    )
    _check_use(table, control, rows, bars)
    return control


def _words(table: Table, quantity: q.Quantity) -> np.ndarray:
    columns = table.columns(quantity)
    return columns[0].cells if columns else np.full(len(table), "")


def _positions(table: Table, system: str | None, crs: str | None) -> tuple[np.ndarray, str | None]:
    """Each row's easting, northing and height in metres, and their CRS."""
    height = table.read(q.HEIGHT, numbers)
    if len(systems := set(_words(table, q.SYSTEM).tolist()) - {""}) > 1:
        raise InputError(f"{table.name}: it names several coordinate systems. Convert to one.")
    system = re.sub(r"^(\d+)(\.0)?$", r"EPSG:\1", systems.pop()) if systems else system
    if is_geographic(table) and not (
        table.columns(q.EASTING) and table.columns(q.NORTHING) and (system or crs)
    ):
        position, system = degrees(table), GEOGRAPHIC
    else:
        position = np.column_stack([table.read(axis, numbers) for axis in (q.EASTING, q.NORTHING)])
    known = np.isfinite(position).all(axis=1)
    if (half := np.isfinite(position).any(axis=1) & ~known).any():
        raise table.error(half.argmax(), "only half of a position is given. Complete or empty it.")
    if not known.any():
        crs = None
    elif system is None:
        crs = on_map(position[known], geographic=False, crs=crs, name=table.name)[2]
    else:
        globe = transformed(table, position, system, GEOGRAPHIC)[known]
        with suppress(InputError):  # it is in degrees or feet, or not true to scale
            crs = crs or on_map(globe, geographic=True, crs=system, name=table.name)[2]
        crs = on_map(globe, geographic=True, crs=crs, name=table.name)[2]
        position = transformed(table, position, system, crs or system)
        if not any(column.unit for column in table.columns(q.HEIGHT)):
            height *= metres_per_unit(system)
    return np.column_stack([position, height]), crs


def _names(table: Table, position: np.ndarray, needed: np.ndarray) -> list[str]:
    """Each row's point. Rows without a name are one point if they give one position."""
    names: list[str] = _words(table, q.POINT).tolist()
    places = [tuple(place) for place in position[:, :2].tolist()]
    by_place = {place: name for place, name in zip(places, names, strict=True) if name}
    for row in np.flatnonzero(np.isfinite(position[:, 0])):
        names[row] = names[row] or by_place.setdefault(places[row], f"line {table.lines[row]}")
    if nameless := [row for row in needed.astype(int) if not names[row]]:
        raise table.error(nameless[0], f"it names no point. Control has the columns {_HEADER}.")
    return names


def _one_place_each(table: Table, point: np.ndarray, position: np.ndarray) -> np.ndarray:
    places = np.full((point.max() + 1, 3), np.nan)
    for row in np.flatnonzero(point >= 0):
        earlier = places[point[row]]
        if (abs(position[row] - earlier) > _SAME_PLACE).any():
            complaint = "this point has another position further up. Correct one, or rename it."
            raise table.error(row, complaint)
        places[point[row]] = np.where(np.isnan(earlier), position[row], earlier)
    return places


def _checks(table: Table, names: list[str]) -> np.ndarray:
    """Which rows call their point a check point, by its name or in a column."""

    def flags(column: Column) -> np.ndarray:
        words = list(map(q.squeezed, column.cells.tolist()))
        check = np.array([bool(_CHECK.fullmatch(word)) for word in words])
        if column.name.casefold() not in ("type", "kind"):  # those may describe the target instead
            unknown = np.array([not _NO_CHECK.fullmatch(word) for word in words]) & ~check
            column.refuse(
                unknown, "is neither check nor control. Write one of those, or yes or no."
            )
            return check
        return check & (np.strings.str_len(column.cells) > 1)

    by_name = np.array([name.upper().startswith("CHK-") for name in names])
    return by_name | (table.read(q.ROLE, flags) == 1)


def _check_use(table: Table, control: Control, rows: np.ndarray, bars: np.ndarray) -> None:
    ends = control.bar_points
    if (wrong := (ends[:, 1] < 0) | (ends[:, 0] == ends[:, 1])).any():
        complaint = "a scale bar joins two points that are marked. Check the names of its ends."
        raise table.error(bars[wrong.argmax()], complaint)
    useful = np.isfinite(control.position[:, 0]) | np.isin(np.arange(len(control.points)), ends)
    if (idle := ~useful[control.mark_point]).any():
        raise table.error(
            rows[idle.argmax()],
            f"{control.points[control.mark_point[idle.argmax()]]!r} has no position, and is on no "
            "scale bar. Give its easting and northing, or check its name.",
        )
