"""Everything in a store but its tiles: groups, array metadata, coordinates and the frame table.

Zarr lays these out in memory, so that they reach the storage whole and consolidated.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec
from zarr.storage import MemoryStore

from tilemosaic.geometry.navigation import is_date
from tilemosaic.geometry.surface import Surface
from tilemosaic.store import conventions
from tilemosaic.store.groups import frame_table
from tilemosaic.store.groups.heights import add_surface
from tilemosaic.store.layer import CODEC, Layer
from tilemosaic.store.layout import CELLS, Layout, overview_path
from tilemosaic.store.tables import add_table

Group = Mapping[str, tuple[tuple[str, ...], np.ndarray]]  # each array's dimensions and values


def skeleton(
    layout: Layout,
    layers: dict[str, Layer],
    frames: Mapping[str, np.ndarray],
    attributes: dict[str, Any],
    groups: Mapping[str, Group],
    surface: Surface | None,
) -> dict[str, bytes]:
    """The keys and values of a store whose tiles are all still empty."""
    values: dict[str, Any] = {}
    root = zarr.create_group(MemoryStore(values), attributes=attributes)
    root.update_attributes(conventions.group_attributes(0, layers, layout))
    for name in ("mosaic", "std_error", "weight", "weighted_sum"):
        add_layer(root, layers[name], layout, ("band", "y", "x"))
    add_axes(root, layers["mosaic"], layout, "")
    add_layer(root.create_group("sums"), layers[CELLS], layout, ("quantity", "y_cell", "x_cell"))
    overviews = root.create_group("overviews")
    for level in range(1, layout.levels + 1):
        described = conventions.group_attributes(level, layers, layout)
        group, layer = (
            overviews.create_group(str(level), attributes=described),
            overview_path(level),
        )
        add_layer(group, layers[layer], layout, ("band", f"y{level}", f"x{level}"))
        add_axes(group, layers[layer], layout, str(level))
    _add_frames(root.create_group("frames"), frames)
    if surface is not None:
        add_surface(root.create_group("surface"), surface, layout)
    for path, arrays in groups.items():
        group = root.create_group(path)
        for name, (axes, array) in arrays.items():
            add_table(group, name, array, axes, {})
    root.create_group("work")
    return _consolidated(values)


def empty_root(attributes: dict[str, Any]) -> dict[str, bytes]:
    """The key and value of a store that has no arrays yet."""
    values: dict[str, Any] = {}
    zarr.create_group(MemoryStore(values), attributes=attributes)
    return _consolidated(values)


def _consolidated(values: dict[str, Any]) -> dict[str, bytes]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(MemoryStore(values))
    return {key: value.to_bytes() for key, value in values.items()}


def add_layer(group: zarr.Group, layer: Layer, layout: Layout, axes: tuple[str, ...]) -> None:
    first, tile = int(layer.bands == 1), layer.tiling.tile
    group.create_array(
        layer.path.rsplit("/")[-1],
        shape=(layer.bands, *layer.tiling.window.shape)[first:],
        chunks=(layer.bands, tile, tile)[first:],
        dtype="float32",
        fill_value=layer.fill,
        compressors=BloscCodec.from_dict({"name": "blosc", "configuration": CODEC}),
        dimension_names=axes[first:],
        attributes=conventions.layer_attributes(layer, layout),
    )


def add_axes(group: zarr.Group, layer: Layer, layout: Layout, suffix: str) -> None:
    (across, _, x), (_, down, y), _ = layer.to_map
    window = layer.tiling.window
    for axis, centres in (
        ("x", x + across * np.arange(window.left, window.right)),
        ("y", y + down * np.arange(window.top, window.bottom)),
    ):
        attributes = conventions.axis_attributes(axis, layout)
        add_table(group, axis + suffix, centres, (axis + suffix,), attributes)
    if layout.crs:
        attributes = conventions.grid_mapping_attributes(layer, layout.crs)
        group.create_array(conventions.GRID_MAPPING, shape=(), dtype="int32", attributes=attributes)


def _add_frames(group: zarr.Group, frames: Mapping[str, np.ndarray]) -> None:
    for name, values in frames.items():
        attributes: dict[str, Any] = {"long_name": frame_table.LONG_NAMES.get(name, name)}
        if name == "reason_code":
            attributes |= frame_table.reason_flags()
        if name == "time":
            dated = is_date(values).any()
            attributes["units"] = "seconds since 1970-01-01" if dated else "s"
        add_table(group, name, values, frame_table.AXES.get(name, ("frame",)), attributes)
