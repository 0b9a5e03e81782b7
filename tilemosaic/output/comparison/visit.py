"""One of the two mosaics that are compared."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.comparison.alignment import Alignment
from tilemosaic.output.comparison.shadows import COUNTS_PER_DECIBEL, Shadows
from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.output.selection import apart_boxes
from tilemosaic.output.sheets import averaged, layout_of, sheets_of, unfinished
from tilemosaic.output.track import Track
from tilemosaic.output.wording import dates_text
from tilemosaic.store.comparison import is_comparison
from tilemosaic.store.layout import Layout
from tilemosaic.store.store import Store


@dataclass(frozen=True, eq=False)
class Visit:
    store: Store
    address: str
    layout: Layout
    track: Track
    acoustic: bool
    decibels: bool
    sample_type: str | None
    doubtful: bool

    @classmethod
    def of(cls, store: Store, origin: Store) -> Self:
        """The arguments are those that `opened` gives."""
        attributes, track = origin.attributes, Track.of(origin) if origin.layout else None
        if is_comparison(attributes):
            raise InputError(f"{origin.address} is a comparison itself. Give two mosaics.")
        if not (origin.complete and track):
            raise unfinished(origin)
        acoustic, decibels = bool(attributes.get("acoustic")), attributes.get("decibels")
        if decibels is None:  # format 1 does not say
            decibels = acoustic and track.has_frames and track.frames.sensors[0].decibels
        kind = acoustic, bool(decibels), attributes.get("sample_type")
        doubtful = attributes.get("verdict") == "doubtful"
        return cls(store, origin.address, layout_of(store), track, *kind, doubtful)

    @property
    def located(self) -> bool:
        """Whether its coordinates come from outside, and so mean the same on another day."""
        return bool(self.layout.crs) or self.track.navigated

    @property
    def dates(self) -> str:
        return dates_text(self.track.table["time"])

    @cached_property
    def frame(self) -> float:
        """The size of a typical frame, in the mosaic's pixels."""
        boxes = self.track.table["box"][self.track.placed]
        if not len(boxes):
            return min(BLOCK, *self.layout.grid.window.shape)
        sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
        return float(np.median(sides)) / self.layout.grid.lattice.pixel

    def cutout(self, layer: str, *, grey: bool) -> Cutout:
        """Without the segments that lie apart from the georeferenced ones."""
        sheets = sheets_of(self.store, layer)
        whole = Cutout.whole(averaged(sheets) if grey and self.layout.bands > 1 else sheets)
        return whole.without(apart_boxes(self.track))

    @property
    def shadows(self) -> Shadows | None:
        if not self.acoustic:
            return None
        counts = self.sample_type in ("uint8", None)
        return Shadows((COUNTS_PER_DECIBEL if counts else 1.0) if self.decibels else None)

    def by_coordinates(self, other: "Visit") -> Alignment | None:
        """The alignment that trusts both maps, if they are of one kind."""
        ours, theirs = self.layout, other.layout
        if ours.crs and theirs.crs:
            return Alignment(systems=None if ours.crs == theirs.crs else (ours.crs, theirs.crs))
        return Alignment() if ours.grid.lattice.metric == theirs.grid.lattice.metric else None
