"""Where the rows of a control table mark their points in the frames."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.tables import quantities as q
from tilemosaic.readers.tables.cells.files import picture_numbers
from tilemosaic.readers.tables.cells.numbers import counts, numbers
from tilemosaic.readers.tables.table import Table
from tilemosaic.readers.treatment import Treatment


class Marks(NamedTuple):
    rows: np.ndarray  # of the table
    frame: np.ndarray  # numbers
    pixel: np.ndarray  # (marks, 2): column and row in the frame as it is read
    rest: Table  # without the pixels' columns, since x and y could also be a position


def read_marks(table: Table, frames: Frames) -> Marks:
    """The marks in frames that are in use. They are written in the pixels of the files."""
    columns = [column for axis in q.PIXEL for column in table.columns(axis)]
    if not all(map(table.columns, q.PIXEL)):
        raise table.lacks("the pixel's x and y", "Name them x and y, or pixel_x and pixel_y.")
    pixel = np.column_stack([table.read(axis, numbers) for axis in q.PIXEL])
    number, whole = _frame_numbers(table, frames), np.isfinite(pixel).all(axis=1)
    if (half := np.isfinite(number) & ~whole).any():
        raise table.error(half.argmax(), "this mark lacks its pixel. Give its x and y.")
    used = frames.table[~frames.table["excluded"]]
    rows = np.flatnonzero(np.isin(number, used["number"]))
    if not rows.size:
        raise InputError(
            f"{table.name}: it marks none of the {len(used)} frames in use. Check that it belongs "
            "to these inputs, and check --frames and --exclude."
        )
    sensors = dict(used[["number", "sensor"]].tolist())
    for row in rows:
        kind = sensors[int(number[row])]
        sensor, treatment = frames.sensors[kind], frames.treatments[kind]
        shape = _stored_shape(frames, int(number[row]), sensor.shape, treatment)
        if (pixel[row] < -1).any() or (pixel[row] > shape[::-1]).any():
            raise table.error(
                row,
                f"the mark lies outside its frame of {shape[1]} x {shape[0]} pixels. "
                "If the pictures were resized, scale the marks too.",
            )
        pixel[row] = _as_read(pixel[row], treatment, shape)
    return Marks(rows, number[rows].astype(int), pixel[rows], table.without(*columns))


def _frame_numbers(table: Table, frames: Frames) -> np.ndarray:
    columns, total = table.columns(q.FRAME), max(frames.total, len(frames))
    if table.columns(q.FILE) and not (columns and frames.table["index"].any()):
        return picture_numbers(table, frames)
    if not columns:
        raise table.lacks("the frame or the file", "Each mark needs one.")
    number = table.read(q.FRAME, counts)
    remedy = f"They are numbered from 0 to {total - 1}, across all inputs in order."
    columns[0].refuse((number < 0) | (number >= total), f"is none of the frames. {remedy}")
    return number


def _stored_shape(
    frames: Frames, number: int, shape: tuple[int, int], treatment: Treatment
) -> tuple[int, int]:
    """Of a frame in its file, from its `shape` as it is read."""
    if treatment.rows:  # only the samples tell how many rows were cut
        row = frames.table[frames.table["number"] == number][0]
        with suppress(DamagedFrameError):
            return frames.sources[row["source"]].read(int(row["index"])).shape[:2]
    return shape[::-1] if treatment.transpose else shape


def _as_read(pixel: np.ndarray, treatment: Treatment, shape: tuple[int, int]) -> np.ndarray:
    """Where a pixel of the file lies after `treatment`, if the file's frames have `shape`."""
    if lens := treatment.lens:
        x, y = lens.centre or ((shape[1] - 1) / 2, (shape[0] - 1) / 2)
        camera = np.array([[lens.focal_length, 0, x], [0, lens.focal_length, y], [0, 0, 1]])
        pixel = cv2.undistortPoints(pixel[None], camera, np.array(lens.coefficients), P=camera)
    column, row = pixel.ravel()[:: -1 if treatment.transpose else 1]
    shape = shape[::-1] if treatment.transpose else shape
    if treatment.flip_rows:
        row = shape[0] - 1 - row
    if treatment.mirror:
        column = shape[1] - 1 - column
    return np.array([column, row - (treatment.rows or (0,))[0]])
