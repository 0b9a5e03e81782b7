"""The calls that return Dask-backed datasets. They use the same per-tile functions as `run`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.task_spec import DataNode, List, Task, TaskRef

from tilemosaic.errors import InputError
from tilemosaic.fusion import accumulation
from tilemosaic.fusion.light import Lighting
from tilemosaic.fusion.sums import CELL, Sums
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline import refining
from tilemosaic.pipeline.api import scratch_work
from tilemosaic.pipeline.exposure import Exposures, Results
from tilemosaic.pipeline.graphs import Graph, tiled_array
from tilemosaic.pipeline.jobs import Resources
from tilemosaic.pipeline.plan import BLOCK, Plan, check_pixel_size
from tilemosaic.pipeline.registering import register_part
from tilemosaic.pipeline.request import Location, Part
from tilemosaic.pipeline.scene import Scene, footprints_of
from tilemosaic.pipeline.settings import BlendChoice, RefineChoice, Settings
from tilemosaic.pipeline.shading import Calibration
from tilemosaic.pipeline.work import Work
from tilemosaic.readers.frames import Frames
from tilemosaic.refinement import refine as refinement
from tilemosaic.store import conventions
from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import SUMS, Layout
from tilemosaic.store.receipts import Arrays
from tilemosaic.store.storage import storage_at

ORIGIN = "tilemosaic"  # the key in a dataset's encoding


@dataclass(frozen=True, eq=False)
class Origin:
    """How some sums are made, which `refine` needs to know too."""

    plan: Plan
    exposures: Exposures
    blend: Blend
    found: dict[int, Arrays] = field(default_factory=dict)  # blocks of exposures that tuning needed

    def __deepcopy__(self, _: object) -> "Origin":
        return self

    @property
    def layout(self) -> Layout:
        return Layout(self.plan.grid, self.plan.bands, self.exposures.sample.poses.crs)

    @property
    def layers(self) -> dict[str, Layer]:
        """Those that a store would have; only their shapes are used."""
        return self.layout.layers(storage_at("."))

    def is_whole(self, sums: xr.Dataset) -> bool:
        """Whether a dataset still has all the sums, with every pixel in its place."""
        x, y = self.plan.grid.lattice.centres(self.plan.grid.window)
        if not {"weight", "weighted_sum", "cells", "x", "y"} <= set(sums.variables):
            return False
        upright = sums["weight"].dims == ("y", "x")
        return upright and np.array_equal(sums["x"], x) and np.array_equal(sums["y"], y)

    def scene(self, positions: np.ndarray) -> Callable[[Results], Scene]:
        """Some frames, once the results of their blocks of exposures are given."""
        sample, to_lattice = self.exposures.sample, self.plan.grid.lattice.from_map
        frames, poses = sample.frames.take(positions), sample.poses.transform[positions]
        return partial(_scene, frames, to_lattice @ poses, self.exposures.lighting_of(positions))

    def scenes_now(self, work: Work, groups: list[np.ndarray]) -> list[Scene]:
        blocks = self.exposures.blocks_of(np.concatenate(groups))
        self.found.update(self.exposures.results(work, blocks))
        return [self.scene(positions)(self.found) for positions in groups]

    def exposure_task(self, key: Any, block: int) -> Task:
        known = self.found.get(block)
        return Task(key, self.exposures.task(block) if known is None else partial(dict, known))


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
    origin = Origin(plan, Exposures(calibration), calibration.blend(blend, plan.grid.lattice))
    sums, place = _graph_of_sums(origin), {tile: index for index, tile in enumerate(plan.tiles)}

    def field_of(name: str, row: int, column: int) -> Task | None:
        if (index := place.get(plan.grid.tile_at(row, column))) is None:
            return None
        return Task(None, getattr, TaskRef(sums.key(index)), DataNode(None, name))

    layers = {path.rsplit("/")[-1]: origin.layers[path] for path in SUMS}
    arrays = {n: tiled_array(layer, partial(field_of, n), [sums]) for n, layer in layers.items()}
    dataset = _dataset(arrays, origin)
    dataset.encoding[ORIGIN] = origin
    return dataset


def refine(
    sums: xr.Dataset, *, refine: RefineChoice = "deblur", psf: float | None = None
) -> xr.Dataset:
    """The sums with a lazy `mosaic`. A window of it computes only its own tiles and their halos.

    Only the parameters are found at once, from a few small windows.
    """
    settings, origin = Settings(refine=refine, psf=psf), sums.encoding.get(ORIGIN)
    if origin is None or not origin.is_whole(sums):
        raise InputError("refine takes the whole of what accumulate gave. Take windows afterwards.")
    occupied, grid, sample = origin.plan.tiles, origin.plan.grid, origin.exposures.sample
    footprints = footprints_of(sample.frames, sample.poses).moved(grid.lattice.from_map)
    with scratch_work(Resources()) as work:
        scenes = partial(origin.scenes_now, work)
        parameters = refining.tune(work, footprints, grid, scenes, origin.blend, settings)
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
        return Task(None, partial(_refine, tile, near, parameters), List(*chunks))

    mosaic = tiled_array(origin.layers["mosaic"], mosaic_of, inputs)
    return _dataset({"mosaic": mosaic}, origin).merge(sums.drop_vars("cells"), compat="override")


def _graph_of_sums(origin: Origin) -> Graph:
    """A task for each occupied tile, in the plan's order."""
    exposures, tiles = origin.exposures, list(origin.plan.tiles.items())
    lights = Graph("exposure", len(exposures.blocks), origin.exposure_task)

    def sums_of(key: Any, index: int) -> Task:
        tile, frames = tiles[index]
        blocks = exposures.blocks_of(frames)
        results = List(*(TaskRef(lights.key(block)) for block in blocks))
        return Task(key, partial(_fuse, tile, origin.scene(frames), origin.blend, blocks), results)

    return Graph("sums", len(tiles), sums_of, needs=[lights])


