"""The calls that return Dask-backed datasets."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode, List, Task, TaskRef

from tilemosaic.api.stored import scratch_work
from tilemosaic.errors import InputError
from tilemosaic.fusion.sums import CELL
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.graphs import tiled_array
from tilemosaic.pipeline.execution.recipe import Recipe, graph_of_sums, refine_tile
from tilemosaic.pipeline.jobs.commands import Resources
from tilemosaic.pipeline.jobs.request import Location, Part
from tilemosaic.pipeline.limits import check_pixel_size
from tilemosaic.pipeline.plan import BLOCK, Plan
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.pipeline.settings import BlendChoice, RefineChoice, Settings
from tilemosaic.pipeline.stages import refine as refining
from tilemosaic.pipeline.stages.light.exposure import Exposures
from tilemosaic.pipeline.stages.light.shading import Calibration
from tilemosaic.pipeline.stages.register.routes import register_part
from tilemosaic.store import conventions
from tilemosaic.store.layout import SUMS

RECIPE = "tilemosaic"  # the key in a dataset's encoding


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
        plan, calibration = Plan.of(frames, placed, settings), Calibration.of(work, frames, placed)
    recipe = Recipe(plan, Exposures(calibration), calibration.blend(blend, plan.grid.lattice))
    sums, place = graph_of_sums(recipe), {tile: index for index, tile in enumerate(plan.tiles)}

    def field_of(name: str, row: int, column: int) -> Task | None:
        if (index := place.get(plan.grid.tile_at(row, column))) is None:
            return None
        return Task(None, getattr, TaskRef(sums.key(index)), DataNode(None, name))

    layers = {path.rsplit("/")[-1]: recipe.layers[path] for path in SUMS}
    arrays = {n: tiled_array(layer, partial(field_of, n), [sums]) for n, layer in layers.items()}
    dataset = _dataset(arrays, recipe)
    dataset.encoding[RECIPE] = recipe
    return dataset


def refine(
    sums: xr.Dataset, *, refine: RefineChoice = "deblur", psf: float | None = None
) -> xr.Dataset:
    """The sums with a lazy `mosaic`. A window of it computes only its own tiles and their halos.

    Only the parameters are found at once, from a few small windows.
    """
    settings, recipe = Settings(refine=refine, psf=psf), sums.encoding.get(RECIPE)
    if recipe is None or not recipe.is_whole(sums):
        raise InputError("refine takes the whole of what accumulate gave. Take windows afterwards.")
    occupied, grid, sample = recipe.plan.tiles, recipe.plan.grid, recipe.exposures.sample
    footprints = footprints_of(sample.frames, sample.poses).moved(grid.lattice.from_map)
    with scratch_work(Resources()) as work:
        scenes = partial(recipe.scenes_now, work)
        parameters = refining.tune(work, footprints, grid, scenes, recipe.blend, settings)
    sides = {"weight": grid.tile, "weighted_sum": grid.tile, "cells": grid.tile // CELL}
    inputs = [
        da.asarray(sums[n].data).rechunk((-1, s, s)[-sums[n].ndim :]) for n, s in sides.items()
    ]

    def mosaic_of(row: int, column: int) -> Task | None:
        if (tile := grid.tile_at(row, column)) not in occupied:
            return None
        near = [each for each in grid.tiles_in(tile.padded(parameters.halo)) if each in occupied]
        indices = [(0, *grid.index_of(each)) for each in near]
        chunks = (TaskRef((a.name, *index[-a.ndim :])) for index in indices for a in inputs)
        return Task(None, partial(refine_tile, tile, near, parameters), List(*chunks))

    mosaic = tiled_array(recipe.layers["mosaic"], mosaic_of, inputs)
    return _dataset({"mosaic": mosaic}, recipe).merge(sums.drop_vars("cells"), compat="override")


def _dataset(arrays: dict[str, da.Array], recipe: Recipe) -> xr.Dataset:
    layout = recipe.layout
    centres = zip("xy", layout.grid.lattice.centres(layout.grid.window), strict=True)
    coords: dict[str, Any] = {
        n: (n, at, conventions.axis_attributes(n, layout)) for n, at in centres
    }
    if layout.crs:
        attributes = conventions.grid_mapping_attributes(recipe.layers["mosaic"], layout.crs)
        coords[conventions.GRID_MAPPING] = (), 0, attributes
    variables = {}
    for name, array in arrays.items():
        axes = ("quantity", "y_cell", "x_cell") if name == "cells" else ("band", "y", "x")
        variables[name] = axes[-array.ndim :], array, {"long_name": conventions.LONG_NAMES[name]}
    return xr.Dataset(variables, coords)
