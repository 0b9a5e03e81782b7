"""Arrays that are small enough to be written and read whole, through Zarr."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import zarr
from zarr.buffer import cpu
from zarr.codecs import BloscCodec
from zarr.storage import MemoryStore

from tilemosaic.store.inventory import read_json
from tilemosaic.store.storage import Storage

ROWS_IN_CHUNK = 2**18
COMPRESSOR = BloscCodec(cname="lz4", shuffle="shuffle")
EMPTY = "empty_arrays"  # GDAL rejects an array without rows, so an attribute stands for it
ZARR_KEY = re.compile(r"(\w+)/(zarr\.json|c(/[0-9]+)*)")


def add_table(
    group: zarr.Group,
    name: str,
    values: np.ndarray,
    axes: tuple[str, ...],
    attributes: dict[str, Any],
) -> None:
    if not values.size and name != "links":  # which is documented, and so is always there
        empty: Any = group.attrs.get(EMPTY, {})
        group.attrs[EMPTY] = empty | {name: [values.shape, values.dtype.str]}
        return
    text = values.dtype.kind in "OUT"
    array = group.create_array(
        name,
        shape=values.shape,
        chunks=tuple(min(max(size, 1), ROWS_IN_CHUNK) for size in values.shape),
        dtype=str if text else values.dtype,
        compressors="auto" if text else COMPRESSOR,
        dimension_names=axes,
        attributes=attributes,
    )
    array[...] = values


def read_tables(storage: Storage, path: str, names: Collection[str] = ()) -> dict[str, np.ndarray]:
    """The named arrays of a group, or all."""
    matches = (ZARR_KEY.fullmatch(key.removeprefix(f"{path}/")) for key in storage.list_keys(path))
    keys = {match[0]: match[1] for match in matches if match and (not names or match[1] in names)}
    values: dict[str, Any] = {
        key: cpu.Buffer.from_bytes(storage.get(f"{path}/{key}") or b"") for key in keys
    }
    store = MemoryStore(values, read_only=True)
    arrays = (name for name in sorted(set(keys.values())) if f"{name}/zarr.json" in keys)
    empty = (read_json(storage, f"{path}/zarr.json") or {}).get("attributes", {}).get(EMPTY, {})
    held = {name: np.asarray(zarr.open_array(store, path=name, mode="r")[...]) for name in arrays}
    return held | {name: np.empty(*empty[name]) for name in empty if not names or name in names}
