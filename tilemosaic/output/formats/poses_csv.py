"""The poses as a table that `--poses` reads back."""

import csv
from pathlib import Path

import numpy as np

MATRIX = [f"m{row}{column}" for row in range(3) for column in range(3)]
OTHERS = ("altitude", "segment", "georeferenced", "quality", "time", "source", "index", "reason")
FORMULA_STARTS = ("=", "+", "-", "@")


def write_poses(path: Path, table: dict[str, np.ndarray]) -> None:
    """`table` is a store's frame table. Numbers keep every digit, and NaN is an empty cell."""
    columns = [table["frame"], *table["transform"].reshape(-1, 9).T, *map(table.get, OTHERS)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["frame", *MATRIX, *OTHERS])
        writer.writerows(map(_cell, row) for row in zip(*columns, strict=True))


def _cell(value: str | np.generic) -> str | float:
    if isinstance(value, str):  # after an apostrophe, a spreadsheet takes anything as text
        return f"'{value}" if value.lstrip().startswith(FORMULA_STARTS) else value
    return "" if np.isnan(value) else value.item()
