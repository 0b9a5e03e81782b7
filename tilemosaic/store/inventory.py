"""Which keys tilemosaic wrote. Nothing else in a store's folder is ever deleted or replaced."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tilemosaic.store import lease, receipts
from tilemosaic.store.layer import chunk_keys
from tilemosaic.store.storage import Storage

ROOT = "zarr.json"  # the name of every node's metadata, and so the key of the root's
PARKED = "work/parked"  # chunks on their way to new keys, named by their place on the lattice
NOTES = ("request", "progress", "checksums", "commit")
PARKED_KEY = re.compile(rf"{PARKED}/(.+)/(-?[0-9]+)_(-?[0-9]+)")
PARTIAL = re.compile(r"(.+)\.[0-9a-f]{8}\.partial")  # format 1's killed writers left these
# What file managers and NFS put into any folder.
LITTER = re.compile(
    r"(.*/)?(\.DS_Store|\._[^/]*|desktop\.ini|Thumbs\.db|\.nfs\w+|\.directory)", re.I
)


def note_key(name: str) -> str:
    return f"work/{name}.json"


def read_json(storage: Storage, key: str) -> Any:
    """None if the value is missing or torn."""
    data = storage.get(key)
    with suppress(ValueError):
        return json.loads(data or "null")
    return None


def checksums(storage: Storage) -> dict[str, int]:
    """Of the keys that are written with the layout: all metadata, coordinates and tables."""
    return read_json(storage, note_key("checksums")) or {}


def nodes_among(keys: Iterable[str]) -> set[str]:
    """The paths of the groups and arrays."""
    return {key.removesuffix(f"/{ROOT}") for key in keys if key.endswith(f"/{ROOT}")}


def tile_keys(storage: Storage, layers: Iterable[str]) -> list[str]:
    """The chunks of some layers, and of every layer that an earlier release may have laid out."""
    listed = checksums(storage)
    paths = nodes_among(listed).union(layers)
    return [key for path in sorted(paths) for key in chunk_keys(storage, path) if key not in listed]


def working_keys(storage: Storage) -> list[str]:
    """Receipts and parked chunks."""
    parked = filter(PARKED_KEY.fullmatch, storage.list_keys(PARKED))
    return [*(receipt.key for receipt in receipts.receipts_in(storage)), *parked]


def abandoned_keys(storage: Storage, layers: Iterable[str]) -> list[str]:
    """The half-written files that a killed run left beside the store's own keys."""
    listed, chunks = checksums(storage), tuple(f"{path}/c/" for path in layers)
    targets = {key: match[1] for key in storage.list_keys() if (match := PARTIAL.fullmatch(key))}
    return [k for k, to in targets.items() if to in listed or to.startswith(chunks) or _is_own(to)]


def is_vacant(storage: Storage) -> bool:
    """Whether nothing is here but litter, and what a run leaves that is killed as it starts."""
    return all(
        LITTER.fullmatch(key)
        or lease.KEY.fullmatch(key)
        or (key != ROOT and _is_own(PARTIAL.sub(r"\1", key)))
        for key in storage.list_keys()
    )


def _is_own(key: str) -> bool:
    """For the keys whose names alone show it."""
    return key in (ROOT, *map(note_key, NOTES)) or bool(receipts.KEY.fullmatch(key))
