"""Finding what no longer matches its checksum."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Window
from tilemosaic.store.layer import Layer, checksum
from tilemosaic.store.receipts import Receipt, receipts_in
from tilemosaic.store.store import TILE_STAGES, Store


def damage_under(receipt: Receipt, layers: dict[str, Layer]) -> list[str]:
    """The keys that are damaged or missing, of a receipt and of the chunks that it vouches for."""
    try:
        arrays = receipt.load()
    except InputError:
        return [receipt.key]
    damaged = []
    if receipt.stage in TILE_STAGES:
        for path, (top, left, expected) in zip(arrays["layers"], arrays["chunks"], strict=True):
            if path not in layers:
                return [receipt.key]
            key = layers[path].key(Window(top, left, 1, 1))
            if checksum(receipt.storage.get(key)) != expected:
                damaged.append(key)
    return damaged


def damaged_metadata(store: Store) -> list[str]:
    checksums = store.read_note("checksums") or {}
    return [key for key, value in checksums.items() if checksum(store.storage.get(key)) != value]


def verify(store: Store) -> list[str]:
    """Read the whole store, and return the keys that are damaged or missing."""
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(partial(damage_under, layers=store.layers()), receipts_in(store.storage))
        return sorted(damaged_metadata(store) + [key for keys in found for key in keys])
