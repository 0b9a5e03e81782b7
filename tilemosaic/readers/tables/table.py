"""Delimited text: finding its header, and keeping the columns that mean something."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.tables.quantities import Quantity, squeezed
from tilemosaic.readers.tables.text import Text

TEXT = np.dtypes.StringDType()
_NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "nat", "-", "--")
_COMMENT = ("#", "```")
_BATCH = 512


@dataclass(frozen=True, eq=False)
class Column:
    table: "Table"
    position: int
    quantity: Quantity
    unit: str  # that its name gives, if any

    @property
    def name(self) -> str:
        return self.table.header[self.position]

    @property
    def cells(self) -> np.ndarray:
        return self.table.cells[self.position]

    def error(self, row: int | np.integer, complaint: str) -> InputError:
        return self.table.error(row, f"{self.cells[row][:60]!r} in {self.name!r} {complaint}")

    def refuse(self, wrong: np.ndarray, complaint: str) -> None:
        """Raise for the first of the `wrong` rows, if there is one."""
        if wrong.any():
            raise self.error(wrong.argmax(), complaint)


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    header: list[str]
    separator: str
    cells: dict[int, np.ndarray]  # by position in the header; stripped, and "" for no value
    lines: np.ndarray  # of each row in the file, from 1

    def __len__(self) -> int:
        return len(self.lines)

    def columns(self, quantity: Quantity) -> list[Column]:
        """Those with the surest name for a quantity. An empty column counts as absent."""
        found = [
            (reading.rank, Column(self, position, quantity, reading.unit))
            for position, cells in self.cells.items()
            if (reading := quantity.reading(self.header[position])) and (cells != "").any()
        ]
        return [column for rank, column in found if rank == min(rank for rank, _ in found)]

    def read(self, quantity: Quantity, parse: Callable[[Column], np.ndarray]) -> np.ndarray:
        """The values of a quantity, NaN where missing. Rival columns must agree."""
        columns = self.columns(quantity)
        values = parse(columns[0]) if columns else np.full(len(self), np.nan)
        for rival in columns[1:]:
            if not np.allclose(parse(rival), values, rtol=1e-12, atol=1e-9, equal_nan=True):
                raise InputError(
                    f"{self.name}: the columns {columns[0].name!r} and {rival.name!r} differ, and "
                    f"both could be the {quantity.name}. Rename or remove the wrong one."
                )
        return values

    def without(self, *columns: Column) -> "Table":
        dropped = {column.position for column in columns}
        return replace(self, cells={k: v for k, v in self.cells.items() if k not in dropped})

    def error(self, row: int | np.integer, complaint: str) -> InputError:
        return InputError(f"{self.name}, line {self.lines[row]}: {complaint}")

    def lacks(self, what: str, remedy: str) -> InputError:
        found = ", ".join(name for name in self.header if name)[:300]
        return InputError(f"{self.name}: no column gives {what} (found: {found}). {remedy}")


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    known: list[int]  # positions of the names that mean a quantity


def read_table(text: Text, quantities: Sequence[Quantity], *, example: str) -> Table:
    """The rows under the line that names most of `quantities`; `example` is such a line."""
    header = _find_header(text.head, quantities)
    if header is None:
        if not "".join(text.head).strip():
            raise InputError(f"{text.name}: the file is empty. Export it again.")
        raise InputError(
            f"{text.name}: no header was found in the first {len(text.head)} lines. Save the "
            f"table as CSV in UTF-8, with a line of column names such as {example}."
        )
    rows = _rows(text, header)
    first = list(islice(rows, 1))
    names = header.names
    if first and _is_units(first[0], header, quantities):
        names = _with_units(names, first.pop(), quantities)
    # The column after a known one is kept too: it may hold a hemisphere, under any name.
    kept = sorted({k + after for k in header.known for after in (0, 1)} - {len(names)})
    pick, rows = itemgetter(*kept), chain(first, rows)
    lines, blocks = [], []
    while batch := list(islice(rows, _BATCH)):
        lines.append(np.array([row[-1] for row in batch], int))
        blocks.append(np.array(list(map(pick, batch)), TEXT))
    if not blocks:
        raise InputError(f"{text.name}: there are no rows under the header. Export it again.")
    cells = {
        position: cleaned(np.concatenate([block[:, k] for block in blocks]))
        for k, position in enumerate(kept)
    }
    return Table(text.name, names, header.separator, cells, np.concatenate(lines))


def _find_header(head: list[str], quantities: Sequence[Quantity]) -> _Header | None:
    def split(line: int, separator: str) -> _Header:
        words = head[line][:20_000].lstrip("#% ").rstrip(" ")
        cells = next(csv.reader([words], delimiter=separator, skipinitialspace=True), [])
        names = [cell.strip() for cell in cells]
        known = [
            position
            for position, name in enumerate(names)
            if not name.lstrip("-")[:1].isdigit() and any(q.reading(name) for q in quantities)
        ]
        return _Header(line + 1, separator, names, known)

    for separators in ",;\t|", " ":
        candidates = (
            split(line, separator)
            for line in range(len(head))
            for separator in separators
            if separator in head[line]
        )
        best = max(candidates, key=lambda header: len(header.known), default=None)
        if best and len(best.known) > 1:
            return best
    return None


def _rows(text: Text, header: _Header) -> Iterator[list]:
    """Each row of data: a cell for each name in the header, then the row's line number."""
    lines = islice(text.stream, header.line, None)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
    width, needed = len(header.names), header.known[-1] + 1
    mark, line = header.known[1], header.line
    cut_short = None
    try:
        for row in reader:
            line = header.line + reader.line_num
            if not "".join(row).strip() or row[0].startswith(_COMMENT):
                continue
            if cut_short:  # only the last row may be: that is how a logger stops
                raise cut_short
            if len(row) != width:
                if len(row) < needed or "".join(row[width:]).strip():
                    cut_short = InputError(
                        f"{text.name}, line {line}: {len(row)} cells under a header of {width}. "
                        f"Mend the row, and quote any cell that holds {header.separator!r}."
                    )
                    if len(row) > width:
                        raise cut_short
                    continue
                row = row[:width] + [""] * (width - len(row))
            if row[mark] != header.names[mark]:  # joined logs repeat their header
                yield [*row, line]
    except csv.Error as error:
        message = f"{text.name}, line {line + 1}: {error}. Check the quotation marks."
        raise InputError(message) from error


def _is_units(row: list, header: _Header, quantities: Sequence[Quantity]) -> bool:
    cells = [row[position] for position in header.known]
    return not any(map(str.isdigit, "".join(cells))) and any(
        squeezed(cell) in quantity.units for cell in cells for quantity in quantities
    )


def _with_units(names: list[str], units: list, quantities: Sequence[Quantity]) -> list[str]:
    """Names that lack their unit take it on; under an unknown one, a column means nothing."""

    def lacks_unit(name: str) -> bool:
        return any(q.units and (found := q.reading(name)) and not found.unit for q in quantities)

    pairs = zip(names, units, strict=False)
    return [f"{name} ({unit})" if lacks_unit(name) else name for name, unit in pairs]


def cleaned(cells: np.ndarray) -> np.ndarray:
    cells = np.strings.strip(cells)
    short = np.flatnonzero(np.strings.str_len(cells) <= max(map(len, _NO_VALUE)))
    blank = [cell.lower() in _NO_VALUE for cell in cells[short].tolist()]
    cells[short[blank]] = ""
    return cells