def _scene(
    frames: Frames, poses: np.ndarray, lighting: Callable[[Results], Lighting], results: Results
) -> Scene:
    return Scene(frames, poses, lighting(results))


def _fuse(
    tile: Window,
    scene: Callable[[Results], Scene],
    blend: Blend,
    blocks: list[int],
    results: list[Arrays],
) -> Sums:
    views = scene(dict(zip(blocks, results, strict=True)))
    [accumulator] = accumulation.accumulate([tile], views, blend, views.frames.sensors[0].bands)
    return accumulator.finish(blend)


def _refine(
    tile: Window, near: list[Window], parameters: refinement.Parameters, chunks: list[np.ndarray]
) -> np.ndarray:
    window = tile.padded(parameters.halo)

    def gathered(parts: list[np.ndarray], shrink: int) -> np.ndarray:
        outer = window.coarser(shrink)
        values = np.zeros((*parts[0].shape[:-2], *outer.shape), np.float32)
        for each, part in zip(near, parts, strict=True):
            own = Window(*each.coarser(shrink)[:2], *part.shape[-2:])
            shared = own.overlap(outer)
            values[..., *shared.within(outer)] = part[..., *shared.within(own)]
        return values

    weight, total, cells = (gathered(chunks[i::3], n) for i, n in enumerate((1, 1, CELL)))
    sums = Sums(weight, total.reshape(-1, *window.shape), np.empty(0, np.float32), cells)
    return refinement.refine(sums, window, parameters)[:, *tile.within(window)]


def _dataset(arrays: dict[str, da.Array], origin: Origin) -> xr.Dataset:
    layout = origin.layout
    centres = zip("xy", layout.grid.lattice.centres(layout.grid.window), strict=True)
    coords: dict[str, Any] = {
        n: (n, at, conventions.axis_attributes(n, layout)) for n, at in centres
    }
    if layout.crs:
        attributes = conventions.grid_mapping_attributes(origin.layers["mosaic"], layout.crs)
        coords[conventions.GRID_MAPPING] = (), 0, attributes
    variables = {}
    for name, array in arrays.items():
        axes = ("quantity", "y_cell", "x_cell") if name == "cells" else ("band", "y", "x")
        variables[name] = axes[-array.ndim :], array, {"long_name": conventions.LONG_NAMES[name]}
    return xr.Dataset(variables, coords)
