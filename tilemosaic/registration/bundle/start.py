"""First cameras, from the pairs alone: a chain of homographies may have drifted without bound."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order
from scipy.sparse.linalg import spsolve

from tilemosaic.registration.bundle.cameras import Cameras
from tilemosaic.registration.bundle.ties import Ties
from tilemosaic.registration.graph.fits import as_complex

# The pull of each camera's height towards the common one, against a pair's word. A tilted camera
# seems to climb or sink at every step, so only a change within a few frames is believed.
STEADY_HEIGHT = 0.1
REWEIGHTINGS = 4


def looking_down(ties: Ties, lens_of: np.ndarray, lenses: np.ndarray) -> Cameras:
    """Cameras square on to the ground, about 1 above it, that explain each pair's similarity.

    The pairs must connect all frames.
    """
    count, (hosts, targets) = len(lens_of), ties.pairs.T
    here, there = (
        # Rows run down the picture, so its mirror image lies on the ground.
        as_complex(
            (points - lenses[lens_of[frames], None, 1:3]) / lenses[lens_of[frames], None, :1]
        )
        for points, frames in ((ties.points[hosts], hosts), (ties.seen, targets))
    )
    here, there = (np.where(ties.found, each.conj(), np.nan) for each in (here, there))
    middle_here, middle_there = (np.nanmean(each, axis=1) for each in (here, there))
    here, there = here - middle_here[:, None], there - middle_there[:, None]
    factor = np.nansum(here * there.conj(), axis=1) / np.nansum(abs(there) ** 2, axis=1)
    heading = _along_a_tree(count, ties.pairs, np.angle(factor))
    left = np.angle(factor * np.exp(1j * (heading[hosts] - heading[targets])))
    heading += _potential(count, ties.pairs, left, 1e-9)
    height = np.exp(_potential(count, ties.pairs, np.log(abs(factor)), STEADY_HEIGHT))
    to_ground = height * np.exp(1j * heading)
    steps = to_ground[hosts] * middle_here - to_ground[targets] * middle_there
    place = _potential(count, ties.pairs, steps, 1e-9)
    cos, sin, zero = np.cos(heading), np.sin(heading), np.zeros(count)
    rotation = np.array([[cos, sin, zero], [sin, -cos, zero], [zero, zero, zero - 1]])
    position = np.column_stack([place.real, place.imag, height])
    return Cameras(position, np.ascontiguousarray(rotation.transpose(2, 0, 1)), lens_of, lenses)


def _along_a_tree(count: int, pairs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Values that differ by `steps` along the pairs of a spanning tree."""
    step_of = dict(zip(map(tuple, pairs[:, ::-1].tolist()), -steps, strict=True))
    step_of |= dict(zip(map(tuple, pairs.tolist()), steps, strict=True))
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    order, parent = breadth_first_order(graph, 0, directed=False)
    values = np.zeros(count)
    for frame in order[1:].tolist():
        values[frame] = values[parent[frame]] + step_of[parent[frame], frame]
    return values


def _potential(count: int, pairs: np.ndarray, steps: np.ndarray, pull: float) -> np.ndarray:
    """Values near 0 whose differences along the pairs fit `steps`, robustly."""
    rows, signs = np.repeat(np.arange(len(pairs)), 2), np.tile([-1.0, 1.0], len(pairs))
    differences = sparse.csr_array((signs, (rows, pairs.ravel())), (len(pairs), count))
    weights = np.ones(len(pairs))
    for _ in range(REWEIGHTINGS):
        weighted = differences.T @ sparse.diags_array(weights)
        normal = weighted @ differences + pull * sparse.eye_array(count)
        values = spsolve(normal.tocsc().astype(steps.dtype), weighted @ steps)
        misses = abs(differences @ values - steps)
        weights = 1 / (1 + np.square(misses / (4 * np.median(misses) + 0.05)))
    return values
