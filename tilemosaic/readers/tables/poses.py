"""Tables of exact poses: a matrix, or a position and a heading, for each frame."""

from functools import partial

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import jacobian, similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.tables.cells.altitudes import sonar_reach
from tilemosaic.readers.tables.cells.angles import angles, heading_unit
from tilemosaic.readers.tables.cells.files import frame_numbers, single_pictures
from tilemosaic.readers.tables.cells.numbers import counts, numbers
from tilemosaic.readers.tables.quantities import (
    EASTING,
    FILE,
    FRAME,
    HEADING,
    MATRIX,
    NORTHING,
    PLANE_ALTITUDE,
    SEGMENT,
)
from tilemosaic.readers.tables.table import Table, read_table
from tilemosaic.readers.tables.text import Tabular, open_text

_HEADER = "frame,m00,m01,m02,m10,m11,m12"
_PLACE = EASTING, NORTHING, HEADING
_QUANTITIES = FRAME, FILE, PLANE_ALTITUDE, SEGMENT, *MATRIX, *_PLACE
_FLATTEST = 1e-6  # the least ratio of a pose's two scales


def read_poses(source: Tabular, frames: Frames) -> Poses:
    """A pose for each of `frames`; one with no row, or with an empty cell, is unplaced.

    Rows for frames that were not selected are passed over; for ones that do not exist, refused.
    """
    with open_text(source) as text:
        table = read_table(text, _QUANTITIES, example=_HEADER)
    by_heading = all(map(table.columns, _PLACE)) and not any(map(table.columns, MATRIX))
    matrices = _vehicle_poses(table) if by_heading else _matrices(table)
    altitude, segment = table.read(PLANE_ALTITUDE, numbers), table.read(SEGMENT, counts)
    positions = _positions(table, frames, np.isfinite(matrices).all(axis=(1, 2)))
    rows = _one_row_each(table, positions, np.column_stack([matrices.reshape(-1, 9), altitude]))
    if not rows.size:
        raise InputError(
            f"{table.name}: no row gives a whole matrix for any of the {len(frames)} frames. "
            "Check that the table belongs to these inputs."
        )
    placed = positions[rows]
    _check_altitudes(table, rows, altitude[rows], sonar_reach(frames)[placed])
    if by_heading:
        to_vehicle = np.array([_to_vehicle(table, sensor) for sensor in frames.sensors])
        matrices[rows] = matrices[rows] @ to_vehicle[frames.table["sensor"][placed]]
    matrices, metric = _checked(table, rows, matrices[rows], frames, placed)

    def for_all_frames(values: np.ndarray, missing: float) -> np.ndarray:
        spread = np.full((len(frames), *values.shape[1:]), missing)
        spread[placed] = values
        return spread

    return Poses.of(
        for_all_frames(matrices, np.nan),
        metric=metric,
        altitude=for_all_frames(altitude[rows], np.nan),
        segment=for_all_frames(_largest_first(segment[rows]), -1),
    )


def _matrices(table: Table) -> np.ndarray:
    absent = [entry.name for entry in MATRIX if not table.columns(entry)]
    if absent not in ([], ["m22"], ["m20", "m21", "m22"]):
        lacking = [name for name in absent if name < "m20"] or absent
        remedy = (
            f"A pose table has {_HEADER}, and may add m20,m21,m22; or it has frame,x,y,heading. "
            "A GPS log goes to --nav."
        )
        raise table.lacks(", ".join(lacking), remedy)
    matrices = np.tile(np.eye(3).ravel(), (len(table), 1))
    for place, entry in enumerate(MATRIX):
        if entry.name not in absent:
            matrices[:, place] = table.read(entry, numbers)
    return matrices.reshape(-1, 3, 3)


def _vehicle_poses(table: Table) -> np.ndarray:
    """From metres to starboard and forward, to metres east and north."""
    x, y = (table.read(axis, numbers) for axis in (EASTING, NORTHING))
    unit = heading_unit(table, np.column_stack([x, y]), np.arange(len(table)))
    return similarity(x, y, -np.radians(table.read(HEADING, partial(angles, unit=unit))))


def _to_vehicle(table: Table, sensor: Sensor) -> np.ndarray:
    """From a frame's plane to metres to starboard and forward of the point under its sensor."""
    if not sensor.metres_per_unit:
        raise InputError(
            f"{table.name}: x, y and heading cannot place pictures of an unknown scale. Give "
            "metres_per_pixel in a --sensor file, or write matrices, or use the table with --nav."
        )
    x, y = sensor.forward
    starboard = (y, -x) if sensor.y_up else (-y, x)
    axes = np.array([(*starboard, 0), (x, y, 0), (0, 0, 1)])
    return similarity(zoom=sensor.metres_per_unit) @ axes @ similarity(*np.negative(sensor.nadir))


