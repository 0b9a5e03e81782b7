"""NMEA 0183 logs."""

from contextlib import suppress
from datetime import date

import numpy as np
import pynmea2

from tilemosaic.readers.tables.cells.times import DAY, on_day_of
from tilemosaic.readers.tables.log import Log
from tilemosaic.readers.tables.text import Text

_WANTED = {"GGA", "RMC", "GLL", "GNS", "ZDA", "HDT", "HDG", "HDM", "THS"}
_LINE, _CLOCK, _MIDNIGHT, _LONGITUDE, _LATITUDE, _TRUE, _MAGNETIC = range(7)


class THS(pynmea2.TalkerSentence):
    """True heading and status, which succeeds HDT. Defining it teaches it to pynmea2."""

    fields = ("Heading", "heading"), ("Mode", "mode")


def read_nmea(text: Text, recorded: np.ndarray) -> Log:
    """Valid fixes, each with the first heading after it. Garbled sentences are passed over.

    A log with no RMC or ZDA sentence takes its date from the frames' `recorded` times.
    """
    rows: list[list[float]] = []
    for line, words in enumerate(text.stream, 1):
        sentence = words[words.find("$") :].strip()  # loggers put their own stamp before it
        if sentence[3:6] in _WANTED:
            with suppress(ValueError, TypeError, AttributeError):  # pynmea2's, for a bad field
                _add(rows, line, pynmea2.parse(sentence))
    log = np.reshape(rows, (-1, 7))
    has_true = np.isfinite(log[:, _TRUE]).any()
    return Log(
        name=text.name,
        keyed_by="time",
        key=_times(log[:, _CLOCK], log[:, _MIDNIGHT], recorded),
        position=log[:, [_LONGITUDE, _LATITUDE]],
        geographic=True,
        heading=log[:, _TRUE if has_true else _MAGNETIC],
        places=log[:, _LINE].astype(int),
    )


def _add(rows: list[list[float]], line: int, sentence: pynmea2.TalkerSentence) -> None:
    kind = sentence.sentence_type
    if kind in ("HDT", "THS", "HDG", "HDM"):  # it has no time of its own
        slot = _TRUE if kind in ("HDT", "THS") else _MAGNETIC
        if rows and np.isnan(rows[-1][slot]) and not (kind == "THS" and sentence.mode == "V"):
            rows[-1][slot] = float(sentence.heading)
        return
    stamp = sentence.timestamp
    clock = 3600 * stamp.hour + 60 * stamp.minute + stamp.second + stamp.microsecond / 1e6
    midnight = longitude = latitude = np.nan
    is_fix = kind != "ZDA" and _is_fix(sentence)
    if is_fix:
        longitude, latitude = sentence.longitude, sentence.latitude
    if kind == "ZDA" or (kind == "RMC" and is_fix and sentence.datestamp):
        midnight = (sentence.datestamp - date(1970, 1, 1)).days * DAY
    rows.append([line, clock, midnight, longitude, latitude, np.nan, np.nan])


def _is_fix(sentence: pynmea2.TalkerSentence) -> bool:
    if sentence.sentence_type == "GGA":
        valid = sentence.gps_qual
    elif sentence.sentence_type == "GNS":
        valid = sentence.mode_indicator.strip("N")
    else:
        valid = sentence.status == "A"
    whole = sentence.lat_dir in ("N", "S") and sentence.lon_dir in ("E", "W")
    return bool(valid and whole and abs(sentence.latitude) <= 90 and abs(sentence.longitude) <= 180)


def _times(clock: np.ndarray, midnight: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    """Each row's date is that of the dated row before or after it, whichever is nearer in time."""
    dated = np.flatnonzero(np.isfinite(midnight))
    if not dated.size:
        return on_day_of(recorded, clock)
    rows = np.arange(len(clock))
    sides = dated[(np.searchsorted(dated, rows) - [[0], [1]]).clip(0, len(dated) - 1)]
    days = np.round((clock[sides] - clock) / DAY)
    nearer = abs(clock + DAY * days - clock[sides]).argmin(axis=0)
    return (midnight[sides] + DAY * days)[nearer, rows] + clock
