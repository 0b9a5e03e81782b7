"""The calls that return Dask-backed datasets. They use the same per-tile functions as `run`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode, List, Task, TaskRef

from tilemosaic.errors import InputError
from tilemosaic.fusion import accumulation
from tilemosaic.fusion.sums import CELL, Cell, Sums
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.grid import Tiling, Window
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline import refining
from tilemosaic.pipeline.api import scratch_work
from tilemosaic.pipeline.graphs import Graph, tiled_array
from tilemosaic.pipeline.jobs import Resources
from tilemosaic.pipeline.lighting import Leveller
from tilemosaic.pipeline.plan import BLOCK, Plan, check_pixel_size
from tilemosaic.pipeline.registering import register_part
from tilemosaic.pipeline.request import Location, Part
from tilemosaic.pipeline.scene import Scene, footprints_of
from tilemosaic.pipeline.settings import BlendChoice, RefineChoice, Settings
from tilemosaic.refinement import refine as refinement
from tilemosaic.store import conventions
from tilemosaic.store.layout import Layout
from tilemosaic.store.receipts import Arrays
from tilemosaic.store.storage import storage_at

ORIGIN = "tilemosaic"  # the key in a dataset's encoding
NAMES = ("weight", "weighted_sum", "std_error", "cells")


@dataclass(frozen=True, eq=False)
class Origin:
    """What `refine` needs to know of how sums were made."""

    plan: Plan
    leveller: Leveller
    blend: Blend

    def __deepcopy__(self, _: object) -> "Origin":
        return self

    def scene(self, positions: np.ndarray) -> Callable[[dict[int, Arrays]], Scene]:
        """Some frames, once the results of their blocks of exposures are given."""
        leveller, to_lattice = self.leveller, self.plan.grid.lattice.from_map
        frames, poses = leveller.frames.take(positions), leveller.poses.transform[positions]
        return partial(_scene, frames, to_lattice @ poses, leveller.lighting_of(positions))


def accumulate(
    frames: Any,
    poses: Poses | np.ndarray | Location,
    *,
    resolution: float | None = None,
    scale: float | None = None,
    blend: BlendChoice = "map",
    tile: int = BLOCK,
) -> xr.Dataset:
    """Lazy `weight`, `weighted_sum` and `std_error`, and the `cells` that refinement needs.

    `poses` are what `register` gave, a CSV file, or matrices (frames, 3, 3). Only the shading is
    found at once, from a bounded sample of the frames. A chunk is one tile.
    """
    settings = Settings(resolution=resolution, scale=scale, blend=blend, tile=tile)
    part = Part.open(frames, poses=poses)
    check_pixel_size(part.frames, settings)
    with scratch_work(Resources()) as work:
        placed = register_part(work, part, settings, None)
        frames = part.frames.at_altitude(placed.altitude)
        plan, leveller = (
            Plan.of(frames, placed, settings),
            Leveller.calibrated(work, frames, placed),
        )
    origin = Origin(plan, leveller, leveller.blend(blend, plan.grid.lattice))

    exposures = Graph("exposure", len(leveller.blocks), lambda key, i: Task(key, leveller.task(i)))

    def sums_of(key: Any, tile: Window) -> Task:
        blocks = leveller.blocks_of(plan.tiles[tile])
        results = List(*(TaskRef(exposures.key(index)) for index in blocks))
        fuse = partial(_fuse, tile, origin.scene(plan.tiles[tile]), origin.blend, blocks)
        return Task(key, fuse, results)

    tiles = list(plan.tiles)
    sums = Graph("sums", len(tiles), lambda key, i: sums_of(key, tiles[i]), needs=[exposures])
    place = {tile: index for index, tile in enumerate(tiles)}
    grid, arrays = plan.grid, {}
    for name in NAMES:
        shrink = CELL if name == "cells" else 1
        arrays[name] = tiled_array(
            name,
            Tiling(grid.window.coarser(shrink), grid.tile // shrink),
            {"weight": 1, "cells": len(Cell)}.get(name, plan.bands),
            np.nan if name == "std_error" else 0,
            lambda row, column, name=name: (  # type: ignore[misc]
                Task(None, getattr, TaskRef(sums.key(index)), DataNode(None, name))
                if (index := place.get(grid.tile_at(row, column))) is not None
                else None
            ),
            needs=[sums],
        )
    dataset = _dataset(arrays, Layout(grid, plan.bands, placed.crs))
    dataset.encoding[ORIGIN] = origin
    return dataset


def refine(
    sums: xr.Dataset, *, refine: RefineChoice = "deblur", psf: float | None = None
) -> xr.Dataset:
    """The sums with a lazy `mosaic`. A window of it computes only its own tiles and their halos.

    Only the parameters are found at once, from a few small windows.
    """
    settings, origin = Settings(refine=refine, psf=psf), sums.encoding.get(ORIGIN)
    if origin is None or sums["weight"].shape != origin.plan.grid.window.shape:
        raise InputError("refine takes the whole of what accumulate gave. Take windows afterwards.")
    plan, leveller, grid = origin.plan, origin.leveller, origin.plan.grid

    def scene_of(positions: np.ndarray) -> Scene:
        results = {index: leveller.task(index)() for index in leveller.blocks_of(positions)}
        return origin.scene(positions)(results)

    footprints = footprints_of(leveller.frames, leveller.poses).moved(grid.lattice.from_map)
    with scratch_work(Resources()) as work:
        parameters = refining.tune(work, footprints, grid, scene_of, origin.blend, settings)
    inputs = [
        da.asarray(sums[name].data).rechunk((-1, side, side)[-sums[name].ndim :])
        for name, side in (
            ("weight", grid.tile),
            ("weighted_sum", grid.tile),
            ("cells", grid.tile // CELL),
        )
    ]

    def mosaic_of(row: int, column: int) -> Task | None:
        tile = grid.tile_at(row, column)
        if tile not in plan.tiles:
            return None
        near = [each for each in grid.tiles_in(tile.padded(parameters.halo)) if each in plan.tiles]
        keys = (
            (array.name, *(0, *grid.index_of(each))[-array.ndim :])
            for each in near
            for array in inputs
        )
        return Task(None, partial(_refine, tile, near, parameters), List(*map(TaskRef, keys)))

    mosaic = tiled_array("mosaic", grid, plan.bands, np.nan, mosaic_of, needs=inputs)
    described = _dataset({"mosaic": mosaic}, Layout(grid, plan.bands, leveller.poses.crs))
    return described.merge(sums.drop_vars("cells"), compat="override")


def _scene(frames: Any, poses: np.ndarray, lighting: Callable, results: dict[int, Arrays]) -> Scene:
    return Scene(frames, poses, lighting(results))


def _fuse(
    tile: Window, scene: Callable, blend: Blend, blocks: list[int], results: list[Arrays]
) -> Sums:
    views = scene(dict(zip(blocks, results, strict=True)))
    return accumulation.accumulate([tile], views, blend, views.frames.sensors[0].bands)[0].finish(
        blend
    )


def _refine(
    tile: Window, near: list[Window], parameters: refinement.Parameters, chunks: list[np.ndarray]
) -> np.ndarray:
    window = tile.padded(parameters.halo)

    def gathered(parts: list[np.ndarray], shrink: int) -> np.ndarray:
        outer = window.coarser(shrink)
        values = np.zeros((*parts[0].shape[:-2], *outer.shape), np.float32)
        for each, part in zip(near, parts, strict=True):
            own = Window(*each.coarser(shrink)[:2], *part.shape[-2:])
            values[..., *own.overlap(outer).within(outer)] = part[
                ..., *own.overlap(outer).within(own)
            ]
        return values

    weight, total, cells = (gathered(chunks[i::3], n) for i, n in enumerate((1, 1, CELL)))
    sums = Sums(weight, total.reshape(-1, *window.shape), np.empty(0, np.float32), cells)
    return refinement.refine(sums, window, parameters)[:, *tile.within(window)]


def _dataset(arrays: dict[str, da.Array], layout: Layout) -> xr.Dataset:
    layer = layout.layers(storage_at("."))["mosaic"]
    x, y = layout.grid.lattice.centres(layout.grid.window)
    coords: dict[str, Any] = {
        axis: (axis, centres, conventions.axis_attributes(axis, layout))
        for axis, centres in (("x", x), ("y", y))
    }
    if layout.crs:
        attributes = conventions.grid_mapping_attributes(layer, layout.crs)
        coords[conventions.GRID_MAPPING] = (), 0, attributes
    variables = {
        name: (
            ("quantity", "y_cell", "x_cell")
            if name == "cells"
            else ("band", "y", "x")[-array.ndim :],
            array,
            {"long_name": conventions.LONG_NAMES[name]},
        )
        for name, array in arrays.items()
    }
    return xr.Dataset(variables, coords)
