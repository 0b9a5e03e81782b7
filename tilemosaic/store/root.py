"""The root's metadata: the attributes, and the consolidated metadata of every group and array.

Users save groups, arrays and attributes of their own into a store. They stay in it.
"""

from collections.abc import Mapping, Set
from typing import Any

from tilemosaic.store.inventory import ROOT
from tilemosaic.store.storage import Storage

Document = dict[str, Any]  # the JSON of a zarr.json
FORMAT_NAME = "tilemosaic_format"
OWN_ATTRIBUTES = {  # any others are the user's
    *(FORMAT_NAME, "tilemosaic_version", "stage_versions", "generation", "complete"),
    *("layout", "chunk_counts", "settings", "inputs", "parameters", "timings", "summary"),
    *("notes", "verdict", "checks", "acoustic", "decibels", "sample_type", "Conventions"),
    *("zarr_conventions", "multiscales", "proj:code", "proj:wkt2"),
    *("spatial:dimensions", "spatial:transform", "spatial:shape"),
}


def with_foreign(new: Document, old: Document, own_nodes: Set[str], storage: Storage) -> Document:
    """The root `new`, with the attributes and nodes of `old` that are not tilemosaic's."""
    members = dict(_members(new))
    for path, node in sorted(_members(old).items()):
        parent = path.rpartition("/")[0]
        if (
            path not in own_nodes
            and (not parent or parent in members)
            and not _conflicts(node, parent, members)
            and storage.get(f"{path}/{ROOT}") is not None
        ):
            members[path] = node
    by_depth = dict(sorted(members.items(), key=lambda item: (item[0].count("/"), item[0])))
    foreign = {k: v for k, v in old.get("attributes", {}).items() if k not in OWN_ATTRIBUTES}
    return new | {
        "attributes": foreign | new["attributes"],
        "consolidated_metadata": new["consolidated_metadata"] | {"metadata": by_depth},
    }


def _members(root: Document) -> Document:
    return (root.get("consolidated_metadata") or {}).get("metadata", {})


def _conflicts(node: Document, parent: str, members: Mapping[str, Document]) -> bool:
    """An array on a dimension whose size has changed would stop xarray from opening its group."""
    sizes = {
        name: size
        for path, other in members.items()
        if path.rpartition("/")[0] == parent
        for name, size in _sizes(other).items()
    }
    return any(sizes.get(name, size) != size for name, size in _sizes(node).items())


def _sizes(node: Document) -> dict[str, int]:
    return dict(zip(node.get("dimension_names") or (), node.get("shape", ()), strict=False))
