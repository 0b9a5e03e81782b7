"""The track and the footprints as GeoJSON, written one feature at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from tilemosaic.errors import InputError
from tilemosaic.output.track import Track

Feature = tuple[shapely.Geometry, dict[str, Any]]  # on the map, with its properties
DECIMALS = 9  # a tenth of a millimetre, in degrees


def write_geojson(path: Path, track: Track, crs: str | None) -> list[str]:
    """In longitude and latitude if there is a CRS, and otherwise on the map. Returns notes."""
    rows = np.flatnonzero(track.placed & ~track.apart)
    features, notes = _lines(track), []
    try:
        features = chain(features, _outlines(track, rows, track.footprints(rows).polygons()))
    except InputError as error:
        notes.append(f"The footprints are left out, since they need the raw frames. {error}")
    convert = _to_degrees(crs) if crs else np.asarray
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (shape, properties) in enumerate(features):
            moved = shapely.transform(shape, lambda points: convert(points).round(DECIMALS))
            geometry = shapely.geometry.mapping(shapely.orient_polygons(moved))
            feature = {"type": "Feature", "properties": properties, "geometry": geometry}
            file.write(f"{',' if number else ''}\n{json.dumps(feature)}")
        file.write("\n]}\n")
    return notes


def _to_degrees(crs: str) -> Callable[[np.ndarray], np.ndarray]:
    import pyproj

    transformer = pyproj.Transformer.from_crs(crs, "OGC:CRS84", always_xy=True)
    return lambda points: np.column_stack(transformer.transform(*points.T.tolist()))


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
            properties: dict[str, Any] = {"kind": "footprint", "source": str(table["source"][row])}
            for name in ("frame", "index", "segment", "time", "quality"):
                value = table[name][row]
                properties[name] = value.item() if np.isfinite(value) else None
            yield polygon, properties
