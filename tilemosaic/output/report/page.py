"""Gather a store's facts and figures, and fill the page with them."""

import os
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import jinja2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.destination import delivered
from tilemosaic.output.earth import crs_name, degrees_text
from tilemosaic.output.findings.notebook import Notebook
from tilemosaic.output.masks import masks_of
from tilemosaic.output.painting import SEGMENT_COLOURS
from tilemosaic.output.report import figures, tables
from tilemosaic.output.report.coverage import Coverage
from tilemosaic.output.report.doubts import doubts
from tilemosaic.output.report.figures import LARGE, SMALL, Mark, plate_of, snapshot_of
from tilemosaic.output.report.plates import Plate, data_url, panels_for
from tilemosaic.output.sheets import layers_of, layout_of, sheets_of, unfinished
from tilemosaic.output.sources import Source, opened
from tilemosaic.output.track import Track
from tilemosaic.output.verdict import Verdict, agreement_squares, worst_pairs
from tilemosaic.output.wording import dates_text, rounded
from tilemosaic.store.comparison import is_comparison
from tilemosaic.store.store import Store

Contents = dict[str, Any]  # a template's variables
MOST_ROWS = 40  # of a table; the exported CSV has them all


def report(store: Source, output: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write one HTML file that shows a mosaic and its findings, and says how far to trust it.

    Parameters
    ----------
    store : path, address or xarray.Dataset
        A mosaic or a comparison; or what `run`, `refine` or `compare` returned. If a mosaic is not
        finished, the page says so first.
    output : path
        Ends in ``.html``. The page has no scripts, and needs no other file.
    overwrite : bool
        Replace `output` if it exists.

    Raises
    ------
    InputError
        If the store is damaged or has no map yet, or the file cannot be written.

    Examples
    --------
    >>> import tilemosaic
    >>> from tilemosaic import simulate
    >>> survey = simulate.camera_survey(frames=2, lines=1, shape=(48, 64))
    >>> ds = tilemosaic.run(survey.frames, "survey.zarr", poses=survey.poses, refine="none")
    >>> tilemosaic.report(ds, "survey.html")
    """
    if Path(output).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{Path(output).name}: a report is a web page. End its name in .html.")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"count": "{:,}".format, "rounded": _rounded, "data_url": data_url}
    with (
        opened(store) as (readable, origin),
        delivered(output, origin, overwrite=overwrite) as draft,
    ):
        compared = is_comparison(readable.attributes)
        contents = _comparison(readable, origin) if compared else _mosaic(readable, origin)
        page = pages.get_template("comparison.html" if compared else "mosaic.html")
        draft.write_text(page.render(contents), "utf-8", errors="replace")


def _shared(store: Store, origin: Store, layer: str) -> Contents:
    """What both kinds of page have. `layer` is the one to show first."""
    crs, track = layout_of(store).crs, Track.of(origin)
    sheets = sheets_of(store, layer)
    coverage, whole = Coverage.of(sheets[0], track), Cutout.whole(sheets)
    points = coverage.rim if len(coverage.rim) else np.reshape(whole.box, (2, 2))
    main = plate_of(store, layer, panels_for(points, whole), LARGE)
    findings = Notebook(origin, track).findings()
    placed = [each for each in findings if len(each.points)]

    def on_earth(point: np.ndarray, decimals: int = 7) -> str:
        return degrees_text(point, crs, decimals) if crs and not track.is_apart(*point) else ""

    located = track.positions[track.placed & ~track.apart]
    return {
        "name": PurePath(origin.address).name,
        "attributes": store.attributes,
        "layout": layout_of(store),
        "system": crs and crs_name(crs),
        "place": on_earth(np.median(located if len(located) else points, axis=0), 5),
        "on_earth": on_earth,
        "track": track,
        "unit": track.unit,
        "coverage": coverage,
        "points": points,
        "main": main,
        "findings": findings,
        "finding_marks": [Mark(each.centre, str(each.number), "finding") for each in placed],
        "snapshot_of": snapshot_of,
        "raw_frame_of": figures.raw_frame_of,
        "most_rows": MOST_ROWS,
    }


def _mosaic(store: Store, origin: Store) -> Contents:
    contents = _shared(store, origin, "mosaic" if store.complete else "fused")
    track, main, verdict = contents["track"], contents["main"], Verdict.of(origin.attributes)
    panels = panels_for(np.vstack([contents["points"], track.positions[track.placed]]), main.whole)
    names = [
        name for name in ("weight", "std_error", "relief", "height") if name in layers_of(store)
    ]
    maps = {name: plate_of(store, name, main.panels, SMALL) for name in names}
    doubted = [
        ends for check in verdict.checks if check.result == "failed" for ends in check.frames
    ]
    checked, segments = "verdict" in origin.attributes, tables.segments(track)
    return contents | {
        "verdict": verdict,
        "doubts": doubts(track, layout_of(store).crs, contents["coverage"].thin, checked=checked),
        "dates": dates_text(track.table["time"]),
        "detail": figures.detail_of(main, maps["weight"].whole),
        "maps": {name: plate for name, plate in maps.items() if plate.whole.occupied},
        "backdrop": Plate(panels, main.whole, replace(main.painter, colour_map="grey"), SMALL),
        "sketch": track.sketch(),
        "track_marks": figures.track_marks(track, doubted),
        "colours": SEGMENT_COLOURS,
        "agreement": agreement_squares(origin),
        "pairs": worst_pairs(origin),
        "control": origin.control(),
        "masks": masks_of(track),
        "chart": figures.quality_chart(track),
        "segments": segments,
        "pieces": sum(segment.pieces for segment in segments),
        "left_out": tables.left_out(track),
    }


def _comparison(store: Store, origin: Store) -> Contents:
    if not store.complete:
        raise unfinished(store)
    contents = _shared(store, origin, "after")
    panels, table = contents["main"].panels, origin.group("changes")
    maps = {name: plate_of(store, name, panels, SMALL) for name in layers_of(store)}
    maps["after"] = replace(maps["after"], painter=maps["before"].painter)
    patches = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    for patch in patches:
        patch["centre"] = np.array([patch["x"], patch["y"]])
        patch["span"] = patch["centre"] + np.sqrt(patch["area"]) * np.array([[-1], [1]])
    marks = [Mark(p["centre"], str(n), "finding") for n, p in enumerate(patches[:MOST_ROWS], 1)]
    return contents | {"maps": maps, "patches": patches, "patch_marks": marks}


def _rounded(value: object, digits: int = 3) -> object:
    """A number in words, and nothing for NaN or None; anything else as it is."""
    if isinstance(value, float | np.floating):
        return rounded(float(value), digits) if np.isfinite(value) else ""
    return "" if value is None else value
