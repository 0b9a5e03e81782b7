"""Connected patches of change, found in each tile and joined across the tiles' borders."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from tilemosaic.geometry.grid import Window
from tilemosaic.output.cutout import Cutout

FEWEST_PIXELS = 3  # fewer are the edge of something that is slightly misplaced


@dataclass(frozen=True, eq=False)
class Fragment:
    """The part of a patch that lies in one tile."""

    sums: np.ndarray  # over its pixels, of 1, the column, the row and the change
    peak: float  # its strongest significance
    border: list[tuple[int, int]]  # its pixels on either side of the tile's edge


def fragments_in(
    tile: Window, changed: np.ndarray, change: np.ndarray, significance: np.ndarray
) -> list[Fragment]:
    """The arrays cover the tile and one pixel around it."""
    fragments = []
    for sign in (1, -1):
        labels, _ = ndimage.label(changed & (sign * significance > 0))
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            own = labels[box] == label
            rows, columns = (np.argwhere(own) + [part.start - 1 for part in box]).T
            depth = np.min(
                [rows, columns, tile.height - 1 - rows, tile.width - 1 - columns], axis=0
            )
            places = np.column_stack([columns + tile.left, rows + tile.top])
            terms = np.column_stack([np.ones(len(places)), places + 0.5, change[box][own]])
            peak = sign * float(abs(significance[box][own]).max())
            border = list(map(tuple, places[depth <= 0].tolist()))
            fragments.append(Fragment(terms[depth >= 0].sum(axis=0), peak, border))
    return fragments


def joined(fragments: list[Fragment], least_peak: float, whole: Cutout) -> dict[str, np.ndarray]:
    """The columns of the patches that reach a significance, the strongest first."""
    owners: dict[tuple[int, int], int] = {}
    pairs = [
        (number, owners.setdefault(pixel, number))
        for number, fragment in enumerate(fragments)
        for pixel in fragment.border
    ]
    ends, shape = np.array(pairs, int).reshape(-1, 2).T, (len(fragments),) * 2
    count, patch = sparse.csgraph.connected_components(
        sparse.coo_array((np.ones(len(pairs)), ends), shape)
    )
    sums, peaks = np.zeros((count, 4)), np.zeros(count)
    for fragment, number in zip(fragments, patch, strict=True):
        sums[number] += fragment.sums
        peaks[number] = max(peaks[number], fragment.peak, key=abs)
    order = np.argsort(-abs(peaks), kind="stable")
    kept = order[(abs(peaks[order]) >= least_peak) & (sums[order, 0] >= FEWEST_PIXELS)]
    pixels, means = sums[kept, 0], sums[kept, 1:] / sums[kept, :1]
    x, y = whole.to_map(means[:, :2]).T
    area = pixels * whole.step[0] ** 2
    return {"x": x, "y": y, "area": area, "change": means[:, 2], "significance": peaks[kept]}
