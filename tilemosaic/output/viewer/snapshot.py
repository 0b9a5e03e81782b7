"""A store at one moment, cut into the tiles of a web map."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

import numpy as np

from tilemosaic.geometry.grid import Tiling
from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.output.painting import COLOUR_MAPS, SEGMENT_COLOURS, limits_of, palette, sample_of
from tilemosaic.output.sheets import Thumbnails, sheets_of, unfinished
from tilemosaic.output.track import Track
from tilemosaic.store.store import Store


@dataclass(eq=False)
class Snapshot:
    """It remembers what it has read, and gives way to another when a run moves on."""

    store: Store
    attributes: dict[str, Any]
    progress: dict[str, Any] | None
    version: int = 0
    thumbnails: dict[str, dict] = field(default_factory=dict)  # by layer
    pyramids: dict[str, list[Cutout]] = field(default_factory=dict)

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
        return new

    @property
    def stage(self) -> str | None:
        return self.progress["stage"] if self.progress else None

    @property
    def crs(self) -> str | None:
        return self.attributes["layout"]["crs"]

    @cached_property
    def track(self) -> Track:
        if not self.attributes.get("layout"):
            raise unfinished(self.store)
        return Track.of(self.store)

    def state(self) -> dict[str, Any]:
        """All that the page needs to begin. `map` is None until the frames are registered."""
        return {
            "name": PurePath(self.store.address).name,
            "version": self.version,
            "complete": bool(self.attributes.get("complete")),
            "progress": self.progress,
            "map": self._map() if self.attributes.get("layout") else None,
            "palettes": {name: palette(name).ravel().tolist() for name in COLOUR_MAPS},
        }

    def sketch(self) -> dict[str, Any]:
        return self.track.sketch() | {"colours": SEGMENT_COLOURS}

    def limits(self, layer: str) -> dict[str, Any]:
        """The values that are shown as black and white at first."""
        low, high = limits_of(sample_of(self._pyramid(layer)[0], blocks=12))
        return {"low": low, "high": high}

    def tile(self, layer: str, level: int, row: int, column: int) -> bytes:
        """Float32 (bands, BLOCK, BLOCK), which the page colours; no bytes if there is no data."""
        cutout = self._pyramid(layer)[level]
        block = Tiling(cutout.window, BLOCK).tile_at(row, column)
        tiles = cutout.occupied.get(block.overlap(cutout.window))
        return np.asarray(cutout.read(block, tiles), "<f4").tobytes() if tiles else b""

    def _map(self) -> dict[str, Any]:
        pyramid = self._pyramid("mosaic")
        whole = pyramid[0]
        return {
            "corner": whole.corner,
            "step": whole.step,
            "box": whole.box,
            "tile": BLOCK,
            "overviews": len(pyramid) - 1,
            "unit": "m" if self.attributes["layout"]["metric"] else "px",
            "crs": self.crs,
            "colour": whole.bands > 1,
            "acoustic": self.attributes.get("acoustic", False),
        }

    def _pyramid(self, layer: str) -> list[Cutout]:
        if layer not in self.pyramids:
            sheets = sheets_of(self.store, layer)
            if len(sheets) == 1:
                sheets += (Thumbnails.of(sheets[0], self.thumbnails.setdefault(layer, {})),)
            self.pyramids[layer] = Cutout.whole(sheets).pyramid()
        return self.pyramids[layer]
