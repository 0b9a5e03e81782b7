"""The refinement stage. A task reads a block of sums with its halo, and writes its mosaic."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np

from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.sums import Sums
from tilemosaic.geometry.grid import Window
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.plan import BLOCK, Plan
from tilemosaic.pipeline.recipe import Recipe
from tilemosaic.pipeline.scene import Scene, sample_fingerprint
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.accumulate import read_sums
from tilemosaic.refinement.refine import Method, Parameters, refine
from tilemosaic.store.layer import Layer, write_tiles
from tilemosaic.store.receipts import Arrays, fingerprint
from tilemosaic.store.records import from_arrays, to_arrays

STAGE = "refine"


def tune(work: Work, recipe: Recipe, settings: Settings) -> Parameters:
    """Choose the parameters from the recipe's sample windows."""
    if settings.refine == "none":
        return Parameters()
    sample, psf = recipe.sample_scenes(work), settings.psf or recipe.exposures.frames.psf
    name = fingerprint(settings.refine, psf, recipe.blend, sample_fingerprint(sample))
    task = partial(_chosen, settings.refine, sample, recipe.blend, psf)
    return from_arrays(Parameters, work.run_one("tuning", name, task))


def refine_all(
    work: Work, plan: Plan, parameters: Parameters, sums: dict[Window, str]
) -> dict[Window, str]:
    """From the fingerprint of each tile's sums to that of its mosaic."""
    blocks, layers = plan.blocks(BLOCK), work.store.layers()
    near = [
        [tile for tile in plan.grid.tiles_in(with_halo(block, parameters)) if tile in sums]
        for block in blocks
    ]
    fingerprints = [
        fingerprint(parameters, block, [sums[tile] for tile in tiles])
        for block, tiles in zip(blocks, near, strict=True)
    ]
    work.clear_for(STAGE, fingerprints, {layers["mosaic"]: set(plan.tiles)})
    work.run(
        STAGE,
        fingerprints,
        lambda i: partial(_refine_block, blocks[i], near[i], parameters, layers),
    )
    return {tile: name for block, name in zip(blocks, fingerprints, strict=True) for tile in block}


def with_halo(tiles: Sequence[Window], parameters: Parameters) -> Window:
    return reduce(Window.union, tiles).padded(parameters.halo)


def refine_tiles(
    tiles: Sequence[Window], near: Mapping[Window, Sums], parameters: Parameters
) -> list[np.ndarray]:
    """The pictures of some tiles, from the sums of all that meet them or their halo."""
    window = with_halo(tiles, parameters)
    picture = refine(Sums.gathered(window, near), window, parameters)
    return [picture[:, *tile.within(window)] for tile in tiles]


def _chosen(
    method: Method, sample: list[tuple[Window, Scene]], blend: Blend, psf: float | None
) -> Arrays:
    from tilemosaic.refinement.tuning import choose_parameters
    from tilemosaic.refinement.tuning.evidence import (
        gather_evidence,  # SciPy's FFT is slow to import
    )

    evidence = gather_evidence(sample, blend, sample[0][1].frames.sensor(0))
    return to_arrays(choose_parameters(method, evidence, psf=psf))


def _refine_block(
    tiles: list[Window], near: list[Window], parameters: Parameters, layers: dict[str, Layer]
) -> Arrays:
    sums = {tile: found for tile in near if (found := read_sums(layers, tile))}
    seen = [tile for tile in tiles if tile in sums]
    pictures = dict(zip(seen, refine_tiles(seen, sums, parameters) if seen else [], strict=True))
    return write_tiles((layers["mosaic"], tile, pictures.get(tile)) for tile in tiles)
