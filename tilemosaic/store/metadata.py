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
from tilemosaic.store import conventions
from tilemosaic.store.layer import CODEC, Layer
from tilemosaic.store.layout import CELLS, Layout, overview_path

ROWS_IN_CHUNK = 2**18
FRAME_NAMES = {
    "frame": "frame number, counted from 0 across all inputs",
    "transform": "matrix from the frame's plane to the map; NaN where unplaced",
    "segment": "connected piece of the mosaic; -1 where unplaced",
    "source": "file that holds the frame",
    "index": "position of the frame in its file",
    "time": "time of the frame",
    "altitude": "distance of the sonar from the surface, in metres",
    "quality": "how well the frame fits the others, up to 1",
    "georeferenced": "whether navigation fixes the frame's segment",
    "reason": "why the frame is unplaced",
    "box": "least x, least y, greatest x and greatest y of the frame on the map",
    "links": "frames whose submaps or pictures were matched",
}
FRAME_AXES = {
    "transform": ("frame", "row", "column"),
    "box": ("frame", "bound"),
    "links": ("link", "end"),
}


def skeleton(
    layout: Layout,
    layers: dict[str, Layer],
    frames: Mapping[str, np.ndarray],
    attributes: dict[str, Any],
) -> dict[str, bytes]:
    """The keys and values of a store whose tiles are all still empty."""
    values: dict[str, Any] = {}
    store = MemoryStore(values)
    root = zarr.create_group(store, attributes=attributes)
    root.update_attributes(conventions.group_attributes(0, layers, layout))
    for name in ("mosaic", "std_error", "weight", "weighted_sum"):
        _add_layer(root, layers[name], layout, ("band", "y", "x"))
    _add_axes(root, layers["mosaic"], layout, "")
    _add_layer(root.create_group("sums"), layers[CELLS], layout, ("quantity", "y_cell", "x_cell"))
    overviews = root.create_group("overviews")
    for level in range(1, layout.levels + 1):
        described = conventions.group_attributes(level, layers, layout)
        group, layer = (
            overviews.create_group(str(level), attributes=described),
            overview_path(level),
        )
        _add_layer(group, layers[layer], layout, ("band", f"y{level}", f"x{level}"))
        _add_axes(group, layers[layer], layout, str(level))
    _add_frames(root.create_group("frames"), frames)
    root.create_group("work")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(store)
    return {key: value.to_bytes() for key, value in values.items()}


def _add_layer(group: zarr.Group, layer: Layer, layout: Layout, axes: tuple[str, ...]) -> None:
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


def _add_axes(group: zarr.Group, layer: Layer, layout: Layout, suffix: str) -> None:
    (across, _, x), (_, down, y), _ = layer.to_map
    window = layer.tiling.window
    for axis, centres in (
        ("x", x + across * np.arange(window.left, window.right)),
        ("y", y + down * np.arange(window.top, window.bottom)),
    ):
        attributes = conventions.axis_attributes(axis, layout)
        _add_table(group, axis + suffix, centres, (axis + suffix,), attributes)
    if layout.crs:
        attributes = conventions.grid_mapping_attributes(layer, layout.crs)
        group.create_array(conventions.GRID_MAPPING, shape=(), dtype="int32", attributes=attributes)


def _add_frames(group: zarr.Group, frames: Mapping[str, np.ndarray]) -> None:
    for name, values in frames.items():
        attributes = {"long_name": FRAME_NAMES[name]}
        if name == "time":
            dated = is_date(values).any()
            attributes["units"] = "seconds since 1970-01-01" if dated else "s"
        _add_table(group, name, values, FRAME_AXES.get(name, ("frame",)), attributes)


def _add_table(
    group: zarr.Group,
    name: str,
    values: np.ndarray,
    axes: tuple[str, ...],
    attributes: dict[str, Any],
) -> None:
    text = values.dtype.kind in "OUT"
    array = group.create_array(
        name,
        shape=values.shape,
        chunks=(min(max(len(values), 1), ROWS_IN_CHUNK), *values.shape[1:]),
        dtype=str if text else values.dtype,
        compressors="auto" if text else BloscCodec(cname="lz4", shuffle="shuffle"),
        dimension_names=axes,
        attributes=attributes,
    )
    array[...] = values
