"""The attributes that tell other programs what the arrays mean: CF and the GeoZarr conventions."""

from typing import Any

from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import Layout

GRID_MAPPING = "spatial_ref"
LONG_NAMES = {
    "mosaic": "fused and refined value, in the units of the frames",
    "std_error": "standard error of the fused value",
    "weight": "sum of the weights",
    "weighted_sum": "sum of the weighted values",
    "cells": "weight, squared weight, scatter, freedom and spread, pooled over 8 x 8 pixels",
}


def axis_attributes(axis: str, layout: Layout) -> dict[str, Any]:
    """Of the coordinate `axis`, "x" or "y"."""
    if not layout.grid.lattice.metric:
        return {"axis": axis.upper(), "long_name": f"{axis} in frame pixels", "units": "1"}
    return {"axis": axis.upper(), "standard_name": f"projection_{axis}_coordinate", "units": "m"}


def layer_attributes(layer: Layer, layout: Layout) -> dict[str, Any]:
    attributes = {"long_name": LONG_NAMES[layer.path.rsplit("/")[-1]]}
    if layout.crs and not layer.path.startswith("sums"):
        attributes |= {"grid_mapping": GRID_MAPPING, "coordinates": GRID_MAPPING}
    return attributes


def grid_mapping_attributes(layer: Layer, crs: str) -> dict[str, Any]:
    import pyproj

    (across, _, x), (_, down, y), _ = layer.to_map
    window = layer.tiling.window
    corner = x + across * (window.left - 0.5), y + down * (window.top - 0.5)
    transform = " ".join(repr(float(term)) for term in (corner[0], across, 0, corner[1], 0, down))
    return pyproj.CRS(crs).to_cf() | {"GeoTransform": transform}


def group_attributes(level: int, layers: dict[str, Layer], layout: Layout) -> dict[str, Any]:
    """Of the group that holds one level of the pyramid; level 0 is the root."""
    return {"Conventions": "CF-1.10"}
