"""The accumulation stage. One task owns a block of tiles: it reads their frames and writes them."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import partial

import numpy as np

from tilemosaic.fusion.accumulation import Accumulator, accumulate
from tilemosaic.fusion.sums import CELL, Sums
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.grid import Window
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.plan import Plan
from tilemosaic.pipeline.recipe import Recipe
from tilemosaic.pipeline.scene import Scene, surface_under
from tilemosaic.store.layer import Layer, write_tiles
from tilemosaic.store.layout import CELLS, SUMS
from tilemosaic.store.receipts import Arrays, Receipt, fingerprint

STAGE = "accumulate"
DEEPEST = 4096  # frames in one task; a hovering sensor's block is shared out by frames


def fuse_all(work: Work, recipe: Recipe) -> dict[Window, str]:
    """Write the sums of every occupied tile. Returns a fingerprint of each."""
    [scene] = recipe.scenes(work, [np.arange(len(recipe.exposures.frames))])
    tiles = _fingerprints(recipe.plan, scene, recipe.blend)
    _fuse(work, recipe.plan, scene, recipe.blend, tiles)
    return tiles


def _fingerprints(plan: Plan, scene: Scene, blend: Blend) -> dict[Window, str]:
    """Of all that goes into each tile's sums."""
    lighting, digests = scene.lighting, scene.frames.digests()
    shadings = np.array([fingerprint(*vars(each).values()) for each in lighting.shadings], "S8")
    columns = digests, scene.poses.geometry, shadings[lighting.shading], lighting.exposure
    return {
        tile: fingerprint(
            tile,
            astuple(blend),
            *(column[frames] for column in (*columns, lighting.trust)),
            *surface_under(scene, tile),
        )
        for tile, frames in plan.tiles.items()
    }


def _fuse(work: Work, plan: Plan, scene: Scene, blend: Blend, tiles: dict[Window, str]) -> None:
    blocks, layers = plan.blocks(plan.block), work.store.layers()
    sums = [layers[path] for path in SUMS]
    fingerprints = [fingerprint(*(tiles[tile] for tile in block)) for block in blocks]
    work.clear_for(
        STAGE,
        fingerprints,
        {layer: set(plan.tiles) for layer in sums[:-1]}
        | {sums[-1]: {tile.coarser(CELL) for tile in plan.tiles}},
    )
    shares = [
        (index, share)
        for index in work.missing(STAGE, fingerprints)
        if len(frames := plan.frames_in(blocks[index])) > DEEPEST
        for share in np.array_split(frames, -(-2 * len(frames) // DEEPEST))
    ]
    with work.scratch():
        partials = work.run(
            "partial sums",
            [fingerprint(fingerprints[index], share) for index, share in shares],
            lambda i: partial(_partial_sums, blocks[shares[i][0]], scene.take(shares[i][1]), blend),
        )

    def task_of(index: int) -> Task:
        own = [
            receipt for (block, _), receipt in zip(shares, partials, strict=True) if block == index
        ]
        frames = np.empty(0, int) if own else plan.frames_in(blocks[index])
        return partial(_fuse_block, blocks[index], scene.take(frames), own, blend, sums)

    work.run(STAGE, fingerprints, task_of)


def sum_tiles(
    tiles: list[Window], scene: Scene, blend: Blend, bands: int, partials: Sequence[Receipt] = ()
) -> list[Sums]:
    """The sums of some tiles over a scene, and over the frames that `partials` hold already."""
    accumulators = accumulate(tiles, scene, blend, bands)
    for receipt in partials:
        for accumulator, *arrays in zip(accumulators, *receipt.load().values(), strict=True):
            accumulator.merge(Accumulator(accumulator.window, *arrays))
    return [accumulator.finish(blend) for accumulator in accumulators]


def read_sums(layers: dict[str, Layer], tile: Window) -> Sums | None:
    """For refinement, which needs no standard errors. None if nothing was seen in the tile."""
    weight, total = (layers[path].read_tile(tile) for path in ("weight", "weighted_sum"))
    cells = layers[CELLS].read_tile(tile.coarser(CELL))
    return (
        None if weight is None or total is None or cells is None else Sums(weight[0], total, cells)
    )


def _partial_sums(tiles: list[Window], scene: Scene, blend: Blend) -> Arrays:
    sums = accumulate(tiles, scene, blend, scene.frames.sensors[0].bands)
    return {name: np.stack([vars(each)[name] for each in sums]) for name in ("planes", "spread")}


def _fuse_block(
    tiles: list[Window], scene: Scene, partials: Sequence[Receipt], blend: Blend, sums: list[Layer]
) -> Arrays:
    chunks = []
    for tile, finished in zip(
        tiles, sum_tiles(tiles, scene, blend, sums[1].bands, partials), strict=True
    ):
        seen = finished.weight.any()
        for layer in sums:
            window = tile.coarser(CELL) if layer.path == CELLS else tile
            values = getattr(finished, layer.path.rsplit("/")[-1])
            chunks.append((layer, window, values if seen else None))
    return write_tiles(chunks)
