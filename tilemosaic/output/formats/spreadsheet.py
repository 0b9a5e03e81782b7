"""CSV that a spreadsheet opens safely."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

Cell = str | float | np.generic | None
FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(
    path: Path, header: Sequence[str], rows: Iterable[Iterable[Cell]], encoding: str = "utf-8"
) -> None:
    """Numbers keep every digit, and NaN or None is an empty cell."""
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Cell) -> str | float:
    if isinstance(value, str):  # after an apostrophe, a spreadsheet takes anything as text
        return f"'{value}" if value.lstrip().startswith(FORMULA_STARTS) else value
    return "" if value is None or np.isnan(value) else np.asarray(value).item()
