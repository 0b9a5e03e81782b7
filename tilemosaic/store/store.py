"""A mosaic's store: what it holds, and the changes that keep it whole whenever they are cut off."""

import json
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.control_fit import ControlFit
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.surface import Surface
from tilemosaic.store import inventory
from tilemosaic.store.groups.control import control_from
from tilemosaic.store.groups.frame_table import poses_from
from tilemosaic.store.inventory import PARKED, PARKED_KEY, ROOT, nodes_among, note_key, read_json
from tilemosaic.store.layer import Layer, checksum, chunk_keys
from tilemosaic.store.layout import Layout
from tilemosaic.store.receipts import Receipt, receipts_in, revoke
from tilemosaic.store.root import FORMAT_NAME, Document, with_foreign
from tilemosaic.store.storage import Disk, Storage, storage_at

if TYPE_CHECKING:
    import xarray as xr

    from tilemosaic.store.metadata import Group

FORMAT = 2
TABLES = "tables"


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
        """What xarray saves of a store has its attributes, but not its groups, and is no store."""
        attributes, groups = self.attributes, (f"{name}/{ROOT}" for name in ("overviews", "work"))
        return FORMAT_NAME in attributes and (
            "layout" not in attributes or any(map(self.storage.get, groups))
        )

    @property
    def is_vacant(self) -> bool:
        """Whether nothing is here but what a run leaves that was killed in its first moments."""
        if isinstance(self.storage, Disk) and self.storage.root.is_file():
            return False
        return inventory.is_vacant(self.storage)

    @property
    def attributes(self) -> dict[str, Any]:
        attributes = self._root.get("attributes")
        return attributes if isinstance(attributes, dict) else {}

    @property
    def _root(self) -> Document:
        root = read_json(self.storage, ROOT)
        return root if isinstance(root, dict) else {}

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

    def tile_keys(self) -> list[str]:
        return inventory.tile_keys(self.storage, self.layers())

    def group(self, path: str, names: Collection[str] = ()) -> dict[str, np.ndarray]:
        """The arrays of a group of tables, such as `frames`; none if there is no such group."""
        from tilemosaic.store.tables import read_tables

        return read_tables(self.storage, path, names)

    def _own_group(self, path: str, names: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Where the mosaic has no such group, the user may have saved one of that name."""
        listed = inventory.checksums(self.storage)
        return self.group(path, names) if not listed or f"{path}/{ROOT}" in listed else {}

    def frames(self) -> dict[str, np.ndarray]:
        return self.group("frames")

    def poses(self) -> Poses:
        attributes = self.attributes
        layout = attributes["layout"]
        poses = poses_from(self.frames(), metric=layout["metric"], crs=layout["crs"])
        notes = tuple(attributes["notes"])
        return replace(poses, notes=notes, surface=self.surface(), control=self.control())

    def control(self) -> ControlFit | None:
        arrays = self._own_group("control")
        return control_from(arrays) if arrays else None

    def surface(self) -> Surface | None:
        from tilemosaic.store.groups.heights import KNOT_ARRAYS, surface_from

        arrays = self._own_group("surface", KNOT_ARRAYS)
        return surface_from(arrays) if arrays else None

    def dataset(self) -> "xr.Dataset":
        import xarray as xr
        from zarr.storage import LocalStore

        # Zarr reads text as a URL, in which ; ? and # end the path.
        remote = "://" in self.address
        dataset = xr.open_zarr(self.address if remote else LocalStore(self.address, read_only=True))
        dataset.encoding["source"] = self.address
        return dataset

    def read_note(self, name: str) -> Any:
        """A JSON value that a run keeps for itself; None if there is none."""
        return read_json(self.storage, note_key(name))

    def write_note(self, name: str, value: Any) -> None:
        self.storage.put({note_key(name): json.dumps(value).encode()})

    def progress(self) -> dict[str, Any]:
        """The stage that the latest run reached, and how many of its tasks are done."""
        return self.read_note("progress") or {"stage": "the start", "done": 0, "total": 0}

    def table(self, fingerprint: str) -> Receipt:
        """The store's own copy of a pose table or a navigation log."""
        return Receipt(self.storage, TABLES, fingerprint)

    def create(self, **attributes: Any) -> None:
        from tilemosaic.store.metadata import empty_root

        self.storage.put(empty_root({FORMAT_NAME: FORMAT, "complete": False} | attributes))

    def update(self, **attributes: Any) -> None:
        root = self._root
        root["attributes"] |= attributes
        self._write_root(root)

    def finish(self, **attributes: Any) -> None:
        """Mark the store complete, once all of it is safe from a power cut."""
        chunks = {path: chunk_keys(self.storage, path) for path in self.layers()}
        receipts = [receipt.key for receipt in receipts_in(self.storage)]
        self.storage.flush([*receipts, *(key for keys in chunks.values() for key in keys)])
        counts = {path: len(keys) for path, keys in chunks.items()}
        self.update(complete=True, chunk_counts=counts, **attributes)

    def remove(self) -> None:
        """Undo `create`, and the work that was done before the store was laid out."""
        notes = map(note_key, inventory.NOTES)
        self.storage.delete([*inventory.working_keys(self.storage), *notes])
        self.storage.delete([ROOT])

    def shares_tiles_with(self, layout: Layout) -> bool:
        old = self.layout
        return bool(
            old and old.shares_tiles_with(layout) and self.attributes[FORMAT_NAME] == FORMAT
        )

    def lay_out(
        self,
        layout: Layout,
        frames: Mapping[str, np.ndarray],
        attributes: dict[str, Any],
        groups: "Mapping[str, Group] | None" = None,
        surface: Surface | None = None,
    ) -> None:
        """Give the store its arrays and tables, and keep every chunk that can still serve."""
        from tilemosaic.store.metadata import skeleton

        old, layers = self.layout, layout.layers(self.storage)
        ours = {FORMAT_NAME: FORMAT, "complete": False, "layout": layout.to_json()}
        values = skeleton(layout, layers, frames, ours | attributes, groups or {}, surface)
        self.check_room_for(values)
        self.update(complete=False)
        if old and not self.shares_tiles_with(layout):
            self._drop_tiles()
        elif old and old.grid.window[:2] != layout.grid.window[:2]:
            self._park()
        self.storage.delete(k for k in self.tile_keys() if k.rpartition("/c/")[0] not in layers)
        self.replace_metadata(values)
        for path in layers:
            self.storage.make_folder(f"{path}/c")
        self._unpark(layers)

    def check_room_for(self, values: Mapping[str, bytes]) -> None:
        """Refuse to write over a group or an array of the user's."""
        own = inventory.checksums(self.storage)
        for node in sorted(nodes_among(values) - nodes_among(own) - {"work"} if own else ()):
            key = f"{node}/{ROOT}"
            if "/" not in node and self.storage.get(key) not in (None, values[key]):
                raise InputError(
                    f"{self.address}: it holds a `{node}` that tilemosaic did not write, and the "
                    "mosaic needs that name. Rename it or move it, and give the command again."
                )

    def replace_metadata(self, values: Mapping[str, bytes]) -> None:
        """Write what `skeleton` gave. A key is listed from before it is written until it goes."""
        self.storage.delete(inventory.abandoned_keys(self.storage, self.layers()))
        old = inventory.checksums(self.storage)
        new = {key: checksum(value) for key, value in values.items() if key != ROOT}
        self.write_note("checksums", old | new)
        self.storage.put({key: values[key] for key in new if self.storage.get(key) != values[key]})
        own = nodes_among(old | new)
        self._write_root(with_foreign(json.loads(values[ROOT]), self._root, own, self.storage))
        self.storage.delete(old.keys() - new.keys())
        for node in nodes_among(old) - nodes_among(new):
            self.storage.prune(node)
        self.write_note("checksums", new)

    def _write_root(self, root: Document) -> None:
        self.storage.put({ROOT: json.dumps(root, indent=1).encode()})

    def _drop_tiles(self) -> None:
        receipts = receipts_in(self.storage)
        revoke(self.storage, (receipt for receipt in receipts if receipt.vouches_for_chunks))
        self.storage.delete(self.tile_keys())
        self.storage.delete(filter(PARKED_KEY.fullmatch, self.storage.list_keys(PARKED)))

    def _park(self) -> None:
        """Zarr has no negative indices, so a canvas that grows up or left renames its chunks."""
        self.storage.move(
            {
                key: f"{PARKED}/{path}/{tile.top}_{tile.left}"
                for path, layer in self.layers().items()
                if not path.startswith("overviews/")  # they count from the corner, and are redone
                for tile, key in layer.stored().items()
            }
        )

    def _unpark(self, layers: dict[str, Layer]) -> None:
        moves, outside = {}, []
        for match in filter(None, map(PARKED_KEY.fullmatch, self.storage.list_keys(PARKED))):
            layer, corner = layers.get(match[1]), Window(int(match[2]), int(match[3]), 1, 1)
            if layer and (tiles := layer.tiling.tiles_in(corner)):
                moves[match[0]] = layer.key(tiles[0])
            else:
                outside.append(match[0])
        self.storage.move(moves)
        self.storage.delete(outside)
        self.storage.prune(PARKED)
