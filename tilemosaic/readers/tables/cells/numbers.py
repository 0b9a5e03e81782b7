"""Numbers in cells: decimal commas, thousands marks and units."""

import re
from collections.abc import Callable, Iterable

import numpy as np

from tilemosaic.readers.tables.quantities import (
    squeezed,
)
from tilemosaic.readers.tables.table import Column

_BLOCK, _SAMPLE = 4096, 500
_OTHER_MARK = {".": ",", ",": "."}
_PLAIN = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "--  "
)
_NUMBER = {
    mark: re.compile(
        rf"(?P<whole>[-+]?(?:\d{{1,3}}(?P<gap>[ '{other}])\d{{3}}(?:(?P=gap)\d{{3}})*|\d*))"
        rf"(?:[{mark}](?P<part>\d*))?"
        r"(?P<power>[eE][-+]?\d+)? *(?P<unit>[^\W\d_]*|°|\ufffd)"
    )
    for mark, other in _OTHER_MARK.items()
}
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}(?![\deE]).*")


def numbers(column: Column) -> np.ndarray:
    """The values in metres, degrees or seconds; NaN where a cell is empty."""
    mark = decimal_mark(column)
    return converted(column, mark, lambda cell: number(cell, mark, column))


def counts(column: Column) -> np.ndarray:
    """Whole numbers, as floats so that an empty cell can be NaN."""
    mark = decimal_mark(column, whole=True)
    values = converted(column, mark, lambda cell: number(cell, mark, column))
    column.refuse((values % 1 > 0) | (abs(values) > 2**53), "is not a whole number. Correct it.")
    return values


def decimal_mark(column: Column, *, whole: bool = False) -> str:
    """A point or a comma. Where a column has only cells like 1,234, the others decide."""
    cells = some_cells(column.cells) + some_cells(
        column.cells[np.strings.find(column.cells, ",") >= 0]
    )
    if proven := _proven_marks(cells):
        return min(proven, key=".,".index)
    doubtful = next((cell for cell in cells if _EITHER_WAY.fullmatch(cell)), None)
    if doubtful is None:
        return "."
    mark, proven = "," if "," in doubtful else ".", _table_marks(column)
    comma_is_decimal = "," in proven or (not proven and column.table.separator == ";")
    if comma_is_decimal if mark == "," else "," not in proven:
        return mark
    if whole:
        return _OTHER_MARK[mark]
    raise column.error(
        (column.cells == doubtful).argmax(),
        f"is ambiguous: {mark!r} could mark decimals or thousands. Save the table with one "
        "decimal mark and no thousands separators.",
    )


def _table_marks(column: Column) -> set[str]:
    return _proven_marks(
        cell for cells in column.table.cells.values() for cell in some_cells(cells)
    )


def _proven_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some cell cannot be read without."""
    proven = set()
    for cell in cells:
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            proven.add(marks[0])
    return proven


def some_cells(cells: np.ndarray) -> list[str]:
    filled = np.flatnonzero(cells != "")
    return [
        cell.translate(_PLAIN) for cell in cells[filled[:: len(filled) // _SAMPLE + 1]].tolist()
    ]


def converted(column: Column, mark: str, decorated: Callable[[str], float]) -> np.ndarray:
    """NumPy converts blocks of bare numbers; the cells of any other block go to `decorated`."""
    values = np.full(len(column.cells), np.nan)
    filled = np.flatnonzero(column.cells != "")
    for start in range(0, len(filled), _BLOCK):
        rows = filled[start : start + _BLOCK]
        cells = bare = column.cells[rows]
        if mark == ",":  # a point now marks thousands, which NumPy must not take for decimals
            bare = np.strings.replace(np.strings.replace(cells, ".", "'"), ",", ".")
        try:
            with np.errstate(over="ignore"):
                values[rows] = bare.astype(float) * column.quantity.units.get(column.unit, 1)
        except ValueError:
            for row, cell in zip(rows, cells.tolist(), strict=True):
                try:
                    values[row] = decorated(cell.translate(_PLAIN))
                except ValueError:
                    raise column.error(row, "is not a number. Correct it or empty it.") from None
    column.refuse(np.isinf(values), "is not a finite number. Correct it or empty it.")
    return values


def number(cell: str, mark: str, column: Column) -> float:
    match, units = _NUMBER[mark].fullmatch(cell), column.quantity.units
    if not match or (squeezed(match["unit"]) or None) not in (None, *units):
        raise ValueError(cell)
    whole = re.sub("[ '.,]", "", match["whole"])
    value = float(f"{whole}.{match['part'] or ''}{match['power'] or ''}")
    return value * units.get(squeezed(match["unit"]) or column.unit, 1)
