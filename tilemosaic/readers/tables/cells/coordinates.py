"""Latitudes and longitudes: hemispheres, minutes and seconds, in one cell or in several."""

import re

import numpy as np

from tilemosaic.readers.tables import quantities as q
from tilemosaic.readers.tables.cells.numbers import converted, number, numbers, some_cells
from tilemosaic.readers.tables.table import Column, Table

GEOGRAPHIC_COLUMNS = q.LONGITUDE, q.LATITUDE, q.EAST_WEST, q.NORTH_SOUTH, *q.SIXTIETHS
_PART, _BETWEEN = r"(\d+(?:[.,]\d+)?)", r"(?:deg|[^\w.,+-]|[dº])+"
_FURTHER = rf"(?:{_BETWEEN}{_PART})?"
_COORDINATE = re.compile(rf"([nsew]?) *([-+]?){_PART}{_FURTHER}{_FURTHER}(?:{_BETWEEN})?([nsew]?)")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


def is_geographic(table: Table) -> bool:
    return bool(table.columns(q.LONGITUDE) and table.columns(q.LATITUDE))


def degrees(table: Table) -> np.ndarray:
    """Each row's longitude and latitude (rows, 2), east and north, from -180 to 180."""
    parts = {
        column.position: _sixtieths(column)
        for axis in (q.LONGITUDE, q.LATITUDE)
        for column in table.columns(axis)
    }
    whole = table.without(*(part for found in parts.values() for part in found))
    return np.column_stack(
        [
            whole.read(axis, lambda column: _coordinates(column, parts[column.position]))
            for axis in (q.LONGITUDE, q.LATITUDE)
        ]
    )


def _sixtieths(degrees: Column) -> list[Column]:
    """The columns of minutes and of seconds that go with one of degrees."""
    table, found = degrees.table, list[Column]()
    axis = degrees.quantity.name[:3]
    for quantity in q.SIXTIETHS:
        after = (found or [degrees])[-1].position + 1
        mine = [
            Column(table, position, quantity, "")
            for position in table.cells
            if quantity.reading(name := table.header[position])
            and (
                axis in name.casefold()
                or (position == after and not re.search("la|lo", name.casefold()))
            )
        ]
        if not mine:
            break
        found.append(mine[0])
    return found


def _coordinates(column: Column, sixtieths: list[Column]) -> np.ndarray:
    is_latitude = column.quantity is q.LATITUDE
    letters, limit = ("ns", 90) if is_latitude else ("ew", 360)
    mark = "," if any("," in cell for cell in some_cells(column.cells)) else "."
    values = converted(column, mark, lambda cell: _coordinate(cell, letters, column))
    if "ddmm" in q.squeezed(column.name):
        whole, minutes = np.divmod(abs(values), 100)
        column.refuse(minutes >= 60, "has 60 minutes or more. Write ddmm.mmmm, as its name says.")
        values = np.copysign(whole + minutes / 60, values)
    if (values % 1 > 0).any():
        sixtieths = []  # these degrees are complete, so lat_min is something else
    for place, part in enumerate(sixtieths, 1):
        size = numbers(part)
        part.refuse(abs(size) > 60, "is more than 60, so it is no part of an angle. Correct it.")
        values = np.where(np.signbit(values) | (size < 0), -1, 1) * (
            abs(values) + abs(size) / 60**place
        )
    column.refuse(
        abs(values) > limit,
        f"is not a {column.quantity.name}. Give decimal degrees, or put a space between degrees "
        "and minutes; name columns in metres easting and northing.",
    )
    values = _on_their_side(column, values, letters[1], (sixtieths or [column])[-1].position + 1)
    return np.where(abs(values) > 180, values - 360 * np.sign(values), values)


def _on_their_side(column: Column, values: np.ndarray, letter: str, beside: int) -> np.ndarray:
    """Negative where a column of hemispheres, or else the column's own name, says south or west."""
    table = column.table
    named = [
        side.position for side in table.columns(q.NORTH_SOUTH if letter == "s" else q.EAST_WEST)
    ]
    sides = table.cells.get(named[0] if named else beside)
    if sides is not None and (sides != "").any() and (named or _holds_hemispheres(sides)):
        negative = np.array([side[:1].lower() == letter for side in sides.tolist()])
        contrary = (values < 0) & ~negative & (sides != "")
        column.refuse(contrary, "contradicts its hemisphere. Keep the sign or the letter.")
        return np.where(negative, -abs(values), values)
    if {"s", "w", "south", "west"}.isdisjoint(map(str.lower, _WORD.findall(column.name))):
        return values
    column.refuse(
        (values < 0) & (values > 0).any(),
        "has a sign that others lack, under a name that gives the hemisphere. Give signed degrees "
        f"north and east, and name the column {column.quantity.name}.",
    )
    return -abs(values)


def _holds_hemispheres(cells: np.ndarray) -> bool:
    words = {"n", "s", "e", "w", "north", "south", "east", "west"}
    return {cell.lower() for cell in some_cells(cells)} <= words


def _coordinate(cell: str, letters: str, column: Column) -> float:
    """Degrees, perhaps with minutes and seconds, and a sign or a letter before or after."""
    match = _COORDINATE.fullmatch(cell.lower())
    if not match:
        return number(cell, "," if "," in cell else ".", column)
    before, sign, *written, after = match.groups()
    parts, side = [float(part.replace(",", ".")) for part in written if part], before + after
    if side not in ("", *letters) or (sign == "-" and side == letters[0]):
        raise ValueError(cell)
    if any(part >= 60 for part in parts[1:]) or any(part % 1 for part in parts[:-1]):
        raise ValueError(cell)
    size = sum(part / 60**place for place, part in enumerate(parts))
    size *= column.quantity.units.get(column.unit, 1)
    return -size if sign == "-" or side == letters[1] else size
