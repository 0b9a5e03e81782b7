"""Compute a comparison's tiles and patches, and write them."""

from functools import partial
from typing import Any

import cv2
import numpy as np

from tilemosaic.geometry.grid import Grid, Tiling, Window
from tilemosaic.output.comparison.change import CERTAIN, HALO, ErrorModel, samples_of
from tilemosaic.output.comparison.matching import Mapper
from tilemosaic.output.comparison.pair import Pair
from tilemosaic.output.comparison.patches import Fragment, fragments_in, joined
from tilemosaic.output.comparison.visit import Visit
from tilemosaic.output.cutout import BLOCK, fill_overviews
from tilemosaic.store import comparison
from tilemosaic.store.layer import Layer, write_tiles
from tilemosaic.store.layout import Layout
from tilemosaic.store.store import Store

SAMPLED_BLOCKS = 12  # on which the errors are fitted


def write_comparison(
    store: Store, first: Visit, pair: Pair, facts: dict[str, Any], mapper: Mapper
) -> None:
    grid = Grid(first.layout.grid.window, BLOCK, first.layout.grid.lattice)
    layout, blocks = Layout(grid, pair.before.bands, first.layout.crs), _occupied(pair)
    shared = [
        block for block in blocks if pair.before.tiles_under(block) and pair.after.reaches(block)
    ]
    samples = mapper(partial(_samples, pair), shared[:: len(shared) // SAMPLED_BLOCKS + 1])
    model = ErrorModel.fitted(list(samples))

    comparison.begin(store, layout, {"acoustic": first.acoustic, "sample_type": first.sample_type})
    pyramids = {
        name: comparison.pyramid_of(name, layout, store.storage) for name in comparison.LAYERS
    }
    layers = {name: pyramid[0] for name, pyramid in pyramids.items()}
    found = mapper(partial(_compare_block, pair, model, layers), blocks)
    fragments = [fragment for own in found for fragment in own]
    patches = joined(fragments, CERTAIN, pair.before.coarser(pair.pool))
    list(mapper(fill_overviews, pyramids.values()))
    comparison.finish(store, layout, patches, facts | {"patches": len(patches["x"])})


def _occupied(pair: Pair) -> list[Window]:
    """The blocks that the first mosaic has, and those that the second runs on into."""
    tiling = Tiling(pair.before.window, BLOCK)
    found = {tiling.tile_at(*tiling.index_of(block)) for block in pair.before.occupied}
    tried, edge = set(found), found
    while edge:
        beside = {other for block in edge for other in tiling.tiles_in(block.padded(1))} - tried
        edge = set(filter(pair.after.reaches, beside))
        found, tried = found | edge, tried | beside
    return sorted(found)


def _samples(pair: Pair, block: Window) -> list[np.ndarray]:
    return samples_of(pair.read(block.padded(HALO * pair.pool))[2])


def _compare_block(
    pair: Pair, model: ErrorModel, layers: dict[str, Layer], block: Window
) -> list[Fragment]:
    window = block.padded(HALO * pair.pool)
    before, after, difference = pair.read(window)
    values, fragments = {"before": before, "after": after}, []
    if not np.isnan(difference.before).all():
        significance, changed = model.judge(difference)
        larger = block.coarser(pair.pool)
        rim = larger.padded(1).within(window.coarser(pair.pool))
        change = (difference.after - difference.before).mean(axis=0)
        fragments = fragments_in(larger, changed[rim], change[rim], significance[rim])
        full = cv2.resize(significance, window.shape[::-1], interpolation=cv2.INTER_NEAREST)[None]
        values |= {"significance": full, "change": np.where(np.isnan(full), np.nan, after - before)}
    tile = layers["change"].tiling.tile_at(block.top // BLOCK, block.left // BLOCK)
    parts = ((layers[name], planes[:, *block.within(window)]) for name, planes in values.items())
    write_tiles((layer, tile, None if np.isnan(part).all() else part) for layer, part in parts)
    return fragments
