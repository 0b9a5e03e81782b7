"""A mosaic's store: what it holds, and the changes that keep it whole whenever they are cut off."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.store import lease
from tilemosaic.store.layer import Layer, checksum
from tilemosaic.store.layout import SUMS, Layout
from tilemosaic.store.receipts import Receipt, receipts_in, revoke
from tilemosaic.store.storage import PARTIAL, Disk, Storage, storage_at

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 1
FORMAT_NAME = "tilemosaic_format"
ROOT = "zarr.json"
PARKED = "work/parked"  # chunks on their way to new keys, named by their place on the lattice
TABLES = "tables"
TILE_STAGES = ("accumulate", "refine", "overviews")  # those whose receipts vouch for chunks


@dataclass(frozen=True)
class Store:
    """Small when pickled. It caches nothing, so it also shows a run in progress."""

    storage: Storage

    @classmethod
    def open(cls, address: str | os.PathLike[str]) -> Self:
        store = cls(storage_at(address))
        if not store.exists:
            raise InputError(
                f"{store.address}: there is no tilemosaic store here. "
                "Check the path, or make one with `tilemosaic run`."
            )
        if (found := store.attributes[FORMAT_NAME]) > FORMAT:
            raise InputError(
                f"{store.address}: the store has format {found}, and this tilemosaic reads up to "
                f"format {FORMAT}. Upgrade tilemosaic."
            )
        return store

    @property
    def address(self) -> str:
        return self.storage.address

    @property
    def exists(self) -> bool:
        return FORMAT_NAME in self.attributes

    @property
    def is_vacant(self) -> bool:
        """Whether nothing is here but what a run leaves that was killed in its first moments."""
        if isinstance(self.storage, Disk) and self.storage.root.is_file():
            return False
        return all(
            key.startswith((lease.FOLDER, "work/request.json", self.table("").key))
            or (key.startswith(ROOT) and key.endswith(PARTIAL))
            for key in self.storage.list_keys()
        )

    @property
    def attributes(self) -> dict[str, Any]:
        root = self.storage.get(ROOT) or "{}"
        try:
            return dict(json.loads(root).get("attributes", {}))
        except (AttributeError, TypeError, ValueError):
            return {}

    @property
    def complete(self) -> bool:
        return bool(self.attributes.get("complete"))

    @property
    def layout(self) -> Layout | None:
        """None until the frames are registered."""
        fields = self.attributes.get("layout")
        return Layout.from_json(fields) if fields else None

    def layers(self) -> dict[str, Layer]:
        layout = self.layout
        return layout.layers(self.storage) if layout else {}

    @property
    def _for_zarr(self) -> Any:
        """Zarr reads text as a URL, in which ; ? and # end the path."""
        if isinstance(self.storage, Disk):
            from zarr.storage import LocalStore

            return LocalStore(self.storage.root, read_only=True)
        return self.address

    def frames(self) -> dict[str, np.ndarray]:
        """The arrays of the `frames` group."""
        import zarr

        group = zarr.open_group(self._for_zarr, path="frames", mode="r")
        return {name: np.asarray(array[...]) for name, array in group.arrays()}

    def poses(self) -> Poses:
        table, attributes = self.frames(), self.attributes
        texts, reason = np.unique(table["reason"], return_inverse=True)
        by_text = {known.text: known for known in Reason}
        return Poses(
            **{name: table[name] for name in ("transform", "segment", "quality", "altitude")},
            georeferenced=table["georeferenced"],
            reason=np.array([by_text[text] for text in texts])[reason],
            metric=attributes["layout"]["metric"],
            crs=attributes["layout"]["crs"],
            links=np.searchsorted(table["frame"], table["links"]),
            notes=tuple(attributes["notes"]),
        )

    def dataset(self) -> "xr.Dataset":
        import xarray as xr

        return xr.open_zarr(self._for_zarr)

    def read_note(self, name: str) -> Any:
        """A JSON value that a run keeps for itself; None if there is none."""
        return json.loads(self.storage.get(f"work/{name}.json") or "null")

    def write_note(self, name: str, value: Any) -> None:
        self.storage.put({f"work/{name}.json": json.dumps(value).encode()})

    def progress(self) -> dict[str, Any]:
        """The stage that the latest run reached, and how many of its tasks are done."""
        return self.read_note("progress") or {"stage": "the start", "done": 0, "total": 0}

    def table(self, fingerprint: str) -> Receipt:
        """The store's own copy of a pose table or a navigation log."""
        return Receipt(self.storage, TABLES, fingerprint)

    def create(self) -> None:
        root = {"zarr_format": 3, "node_type": "group"}
        root |= {"attributes": {FORMAT_NAME: FORMAT, "complete": False}}
        root |= {
            "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": {}}
        }
        self.storage.put({ROOT: json.dumps(root).encode()})

    def update(self, **attributes: Any) -> None:
        root = json.loads(self.storage.get(ROOT) or "")
        root["attributes"] |= attributes
        self.storage.put({ROOT: json.dumps(root, indent=1).encode()})

    def lay_out(
        self, layout: Layout, frames: Mapping[str, np.ndarray], attributes: dict[str, Any]
    ) -> None:
        """Give the store its arrays and frame table, and keep every chunk that can still serve."""
        from tilemosaic.store.metadata import skeleton

        self.update(complete=False)
        old, layers = self.layout, layout.layers(self.storage)
        if old and not old.shares_tiles_with(layout):
            self._drop_tiles(old)
        elif old and old.grid.window[:2] != layout.grid.window[:2]:
            self._park(old)
        ours = {FORMAT_NAME: FORMAT, "complete": False, "layout": layout.to_json()}
        values = skeleton(layout, layers, frames, ours | attributes)
        root = values.pop(ROOT)
        chunks = tuple(f"{path}/c/" for path in layers)
        self.storage.delete(
            key
            for key in list(self.storage.list_keys())
            if (key.endswith(PARTIAL) and not key.startswith(lease.FOLDER))
            or not (key in values or key == ROOT or key.startswith(("work/", *chunks)))
        )
        self.storage.put({key: new for key, new in values.items() if self.storage.get(key) != new})
        self.write_note("checksums", {key: checksum(value) for key, value in values.items()})
        self.storage.put({ROOT: root})
        self._unpark(layers)

    def _drop_tiles(self, old: Layout) -> None:
        for stage in TILE_STAGES:
            revoke(self.storage, receipts_in(self.storage, stage))
        for layer in old.layers(self.storage).values():
            self.storage.delete(layer.stored().values())
        self.storage.delete(list(self.storage.list_keys(PARKED)))

    def _park(self, old: Layout) -> None:
        """Zarr has no negative indices, so a canvas that grows up or left renames its chunks."""
        layers = old.layers(self.storage)
        self.storage.move(
            {
                key: f"{PARKED}/{path}/{tile.top}_{tile.left}"
                for path in ("mosaic", *SUMS)
                for tile, key in layers[path].stored().items()
            }
        )

    def _unpark(self, layers: dict[str, Layer]) -> None:
        moves, outside = {}, []
        for key in self.storage.list_keys(PARKED):
            path, name = key.removeprefix(f"{PARKED}/").rsplit("/", 1)
            top, left = map(int, name.split("_"))
            if tiles := layers[path].tiling.tiles_in(Window(top, left, 1, 1)):
                moves[key] = layers[path].key(tiles[0])
            else:
                outside.append(key)
        self.storage.move(moves)
        self.storage.delete(outside)
