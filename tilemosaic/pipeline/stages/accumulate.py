"""The accumulation stage. One task owns a block of tiles: it reads their frames and writes them."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np

from tilemosaic.fusion.accumulation import Accumulator, accumulate
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.consensus import consensus_of
from tilemosaic.fusion.sums import CELL, Sums
from tilemosaic.fusion.views import View
from tilemosaic.geometry.grid import Window
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.recipe import Recipe
from tilemosaic.pipeline.scene import Scene, frame_columns, surface_under
from tilemosaic.store.layer import Layer, write_tiles
from tilemosaic.store.layout import CELLS, SUMS
from tilemosaic.store.receipts import Arrays, Receipt, fingerprint

STAGE = "accumulate"
KEPT_BYTES = 80e6  # of witnesses that a task keeps, so as not to decode them twice
DEEPEST = 4096  # frames in one task; a hovering sensor's block is shared out by frames


def fuse_all(work: Work, recipe: Recipe) -> dict[Window, str]:
    """Write the sums of every occupied tile. Returns a fingerprint of each."""
    plan, blend, layers = recipe.plan, recipe.blend, work.store.layers()
    [scene] = recipe.scenes(work, [np.arange(len(recipe.roles))])
    columns = frame_columns(scene)
    tiles = {
        tile: fingerprint(
            tile,
            blend,
            *(column[frames] for column in columns),
            *surface_under(scene, tile.padded(blend.margin)),
        )
        for tile, frames in recipe.tiles.items()
    }
    blocks, sums = plan.blocks(plan.block), [layers[path] for path in SUMS]
    fingerprints = [fingerprint(*(tiles[tile] for tile in block)) for block in blocks]
    work.clear_for(
        STAGE,
        fingerprints,
        {layer: {_chunk(layer, tile) for tile in plan.tiles} for layer in sums},
    )

    def frames_in(index: int) -> np.ndarray:
        return np.unique(np.concatenate([recipe.tiles[tile] for tile in blocks[index]]))

    def partial_task(position: int) -> Task:
        (index, share), frames = shares[position], frames_in(shares[position][0])
        witnesses = scene.take(frames[scene.witness[frames]])
        return partial(_partial_sums, blocks[index], scene.take(share), witnesses, blend)

    def task_of(index: int) -> Task:
        own = [each for (block, _), each in zip(shares, partials, strict=True) if block == index]
        if own:
            return partial(_merge_block, blocks[index], own, blend, sums)
        return partial(_fuse_block, blocks[index], scene.take(frames_in(index)), blend, sums)

    shares = [
        (index, share)
        for index in work.missing(STAGE, fingerprints)
        if len(frames := frames_in(index)) > DEEPEST
        for share in _shared_out(frames, scene.roles["group"][frames])
    ]
    with work.scratch():
        names = [fingerprint(fingerprints[index], share) for index, share in shares]
        partials = work.run("partial sums", names, partial_task)
    work.run(STAGE, fingerprints, task_of)
    return tiles


def sum_tiles(tiles: list[Window], scene: Scene, blend: Blend) -> Iterator[Sums]:
    """The sums of some neighbouring tiles."""
    accumulator = _accumulated(tiles, scene, scene, blend)
    return (accumulator.finish(blend, tile) for tile in tiles)


def read_sums(layers: dict[str, Layer], tile: Window) -> Sums | None:
    """For refinement, which needs no standard errors. None if nothing was seen in the tile."""
    weight, total = (layers[path].read_tile(tile) for path in ("weight", "weighted_sum"))
    cells = layers[CELLS].read_tile(tile.coarser(CELL))
    if weight is None or total is None or cells is None:
        return None
    return Sums(weight[0], total, cells)


def _accumulated(tiles: list[Window], scene: Scene, whole: Scene, blend: Blend) -> Accumulator:
    """The sums of `scene`, as judged by the witnesses of `whole`."""
    window, kept = reduce(Window.union, tiles), dict[int, View]()

    def witnesses() -> Iterator[View]:
        size = 0
        for position in np.flatnonzero(whole.witness).tolist():
            yield (view := whole[position])
            size += view.frame.samples.nbytes
            if whole is scene and size < KEPT_BYTES:
                kept[position] = view

    consensus = consensus_of(window, witnesses(), blend, scene.bands) if blend.scatter else None
    views = (kept.pop(i) if i in kept else scene[i] for i in range(len(scene)))
    return accumulate(window, views, blend, scene.bands, consensus)


def _shared_out(frames: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """In shares of about half the most, which cut no group."""
    starts = np.unique(np.searchsorted(groups, groups[:: DEEPEST // 2]))
    return np.split(frames, starts[1:])


def _partial_sums(tiles: list[Window], scene: Scene, witnesses: Scene, blend: Blend) -> Arrays:
    return _accumulated(tiles, scene, witnesses, blend).arrays


def _fuse_block(tiles: list[Window], scene: Scene, blend: Blend, layers: list[Layer]) -> Arrays:
    return _write(tiles, sum_tiles(tiles, scene, blend), layers)


def _merge_block(
    tiles: list[Window], partials: Sequence[Receipt], blend: Blend, layers: list[Layer]
) -> Arrays:
    accumulator = Accumulator.empty(reduce(Window.union, tiles), layers[1].bands)
    for receipt in partials:
        accumulator.merge(receipt.load())
    return _write(tiles, (accumulator.finish(blend, tile) for tile in tiles), layers)


def _write(tiles: list[Window], finished: Iterator[Sums], layers: list[Layer]) -> Arrays:
    return write_tiles(
        (layer, _chunk(layer, tile), getattr(sums, layer.path.rsplit("/")[-1]) if seen else None)
        for tile, sums in zip(tiles, finished, strict=True)
        for seen in [sums.weight.any()]
        for layer in layers
    )


def _chunk(layer: Layer, tile: Window) -> Window:
    return tile.coarser(CELL) if layer.path == CELLS else tile
