"""GeoJSON, written one feature at a time."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import shapely
import shapely.affinity

from tilemosaic.output.earth import unwrapped_degrees

Properties = dict[str, str | float | None]
Feature = tuple[shapely.Geometry | None, Properties]  # on the map
DECIMALS = 9  # a tenth of a millimetre, in degrees


def write_geojson(path: Path, features: Iterable[Feature], crs: str | None) -> None:
    """In longitude and latitude if there is a CRS, and otherwise on the map."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for number, (shape, properties) in enumerate(features):
            geometry = None if shape is None else shapely.geometry.mapping(_as_written(shape, crs))
            feature = {"type": "Feature", "properties": properties, "geometry": geometry}
            file.write(f"{',' if number else ''}\n{json.dumps(feature)}")
        file.write("\n]}\n")


def _as_written(shape: shapely.Geometry, crs: str | None) -> shapely.Geometry:
    if crs:
        shape = _cut_at_antimeridian(shapely.transform(shape, partial(unwrapped_degrees, crs=crs)))
    return shapely.orient_polygons(shapely.transform(shape, lambda at: at.round(DECIMALS)))


def _cut_at_antimeridian(shape: shapely.Geometry) -> shapely.Geometry:
    """RFC 7946, section 3.1.9: uncut, a shape there is drawn the long way round the Earth."""
    west, _, east, _ = shape.bounds
    if west >= -180 and east <= 180:
        return shape
    parts = [
        shapely.affinity.translate(part, -turn)
        for turn in (-360, 0, 360)
        for part in shapely.get_parts(shapely.clip_by_rect(shape, turn - 180, -91, turn + 180, 91))
    ]
    return (shapely.MultiPolygon if shape.area else shapely.MultiLineString)(parts)
