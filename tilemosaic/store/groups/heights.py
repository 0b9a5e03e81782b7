"""The `surface` group: a height map on a coarse grid, of which only the occupied chunks exist."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr

from tilemosaic.geometry.surface import Surface
from tilemosaic.store import conventions
from tilemosaic.store.layout import Layout
from tilemosaic.store.tables import COMPRESSOR, add_table

CHUNK = 128  # knots a side
KNOT_ARRAYS = ("knot_spacing", "knot_index", "knot_height", "knot_seen")


def add_surface(group: zarr.Group, surface: Surface, layout: Layout) -> None:
    """`height` is for users. The `knot` arrays also hold what carries it past the frames' edges."""
    metric, low, high = layout.grid.lattice.metric, surface.knots.min(0), surface.knots.max(0)
    xs, ys = (np.arange(*ends) * surface.spacing for ends in zip(low, high + 1, strict=True))
    columns, rows = (surface.knots[surface.seen] - low).T
    if metric:  # row 0 is at the top, as in the mosaic
        ys, rows = ys[::-1], len(ys) - 1 - rows
    attributes: dict[str, Any] = {
        "long_name": "height towards the sensor",
        "units": "m" if metric else "1",
    }
    if layout.crs:
        attributes |= conventions.MAPPED
        half = surface.spacing / 2
        corner, step = (float(xs[0] - half), float(ys[0] + half)), (2 * half, -2 * half)
        mapping = conventions.crs_attributes(layout.crs, corner, step)
        group.create_array(conventions.GRID_MAPPING, shape=(), dtype="int32", attributes=mapping)
    height = group.create_array(
        "height",
        shape=(len(ys), len(xs)),
        chunks=(CHUNK, CHUNK),
        dtype="float32",
        fill_value=np.nan,
        compressors=COMPRESSOR,
        dimension_names=("ys", "xs"),
        attributes=attributes,
    )
    chunks = rows // CHUNK * len(xs) + columns // CHUNK
    order, seen = np.argsort(chunks), surface.height[surface.seen]
    for own in np.split(order, np.flatnonzero(np.diff(chunks[order])) + 1) if len(order) else ():
        top, left = rows[own[0]] // CHUNK * CHUNK, columns[own[0]] // CHUNK * CHUNK
        chunk = np.full((min(CHUNK, len(ys) - top), min(CHUNK, len(xs) - left)), np.nan, "f4")
        chunk[rows[own] - top, columns[own] - left] = seen[own]
        height[top : top + CHUNK, left : left + CHUNK] = chunk
    for axis, centres in ("x", xs), ("y", ys):
        add_table(
            group, f"{axis}s", centres, (f"{axis}s",), conventions.axis_attributes(axis, layout)
        )
    add_table(group, "knot_spacing", np.array(surface.spacing), (), {})
    add_table(group, "knot_index", surface.knots, ("knot", "xy"), {})
    add_table(group, "knot_height", surface.height, ("knot",), {})
    add_table(group, "knot_seen", surface.seen, ("knot",), {})


def surface_from(arrays: Mapping[str, np.ndarray]) -> Surface:
    spacing, *rows = (arrays[name] for name in KNOT_ARRAYS)
    return Surface(float(spacing), *rows)
