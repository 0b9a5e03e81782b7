"""The tasks behind the lazy datasets. They use the same per-tile functions as `run`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from dask.task_spec import List, Task, TaskRef

from tilemosaic.fusion import accumulation
from tilemosaic.fusion.sums import CELL, Sums
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.grid import Lattice, Window
from tilemosaic.geometry.poses import Poses
from tilemosaic.photometry.light import Lighting
from tilemosaic.pipeline.execution.graphs import Graph
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.plan import Plan
from tilemosaic.pipeline.scene import Scene, placed_part
from tilemosaic.pipeline.stages.light.exposure import Exposures, Results
from tilemosaic.readers.frames import Frames
from tilemosaic.refinement import refine as refinement
from tilemosaic.store.layer import Layer
from tilemosaic.store.layout import Layout
from tilemosaic.store.receipts import Arrays
from tilemosaic.store.storage import storage_at


@dataclass(frozen=True, eq=False)
class Recipe:
    """How some sums are made, which `refine` needs to know too."""

    plan: Plan
    exposures: Exposures
    blend: Blend
    found: dict[int, Arrays] = field(default_factory=dict)  # blocks of exposures that tuning needed

    def __deepcopy__(self, _: object) -> "Recipe":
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
        sample = self.exposures.sample
        frames, poses = placed_part(sample.frames, sample.poses, positions)
        return partial(
            _scene, frames, poses, self.plan.grid.lattice, self.exposures.lighting_of(positions)
        )

    def scenes_now(self, work: Work, groups: list[np.ndarray]) -> list[Scene]:
        blocks = self.exposures.blocks_of(np.concatenate(groups))
        self.found.update(self.exposures.results(work, blocks))
        return [self.scene(positions)(self.found) for positions in groups]

    def exposure_task(self, key: Any, block: int) -> Task:
        known = self.found.get(block)
        return Task(key, self.exposures.task(block) if known is None else partial(dict, known))


def graph_of_sums(recipe: Recipe) -> Graph:
    """A task for each occupied tile, in the plan's order."""
    exposures, tiles = recipe.exposures, list(recipe.plan.tiles.items())
    lights = Graph("exposure", len(exposures.blocks), recipe.exposure_task)

    def sums_of(key: Any, index: int) -> Task:
        tile, frames = tiles[index]
        blocks = exposures.blocks_of(frames)
        results = List(*(TaskRef(lights.key(block)) for block in blocks))
        return Task(key, partial(_fuse, tile, recipe.scene(frames), recipe.blend, blocks), results)

    return Graph("sums", len(tiles), sums_of, needs=[lights])


def _scene(
    frames: Frames,
    poses: Poses,
    lattice: Lattice,
    lighting: Callable[[Results], Lighting],
    results: Results,
) -> Scene:
    return Scene(frames, poses, lattice, lighting(results))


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


def refine_tile(
    tile: Window, near: list[Window], parameters: refinement.Parameters, chunks: list[np.ndarray]
) -> np.ndarray:
    """`chunks` are the weight, the weighted sum and the cells of each of the tiles `near`."""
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
