"""Time zones, as a column's name or a column of their own gives them."""

import re

import numpy as np

from tilemosaic.readers.tables.quantities import TIME_ZONE, ZONE_HOURS
from tilemosaic.readers.tables.table import Column

_OFFSET = r"(?P<sign>[-+\N{MINUS SIGN}]?) ?(?P<hours>\d\d?(?:[.,]\d+)?):?(?P<minutes>\d\d)?"
_IN_CELL = re.compile(rf"(?:utc|gmt)? ?{_OFFSET}(?::00)? ?h?")
_IN_NAME = re.compile(r"(?:utc|gmt|\()[ _]?(?=[-+\N{MINUS SIGN}])" + _OFFSET)
_FURTHEST = 14 * 3600


def in_utc(column: Column, local: np.ndarray) -> np.ndarray:
    """Seconds on a column's clock, less the offset that its name or a time zone column gives."""
    name = column.name.casefold()
    if match := _IN_NAME.search(name):
        return local - _seconds(match)
    words = re.findall("[a-z]+", name)
    if named := [ZONE_HOURS[word] for word in words if word in ZONE_HOURS]:
        return local - 3600 * named[0]
    if not column.table.columns(TIME_ZONE):
        return local
    return local - column.table.read(TIME_ZONE, lambda zones: _offsets(zones, local))


def _seconds(offset: re.Match[str]) -> float:
    size = 3600 * float(offset["hours"].replace(",", ".")) + 60 * int(offset["minutes"] or 0)
    return size if offset["sign"] in "+" else -size


def _offsets(zones: Column, local: np.ndarray) -> np.ndarray:
    """Seconds ahead of UTC. An empty cell repeats the one above it, or else the first."""
    filled = zones.cells != ""
    above = np.maximum.accumulate(np.where(filled, np.arange(len(local)), filled.argmax()))
    cells, offsets = zones.cells[above], np.zeros(len(local))
    for zone in dict.fromkeys(cells.tolist()):
        rows = cells == zone
        offsets[rows] = _offset(zone, TIME_ZONE.units.get(zones.unit, 3600), local[rows])
    zones.refuse(
        ~(abs(offsets) <= _FURTHEST) & np.isfinite(local),
        "is no time zone, or leaves this row's time in doubt. Write the offset from UTC, such as "
        "+02:00.",
    )
    return offsets


def _offset(zone: str, unit: float, local: np.ndarray) -> np.ndarray | float:
    if zone.casefold() in ZONE_HOURS:
        return 3600 * ZONE_HOURS[zone.casefold()]
    if unit != 3600 and re.fullmatch(r"[-+]?\d+(\.0*)?", zone):
        return unit * float(zone)
    if re.fullmatch(r"[-+]?\d{3}", zone):
        return np.nan  # minutes, or hours and minutes
    if match := _IN_CELL.fullmatch(zone.casefold()):
        return _seconds(match)
    if not re.fullmatch(r"\w+(/[-+\w]+)+", zone):
        return np.nan
    import pandas as pd

    try:
        clock = pd.DatetimeIndex(pd.to_datetime(np.floor(local), unit="s"))
        instants = clock.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    except (KeyError, ValueError, OSError):
        return np.nan
    return (clock - instants.tz_convert(None)).total_seconds().to_numpy()
