"""Gather a store's facts, figures and findings, and fill the page with them."""

import os
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any

import jinja2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.destination import delivered
from tilemosaic.output.painting import SEGMENT_COLOURS
from tilemosaic.output.report.figures import maps_of, quality_chart
from tilemosaic.output.report.findings import Coverage, findings, ranges_text
from tilemosaic.output.sheets import layout_of
from tilemosaic.output.track import Track
from tilemosaic.store.store import Store

MOST_ROWS = 40  # of a table; the exported CSV has every frame


def report(
    store: Store | str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
) -> None:
    """Write the report of a store. If the store is not finished, the page says so first."""
    store = store if isinstance(store, Store) else Store.open(store)
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{Path(output).name}: a report is a web page. End its name in .html.")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"count": "{:,}".format, "rounded": _rounded}
    with delivered(output, store, overwrite=overwrite) as draft:
        draft.write_text(pages.get_template("page.html").render(_contents(store)), "utf-8")


def _contents(store: Store) -> dict[str, Any]:
    layout, attributes = layout_of(store), store.attributes
    track, coverage = Track.of(store), Coverage.of(store)
    return {
        "name": PurePath(store.address).name,
        "attributes": attributes,
        "layout": layout,
        "unit": "m" if track.metric else "px",
        "frames": len(track.placed),
        "placed": int(track.placed.sum()),
        "coverage": coverage,
        "findings": findings(attributes, track, coverage),
        "maps": maps_of(store),
        "sketch": track.sketch(),
        "loops": len(track.loops()),
        "colours": SEGMENT_COLOURS,
        "chart": quality_chart(track),
        "segments": _segments(track),
        "left_out": _left_out(track),
        "most_rows": MOST_ROWS,
    }


def _segments(track: Track) -> list[dict[str, Any]]:
    table = track.table
    return [
        {
            "number": int(table["segment"][rows[0]]),
            "count": len(rows),
            "frames": ranges_text(table["frame"][rows]),
            "georeferenced": table["georeferenced"][rows[0]],
        }
        for rows in _groups(np.flatnonzero(track.placed), table["segment"])
    ]


def _left_out(track: Track) -> list[dict[str, Any]]:
    table = track.table
    return [
        {
            "reason": table["reason"][rows[0]],
            "source": table["source"][rows[0]],
            "count": len(rows),
            "frames": ranges_text(table["frame"][rows]),
        }
        for alike in _groups(np.flatnonzero(~track.placed), table["reason"])
        for rows in _groups(alike, table["source"])
    ]


def _groups(rows: np.ndarray, column: np.ndarray) -> list[np.ndarray]:
    """Split rows by their value in a column."""
    rows = rows[np.argsort(column[rows], kind="stable")]
    changes = np.flatnonzero(column[rows[1:]] != column[rows[:-1]]) + 1
    return np.split(rows, changes) if len(rows) else []


def _rounded(value: Any, digits: int = 3) -> Any:
    """A number to a few digits, and never with an exponent; anything else as it is."""
    if not isinstance(value, float):
        return value
    return f"{Decimal(f'{value:.{digits}g}'):,f}"
