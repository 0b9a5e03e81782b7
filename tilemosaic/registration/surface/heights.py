"""The grid of heights as unknowns: which knots there are, and how they hang together."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from tilemosaic.geometry.footprints import cells_touched, enlarged
from tilemosaic.geometry.surface import SQUARE, Surface, knot_keys

BATCH = 256  # footprints whose knots are held at one time
# Second differences along x, along y, and across a square: a thin plate's bending.
BENDS = (
    (((-1, 0), (0, 0), (1, 0)), (1, -2, 1)),
    (((0, -1), (0, 0), (0, 1)), (1, -2, 1)),
    (((0, 0), (1, 0), (0, 1), (1, 1)), np.sqrt(2) * np.array((1, -1, -1, 1))),
)
SLOPES = ((((0, 0), (1, 0)), (-1, 1)), (((0, 0), (0, 1)), (-1, 1)))


def knots_under(outlines: np.ndarray, spacing: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the knots that convex polygons (n, corners, 2) rest on, with their polygons."""
    for start in range(0, len(outlines), BATCH):
        which, cells = cells_touched(outlines[start : start + BATCH] / spacing)
        first = np.unique(knot_keys(cells), return_index=True)[1]
        yield (cells[first, None] + SQUARE).reshape(-1, 2), start + which[first].repeat(4)


def regridded(
    old: Surface,
    outlines: np.ndarray,
    spacing: float,
    floor: np.ndarray,
    moves: np.ndarray | None = None,
) -> Surface:
    """A surface that reaches well past the outlines, with the heights of `old` where it has any.

    Elsewhere a knot gets the `floor` of an outline over it. `moves` are the similarities by which
    the outlines have come from the old surface's map.
    """
    knots, owner = map(
        np.concatenate, zip(*knots_under(enlarged(outlines, 0.3), spacing), strict=True)
    )
    first = np.unique(knot_keys(knots), return_index=True)[1]
    knots, owner = knots[first], owner[first]
    points, zoom = knots * spacing, 1.0
    if moves is not None:
        back = np.linalg.inv(moves)[owner]
        points = (back[:, :2, :2] @ points[..., None])[..., 0] + back[:, :2, 2]
        zoom = 1 / np.hypot(back[:, 0, 0], back[:, 1, 0])
    height = zoom * old.at(points)
    surface = Surface.of(spacing, knots, height, np.zeros(len(knots), bool))
    return Surface.of(spacing, knots, _filled(surface, floor[owner]), surface.seen)


def differences(surface: Surface, stencils: tuple) -> sparse.csr_array:
    """A row for each place where a stencil, of offsets and their factors, fits on the knots."""
    blocks = []
    for offsets, factors in stencils:
        index = surface.index_of(surface.knots[:, None] + np.array(offsets))
        index = index[(index >= 0).all(axis=1)]
        entries = (
            np.tile(factors, len(index)),
            index.ravel(),
            len(factors) * np.arange(len(index) + 1),
        )
        blocks.append(sparse.csr_array(entries, (len(index), len(surface.knots)), dtype=float))
    return sparse.vstack(blocks, format="csr")


def _filled(surface: Surface, fallback: np.ndarray) -> np.ndarray:
    """Heights that are NaN are carried on from their neighbours, a few knots far."""
    height = np.append(surface.height, np.nan)
    for _ in range(8):
        holes = np.flatnonzero(np.isnan(height[:-1]))
        around = surface.knots[holes, None] + ((0, 1), (1, 0), (0, -1), (-1, 0))
        near = height[surface.index_of(around)]
        count = np.isfinite(near).sum(axis=1)
        height[holes] = np.where(count, np.nansum(near, axis=1) / np.maximum(count, 1), np.nan)
    return np.where(np.isnan(height[:-1]), fallback, height[:-1])
