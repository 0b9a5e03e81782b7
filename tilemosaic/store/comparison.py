"""The store that `compare` makes: two mosaics on one map, and what changed between them."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

import tilemosaic
from tilemosaic.store import conventions, inventory
from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import Layout, overview_path
from tilemosaic.store.root import FORMAT_NAME
from tilemosaic.store.storage import Storage
from tilemosaic.store.store import FORMAT, Store

KIND = "comparison"
LAYERS = {
    "change": "after minus before, in the units of the first mosaic",
    "significance": "the change around a pixel, in standard errors",
    "before": "the first mosaic",
    "after": "the second mosaic, registered to the first and matched to its brightness",
}
PATCH_COLUMNS = {
    "x": "x of the patch's middle",
    "y": "y of the patch's middle",
    "area": "area of the patch, in map units squared",
    "change": "mean change over the patch",
    "significance": "strongest significance in the patch",
}


def is_comparison(attributes: Mapping[str, Any]) -> bool:
    return attributes.get("kind") == KIND


def pyramid_of(name: str, layout: Layout, storage: Storage) -> list[Layer]:
    """One of `LAYERS` and its overviews, finest first. They are cut as a mosaic's are."""
    layers, bands = layout.layers(storage), 1 if name == "significance" else layout.bands
    paths = map(overview_path, range(layout.levels + 1))
    return [replace(layers[p], path=p.replace("mosaic", name), bands=bands) for p in paths]


def begin(store: Store, layout: Layout, attributes: dict[str, Any]) -> None:
    """Make an unfinished comparison, of a vacant place or of an earlier one."""
    if not store.exists:
        store.create(kind=KIND)
    store.update(complete=False)
    if old := store.layout:
        store.storage.delete(_chunks(store, old))
    described = {FORMAT_NAME: FORMAT, "kind": KIND, "layout": layout.to_json(), "complete": False}
    described |= attributes | {"tilemosaic_version": tilemosaic.__version__}
    values = _skeleton(store, layout, dict.fromkeys(PATCH_COLUMNS, np.empty(0)), described)
    store.check_room_for(values)
    store.replace_metadata(values)


def finish(
    store: Store, layout: Layout, patches: Mapping[str, np.ndarray], facts: dict[str, Any]
) -> None:
    """Add the changed patches and the facts, and mark the store complete."""
    chunks = _chunks(store, layout)
    store.storage.flush(chunks)
    store.write_note("chunks", chunks)
    store.replace_metadata(_skeleton(store, layout, patches, store.attributes | {KIND: facts}))
    store.update(complete=True)


def missing_chunks(store: Store) -> list[str]:
    written = {*(store.read_note("chunks") or ()), *inventory.checksums(store.storage)}
    return sorted(written - set(store.storage.list_keys()))


def _chunks(store: Store, layout: Layout) -> list[str]:
    layers = (layer for name in LAYERS for layer in pyramid_of(name, layout, store.storage))
    return [key for layer in layers for key in layer.stored().values()]


def _skeleton(
    store: Store, layout: Layout, patches: Mapping[str, np.ndarray], attributes: dict[str, Any]
) -> dict[str, bytes]:
    import zarr

    from tilemosaic.store.metadata import add_axes, add_layer
    from tilemosaic.store.tables import add_table

    values: dict[str, Any] = {}
    memory, mosaics = zarr.storage.MemoryStore(values), layout.layers(store.storage)
    root = zarr.create_group(memory, attributes=attributes)
    for level in range(layout.levels + 1):
        group, suffix = (root.create_group(f"overviews/{level}"), level) if level else (root, "")
        described = conventions.group_attributes(level, mosaics, layout)
        if described.pop("multiscales", None):  # it would name arrays called "mosaic"
            declared = described["zarr_conventions"]
            described["zarr_conventions"] = [c for c in declared if c["name"] != "multiscales"]
        group.update_attributes(described)
        for name, meaning in LAYERS.items():
            layer = pyramid_of(name, layout, store.storage)[level]
            add_layer(group, layer, layout, ("band", f"y{suffix}", f"x{suffix}"))
            group[name].update_attributes({"long_name": meaning})
        add_axes(group, layer, layout, str(suffix))
    changes = root.create_group("changes")
    for name, meaning in PATCH_COLUMNS.items():
        add_table(changes, name, patches[name], ("patch",), {"long_name": meaning})
    root.create_group("work")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(memory)
    return {key: value.to_bytes() for key, value in values.items()}
