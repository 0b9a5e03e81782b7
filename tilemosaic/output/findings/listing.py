"""The findings for other programs: as Python objects, as CSV and as GeoJSON."""

import os
from pathlib import Path

import numpy as np
import shapely

from tilemosaic.errors import InputError
from tilemosaic.output.destination import delivered
from tilemosaic.output.earth import converted
from tilemosaic.output.findings.finding import Finding
from tilemosaic.output.findings.notebook import Notebook
from tilemosaic.output.formats.geojson import Properties, write_geojson
from tilemosaic.output.formats.spreadsheet import write_csv
from tilemosaic.output.raw_frames import best_sighting
from tilemosaic.output.sheets import layout_of
from tilemosaic.output.track import Track
from tilemosaic.store.store import Store

COLUMNS = (
    *("number", "name", "kind", "x", "y", "latitude", "longitude", "length", "width", "area"),
    *("height", "unit", "crs", "note", "frame", "source", "index", "anchor", "marked", "id"),
)


def findings(
    store: Store | str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> list[Finding]:
    """List the targets that were marked in the viewer, where they lie on today's mosaic.

    Parameters
    ----------
    store : path or address
        A mosaic, or a comparison.
    output : path, optional
        A ``.csv`` or ``.geojson`` file to write them to.
    overwrite : bool
        Replace `output` if it exists.

    Returns
    -------
    list of Finding
        In the order in which they were marked. Positions and lengths are in the map's units.

    Raises
    ------
    InputError
        If the store cannot be read, or `output` cannot be written.

    Examples
    --------
    >>> import tilemosaic
    >>> from tilemosaic import simulate
    >>> survey = simulate.camera_survey(frames=2, lines=1, shape=(48, 64))
    >>> _ = tilemosaic.run(survey.frames, "survey.zarr", poses=survey.poses, refine="none")
    >>> tilemosaic.findings("survey.zarr", "targets.csv")  # nothing is marked yet
    []
    """
    store = store if isinstance(store, Store) else Store.open(store)
    if output is not None and Path(output).suffix.lower() not in (".csv", ".geojson"):
        raise InputError(f"{Path(output).name}: end the name in .csv or .geojson.")
    crs, track = layout_of(store).crs, Track.of(store)
    found = Notebook(store, track).findings()
    if output is not None:
        with delivered(output, store, overwrite=overwrite) as draft:
            _write(draft, found, track, crs)
    return found


def on_earth(found: list[Finding], track: Track) -> list[Finding]:
    """Without those that are lost, or lie in a segment that is not georeferenced."""
    return [each for each in found if len(each.points) and not track.is_apart(*each.centre)]


def _write(path: Path, found: list[Finding], track: Track, crs: str | None) -> None:
    placed = on_earth(found, track)
    rows = [_properties(each, track, crs if each in placed else None) for each in found]
    if path.suffix.lower() == ".geojson":
        shapes = (each.shape if each in placed else None for each in found)
        write_geojson(path, zip(shapes, rows, strict=True), crs)
    else:
        outlines = (shapely.to_wkt(each.shape, 4) for each in found)
        cells = ([*row.values(), wkt] for row, wkt in zip(rows, outlines, strict=True))
        write_csv(path, [*COLUMNS, "wkt"], cells, "utf-8-sig")  # Excel needs the byte order mark


def _properties(finding: Finding, track: Track, crs: str | None) -> Properties:
    known = vars(finding) | {name: round(size, 4) for name, size in finding.sizes.items()}
    known |= {"unit": track.unit, "crs": crs}
    if len(finding.points):
        known["x"], known["y"] = finding.centre.round(4).tolist()
        if best := best_sighting(track, finding.centre):
            row = {name: track.table[name][best.row] for name in ("frame", "source", "index")}
            known |= {name: np.asarray(value).item() for name, value in row.items()}
    if crs:
        degrees = converted(finding.centre[None], crs)[0]
        known["longitude"], known["latitude"] = degrees.round(9).tolist()
    return {name: known.get(name) for name in COLUMNS}
