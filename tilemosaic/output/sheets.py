"""A store's layers as they are shown and exported: NaN wherever nothing was seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import ALIGNMENT, Tiling, Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import Layout, overview_path
from tilemosaic.store.store import Store

LAYERS = ("mosaic", "fused", "std_error", "weight", "weighted_sum")


@dataclass(frozen=True, eq=False)
class Sheet:
    """One layer at one pixel size. It lists its tiles once, and reads no others."""

    layer: Layer
    weight: Layer | None = None  # says what was seen, for a layer that holds 0 elsewhere
    divided: bool = False  # by that weight

    @property
    def pixel(self) -> float:
        return float(self.layer.to_map[0, 0])

    @cached_property
    def tiles(self) -> list[Window]:
        return sorted(self.layer.stored())

    def read_tile(self, tile: Window) -> np.ndarray | None:
        values = self.layer.read_tile(tile)
        if values is None or self.weight is None:
            return values
        weight = values if self.weight is self.layer else self.weight.read(tile)
        weight = np.where(weight > 0, weight, np.nan)
        return values / weight if self.divided else np.where(np.isnan(weight), weight, values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Thumbnails(Sheet):
    """Stands in for an overview that the store lacks. Each tile is read once, and kept small."""

    source: Sheet
    kept: dict[Window, np.ndarray]

    @classmethod
    def of(cls, source: Sheet, kept: dict[Window, np.ndarray]) -> Self:
        layer, middle = source.layer, (ALIGNMENT - 1) / 2
        tiling = Tiling(layer.tiling.window.coarser(ALIGNMENT), layer.tiling.tile // ALIGNMENT)
        to_map = layer.to_map @ similarity(middle, middle, zoom=ALIGNMENT)
        return cls(replace(layer, tiling=tiling, to_map=to_map), source=source, kept=kept)

    @cached_property
    def tiles(self) -> list[Window]:
        return [tile.coarser(ALIGNMENT) for tile in self.source.tiles]

    def read_tile(self, tile: Window) -> np.ndarray | None:
        if tile not in self.kept:
            values = self.source.read_tile(Window(*(ALIGNMENT * term for term in tile)))
            if values is None:
                return None
            seen = np.isfinite(values)
            sums = np.stack([np.where(seen, values, 0), seen])
            sums = sums.reshape(2, len(values), tile.height, ALIGNMENT, -1).sum(axis=3)
            total, count = sums.reshape(2, len(values), *tile.shape, ALIGNMENT).sum(axis=4)
            self.kept[tile] = total / np.where(count > 0, count, np.nan)
        return self.kept[tile]


def sheets_of(store: Store, name: str) -> tuple[Sheet, ...]:
    """A layer and its overviews, finest first. "fused" is the mosaic before refinement."""
    if name not in LAYERS:
        raise InputError(f"There is no layer {name!r}. Choose one of {', '.join(LAYERS)}.")
    layout = layout_of(store)
    layers = layout.layers(store.storage)
    if name == "mosaic":
        levels = layout.levels if store.complete else 0  # overviews are written last
        return tuple(Sheet(layers[overview_path(level)]) for level in range(levels + 1))
    if name == "std_error":
        return (Sheet(layers[name]),)
    if name == "fused":
        return (Sheet(layers["weighted_sum"], layers["weight"], divided=True),)
    return (Sheet(layers[name], layers["weight"]),)


def layout_of(store: Store) -> Layout:
    if (layout := store.layout) is None:
        raise unfinished(store)
    return layout


def unfinished(store: Store) -> InputError:
    return InputError(
        f"{store.address}: the mosaic is not finished. "
        f"Wait for its run to end, or finish it with `tilemosaic resume {store.address}`."
    )
