"""Stores whose every pixel is known, made without the pipeline."""

import numpy as np

from tilemosaic.fusion.sums import Cell, noise_kept
from tilemosaic.geometry.grid import Grid, Lattice, Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.store.layer import write_tiles
from tilemosaic.store.layout import CELLS, Layout, overview_path
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store
from tilemosaic.warp.resample import BELL

CRS = "EPSG:32631"
PIXEL = 0.02
CORNER = (-290_000_000, 25_500_000)  # the lattice row and column of 510 km east, 5800 km north


def layout_of(shape, *, bands=1, crs=CRS, metric=True, tile=256):
    corner = CORNER if crs else (-32, 48)
    lattice = Lattice(PIXEL if metric else 0.5, metric)
    return Layout(Grid(Window(*corner, *shape), tile, lattice), bands, crs)


def frame_table(boxes, **columns):
    """A frame in the middle of each box of the map; a box of NaN leaves it unplaced."""
    boxes = np.array(boxes, float)
    count, placed = len(boxes), np.isfinite(boxes[:, 0])
    transform = similarity(*((boxes[:, :2] + boxes[:, 2:]) / 2).T)
    table = {
        "frame": np.arange(count),
        "transform": np.where(placed[:, None, None], transform, np.nan),
        "box": boxes,
        "segment": np.where(placed, 0, -1),
        "source": np.full(count, "survey.aris"),
        "index": np.arange(count),
        "time": 1.75e9 + np.arange(count) / 10,
        "altitude": np.full(count, np.nan),
        "quality": np.where(placed, 0.8, np.nan),
        "georeferenced": placed,
        "reason": np.where(placed, "", "matches no other frame"),
        "links": np.empty((0, 2), int),
    }
    return table | {name: np.asarray(values) for name, values in columns.items()}


def box_of(layout, window):
    """The part of the map that a window covers; it counts from the mosaic's corner."""
    top, left = layout.grid.window[:2]
    ends = np.array([(window.left, window.top, 1), (window.right, window.bottom, 1)], float)
    corners = (ends + np.array([left - 0.5, top - 0.5, 0])) @ layout.grid.lattice.to_map[:2].T
    return tuple(np.sort(corners, axis=0).ravel())


def laid_out(path, layout, table=None, groups=None, surface=None, **attributes):
    store = Store(Disk(path, durable=False))
    store.create()
    if table is None:
        whole = box_of(layout, Window(0, 0, *layout.grid.window.shape))
        table = frame_table([whole], georeferenced=[bool(layout.crs)])
    inputs = [{"paths": [str(path.with_name("gone.aris"))], "read": {}, "frames": 1}]
    usual = {"inputs": inputs, "settings": {}, "notes": [], "parameters": {"blend": {"bell": BELL}}}
    store.lay_out(layout, table, usual | attributes, groups, surface)
    return store


def make_store(path, layout, patches, table=None, error=None, **attributes):
    """`patches` maps a row and column from the mosaic's corner to values (bands, rows, columns)."""
    store = laid_out(path, layout, table, **attributes)
    layers, (top, left) = store.layers(), layout.grid.window[:2]
    for (row, column), values in patches.items():
        fill_sums(store, (top + row, left + column), values, error)
        paste(layers["mosaic"], (top + row, left + column), values)
    for level in range(1, layout.levels + 1):
        finer, coarser = (layers[overview_path(each)] for each in (level - 1, level))
        for tile in finer.stored():
            row, column = (index * tile.height // 2 for index in finer.tiling.index_of(tile))
            paste(coarser, (row, column), block_means(finer.read_tile(tile), 2))
    store.finish()
    return store


def fill_sums(store, corner, values, error=None):
    """As if four frames of weight 1 had seen the values."""
    layers, weight = store.layers(), 4.0 * np.isfinite(values[:1])
    paste(layers["weight"], corner, weight)
    paste(layers["weighted_sum"], corner, np.nan_to_num(values) * weight)
    paste(layers["std_error"], corner, values / 10 if error is None else error + 0 * values)
    for tile in layers["weight"].stored():
        pooled = 64 * block_means(layers["weight"].read_tile(tile), 8)
        cells = pooled.repeat(len(Cell), axis=0)
        cells[Cell.SQUARED_WEIGHT] *= noise_kept(BELL)
        write_tiles([(layers[CELLS], tile.coarser(8), cells)])


def paste(layer, corner, values):
    window = Window(*corner, *values.shape[1:])
    for tile in layer.tiling.tiles_in(window):
        chunk, shared = layer.read(tile), tile.overlap(window)
        chunk[:, *shared.within(tile)] = values[:, *shared.within(window)]
        write_tiles([(layer, tile, chunk)])


def block_means(values, factor):
    bands, rows, columns = values.shape
    blocks = values.reshape(bands, rows // factor, factor, columns // factor, factor)
    count = np.isfinite(blocks).sum(axis=(2, 4))
    return np.nansum(blocks, axis=(2, 4)) / np.where(count, count, np.nan)


def noise(shape, bands=1, seed=0):
    return np.random.default_rng(seed).uniform(10, 200, (bands, *shape)).astype(np.float32)
