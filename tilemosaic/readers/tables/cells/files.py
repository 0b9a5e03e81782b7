"""Which frames the names in a `file` column stand for."""

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.names import NameIndex
from tilemosaic.readers.tables.quantities import FILE
from tilemosaic.readers.tables.table import Column, Table


def single_pictures(frames: Frames) -> dict[str, int]:
    """The frame number of each source that holds just one frame, by the source's name."""
    table = frames.table
    holds_more = np.bincount(table["source"], table["index"], len(frames.sources)) > 0
    rows = table[~holds_more[table["source"]]]
    return {
        frames.sources[source].name: number
        for source, number in rows[["source", "number"]].tolist()
    }


def picture_numbers(table: Table, frames: Frames) -> np.ndarray:
    """The frame that each row's `file` names, or NaN. Some row must name one."""
    pictures, files = single_pictures(frames), table.columns(FILE)
    if not pictures or not files:
        raise InputError(
            f"{table.name}: it must name pictures, and each frame must be a picture of its own. "
            "For the frames of a recording, use a table with a frame column."
        )
    numbers = table.read(FILE, lambda column: frame_numbers(column, pictures))
    if np.isnan(numbers).all():
        raise files[0].error(
            (files[0].cells != "").argmax(),
            f"is none of the pictures, such as {next(iter(pictures))}, and nor is any other "
            "row. Correct the names, or remove the column to match by frame or time.",
        )
    return numbers


def frame_numbers(column: Column, pictures: dict[str, int]) -> np.ndarray:
    """The frame that each row names, or NaN."""
    names, frames = NameIndex(pictures), list(pictures.values())
    numbers, likeness = np.full(len(column.cells), np.nan), np.zeros(len(column.cells), int)
    for row, cell in enumerate(column.cells.tolist()):
        (folders, extension, _), found = names.best(cell)
        if len(found) > 1:
            raise column.error(row, "could be several of the pictures. Write its folder too.")
        if found:
            numbers[row], likeness[row] = frames[found[0]], 2 * folders + extension
    # With line1/a.png and line2/a.png in the table, only one is about the input line2/a.png.
    frame = np.unique(numbers, return_inverse=True)[1]
    best = np.zeros(len(numbers), int)
    np.maximum.at(best, frame, likeness)
    return np.where(likeness < best[frame], np.nan, numbers)
