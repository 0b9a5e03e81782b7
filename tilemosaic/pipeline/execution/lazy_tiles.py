"""A recipe's tiles as Dask arrays. Their tasks call the same functions as those of `run`."""

from collections.abc import Callable, Mapping, Set
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import DataNode, List, Task, TaskRef

from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.sums import CELL, Sums
from tilemosaic.geometry.grid import Grid, Window
from tilemosaic.pipeline.execution.graphs import Graph, tiled_array
from tilemosaic.pipeline.recipe import Recipe
from tilemosaic.pipeline.scene import Scene
from tilemosaic.pipeline.stages.accumulate import sum_tiles
from tilemosaic.pipeline.stages.light.exposure import Exposures, Results
from tilemosaic.pipeline.stages.refine import refine_tiles, with_halo
from tilemosaic.refinement.refine import Parameters
from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import SUMS
from tilemosaic.store.receipts import Arrays


def lazy_sums(recipe: Recipe, layers: Mapping[str, Layer]) -> dict[str, da.Array]:
    """An array for each field of `Sums`, shaped as a store's `layers` are."""
    exposures, tiles = recipe.exposures, list(recipe.plan.tiles)
    lights = Graph("exposure", len(exposures.blocks), partial(_exposure_task, exposures))
    sums = Graph("sums", len(tiles), partial(_sums_task, recipe, tiles, lights), needs=[lights])
    keys = {recipe.plan.grid.index_of(tile): sums.key(index) for index, tile in enumerate(tiles)}
    return {
        name: tiled_array(layers[path], partial(_field_task, keys, name), [sums])
        for path in SUMS
        for name in [path.rsplit("/")[-1]]
    }


def lazy_mosaic(
    sums: Mapping[str, Any], grid: Grid, occupied: Set[Window], parameters: Parameters, like: Layer
) -> da.Array:
    """`sums` holds the arrays weight, weighted_sum and cells, lazy or not."""
    sides = {"weight": grid.tile, "weighted_sum": grid.tile, "cells": grid.tile // CELL}
    inputs = [da.asarray(sums[n]).rechunk((-1, s, s)[-sums[n].ndim :]) for n, s in sides.items()]
    return tiled_array(like, partial(_mosaic_task, inputs, grid, occupied, parameters), inputs)


def _exposure_task(exposures: Exposures, key: Any, block: int) -> Task:
    return Task(key, exposures.task(block))


def _sums_task(recipe: Recipe, tiles: list[Window], lights: Graph, key: Any, index: int) -> Task:
    frames = recipe.tiles[tiles[index]]
    blocks = recipe.exposures.blocks_of(frames)
    fuse = partial(_sum_tile, tiles[index], recipe.scene(frames), recipe.blend, blocks)
    return Task(key, fuse, List(*(TaskRef(lights.key(block)) for block in blocks)))


def _sum_tile(
    tile: Window,
    scene: Callable[[Results], Scene],
    blend: Blend,
    blocks: list[int],
    results: list[Arrays],
) -> Sums:
    return next(sum_tiles([tile], scene(dict(zip(blocks, results, strict=True))), blend))


def _field_task(keys: dict[tuple[int, int], Any], name: str, row: int, column: int) -> Task | None:
    if (row, column) not in keys:
        return None
    return Task(None, getattr, TaskRef(keys[row, column]), DataNode(None, name))


def _mosaic_task(
    inputs: list[da.Array],
    grid: Grid,
    occupied: Set[Window],
    parameters: Parameters,
    row: int,
    column: int,
) -> Task | None:
    if (tile := grid.tile_at(row, column)) not in occupied:
        return None
    near = [each for each in grid.tiles_in(with_halo([tile], parameters)) if each in occupied]
    indices = [(0, *grid.index_of(each)) for each in near]
    chunks = (List(*(TaskRef((a.name, *index[-a.ndim :])) for a in inputs)) for index in indices)
    return Task(None, partial(_refine_tile, tile, near, parameters), List(*chunks))


def _refine_tile(
    tile: Window, near: list[Window], parameters: Parameters, chunks: list[list[np.ndarray]]
) -> np.ndarray:
    sums = {
        each: Sums(weight, total.reshape(-1, *weight.shape), cells)
        for each, (weight, total, cells) in zip(near, chunks, strict=True)
    }
    return refine_tiles([tile], sums, parameters)[0]
