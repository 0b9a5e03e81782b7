"""One Gauss-Newton step on all poses and heights: a bundle adjustment of the knots."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.surface.orthoviews import HEIGHT
from tilemosaic.registration.surface.parallax import PULL, Equations
from tilemosaic.registration.surface.priors import Priors
from tilemosaic.registration.surface.trajectory import UNKNOWNS, Trajectory, Z

# How far the pairs overstate what they know, since pixels and pairs share their noise. On rough
# beds, half or twice this changes the heights by under a centimetre.
REDUNDANCY = 0.6
LOWEST = 0.02  # footprints: the least altitude
STEPS, TOLERANCE = 60, 1e-3  # of conjugate gradients
SEEN = 0.005  # of the information that a typical knot has


class Normal(NamedTuple):
    """Normal equations in blocks. That between poses and heights is by far the largest."""

    poses: sparse.csr_array
    between: sparse.csr_array
    heights: sparse.csr_array
    pull: np.ndarray  # on all poses, and then on all heights

    def with_rows(self, rows: sparse.csr_array, wanted: np.ndarray) -> "Normal":
        on_poses, on_heights = rows[:, : self.poses.shape[0]], rows[:, self.poses.shape[0] :]
        return Normal(
            self.poses + on_poses.T @ on_poses,
            self.between + on_poses.T @ on_heights,
            self.heights + on_heights.T @ on_heights,
            self.pull + rows.T @ wanted,
        )


def adjusted(
    trajectory: Trajectory,
    surface: Surface,
    equations: Equations,
    priors: Priors,
    start: np.ndarray,
) -> tuple[Trajectory, Surface]:
    """The poses and heights that agree best with the measured shifts. `start` holds poses."""
    poses, normal = (
        UNKNOWNS * len(trajectory),
        _normal_equations(equations, surface, len(trajectory)),
    )
    information, (rows, wanted) = normal.heights.diagonal(), priors.rows(trajectory, surface, start)
    normal = normal.with_rows(REDUNDANCY**0.5 * rows, REDUNDANCY**0.5 * wanted)
    step = _solved(
        normal, ~priors.held.repeat(UNKNOWNS), np.full(len(information), not priors.flat)
    )
    seen = information > SEEN * np.median(np.append(information[information > 0], 0))
    surface = replace(surface, height=(surface.height + step[poses:]).astype("f4"), seen=seen)
    pose = trajectory.pose + step[:poses].reshape(-1, UNKNOWNS)
    return over(replace(trajectory, pose=pose), surface), surface


def over(trajectory: Trajectory, surface: Surface) -> Trajectory:
    """The trajectory with its altitudes above a surface, which it does not sink into."""
    heights = surface.at((trajectory.footprints + trajectory.pose[:, None, :2]) / 2)
    known = np.isfinite(heights)
    floor = np.nansum(heights, axis=1) / np.maximum(known.sum(axis=1), 1)
    pose = trajectory.pose.copy()
    altitude = np.where(known.any(axis=1), pose[:, Z] - floor, trajectory.altitude)
    lift = np.maximum(LOWEST * trajectory.size - altitude, 0)
    pose[:, Z] += lift
    return replace(trajectory, pose=pose, altitude=altitude + lift)


def _normal_equations(equations: Equations, surface: Surface, keyframes: int) -> Normal:
    poses, knots, within = UNKNOWNS * keyframes, len(surface.knots), np.arange(UNKNOWNS)
    paired = (UNKNOWNS * equations.pairs[..., None] + within).reshape(-1, 2 * UNKNOWNS)
    values, rows, columns = np.broadcast_arrays(
        equations.blocks[..., :-1], paired[..., None], paired[:, None]
    )
    of_poses = sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), (poses, poses))
    knot = surface.index_of(equations.owners[:, 1:]).astype(np.int32)
    cells, owner, knot = equations.cells[knot >= 0], equations.owners[knot >= 0, 0], knot[knot >= 0]
    between = sum(
        sparse.csr_array((cells[:, each], (UNKNOWNS * owner + each, knot)), (poses, knots))
        for each in range(UNKNOWNS)
    )
    own, pulls = (np.bincount(knot, cells[:, each], knots) for each in (HEIGHT, PULL))
    pull = np.append(np.bincount(paired.ravel(), equations.blocks[..., -1].ravel(), poses), pulls)
    return Normal(of_poses, between, sparse.diags_array(own, format="csr"), pull)


def _solved(normal: Normal, free_poses: np.ndarray, free_heights: np.ndarray) -> np.ndarray:
    """By conjugate gradients. Poses and heights each factor cheaply, and together they do not."""
    split, size = len(free_poses), len(normal.pull)
    on_poses, on_heights = (
        _inverse(normal.poses, free_poses),
        _inverse(normal.heights, free_heights),
    )
    free = np.append(free_poses, free_heights)

    def product(step: np.ndarray) -> np.ndarray:
        poses, heights = step[:split], step[split:]
        first = normal.poses @ poses + normal.between @ heights
        return free * np.append(first, normal.between.T @ poses + normal.heights @ heights)

    def apart(pull: np.ndarray) -> np.ndarray:
        return np.append(on_poses(pull[:split]), on_heights(pull[split:]))

    matrix, guide = (LinearOperator((size, size), each, dtype=float) for each in (product, apart))
    return cg(matrix, free * normal.pull, rtol=TOLERANCE, maxiter=STEPS, M=guide)[0]


def _inverse(block: sparse.csr_array, free: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Of a block's `free` part; the rest of a vector is 0, and stays so."""
    only, rest = sparse.diags_array(1.0 * free), sparse.diags_array(1.0 * ~free)
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return splu(sparse.csc_array(only @ block @ only + rest), "MMD_AT_PLUS_A", **options).solve
