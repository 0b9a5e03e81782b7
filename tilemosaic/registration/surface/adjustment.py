"""One Gauss-Newton step on all poses and heights: a bundle adjustment of the knots."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.surface.orthoviews import HEIGHT
from tilemosaic.registration.surface.parallax import PULL, Equations
from tilemosaic.registration.surface.priors import Priors
from tilemosaic.registration.surface.trajectory import UNKNOWNS, Trajectory, Z

# Neighbouring pixels share their noise, and so do all the pairs that one keyframe is in.
REDUNDANCY = 0.6
LOWEST = 0.02  # footprints: the least altitude
STEPS, TOLERANCE = 60, 1e-3  # of conjugate gradients
SEEN = 0.005  # of the information that a typical knot has


def adjusted(
    trajectory: Trajectory,
    surface: Surface,
    equations: Equations,
    priors: Priors,
    start: np.ndarray,
) -> tuple[Trajectory, Surface]:
    """The poses and heights that agree best with the measured shifts. `start` holds poses."""
    poses, knots = UNKNOWNS * len(trajectory), len(surface.knots)
    normal, pull = _normal_equations(equations, surface, len(trajectory))
    information = normal.diagonal()[poses:]
    rows, wanted = priors.rows(trajectory, surface, start)
    normal, pull = normal + rows.T @ rows, pull + rows.T @ wanted
    free = np.concatenate([~priors.held.repeat(UNKNOWNS), np.full(knots, not priors.flat)])
    step = np.zeros(poses + knots)
    step[free] = _solved(sparse.csr_array(normal)[free][:, free], pull[free], free[:poses].sum())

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


def _normal_equations(
    equations: Equations, surface: Surface, keyframes: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Of all poses, and then all heights."""
    size, within = UNKNOWNS * keyframes + len(surface.knots), np.arange(UNKNOWNS)
    paired = (UNKNOWNS * equations.pairs[..., None] + within).reshape(-1, 2 * UNKNOWNS)
    knot = surface.index_of(equations.owners[:, 1:])
    cells, owner = equations.cells[knot >= 0], equations.owners[knot >= 0, :1]
    knot, pose = UNKNOWNS * keyframes + knot[knot >= 0, None], UNKNOWNS * owner + within
    entries = [
        np.broadcast_arrays(equations.blocks[..., :-1], paired[..., None], paired[:, None]),
        np.broadcast_arrays(cells[:, :HEIGHT], pose, knot),
        np.broadcast_arrays(cells[:, :HEIGHT], knot, pose),
        (cells[:, HEIGHT], knot, knot),
    ]
    values, rows, columns = (
        np.concatenate([e.ravel() for e in part]) for part in zip(*entries, strict=True)
    )
    pull = np.bincount(paired.ravel(), equations.blocks[..., -1].ravel(), size)
    pull = pull + np.bincount(knot.ravel(), cells[:, PULL], size)
    return sparse.csr_array((values / REDUNDANCY, (rows, columns)), (size, size)), pull / REDUNDANCY


def _solved(normal: sparse.csr_array, pull: np.ndarray, poses: int) -> np.ndarray:
    """By conjugate gradients. Poses and heights each factor cheaply, and together they do not."""
    parts = [part for part in (slice(0, poses), slice(poses, len(pull))) if part.stop > part.start]
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    factors = [splu(normal[part, part].tocsc(), "MMD_AT_PLUS_A", **options) for part in parts]

    def apart(vector: np.ndarray) -> np.ndarray:
        return np.concatenate([f.solve(vector[p]) for f, p in zip(factors, parts, strict=True)])

    preconditioner = LinearOperator(normal.shape, apart, dtype=float)
    return cg(normal, pull, rtol=TOLERANCE, maxiter=STEPS, M=preconditioner)[0]
