"""A store at one moment, cut into the tiles of a web map."""

import os
import shlex
import subprocess
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Tiling, Window
from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.output.findings.notebook import Notebook
from tilemosaic.output.painting import COLOUR_MAPS, SEGMENT_COLOURS, Painter, palette
from tilemosaic.output.sheets import Thumbnails, layers_of, sheets_of, unfinished
from tilemosaic.output.sources import require_whole
from tilemosaic.output.track import Track
from tilemosaic.output.verdict import Verdict
from tilemosaic.store.comparison import is_comparison
from tilemosaic.store.findings import revisions_in
from tilemosaic.store.lease import is_being_written
from tilemosaic.store.store import Store

Json = dict[str, Any]


@dataclass(eq=False)
class Snapshot:
    """It remembers what it has read, and gives way to another when a run moves on."""

    store: Store
    attributes: Json
    progress: Json | None
    version: int = 0
    thumbnails: dict[str, dict] = field(default_factory=dict)  # by layer
    pyramids: dict[str, list[Cutout]] = field(default_factory=dict)
    exact: dict[str, Cutout] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store) -> Self:
        attributes = store.attributes
        progress = None if attributes.get("complete") else store.read_note("progress")
        return cls(store, attributes, progress)

    def refreshed(self) -> Self:
        new = self.of(self.store)
        if (new.attributes, new.progress) == (self.attributes, self.progress):
            return self
        new.version = self.version + 1
        if (new.attributes, new.stage) == (self.attributes, self.stage):
            new.thumbnails = self.thumbnails  # within a stage, each tile is written once
        if new.attributes == self.attributes:
            vars(new).update({k: v for k, v in vars(self).items() if k in ("track", "notebook")})
        return new

    @property
    def stage(self) -> str | None:
        return self.progress["stage"] if self.progress else None

    @property
    def crs(self) -> str | None:
        return self.attributes["layout"]["crs"]

    @property
    def resume(self) -> str:
        """The command that finishes the store, for this system's shell."""
        if is_comparison(self.attributes):
            return "tilemosaic compare"
        joined = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return joined(["tilemosaic", "resume", self.store.address])

    @cached_property
    def track(self) -> Track:
        if not self.attributes.get("layout"):
            raise unfinished(self.store)
        return Track.of(self.store)

    @cached_property
    def notebook(self) -> Notebook:
        return Notebook(self.store, self.track)

    def state(self) -> Json:
        """All that the page needs to begin. `map` is None until the frames are registered."""
        storage, complete = self.store.storage, bool(self.attributes.get("complete"))
        checked = complete and not is_comparison(self.attributes)
        return {
            "name": PurePath(self.store.address).name,
            "version": self.version,
            "complete": complete,
            "running": not complete and is_being_written(storage),
            "progress": self.progress,
            "resume": self.resume,
            "damage": self._damage,
            "verdict": asdict(Verdict.of(self.attributes)) if checked else None,
            "comparison": self.attributes.get("comparison"),
            "edits": sum(numbers[0] for numbers in revisions_in(storage).values()),
            "map": self._map if self.attributes.get("layout") else None,
            "palettes": {name: palette(name).ravel().tolist() for name in COLOUR_MAPS},
        }

    def sketch(self) -> Json:
        return self.track.sketch() | {"colours": SEGMENT_COLOURS}

    def limits(self, layer: str) -> Json:
        """How a layer is shown at first. `empty` says that there is nothing to judge it by yet."""
        whole = self._pyramid(layer)[0]
        painter = Painter.suiting(layer, whole, acoustic=self.attributes.get("acoustic", False))
        return asdict(painter) | {"bands": whole.bands, "empty": not whole.occupied}

    def tile(self, layer: str, level: int, row: int, column: int) -> bytes:
        """Float32 (bands, BLOCK, BLOCK), which the page colours; no bytes if there is no data."""
        cutout = self._pyramid(layer)[level]
        block = Tiling(cutout.window, BLOCK).tile_at(row, column)
        return np.asarray(cutout.read(block), "<f4").tobytes() if cutout.tiles_under(block) else b""

    def value(self, layer: str, x: float, y: float) -> list[float]:
        """The store's own value in each band, whatever the zoom; none where nothing was seen."""
        if layer not in self.exact:
            self.exact[layer] = Cutout.whole(sheets_of(self.store, layer))
        column, row = np.floor(self.exact[layer].to_pixels(np.array([x, y]))).astype(int).tolist()
        values = self.exact[layer].read(Window(row, column, 1, 1))
        return values[np.isfinite(values)].tolist()

    @cached_property
    def _damage(self) -> str | None:
        """Lost chunks would look like ground that nobody saw."""
        try:
            require_whole(self.store)
        except InputError as error:
            return str(error)
        return None

    @cached_property
    def _map(self) -> Json:
        layers = list(layers_of(self.store))
        pyramid = self._pyramid(layers[0])
        return {
            "corner": pyramid[0].corner,
            "step": pyramid[0].step,
            "box": pyramid[0].box,
            "tile": BLOCK,
            "overviews": len(pyramid) - 1,
            "unit": "m" if self.attributes["layout"]["metric"] else "px",
            "crs": self.crs,
            "layers": layers,
            "acoustic": self.attributes.get("acoustic", False),
        }

    def _pyramid(self, layer: str) -> list[Cutout]:
        if layer not in self.pyramids:
            sheets = sheets_of(self.store, layer, painted=True)
            if len(sheets) == 1:
                sheets += (Thumbnails.of(sheets[0], self.thumbnails.setdefault(layer, {})),)
            self.pyramids[layer] = Cutout.whole(sheets).pyramid()
        return self.pyramids[layer]
