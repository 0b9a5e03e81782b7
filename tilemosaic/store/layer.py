"""One tiled array of the store, read and written a whole chunk at a time.

Chunks are coded here and not through zarr's event loop, so that a task stays on its own thread and
knows the checksum of the very bytes that it wrote.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import imagecodecs
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Tiling, Window
from tilemosaic.store.storage import Storage

CODEC: dict[str, Any] = {
    "cname": "lz4",
    "clevel": 3,
    "shuffle": "shuffle",
    "typesize": 4,
    "blocksize": 0,
}
NO_CHUNK = -1  # the checksum of a tile that holds nothing


def chunk_keys(storage: Storage, path: str) -> list[str]:
    """Of one array. Whatever else lies among its chunks is not the store's."""
    chunk = re.compile(rf"{re.escape(path)}/c(/[0-9]+)+")
    return [key for key in storage.list_keys(f"{path}/c") if chunk.fullmatch(key)]


def checksum(data: bytes | None) -> int:
    return NO_CHUNK if data is None else imagecodecs.deflate_crc32(data)


@dataclass(frozen=True, eq=False)
class Layer:
    """Values are float32 (bands, rows, columns), even where the stored array has no band axis."""

    storage: Storage
    path: str
    tiling: Tiling
    bands: int
    fill: float  # where nothing was seen
    to_map: np.ndarray  # from the (column, row) that windows count in, to the map

    def key(self, tile: Window) -> str:
        row, column = self.tiling.index_of(tile)
        return f"{self.path}/c/{'0/' * (self.bands > 1)}{row}/{column}"

    def stored(self) -> dict[Window, str]:
        """The tiles that have a chunk, with its key."""
        depth = self.path.count("/") + 3 + (self.bands > 1)
        keys = (key for key in chunk_keys(self.storage, self.path) if key.count("/") == depth)
        return {self.tiling.tile_at(*map(int, key.split("/")[-2:])): key for key in keys}

    def read_tile(self, tile: Window) -> np.ndarray | None:
        """None if the tile holds nothing."""
        data = self.storage.get(self.key(tile))
        if data is None:
            return None
        values = np.empty((self.bands, *tile.shape), np.float32)
        try:
            if int.from_bytes(data[12:16], "little") != len(data):  # blosc trusts this length
                raise ValueError
            out = values.data.cast("B")
            if len(imagecodecs.blosc_decode(data, numthreads=1, out=out)) != len(out):
                raise ValueError
        except (RuntimeError, ValueError):
            address = self.storage.address
            raise InputError(
                f"{address}: the chunk {self.key(tile)} is damaged. "
                f"Run `tilemosaic resume {address}` to mend it."
            ) from None
        return values

    def read(self, window: Window) -> np.ndarray:
        """Any window, with `fill` where nothing is stored."""
        values = np.full((self.bands, *window.shape), self.fill, np.float32)
        for tile in self.tiling.tiles_in(window):
            if (chunk := self.read_tile(tile)) is not None:
                shared = tile.overlap(window)
                values[:, *shared.within(window)] = chunk[:, *shared.within(tile)]
        return values

    def encode(self, values: np.ndarray) -> bytes:
        whole: Any = np.ascontiguousarray(values, np.float32)
        options = {"compressor": CODEC["cname"], "shuffle": CODEC["shuffle"], "numthreads": 1}
        return bytes(imagecodecs.blosc_encode(whole, CODEC["clevel"], **options))


def write_tiles(tiles: Iterable[tuple[Layer, Window, np.ndarray | None]]) -> dict[str, np.ndarray]:
    """Write whole tiles of one store, None for an empty one. Returns what their receipt holds."""
    chunks, paths, rows = {}, [], []
    for layer, tile, values in tiles:
        storage, data = layer.storage, None if values is None else layer.encode(values)
        chunks[layer.key(tile)] = data
        paths.append(layer.path)
        rows.append((tile.top, tile.left, checksum(data)))
    storage.delete(key for key, data in chunks.items() if data is None)
    storage.put({key: data for key, data in chunks.items() if data is not None}, wait=False)
    return {"layers": np.array(paths), "chunks": np.array(rows)}