def _positions(table: Table, frames: Frames, whole: np.ndarray) -> np.ndarray:
    """The position in `frames` that each row with a `whole` matrix places; -1 for other rows."""
    total = max(frames.total, len(frames))
    if columns := table.columns(FRAME):
        keys = table.read(FRAME, counts)
        may_exist = (keys >= 0) & (keys < total)
        remedy = f"They are numbered from 0 to {total - 1}, across all inputs in order."
    elif columns := table.columns(FILE):
        pictures = single_pictures(frames)
        keys = table.read(FILE, lambda column: frame_numbers(column, pictures))
        may_exist = (columns[0].cells != "") & (len(frames) < total)
        remedy = "Add that picture or remove the row; frames of a recording need a frame column."
    else:
        raise table.lacks("the frame or the file", f"A pose table has {_HEADER}.")
    known = frames.table["number"]
    order = np.argsort(known)
    positions = order[np.searchsorted(known, keys, sorter=order) % len(known)]
    found = known[positions] == keys
    columns[0].refuse(whole & ~found & ~may_exist, f"is none of the frames. {remedy}")
    return np.where(whole & found, positions, -1)


def _one_row_each(table: Table, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The first row for each placed frame. Further ones must say the same."""
    rows = np.flatnonzero(positions >= 0)
    _, first, group = np.unique(positions[rows], return_index=True, return_inverse=True)
    earlier = rows[first][group]
    again, earlier = rows[rows != earlier], earlier[rows != earlier]
    same = np.isclose(values[again], values[earlier], rtol=1e-12, equal_nan=True).all(axis=1)
    if not same.all():
        line = table.lines[earlier[same.argmin()]]
        complaint = f"this frame has another pose on line {line}. Remove one of the two."
        raise table.error(again[same.argmin()], complaint)
    return np.sort(rows[first])


def _check_altitudes(
    table: Table, rows: np.ndarray, altitude: np.ndarray, reach: np.ndarray
) -> None:
    wrong = (altitude < 0) | (altitude >= reach)
    if wrong.any():
        raise table.error(
            rows[wrong.argmax()],
            f"an altitude of {altitude[wrong.argmax()]:g} m is negative or beyond the sensor's "
            "range. Give the distance from the imaged surface, or leave it empty.",
        )


def _checked(
    table: Table, rows: np.ndarray, matrices: np.ndarray, frames: Frames, placed: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The matrices at their usual scale, and whether they all make a map with y up."""

    def refuse(wrong: np.ndarray, complaint: str) -> None:
        if wrong.any():
            raise table.error(rows[wrong.argmax()], complaint)

    sensors = frames.table["sensor"][placed]
    outlines = [sensor.outline for sensor in frames.sensors]
    middle = np.array([(o.max(axis=0) + o.min(axis=0)) / 2 for o in outlines])[sensors]
    half = np.array([np.ptp(outline, axis=0) / 2 for outline in outlines])[sensors]
    with np.errstate(all="ignore"):
        depth = (matrices[:, 2, :2] * middle).sum(axis=1) + matrices[:, 2, 2]
        refuse(
            ~(abs(depth) > (abs(matrices[:, 2, :2]) * half).sum(axis=1)),
            "the pose sends part of the frame beyond the horizon. Check m20, m21 and m22.",
        )
        last = abs(matrices[:, 2, 2])
        matrices = matrices / (np.sign(depth) * np.where(last > 0, last, 1))[:, None, None]
        (a, b), (c, d) = jacobian(matrices, middle[:, None])[:, 0].transpose(1, 2, 0)
        area = a * d - b * c
        refuse(
            ~(abs(area) > _FLATTEST * (a * a + b * b + c * c + d * d)),
            "the matrix is singular. Correct it, or empty its cells to leave the frame out.",
        )
    y_up = np.array([sensor.y_up for sensor in frames.sensors])[sensors] ^ (area < 0)
    metric = bool(y_up.mean() > 0.5)
    refuse(
        y_up != metric,
        f"this pose mirrors its frame against that of line {table.lines[rows[y_up == metric][0]]}. "
        "Check the signs of m00, m01, m10 and m11.",
    )
    return matrices, metric


def _largest_first(segment: np.ndarray) -> np.ndarray:
    _, group, sizes = np.unique(segment, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-sizes, kind="stable"))[group]
