"""The refinement stage. A task reads a block of sums with its halo, and writes its mosaic."""

from collections.abc import Callable, Iterable
from dataclasses import astuple
from functools import partial, reduce

import numpy as np

from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.geometry.grid import Grid, Window
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.plan import BLOCK, Plan
from tilemosaic.pipeline.scene import Scene, surface_under
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.accumulate import read_sums
from tilemosaic.refinement.refine import Parameters, refine
from tilemosaic.store.layer import Layer, write_tiles
from tilemosaic.store.receipts import Arrays, fingerprint
from tilemosaic.store.records import from_arrays, to_arrays

STAGE = "refine"


def tune(
    work: Work,
    footprints: Footprints,
    grid: Grid,
    scenes_of: Callable[[list[np.ndarray]], Iterable[Scene]],
    blend: Blend,
    settings: Settings,
) -> Parameters:
    """Choose the parameters from a few windows. The footprints are on the lattice."""
    if settings.refine == "none":
        return Parameters()
    from tilemosaic.refinement import tuning  # SciPy's FFT is slow to import

    windows = _sample(footprints, grid, tuning.SAMPLE_WINDOWS, tuning.SAMPLE_SIDE)
    sample = list(zip(windows, scenes_of(list(windows.values())), strict=True))
    frames = sample[0][1].frames
    psf = settings.psf or frames.psf
    inputs = [
        (window, scene.frames.digests(), scene.poses.geometry, *surface_under(scene, window))
        for window, scene in sample
    ]
    name = fingerprint(settings.refine, psf, astuple(blend), *(x for each in inputs for x in each))
    choose = partial(tuning.choose_parameters, settings.refine, sample, blend=blend, psf=psf)
    task = partial(_chosen, partial(choose, sensor=frames.sensor(0)))
    return from_arrays(Parameters, work.run_one("tuning", name, task))


def refine_all(
    work: Work, plan: Plan, parameters: Parameters, sums: dict[Window, str]
) -> dict[Window, str]:
    """From the fingerprint of each tile's sums to that of its mosaic."""
    blocks, layers = plan.blocks(BLOCK), work.store.layers()
    windows = [reduce(Window.union, block).padded(parameters.halo) for block in blocks]
    fingerprints = [
        fingerprint(
            parameters,
            block,
            [sums[tile] for tile in plan.grid.tiles_in(window) if tile in sums],
        )
        for block, window in zip(blocks, windows, strict=True)
    ]
    work.clear_for(STAGE, fingerprints, {layers["mosaic"]: set(plan.tiles)})
    work.run(
        STAGE,
        fingerprints,
        lambda i: partial(_refine_block, blocks[i], windows[i], parameters, layers),
    )
    return {tile: name for block, name in zip(blocks, fingerprints, strict=True) for tile in block}


def _sample(footprints: Footprints, grid: Grid, count: int, side: int) -> dict[Window, np.ndarray]:
    """Windows under the middle of a few frames, with the frames that touch them."""
    boxes = footprints.boxes()
    sample: dict[Window, np.ndarray] = {}
    for box in boxes[evenly_spaced(np.flatnonzero(np.isfinite(boxes[:, 0])), count)]:
        corner = Window.around((box[:2] + box[2:] - side) / 2 + 8)
        window = Window(corner.top, corner.left, side, side)
        near = np.flatnonzero(
            (boxes[:, :2] < (window.right, window.bottom)).all(axis=1)
            & (boxes[:, 2:] > (window.left, window.top)).all(axis=1)
        )
        touching = footprints.take(near).by_tile(Grid(window, side, grid.lattice))
        sample |= {tile: near[frames] for tile, frames in touching.items()}
    return sample


def _chosen(choose: Callable[[], Parameters]) -> Arrays:
    return to_arrays(choose())


def _refine_block(
    tiles: list[Window], window: Window, parameters: Parameters, layers: dict[str, Layer]
) -> Arrays:
    sums = read_sums(layers, window)
    picture = refine(sums, window, parameters)
    return write_tiles(
        (layers["mosaic"], tile, picture[:, *part] if sums.weight[part].any() else None)
        for tile in tiles
        for part in [tile.within(window)]
    )
