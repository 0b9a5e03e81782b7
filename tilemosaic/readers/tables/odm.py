"""OpenDroneMap's geo.txt and gcp_list.txt: a line that names a CRS, then rows without a header."""

import re

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.tables import quantities as q
from tilemosaic.readers.tables.cells.files import picture_numbers
from tilemosaic.readers.tables.cells.numbers import numbers
from tilemosaic.readers.tables.log import Log
from tilemosaic.readers.tables.systems import GEOGRAPHIC, transformed
from tilemosaic.readers.tables.table import TEXT, Table, cleaned
from tilemosaic.readers.tables.text import Text

_SYSTEM = re.compile(r"epsg: ?\d+(\+\d+)?|\+(proj|init)=.*|wgs ?84 utm (\d\d?) ?([ns])", re.I)
_NUMBER = re.compile(r"[-+]?\d[\d.,]*(e[-+]?\d+)?", re.I)
_GEO = "file easting northing z yaw pitch roll"
_GCP = "easting northing z pixel_x pixel_y file name"


def named_system(text: Text) -> str | None:
    """The CRS that the first line names, if it does."""
    first = next(filter(_has_content, text.head), "")
    if not (match := _SYSTEM.fullmatch(" ".join(first.strip(' \t,;"').split()))):
        return None
    if match[3]:
        return f"EPSG:{(32600 if match[4].lower() == 'n' else 32700) + int(match[3])}"
    return match[0]


def is_odm(text: Text) -> bool:
    rows = list(filter(_has_content, text.head))[1:2]
    numeric = [cell for row in rows for cell in row.split() if _NUMBER.fullmatch(cell)]
    return bool(named_system(text)) and len(numeric) > 1


def read_gcp_list(text: Text) -> Table:
    return _table(text, _GCP.split(), 6)


def read_geo(text: Text, frames: Frames) -> Log:
    """Its heights are GPS altitudes, so they are not read. Three angles of 0 mean none."""
    table, system = _table(text, _GEO.split(), 3), named_system(text) or GEOGRAPHIC
    position = np.column_stack([table.read(axis, numbers) for axis in (q.EASTING, q.NORTHING)])
    attitude = np.array([table.read(angle, numbers) for angle in (q.HEADING, q.PITCH, q.ROLL)])
    heading, pitch, roll = np.where(np.nan_to_num(attitude).any(axis=0), attitude, np.nan)
    return Log(
        name=text.name,
        keyed_by="frame",
        key=picture_numbers(table, frames),
        position=transformed(table, position, system, GEOGRAPHIC),
        geographic=True,
        heading=heading,
        # ODM's pitch is 0 straight down. Near -90 it was copied from a gimbal, and is ours already.
        pitch=np.where(pitch < -45, pitch, pitch - 90),
        roll=roll,
        places=table.lines,
    )


def _has_content(line: str) -> bool:
    return line.strip(" \t\n,;")[:1] not in ("", "#")


def _table(text: Text, header: list[str], needed: int) -> Table:
    rows, lines = [], []
    for number, line in [pair for pair in enumerate(text.stream, 1) if _has_content(pair[1])][1:]:
        cells = line.strip().split("\t")  # only then may a file's name hold spaces
        cells = cells if len(cells) >= needed else line.split()
        if len(cells) < needed:
            raise InputError(
                f"{text.name}, line {number}: {len(cells)} cells, where {needed} are needed. "
                f"Write {' '.join(header[:needed])}, with spaces or tabs between them."
            )
        rows.append((cells + [""] * len(header))[: len(header)])
        lines.append(number)
    columns = map(cleaned, np.array(rows, TEXT).T)
    return Table(text.name, header, " ", dict(enumerate(columns)), np.array(lines))
