"""A dataset as a store: every output then reads one thing, and a lazy tile is computed once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Grid, Lattice, Window
from tilemosaic.geometry.matrices import project
from tilemosaic.output.cutout import BLOCK, fill_overviews
from tilemosaic.output.sheets import layout_of, pyramid_of
from tilemosaic.output.track import NO_FRAMES
from tilemosaic.store import comparison, conventions
from tilemosaic.store.layer import write_tiles
from tilemosaic.store.layout import Layout
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store

BATCH = 4 * BLOCK  # pixels a side that are computed at once, and so share their halos
SUMS = ("weight", "weighted_sum", "std_error")


@contextmanager
def as_store(dataset: xr.Dataset) -> Iterator[tuple[Store, Store]]:
    """A store with the dataset's values, and the one that the dataset was opened from, if any."""
    if not isinstance(dataset, xr.Dataset):
        raise InputError(
            f"A {type(dataset).__name__} is not a mosaic. Give a store's path, or the whole "
            "Dataset that run or refine returned, or a window of it."
        )
    origin = None
    with suppress(KeyError, InputError):
        origin = Store.open(dataset.encoding["source"])
    if origin and _is_untouched(dataset, origin):
        yield origin, origin
        return
    with TemporaryDirectory(prefix="tilemosaic-") as folder:
        name = PurePath(origin.address).name if origin else "mosaic"
        store = Store(Disk(Path(folder, name), durable=False))
        _copy(dataset, origin, store)
        yield store, origin or store


def _is_untouched(dataset: xr.Dataset, origin: Store) -> bool:
    """A lazy array's name is a digest of where it comes from and all that was done to it."""
    stored = origin.dataset()
    return all(
        name in dataset and getattr(dataset[name].data, "name", None) == array.data.name
        for name, array in stored.data_vars.items()
        if "x" in array.dims
    ) and all(dataset[axis].equals(stored[axis]) for axis in "xy")


def _copy(dataset: xr.Dataset, origin: Store | None, store: Store) -> None:
    compared = "mosaic" not in dataset and "change" in dataset
    if "mosaic" not in dataset and not compared:
        raise InputError("This dataset has no `mosaic`. Pass the sums through `refine` first.")
    names = [
        name for name in (comparison.LAYERS if compared else ("mosaic", *SUMS)) if name in dataset
    ]
    layout = _layout_of(dataset[names[0]], origin)
    table = dataset.encoding.get("frames", NO_FRAMES)
    attributes = {
        "inputs": [],
        "settings": {},
        "notes": [],
        "acoustic": bool(dataset.attrs.get("acoustic")),
    }
    if origin:
        shared = origin.attributes.keys() - {"layout", "complete"}
        attributes = {key: origin.attributes[key] for key in shared if ":" not in key}
    store.create()
    if compared:
        store.update(**attributes | {"kind": comparison.KIND}, layout=layout.to_json())
    else:
        table = origin.frames() if origin else table
        store.lay_out(layout, {name: table[name] for name in NO_FRAMES}, attributes)
    pyramids = {name: pyramid_of(store, name) for name in names}
    for batch, tiles in _batches(layout.grid, table["box"]).items():
        rows, columns = batch.overlap(layout.grid.window).within(layout.grid.window)
        part = dataset[names].isel(y=rows, x=columns).transpose(..., "y", "x").compute()
        for name, (layer, *_) in pyramids.items():
            values = np.full((layer.bands, *batch.shape), layer.fill, np.float32)
            values[:, : part.sizes["y"], : part.sizes["x"]] = part[name].values
            chunks = ((tile, values[:, *tile.within(batch)]) for tile in tiles)
            write_tiles((layer, t, v if (abs(v) >= 0).any() else None) for t, v in chunks)
    for pyramid in pyramids.values():
        fill_overviews(pyramid)
    store.update(complete=True)


def _layout_of(array: xr.DataArray, origin: Store | None) -> Layout:
    refusal = InputError(
        "This dataset's x and y are not those of a mosaic's pixels. Give all of it, or a window "
        "without a step; for larger pixels, pass `resolution`."
    )
    if any(array.sizes.get(axis, 0) < 2 for axis in "xy"):
        raise refusal
    x, y = array.x.values, array.y.values
    lattice = layout_of(origin).grid.lattice if origin else _lattice_of(x, y)
    left, top = np.rint(project(lattice.from_map, np.array([[x[0], y[0]]]))[0]).astype(int).tolist()
    window = Window(top, left, len(y), len(x))
    for ours, theirs in zip(lattice.centres(window), (x, y), strict=True):
        if not abs(ours - theirs).max() < lattice.pixel / 100:
            raise refusal
    mapping = array.coords.get(conventions.GRID_MAPPING)
    crs = layout_of(origin).crs if origin else None if mapping is None else _crs_of(mapping)
    return Layout(Grid(window, BLOCK, lattice), array.sizes.get("band", 1), crs)


def _lattice_of(x: np.ndarray, y: np.ndarray) -> Lattice:
    size = abs(x[-1] - x[0]) / (len(x) - 1)
    if y[1] > y[0]:
        return Lattice(float(size), metric=False)
    # A centre lies a whole number of pixels and a half from the origin, which gives more digits.
    for centre in sorted((abs(x[0]), abs(y[0]))):
        size = centre / (np.floor(centre / size) + 0.5) if centre > size else size
    return Lattice(float(size), metric=True)


def _crs_of(mapping: xr.DataArray) -> str:
    import pyproj

    return pyproj.CRS.from_cf(mapping.attrs).to_string()


def _batches(grid: Grid, boxes: np.ndarray) -> dict[Window, list[Window]]:
    """The tiles that frames may touch, or all if the frames are unknown, in squares of `BATCH`."""
    corners = project(grid.lattice.from_map, boxes[np.isfinite(boxes[:, 0])].reshape(-1, 2, 2))
    windows = {Window.around(ends) for ends in corners} or {grid.window}
    batches, squares = defaultdict(list), Grid(grid.window, BATCH, grid.lattice)
    for tile in sorted({tile for window in windows for tile in grid.tiles_in(window)}):
        batches[squares.tile_at(*squares.index_of(tile))].append(tile)
    return batches
