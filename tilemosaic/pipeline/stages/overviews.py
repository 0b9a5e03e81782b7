"""The overview stage: each level of the pyramid is made tile by tile from the one below."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

import cv2
import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.store.layer import Layer, write_tiles
from tilemosaic.store.layout import Layout, overview_path
from tilemosaic.store.receipts import Arrays, fingerprint

STAGE = "overviews"


def build_overviews(work: Work, layout: Layout, mosaic: dict[Window, str]) -> None:
    """`mosaic` holds a fingerprint for each of its occupied tiles."""
    layers = layout.layers(work.store.storage)
    pyramid = [layers[overview_path(level)] for level in range(layout.levels + 1)]
    names, tasks = [mosaic], []
    for below, above in pairwise(pyramid):
        families = defaultdict(list)
        for tile in sorted(names[-1]):
            row, column = below.tiling.index_of(tile)
            families[above.tiling.tile_at(row // 2, column // 2)].append(tile)
        tasks.append([partial(_halve, below, above, *family) for family in families.items()])
        children = {tile: (below.tiling.index_of(tile), name) for tile, name in names[-1].items()}
        names.append({tile: fingerprint(*map(children.get, own)) for tile, own in families.items()})
    occupied = {layer: set(tiles) for layer, tiles in zip(pyramid[1:], names[1:], strict=True)}
    work.clear_for(STAGE, [name for level in names[1:] for name in level.values()], occupied)
    for level, level_tasks in zip(names[1:], tasks, strict=True):
        work.run(STAGE, list(level.values()), level_tasks.__getitem__)


def _halve(below: Layer, above: Layer, parent: Window, tiles: list[Window]) -> Arrays:
    """Each pixel is the mean of those of its four that were seen."""
    half = parent.height // 2
    picture = np.full((above.bands, *parent.shape), np.nan, np.float32)
    chunks = [(tile, values) for tile in tiles if (values := below.read_tile(tile)) is not None]
    for tile, values in chunks:
        row, column = (index % 2 * half for index in below.tiling.index_of(tile))
        seen = _quarter_means((values[0] == values[0]).astype(np.float32))
        seen[seen == 0] = np.nan
        for band, target in zip(values, picture, strict=True):
            means = _quarter_means(cv2.patchNaNs(band, 0))
            np.divide(means, seen, out=target[row : row + half, column : column + half])
    return write_tiles([(above, parent, picture if chunks else None)])


def _quarter_means(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
