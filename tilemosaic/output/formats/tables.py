"""Tables: poses that `--poses` reads back, the track and footprints, and changed patches."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import shapely

from tilemosaic.errors import InputError
from tilemosaic.output.earth import converted
from tilemosaic.output.formats.geojson import Feature, Properties, write_geojson
from tilemosaic.output.formats.spreadsheet import write_csv
from tilemosaic.output.sheets import layout_of
from tilemosaic.output.track import Track
from tilemosaic.store.comparison import PATCH_COLUMNS
from tilemosaic.store.store import Store

MATRIX = [f"m{row}{column}" for row in range(3) for column in range(3)]
OTHERS = ("altitude", "segment", "georeferenced", "quality", "time", "source", "index", "reason")


def write_poses(path: Path, track: Track) -> None:
    table = track.table
    matrices = table["transform"].reshape(-1, 9).T
    columns = [table["frame"], *matrices, *(table[name] for name in OTHERS)]
    write_csv(path, ["frame", *MATRIX, *OTHERS], zip(*columns, strict=True))


def write_track(path: Path, track: Track, crs: str | None) -> list[str]:
    """Returns notes for the user."""
    rows = np.flatnonzero(track.placed & ~track.apart)
    features, notes = _lines(track), []
    try:
        features = chain(features, _outlines(track, rows, track.footprints(rows).polygons()))
    except InputError as error:
        notes.append(f"The footprints are left out, since they need the raw frames. {error}")
    write_geojson(path, features, crs)
    return notes


def write_patches(path: Path, store: Store) -> None:
    """What a comparison found, as CSV or as GeoJSON points."""
    table, crs = store.group("changes"), layout_of(store).crs
    points = np.column_stack([table["x"], table["y"]])
    columns = {"patch": np.arange(1, len(points) + 1)} | {n: table[n] for n in PATCH_COLUMNS}
    if crs:
        columns["latitude"], columns["longitude"] = converted(points, crs).T[::-1]
    rows = list(zip(*(column.tolist() for column in columns.values()), strict=True))
    if path.suffix.lower() == ".csv":
        write_csv(path, list(columns), rows)
    else:
        properties = (dict(zip(columns, row, strict=True)) for row in rows)
        write_geojson(path, zip(shapely.points(points), properties, strict=True), crs)


def _lines(track: Track) -> Iterator[Feature]:
    frame, segment, apart = track.table["frame"], track.table["segment"], track.apart
    for run in track.runs():
        if not apart[run[0]]:
            points = track.positions[run]
            yield (
                shapely.LineString(points) if len(run) > 1 else shapely.Point(points[0]),
                {
                    "kind": "track",
                    "segment": int(segment[run[0]]),
                    "first_frame": int(frame[run[0]]),
                    "last_frame": int(frame[run[-1]]),
                },
            )


def _outlines(
    track: Track, rows: np.ndarray, batches: Iterable[tuple[np.ndarray, np.ndarray]]
) -> Iterator[Feature]:
    table = track.table
    for positions, corners in batches:
        for row, polygon in zip(rows[positions], shapely.polygons(corners), strict=True):
            properties: Properties = {"kind": "footprint", "source": str(table["source"][row])}
            for name in ("frame", "index", "segment", "time", "quality"):
                value = table[name][row]
                properties[name] = value.item() if np.isfinite(value) else None
            yield polygon, properties
