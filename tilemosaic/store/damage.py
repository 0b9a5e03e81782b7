"""Finding what no longer matches its checksum."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Window
from tilemosaic.store import inventory
from tilemosaic.store.layer import NO_CHUNK, Layer, checksum, chunk_keys
from tilemosaic.store.receipts import Receipt, receipts_in
from tilemosaic.store.store import Store


def damage_under(receipt: Receipt, layers: dict[str, Layer]) -> list[str]:
    """The keys that are damaged or missing, of a receipt and of the chunks that it vouches for."""
    try:
        arrays = receipt.load()
    except InputError:
        return [receipt.key]
    damaged = []
    if "chunks" in arrays and "layers" in arrays:
        for path, (top, left, expected) in zip(arrays["layers"], arrays["chunks"], strict=True):
            if path not in layers:
                return [receipt.key]
            key = layers[path].key(Window(top, left, 1, 1))
            if checksum(receipt.storage.get(key)) != expected:
                damaged.append(key)
    return damaged


def damaged_metadata(store: Store) -> list[str]:
    checksums = inventory.checksums(store.storage)
    return [key for key, value in checksums.items() if checksum(store.storage.get(key)) != value]


def missing_chunks(store: Store) -> list[str]:
    """The keys that a finished store lacks. No chunk is read, so it is quick.

    Where the receipts are lost as well, only the folder of the missing chunks can be named.
    """
    storage, layers, counts = store.storage, store.layers(), store.attributes.get("chunk_counts")
    present = {path: set(chunk_keys(storage, path)) for path in layers}
    listed = inventory.checksums(storage)
    folders = {key.partition("/")[0] for key in listed} - {"work"}
    tables = {key for folder in folders for key in storage.list_keys(folder)}
    missing = [key for key in listed if key not in tables and not key.startswith("work/")]
    short = [path for path in layers if counts and len(present[path]) < counts.get(path, 0)]
    if counts and not short:
        return missing
    for receipt in filter(lambda receipt: receipt.vouches_for_chunks, receipts_in(storage)):
        for path, (top, left, expected) in zip(
            *receipt.load("layers", "chunks").values(), strict=True
        ):
            key = layers[path].key(Window(top, left, 1, 1)) if path in layers else None
            if key and expected != NO_CHUNK and key not in present[path]:
                missing.append(key)
    named = {key.rpartition("/c/")[0] for key in missing}
    return sorted(missing + [f"{path}/c" for path in short if path not in named])


def verify(store: Store) -> list[str]:
    """Read the whole store, and return the keys that are damaged or missing."""
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(partial(damage_under, layers=store.layers()), receipts_in(store.storage))
        damaged = damaged_metadata(store) + [key for keys in found for key in keys]
    return sorted({*damaged, *(missing_chunks(store) if store.complete else ())})
