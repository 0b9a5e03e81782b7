"""A store's layers as they are shown and exported: NaN wherever nothing was seen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import ALIGNMENT, Tiling, Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.output import relief
from tilemosaic.store import comparison, conventions
from tilemosaic.store.inventory import checksums
from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import Layout, overview_path
from tilemosaic.store.store import Store

LAYERS = ("mosaic", "fused", "std_error", "weight", "weighted_sum")
OF_SURFACE = {
    "height": "height of the surface towards the sensor, in map units",
    "relief": "the surface, shaded from the top left",
}
PICTURES = ("mosaic", "fused", "before", "after")  # the layers that are in the frames' own units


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


@dataclass(frozen=True, eq=False, kw_only=True)
class Derived(Sheet):
    """Computed from another sheet's values, and the map's x of its columns and y of its rows."""

    source: Sheet
    compute: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

    @cached_property
    def tiles(self) -> list[Window]:
        return self.source.tiles

    def read_tile(self, tile: Window) -> np.ndarray | None:
        if (values := self.source.read_tile(tile)) is None:
            return None
        (across, _, x), (_, down, y), _ = self.layer.to_map
        columns, rows = np.arange(tile.left, tile.right), np.arange(tile.top, tile.bottom)
        return self.compute(values, x + across * columns, y + down * rows)


def derived(sheets: tuple[Sheet, ...], bands: int, compute: Callable) -> tuple[Sheet, ...]:
    return tuple(Derived(replace(s.layer, bands=bands), source=s, compute=compute) for s in sheets)


def averaged(sheets: tuple[Sheet, ...]) -> tuple[Sheet, ...]:
    """The mean of the bands."""
    return derived(sheets, 1, lambda values, *_: values.mean(axis=0, keepdims=True))


def visible_bands(values: np.ndarray) -> np.ndarray:
    """One band, or red, green and blue, of any number (bands, rows, columns)."""
    return values.mean(axis=0, keepdims=True) if len(values) == 2 else values[:3]


def layers_of(store: Store) -> dict[str, str]:
    """The names of those that a store has, the usual one first, with their meanings."""
    if comparison.is_comparison(store.attributes):
        return comparison.LAYERS
    layers = {name: conventions.LONG_NAMES[name] for name in LAYERS}
    return layers | OF_SURFACE if "surface/height/zarr.json" in checksums(store.storage) else layers


def pyramid_of(store: Store, name: str) -> list[Layer]:
    """A stored layer, and its overviews if it has any."""
    layout = layout_of(store)
    if name in comparison.LAYERS:
        return comparison.pyramid_of(name, layout, store.storage)
    layers = layout.layers(store.storage)
    paths = map(overview_path, range(layout.levels + 1)) if name == "mosaic" else [name]
    return [layers[path] for path in paths]


def sheets_of(store: Store, name: str, painted: bool = False) -> tuple[Sheet, ...]:
    """A layer and its overviews, finest first. "fused" is the mosaic before refinement.

    If it is to be `painted`, it has one band; or three, where they are a picture's colours.
    """
    if name not in (known := layers_of(store)):
        flat = "The surface was taken to be flat. " * (name in OF_SURFACE)
        raise InputError(f"{flat}There is no layer {name!r}. Choose one of {', '.join(known)}.")
    sheets = _sheets(store, name)
    if not painted or (bands := sheets[0].layer.bands) == 1:
        return sheets
    if bands == 2 or name not in (*PICTURES, "weighted_sum"):
        return averaged(sheets)
    return sheets if bands == 3 else derived(sheets, 3, lambda values, *_: visible_bands(values))


def _sheets(store: Store, name: str) -> tuple[Sheet, ...]:
    if name in OF_SURFACE and (surface := store.surface()):
        compute = relief.heights if name == "height" else relief.shaded
        under = _sheets(store, "mosaic" if store.complete else "fused")
        return derived(under, 1, partial(compute, surface))
    if name in ("fused", "weight", "weighted_sum"):
        layers = layout_of(store).layers(store.storage)
        values = layers["weighted_sum" if name == "fused" else name]
        return (Sheet(values, layers["weight"], divided=name == "fused"),)
    pyramid = pyramid_of(store, name)
    return tuple(map(Sheet, pyramid if store.complete else pyramid[:1]))  # overviews come last


def layout_of(store: Store) -> Layout:
    if (layout := store.layout) is None:
        raise unfinished(store)
    return layout


def unfinished(store: Store) -> InputError:
    remedy = f"finish it with `tilemosaic resume {store.address}`"
    if comparison.is_comparison(store.attributes):
        remedy = "give `tilemosaic compare` again"
    return InputError(
        f"{store.address}: the mosaic is not finished. Wait for its run to end, or {remedy}."
    )
