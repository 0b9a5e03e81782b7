"""Times in cells, as seconds since 1970. A time is UTC unless the table gives its zone."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from tilemosaic.geometry.navigation import is_date
from tilemosaic.readers.tables.cells.numbers import numbers
from tilemosaic.readers.tables.cells.zones import in_utc
from tilemosaic.readers.tables.quantities import DATE, TIME, ZONE_HOURS
from tilemosaic.readers.tables.table import Column

DAY = 86_400.0
_SPREADSHEET_1970 = 25_569  # days

_STAMP = re.compile(
    r"(?:(?P<date>.*?\d)[T_, ]+)?(?P<hour>\d\d?)(?P<colon>:?)(?P<minute>\d\d)(?P=colon)"
    r"(?P<second>\d\d(?:[.,]\d+)?) *(?P<half>[AP]M)? *(?P<zone>[A-Z]{1,4})? *"
    r"(?:(?P<sign>[-+])(?P<zone_hour>\d\d?):?(?P<zone_minute>\d\d)?)?",
    re.IGNORECASE,
)
_LOOKS_LIKE_TEXT = re.compile(r".*\d(:|[-/T_]\d|\.\d\d?\.\d{4})")
_DATE_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y")


def times(column: Column, recorded: np.ndarray) -> np.ndarray:
    """The times in a column; the frames' `recorded` times supply a date that the table lacks."""
    if _LOOKS_LIKE_TEXT.match(column.cells[(column.cells != "").argmax()][:100]):
        return _written_times(column, recorded)
    return _counted_times(column, recorded)


def on_day_of(recorded: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Times of day that may run past midnight, moved to the day of a recording that has a date."""
    clock, known = clock.copy(), np.isfinite(clock)
    clock[known] = np.unwrap(clock[known], period=DAY)
    dated = recorded[is_date(recorded)]
    if not (dated.size and known.any()):
        return clock
    return clock + DAY * round((np.median(dated) - np.median(clock[known])) / DAY)


def _counted_times(column: Column, recorded: np.ndarray) -> np.ndarray:
    """Seconds or their thousandths, told apart by size, or the days that spreadsheets count."""
    values = numbers(column)
    if not np.isfinite(values).any():
        return values
    typical = np.nanmedian(values)
    if not column.unit and (abs(recorded - (typical - _SPREADSHEET_1970) * DAY) < DAY).any():
        days = (values - _SPREADSHEET_1970) * DAY
        if is_date(np.nanmedian(days)):
            return in_utc(column, days)
    return values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], typical)


def _written_times(column: Column, recorded: np.ndarray) -> np.ndarray:
    count = len(column.cells)
    clock, offset, dates = np.full(count, np.nan), np.full(count, np.nan), [""] * count
    for row, cell in enumerate(column.cells.tolist()):
        if cell:
            try:
                dates[row], clock[row], offset[row] = _split_stamp(cell)
            except ValueError:
                complaint = "is not a time to the second. Write it like 2024-01-31T13:20:51.5Z."
                raise column.error(row, complaint) from None
    if any(dates):
        local = clock + _midnights(column, dates, recorded)
    elif column.quantity is TIME and column.table.columns(DATE):
        local = clock + column.table.read(
            DATE, lambda date: _midnights(date, date.cells.tolist(), recorded)
        )
    else:
        local = on_day_of(recorded, clock)
    column.refuse(np.isnan(local) & np.isfinite(clock), "has no date. Add one.")
    zoned = np.isfinite(offset)
    utc = np.where(zoned, local - offset, in_utc(column, np.where(zoned, np.nan, local)))
    return utc if any(dates) or column.table.columns(DATE) else on_day_of(recorded, utc)


def _split_stamp(cell: str) -> tuple[str, float, float]:
    """The date as it is written, the seconds since midnight, and those ahead of UTC or NaN."""
    match = _STAMP.fullmatch(cell) if len(cell) < 100 else None
    if not match:
        raise ValueError(cell)
    date, hour, _, minute, second, half, zone, sign, zone_hour, zone_minute = match.groups()
    hours, minutes, seconds = int(hour), int(minute), float(second.replace(",", "."))
    if hours > (12 if half else 24) or minutes > 59 or seconds >= 61:
        raise ValueError(cell)
    if half:
        hours = hours % 12 + 12 * (half.upper() == "PM")
    if zone and zone.lower() not in ZONE_HOURS:
        raise ValueError(cell)
    offset = 3600 * ZONE_HOURS[zone.lower()] if zone else np.nan
    if sign:
        offset = int(sign + "1") * (3600 * int(zone_hour) + 60 * int(zone_minute or 0))
    return date or "", 3600 * hours + 60 * minutes + seconds, offset


def _midnights(column: Column, dates: list[str], recorded: np.ndarray) -> np.ndarray:
    """The start of each row's day.

    One order of day and month must fit the whole column, or else the date of the recording.
    """
    written = list(dict.fromkeys(filter(None, dates)))
    readings = [
        {date: _midnight(date, month_first=month_first) for date in written}
        for month_first in (False, True)
    ]
    fitting = [reading for reading in readings if None not in reading.values()]
    if not fitting:
        nearest = min(readings, key=lambda reading: list(reading.values()).count(None))
        wrong = next(date for date in written if nearest[date] is None)
        raise column.error(dates.index(wrong), "has no valid date. Write dates like 2024-01-31.")
    if (dated := recorded[is_date(recorded)]).size:
        midnight = np.median(dated) - DAY / 2
        near = [
            reading
            for reading in fitting
            if (abs(np.array(list(reading.values()), float) - midnight) < 1.5 * DAY).any()
        ]
        fitting = near or fitting
    for date in written:
        if fitting[0][date] != fitting[-1][date]:
            complaint = "is ambiguous: day or month could come first. Write dates like 2024-01-31."
            raise column.error(dates.index(date), complaint)
    return np.array([fitting[0].get(date) for date in dates], float)


def _midnight(date: str, *, month_first: bool) -> float | None:
    date = re.sub(r"[T ]00:00(:00)?$", "", date)  # as spreadsheets pad a date
    order = _MONTH_FIRST if month_first and "." not in date else _DAY_FIRST
    words = " ".join(re.findall(r"[^\W_]+", date))
    for pattern in *order, *_DATE_FORMATS:
        if pattern != "%Y%m%d" or len(words) == 8:  # strptime would also split six digits
            with suppress(ValueError):
                return datetime.strptime(words, pattern).replace(tzinfo=UTC).timestamp()
    return None
