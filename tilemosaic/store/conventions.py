"""The attributes that tell other programs what the arrays mean: CF and the GeoZarr conventions."""

from typing import Any

from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import Layout, overview_path

GRID_MAPPING = "spatial_ref"
MAPPED = {"grid_mapping": GRID_MAPPING, "coordinates": GRID_MAPPING}
LONG_NAMES = {
    "fused": "fused value before refinement, in the units of the frames",
    "mosaic": "fused and refined value, in the units of the frames",
    "std_error": "standard error of the fused value",
    "weight": "sum of the weights",
    "weighted_sum": "sum of the weighted values",
    "cells": "weight, squared weight, scatter, freedom and spread, pooled over 8 x 8 pixels",
}
GEOZARR = {  # the identifier and the description of each convention, as its version 0.1 fixes them
    "spatial": ("689b58e2-cf7b-45e0-9fff-9cfc0883d6b4", "Spatial coordinate information"),
    "proj": (
        "f17cb550-5864-4468-aeb7-f3180cfb622f",
        "Coordinate reference system information for geospatial data",
    ),
    "multiscales": ("d35379db-88df-4056-af3a-620245f8e347", "Multiscale layout of zarr datasets"),
}


def axis_attributes(axis: str, layout: Layout) -> dict[str, Any]:
    """Of the coordinate `axis`, "x" or "y"."""
    if not layout.grid.lattice.metric:
        return {"axis": axis.upper(), "long_name": f"{axis} in frame pixels", "units": "1"}
    return {"axis": axis.upper(), "standard_name": f"projection_{axis}_coordinate", "units": "m"}


def layer_attributes(layer: Layer, layout: Layout) -> dict[str, Any]:
    name = layer.path.rsplit("/")[-1]
    attributes = {"long_name": LONG_NAMES.get(name, name)}
    if layout.crs and not layer.path.startswith("sums"):
        attributes |= MAPPED
    return attributes


def grid_mapping_attributes(layer: Layer, crs: str) -> dict[str, Any]:
    across, _, x, _, down, y = _affine(layer)
    return crs_attributes(crs, (x, y), (across, down))


def crs_attributes(
    crs: str, corner: tuple[float, float], step: tuple[float, float]
) -> dict[str, Any]:
    """CF's grid mapping, with GDAL's transform from the outer corner and the step, each x, y."""
    import pyproj

    terms = corner[0], step[0], 0.0, corner[1], 0.0, step[1]
    return pyproj.CRS(crs).to_cf() | {"GeoTransform": " ".join(map(repr, terms))}


def group_attributes(level: int, layers: dict[str, Layer], layout: Layout) -> dict[str, Any]:
    """Of the group that holds one level of the pyramid; level 0 is the root.

    Arrays inherit these. On the arrays themselves, nested attributes would stop `to_netcdf`.
    """
    suffix = level or ""
    by_convention = {
        "spatial": {"spatial:dimensions": [f"y{suffix}", f"x{suffix}"]}
        | _placement(layers[overview_path(level)])
    }
    if layout.crs:
        by_convention["proj"] = _projection(layout.crs)
    if level == 0:
        pyramid = [_level(level, layers) for level in range(layout.levels + 1)]
        by_convention["multiscales"] = {
            "multiscales": {"layout": pyramid, "resampling_method": "average"}
        }
    declared = {"Conventions": "CF-1.10", "zarr_conventions": list(map(_declared, by_convention))}
    return declared | {key: value for own in by_convention.values() for key, value in own.items()}


def _declared(name: str) -> dict[str, str]:
    uuid, description = GEOZARR[name]
    repository = f"zarr-conventions/{name}"
    return {
        "uuid": uuid,
        "name": name,
        "description": description,
        "schema_url": f"https://raw.githubusercontent.com/{repository}/refs/tags/v0.1/schema.json",
        "spec_url": f"https://github.com/{repository}/blob/v0.1/README.md",
    }


def _affine(layer: Layer) -> list[float]:
    """From an array's column and row, counted from its outer corner, to the map's x and y."""
    (across, _, x), (_, down, y), _ = layer.to_map.tolist()
    top, left = layer.tiling.window[:2]
    return [across, 0.0, float(x + across * (left - 0.5)), 0.0, down, float(y + down * (top - 0.5))]


def _placement(layer: Layer) -> dict[str, Any]:
    shape = list(map(int, layer.tiling.window.shape))
    return {"spatial:transform": _affine(layer), "spatial:shape": shape}


def _projection(crs: str) -> dict[str, Any]:
    import pyproj

    system = pyproj.CRS(crs)
    if code := system.to_epsg(min_confidence=100):
        return {"proj:code": f"EPSG:{code}"}
    return {"proj:wkt2": system.to_wkt()}


def _level(level: int, layers: dict[str, Layer]) -> dict[str, Any]:
    entry = {"asset": overview_path(level)} | _placement(layers[overview_path(level)])
    if level:
        halving = {"scale": [2.0, 2.0], "translation": [0.0, 0.0]}
        entry |= {"derived_from": overview_path(level - 1), "transform": halving}
    return entry
