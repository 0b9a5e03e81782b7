"""One Gauss-Newton step on all poses and heights: a bundle adjustment of the knots."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.surface.heights import BENDS, SLOPES, differences
from tilemosaic.registration.surface.orthoviews import HEIGHT
from tilemosaic.registration.surface.parallax import PULL, Equations
from tilemosaic.registration.surface.trajectory import ROLL, UNKNOWNS, YAW, Trajectory, X, Y, Z

# Neighbouring pixels share their noise, and so do all the pairs that one keyframe is in.
REDUNDANCY = 0.6
BEND = 0.1  # the usual change of the surface's slope from one knot to the next
SLOPE = 1.0  # its usual slope; this also lays the map along the surface
STRAY = 0.3  # footprints by which a pose may leave the pose graph's, which knows the navigation
JOLT = 0.02  # footprints, or radians, by which two keyframes in a row may be corrected apart
HEAVE = 0.04  # altitudes, from one keyframe to the next
SWAY, LOGGED_SWAY = np.radians(4), np.radians(1)  # of the roll about level, or about a log's
BEST_LOG = 0.002  # footprints: the least error of a change in a logged depth or altitude
LOWEST = 0.02  # footprints: the least altitude
STEPS, TOLERANCE = 60, 1e-3  # of conjugate gradients
SEEN = 0.02  # of the information that a typical knot has


@dataclass(frozen=True, eq=False)
class Priors:
    """What is known of the keyframes apart from their pictures; NaN where nothing is."""

    run: np.ndarray  # keyframes of one run follow each other
    held: np.ndarray  # those of an earlier mosaic, which stay
    roll: np.ndarray  # radians, less their slowly changing offset
    rise: np.ndarray  # minus the depth, in map units
    altitude: np.ndarray  # above the surface right under the sonar, in map units
    ground: Surface | None = None  # an earlier mosaic's; where it was seen it stays

    def take(self, rows: np.ndarray, zoom: np.ndarray) -> "Priors":
        """Of some keyframes, on a map that is `zoom` times as large."""
        lengths = self.rise[rows] * zoom, self.altitude[rows] * zoom
        return Priors(self.run[rows], self.held[rows], self.roll[rows], *lengths, self.ground)


Rows = tuple[sparse.sparray, np.ndarray]  # of the unknowns' steps, and what they should come to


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
    on_poses, on_heights = _pose_priors(trajectory, priors, start), _height_priors(surface, priors)
    between = _altitude_prior(trajectory, surface, priors)
    rows = sparse.vstack([sparse.block_diag([on_poses[0], on_heights[0]]), between[0]], "csr")
    normal = normal + rows.T @ rows
    pull += rows.T @ np.concatenate([on_poses[1], on_heights[1], between[1]])
    free = np.concatenate([~priors.held.repeat(UNKNOWNS), np.ones(knots, bool)])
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


def _pose_priors(trajectory: Trajectory, priors: Priors, start: np.ndarray) -> Rows:
    pose, size, count = trajectory.pose, trajectory.size, len(trajectory)
    each = sparse.eye_array(count, format="csr")
    follows = np.flatnonzero(np.diff(priors.run) == 0)
    change = each[follows + 1] - each[follows]
    climb = change @ priors.rise - change @ pose[:, Z]
    sway = np.where(np.isnan(priors.roll), SWAY, LOGGED_SWAY)
    terms = [
        *((axis, each, (start - pose)[:, axis], STRAY * size) for axis in (X, Y, Z)),
        (YAW, each, 0, 1.0),
        *((axis, change, 0, JOLT * size) for axis in (X, Y)),
        (YAW, change, 0, JOLT),
        (Z, change, -change @ pose[:, Z], HEAVE * np.median(trajectory.altitude)),
        (Z, change, np.nan_to_num(climb), _error_of(climb, size)),
        (ROLL, each, np.nan_to_num(priors.roll) - pose[:, ROLL], SWAY),
        (ROLL, change, change @ (np.nan_to_num(priors.roll) - pose[:, ROLL]), sway[follows] / 2),
    ]
    rows, wanted = [], []
    for unknown, matrix, miss, error in terms:
        weight = np.broadcast_to(1 / error, matrix.shape[0])
        rows.append(sparse.kron(sparse.diags_array(weight) @ matrix, np.eye(UNKNOWNS)[[unknown]]))
        wanted.append(weight * miss)
    return sparse.vstack(rows), np.concatenate(wanted)


def _height_priors(surface: Surface, priors: Priors) -> Rows:
    bends, slopes = (differences(surface, each) / surface.spacing for each in (BENDS, SLOPES))
    # A rock or a wall bends the surface far more than is usual, and is let off lightly.
    usual = BEND * (1 + np.square(bends @ surface.height / (2 * BEND))) ** 0.25
    rows = sparse.vstack([sparse.diags_array(1 / usual) @ bends, slopes / SLOPE])
    known = np.full(len(surface.knots), np.nan)
    if ground := priors.ground:
        known = replace(ground, height=np.where(ground.seen, ground.height, np.nan)).at(
            surface.knots * surface.spacing
        )
    hold = np.where(np.isnan(known), 1e-3, 1e3) / surface.spacing
    wanted = -rows @ surface.height, hold * np.nan_to_num(known - surface.height)
    return sparse.vstack([rows, sparse.diags_array(hold)]), np.concatenate(wanted)


def _altitude_prior(trajectory: Trajectory, surface: Surface, priors: Priors) -> Rows:
    """How an altimeter's readings change between keyframes, which leaves their offset free."""
    count, (index, shares) = len(trajectory), surface.corners(trajectory.pose[:, :2])
    miss = priors.altitude - trajectory.pose[:, Z] + surface.at(trajectory.pose[:, :2])
    known = np.flatnonzero(np.isfinite(miss))
    columns = np.column_stack([UNKNOWNS * known + Z, UNKNOWNS * count + index[known]])
    values = np.column_stack([np.ones(len(known)), -shares[known]])
    entries = values.ravel(), columns.ravel(), columns.shape[1] * np.arange(len(known) + 1)
    rows = sparse.csr_array(entries, (len(known), UNKNOWNS * count + len(surface.knots)))
    change = np.diff(miss[known])
    weight = 1 / _error_of(change, trajectory.size)
    return sparse.diags_array(weight) @ (rows[1:] - rows[:-1]), weight * change


def _error_of(miss: np.ndarray, size: float) -> np.ndarray:
    """A log's error as its misses show it, so that a useless one has no say; endless where NaN."""
    known = np.isfinite(miss)
    usual = max(1.5 * np.median(abs(miss[known])) if known.any() else 0, BEST_LOG * size)
    return np.where(known, np.hypot(usual, miss / 2), np.inf)


def _solved(normal: sparse.csr_array, pull: np.ndarray, poses: int) -> np.ndarray:
    """By conjugate gradients. Poses and heights each factor cheaply, and together they do not."""
    parts = [part for part in (slice(0, poses), slice(poses, len(pull))) if part.stop > part.start]
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    factors = [splu(normal[part, part].tocsc(), "MMD_AT_PLUS_A", **options) for part in parts]

    def apart(vector: np.ndarray) -> np.ndarray:
        return np.concatenate([f.solve(vector[p]) for f, p in zip(factors, parts, strict=True)])

    preconditioner = LinearOperator(normal.shape, apart, dtype=float)
    return cg(normal, pull, rtol=TOLERANCE, maxiter=STEPS, M=preconditioner)[0]
