"""Headings, pitch and roll, whose columns often leave it unsaid that they are in radians."""

from dataclasses import replace

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.tables.cells.numbers import numbers
from tilemosaic.readers.tables.quantities import HEADING, squeezed
from tilemosaic.readers.tables.table import Column, Table

_FULL_TURN = 2 * np.pi + 0.02  # as rounded in a log
_LEGS = 8  # parts of the track whose courses are compared with the headings
_LEAST_LEG = 0.5  # metres
_MOST_CRAB = 45.0  # degrees between heading and course


def angles(column: Column, unit: str = "") -> np.ndarray:
    """Degrees. `unit` stands in where neither the column's name nor its cells give one."""
    values = numbers(replace(column, unit=unit) if _lacks_unit(column) else column)
    return np.where(
        np.isin(abs(values), (999, 999.9, 9999)), np.nan, values
    )  # marks for no reading


def heading_unit(table: Table, track: np.ndarray, key: np.ndarray) -> str:
    """The unit of a table's headings, ``deg`` or ``rad``; `InputError` if it could be either.

    `track` is each row's position in metres east and north, and `key` its time or frame.
    """
    if not (columns := table.columns(HEADING)):
        return "deg"
    column = columns[0]
    if not _lacks_unit(column):
        return "rad" if column.unit.startswith("rad") else "deg"
    order = np.argsort(key)[: np.isfinite(key).sum()]
    values, track = angles(column)[order], track[order]
    known = values[np.isfinite(values)]
    if not 0 < abs(known).max(initial=0) <= _FULL_TURN:
        return "deg"
    # A yaw in radians usually runs anticlockwise from east, so knowing its unit would not do.
    if not squeezed(column.name).endswith("yaw"):
        if not (known % 1).any() or abs(known).max() < np.radians(1):
            return "deg"
        if unit := _unit_by_course(values, track) or _unit_by_wrapping(known):
            return unit
    raise InputError(
        f"{table.name}: {column.name!r} could be in degrees or radians. Name it "
        "heading_deg or heading_rad if it runs clockwise from north, or else remove it."
    )


def _lacks_unit(column: Column) -> bool:
    first = column.cells[(column.cells != "").argmax()]
    return not column.unit and "°" not in column.name and first[-1:] in "0123456789.,"


def _unit_by_course(headings: np.ndarray, track: np.ndarray) -> str | None:
    """The unit in which the vehicle faces its way, if it clearly does not in the other."""
    rows = np.flatnonzero(np.isfinite(track).all(axis=1))
    if len(rows) < 2:
        return None
    path = track[rows] @ (1j, 1)  # so that its angles run clockwise from north
    ends = np.unique(np.linspace(0, len(rows) - 1, _LEGS + 1).astype(int))
    legs = np.diff(path[ends])
    if abs(legs).sum() < _LEGS * _LEAST_LEG:
        return None
    crab = {}
    for unit, radians in ("deg", np.radians(headings)), ("rad", headings):
        facing = np.add.reduceat(np.nan_to_num(np.exp(1j * radians)), rows[ends[:-1]])
        crab[unit] = np.average(abs(np.angle(facing * legs.conj(), deg=True)), weights=abs(legs))
    best, other = sorted(crab, key=crab.__getitem__)
    return best if crab[best] < min(_MOST_CRAB, crab[other] / 2) else None


def _unit_by_wrapping(headings: np.ndarray) -> str | None:
    steps = abs(np.diff(headings))
    return "rad" if (steps > 2 * np.pi - 0.3).any() and np.quantile(steps, 0.9) < 0.3 else None
