"""Which frames the names in a `file` column stand for."""

import re
import unicodedata
from collections import defaultdict
from itertools import takewhile

import numpy as np

from tilemosaic.readers.frames import Frames
from tilemosaic.readers.tables.table import Column


def single_pictures(frames: Frames) -> dict[str, int]:
    """The frame number of each source that holds just one frame, by the source's name."""
    table = frames.table
    holds_more = np.bincount(table["source"], table["index"], len(frames.sources)) > 0
    rows = table[~holds_more[table["source"]]]
    return {
        frames.sources[source].name: number
        for source, number in rows[["source", "number"]].tolist()
    }


def frame_numbers(column: Column, pictures: dict[str, int]) -> np.ndarray:
    """The frame that each row names, or NaN.

    Folders, letter case and the extension count only where they tell two files apart.
    """
    by_stem = defaultdict(list)
    for name, number in pictures.items():
        path = _parts(name)
        by_stem[_stem(path[0])].append((path, number))
    numbers = np.full(len(column.cells), np.nan)
    claims: dict[float, tuple] = {}  # the best likeness of any row to each frame
    likeness: list[tuple] = [()] * len(numbers)
    for row, cell in enumerate(column.cells.tolist()):
        written = _parts(cell)
        candidates = by_stem.get(written[0].casefold()) or by_stem.get(_stem(written[0]), [])
        ranked = sorted((_likeness(written, path), number) for path, number in candidates)
        if len(ranked) > 1 and ranked[-1][0] == ranked[-2][0]:
            raise column.error(row, "could be several of the pictures. Write its folder too.")
        if ranked:
            likeness[row], numbers[row] = ranked[-1]
            claims[numbers[row]] = max(claims.get(numbers[row], ()), likeness[row])
    # With line1/a.png and line2/a.png in the table, only one is about the input line2/a.png.
    outdone = [likeness[row][:1] < claims.get(number, ())[:1] for row, number in enumerate(numbers)]
    return np.where(outdone, np.nan, numbers)


def _parts(path: str) -> list[str]:
    """The file's name, then its folders from the innermost."""
    return re.split(r"[/\\]+", unicodedata.normalize("NFC", path))[::-1]


def _stem(name: str) -> str:
    return re.sub(r"\.[a-z]\w{1,3}$", "", name.casefold())


def _likeness(written: list[str], path: list[str]) -> tuple[tuple[int, bool], bool]:
    pairs = zip(written[1:], path[1:], strict=False)
    folders = len(list(takewhile(lambda pair: pair[0].casefold() == pair[1].casefold(), pairs)))
    return (folders, written[0].casefold() == path[0].casefold()), written[0] == path[0]
