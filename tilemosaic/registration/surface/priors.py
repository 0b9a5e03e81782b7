"""What is known of the poses and heights apart from parallax, as rows of the least squares."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.surface.heights import BENDS, SLOPES, differences
from tilemosaic.registration.surface.trajectory import ROLL, UNKNOWNS, YAW, Trajectory, X, Y, Z

BEND = 0.1  # the usual change of the surface's slope from one knot to the next
SLOPE = 1.0  # its usual slope; this also lays the map along the surface
STRAY = 0.3  # footprints by which a pose may leave the pose graph's, which knows the navigation
JOLT = 0.02  # footprints, or radians, by which two keyframes in a row may be corrected apart
HEAVE = 0.04  # altitudes, from one keyframe to the next
SWAY, LOGGED_SWAY = np.radians(4), np.radians(1)  # of the roll about level, or about a log's
BEST_LOG = 0.002  # footprints: the least error of a change in a logged depth or altitude
ALTITUDE_STEP = 0.25  # of the altitude


@dataclass(frozen=True, eq=False)
class Priors:
    """What is known of the keyframes apart from their pictures; NaN where nothing is."""

    run: np.ndarray  # keyframes of one run follow each other
    held: np.ndarray  # those of an earlier mosaic, which stay
    roll: np.ndarray  # radians, less their slowly changing offset
    rise: np.ndarray  # minus the depth, in map units
    altitude: np.ndarray  # above the surface right under the sonar, in map units
    ground: Surface | None = None  # an earlier mosaic's; where it was seen it stays
    flat: bool = False  # the heights are known to be 0

    def take(self, rows: np.ndarray, zoom: np.ndarray) -> "Priors":
        """Of some keyframes, on a map that is `zoom` times as large."""
        own = replace(self, run=self.run[rows], held=self.held[rows], roll=self.roll[rows])
        return replace(own, rise=self.rise[rows] * zoom, altitude=self.altitude[rows] * zoom)

    def rows(self, trajectory: Trajectory, surface: Surface, start: np.ndarray) -> "Rows":
        """On the steps of all poses, and then of all heights. `start` holds poses."""
        on_poses = _pose_priors(trajectory, self, start)
        on_heights = _height_priors(surface, self)
        apart = sparse.block_diag([on_poses[0], on_heights[0]])
        between = _altimeter(trajectory, surface, self), _steady_altitude(trajectory, surface)
        return _stacked((apart, np.concatenate([on_poses[1], on_heights[1]])), *between)


Rows = tuple[sparse.sparray, np.ndarray]  # of the unknowns' steps, and what they should come to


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


def _altimeter(trajectory: Trajectory, surface: Surface, priors: Priors) -> Rows:
    """How its readings change between keyframes, which leaves their offset free."""
    under = np.where(np.isnan(priors.altitude[:, None]), np.nan, trajectory.pose[:, :2])
    rows, miss = _clearance(trajectory, surface, under, priors.altitude)
    weight = 1 / _error_of(np.diff(miss), trajectory.size)
    return sparse.diags_array(weight) @ (rows[1:] - rows[:-1]), weight * np.diff(miss)


def _steady_altitude(trajectory: Trajectory, surface: Surface) -> Rows:
    """It holds the altitude where the motion does not show it, as one measurement in all."""
    middles = trajectory.middles
    rows, miss = _clearance(trajectory, surface, middles, trajectory.altitude)
    error = ALTITUDE_STEP * np.median(trajectory.altitude) * np.sqrt(len(trajectory))
    return rows / error, np.zeros_like(miss)


def _clearance(
    trajectory: Trajectory, surface: Surface, points: np.ndarray, wanted: np.ndarray
) -> Rows:
    """Of each keyframe above a point of the surface, where there is one."""
    known, under = _heights_at(surface, points)
    rise = sparse.eye_array(UNKNOWNS * len(trajectory), format="csr")[UNKNOWNS * known + Z]
    miss = wanted[known] - trajectory.pose[known, Z] + under @ surface.height
    return sparse.hstack([rise, -under], "csr"), miss


def _heights_at(surface: Surface, points: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """The points that lie on the surface, and the matrix from its knots' heights to theirs."""
    index, shares = surface.corners(points)
    known = np.flatnonzero((index >= 0).all(axis=1) & np.isfinite(points[:, 0]))
    entries = shares[known].ravel(), index[known].ravel(), 4 * np.arange(len(known) + 1)
    return known, sparse.csr_array(entries, (len(known), len(surface.knots)))


def _stacked(*parts: Rows) -> Rows:
    return sparse.vstack([part[0] for part in parts], "csr"), np.concatenate([p[1] for p in parts])


def _error_of(miss: np.ndarray, size: float) -> np.ndarray:
    """A log's error as its misses show it, so that a useless one has no say; endless where NaN."""
    known = np.isfinite(miss)
    usual = max(1.5 * np.median(abs(miss[known])) if known.any() else 0, BEST_LOG * size)
    return np.where(known, np.hypot(usual, miss / 2), np.inf)
