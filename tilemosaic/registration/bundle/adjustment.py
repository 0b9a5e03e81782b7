"""Bundle adjustment: Levenberg-Marquardt on the cameras, with the points eliminated.

All points of one host touch the same few cameras, so the Schur complement (Triggs et al., 2000)
is a sum of one small dense block for each host, and its cost is linear in the frames.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from tilemosaic.registration.bundle.cameras import LENS, POSE, Cameras
from tilemosaic.registration.bundle.reprojection import FURTHEST, OFF_GROUND, linearise, triangulate
from tilemosaic.registration.bundle.ties import Ties

TOLERANCE = 2.5  # in median errors: where a tie has half its weight
# Neighbouring ties share their errors, and each pair is measured from both sides. Against the
# priors, they count as if their errors were this many medians. At 3, a single line along a pool's
# wall, seen through a flat port, bent by 30 degrees; blocks with loops are alike from 3 to 12.
TIE_ERROR = 10.0
LEAST_ERROR = 0.05  # of the stated errors: the least that the median is taken to be
RELIEF = 1.5  # a point's height over its depth: so wide that only hundreds together have a say
HOSTS = 256  # whose blocks are summed at a time
FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-8, 1e-12, 1e-2
HALVINGS = 3  # lengths of a step that are tried before it is damped more


@dataclass(frozen=True, eq=False)
class Rows:
    """Residuals of a prior, in standard deviations. Each depends on one camera at most."""

    residuals: np.ndarray  # (rows,)
    camera: np.ndarray  # (rows,)
    slopes: np.ndarray  # (rows, POSE)
    offsets: np.ndarray  # (rows, n) slopes by the prior's own unknowns, which it finds itself


Prior = Callable[["Bundle"], Rows]


@dataclass(frozen=True, eq=False)
class LensPrior:
    """What is expected of the lenses (lenses, LENS). An error of 0 holds a value."""

    values: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True, eq=False)
class Bundle:
    """Cameras and the points that tie them."""

    cameras: Cameras
    ties: Ties
    inverse_depth: np.ndarray  # (cameras, points)
    information: np.ndarray  # (cameras, points) what the ties say of it: one over its variance
    errors: np.ndarray  # (pairs, points) reprojection errors, as multiples of those stated

    @classmethod
    def of(cls, cameras: Cameras, ties: Ties, relief: float = RELIEF) -> Self:
        """Triangulate the points, starting from the ground."""
        sinking = np.maximum(-cameras.rays(ties.points)[..., 2], 1 / FURTHEST)
        on_ground = sinking / abs(cameras.position[:, 2:])
        bundle = cls(cameras, ties, on_ground, on_ground, np.empty(0))
        bundle = bundle.triangulated(cameras, np.inf, 1 / relief, steps=1)
        for width in 4 * TOLERANCE, TOLERANCE:
            error = bundle.typical_error
            bundle = bundle.triangulated(cameras, width * error, TIE_ERROR * error / relief)
        return bundle

    @cached_property
    def typical_error(self) -> float:
        errors = self.errors[self.ties.found & self.ties.measured[:, None]]
        return max(float(np.median(errors)), LEAST_ERROR) if len(errors) else 1.0

    @cached_property
    def rays(self) -> np.ndarray:
        return self.cameras.rays(self.ties.points)

    @property
    def points(self) -> np.ndarray:
        """(cameras, points, 3)"""
        return self.cameras.position[:, None] + self.rays / self.inverse_depth[..., None]

    @cached_property
    def witnesses(self) -> np.ndarray:
        """For each point, how many targets saw it about where it lies."""
        votes = np.zeros(self.inverse_depth.shape, int)
        near = self.errors < 2 * TOLERANCE * self.typical_error
        np.add.at(votes, self.ties.pairs[:, 0], near & self.ties.measured[:, None])
        return votes

    def triangulated(
        self, cameras: Cameras, tolerance: float, flatness: float, *, steps: int = 2
    ) -> Self:
        """With other cameras, and the points moved to suit them."""
        ties, rays = self.ties, cameras.rays(self.ties.points)
        sunk = abs(self.cameras.position[:, 2:] / cameras.position[:, 2:])
        found = triangulate(
            *(cameras.position, cameras.rotation, cameras.lenses[cameras.lens_of], rays),
            *(ties.starts, ties.pairs[:, 1].copy(), ties.seen, ties.whitening),
            *(self.inverse_depth * sunk, tolerance, flatness, steps),
        )
        bundle = type(self)(cameras, ties, *found)
        vars(bundle)["rays"] = rays
        return bundle

    def cost(self, tolerance: float, flatness: float) -> float:
        errors = self.errors[self.ties.found].astype(float)
        heights = self.cameras.position[:, 2:] * self.inverse_depth + self.rays[..., 2]
        heights = heights[self.information > 0] / OFF_GROUND
        ground = (flatness * OFF_GROUND) ** 2 * np.log1p(np.square(heights)).sum()
        return float(tolerance**2 * np.log1p(np.square(errors / tolerance)).sum() + ground)


def adjust(
    bundle: Bundle,
    lens: LensPrior,
    *,
    held: np.ndarray | None = None,
    priors: Sequence[Prior] = (),
    relief: float = RELIEF,
    width: float = TOLERANCE,
    steps: int = 25,
    settled: float = 1e-3,
) -> Bundle:
    """Move the cameras, lenses and points until the cost falls by under `settled` of itself.

    Parameters
    ----------
    held
        Which cameras stay. With none, the map keeps its place, its heading and its size.
    relief
        The expected height of a point over its depth. A small one makes the ground a plane.
    width
        Of the robust loss, in median errors. A wide one lets a loop close that has drifted.
    """
    free = _free(bundle.cameras, held)
    damping = FIRST_DAMPING
    for _ in range(steps):
        error = TIE_ERROR * bundle.typical_error
        loss = width * bundle.typical_error, error / relief
        bundle = bundle.triangulated(bundle.cameras, *loss, steps=1)
        slopes, residuals = _prior_rows(bundle, lens, priors)
        normal, gradient = _reduced_system(bundle, *loss, size=slopes.shape[1])
        normal = normal / error**2 + slopes.T @ slopes
        gradient = gradient / error**2 + slopes.T @ residuals
        unknown = np.ones(len(gradient), bool)
        unknown[: free.size + lens.errors.size] = np.append(free, lens.errors > 0)
        before = bundle.cost(*loss) / error**2 + residuals @ residuals
        for attempt in count():
            if attempt % HALVINGS == 0:
                damping = max(100 * damping, FIRST_DAMPING) if attempt else damping
                step = _damped_step(normal, gradient, unknown, damping)
            trial = bundle.triangulated(_stepped(bundle.cameras, step), *loss)
            after = trial.cost(*loss) / error**2 + np.square(residuals + slopes @ step).sum()
            if after < before and (trial.cameras.lenses[:, 0] > 0).all():
                break
            if damping > MOST_DAMPING:
                return bundle
            step = step / 2
        bundle, damping = trial, max(damping / 100, LEAST_DAMPING)
        if before - after < settled * before:
            break
    return bundle


def _free(cameras: Cameras, held: np.ndarray | None) -> np.ndarray:
    """Which changes (cameras, POSE) are unknown."""
    free = np.ones((len(cameras), POSE), bool)
    if held is not None and held.any():
        free[held] = False
        return free
    # Fixing the size by a distance along the ground leaves the heights to follow the focal length.
    apart = abs(cameras.position - cameras.position[0])[:, :2]
    wide = apart.max() > 0.3 * cameras.position[0, 2]
    free[0, [0, 1, 5]] = free[divmod(apart.argmax(), 2) if wide else (0, 2)] = False
    return free


def _reduced_system(
    bundle: Bundle, tolerance: float, flatness: float, *, size: int
) -> tuple[sparse.csc_array, np.ndarray]:
    """The normal matrix and the gradient over the poses and then the lenses."""
    cameras, ties = bundle.cameras, bundle.ties
    poses = np.arange(POSE * len(cameras)).reshape(-1, POSE)
    columns = np.hstack([poses, poses.size + LENS * cameras.lens_of[:, None] + np.arange(LENS)])
    directions, lenses = cameras.undistorted(ties.points), cameras.lenses[cameras.lens_of]
    hosts, parts, gradient = np.unique(ties.pairs[:, 0]), [], np.zeros(size)
    for batch in np.split(hosts, np.arange(HOSTS, len(hosts), HOSTS)):
        entries = []
        for host in batch:
            pairs = slice(*ties.starts[host : host + 2])
            members = np.append(host, ties.pairs[pairs, 1])
            block, coupling = linearise(
                *(cameras.position[members], cameras.rotation[members], lenses[members]),
                *(directions[host], ties.seen[pairs], ties.whitening[pairs]),
                *(bundle.inverse_depth[host], tolerance, flatness),
            )
            block -= coupling.T @ coupling
            own, place = np.unique(columns[members], return_inverse=True)
            merge = np.eye(len(own))[place.ravel()]  # cameras that share a lens share its columns
            gradient[own] += block[-1, :-1] @ merge
            block = merge.T @ block[:-1, :-1] @ merge
            entries.append((block.ravel(), np.repeat(own, len(own)), np.tile(own, len(own))))
        values, *indices = map(np.concatenate, zip(*entries, strict=True))
        parts.append(sparse.csc_array((values, indices), (size, size)))
    return sum(parts[1:], parts[0]), gradient


def _prior_rows(
    bundle: Bundle, lens: LensPrior, priors: Sequence[Prior]
) -> tuple[sparse.csr_array, np.ndarray]:
    """The slopes over the poses, the lenses and the priors' own unknowns; and the residuals."""
    weights = 1 / np.where(lens.errors > 0, lens.errors, np.inf).ravel()
    width, parts = POSE * len(bundle.cameras), [prior(bundle) for prior in priors]
    by_pose = [sparse.csr_array((len(weights), width))]
    for rows in parts:
        row, column = np.indices(rows.slopes.shape)
        indices = row.ravel(), (column + POSE * rows.camera[:, None]).ravel()
        by_pose.append(sparse.csr_array((rows.slopes.ravel(), indices), (len(rows.slopes), width)))
    others = [sparse.diags_array(weights), *(sparse.csr_array(rows.offsets) for rows in parts)]
    misses = [weights * (bundle.cameras.lenses - lens.values).ravel()]
    slopes = sparse.hstack([sparse.vstack(by_pose), sparse.block_diag(others)], format="csr")
    return slopes, np.concatenate(misses + [rows.residuals for rows in parts])


def _damped_step(
    normal: sparse.csc_array, gradient: np.ndarray, unknown: np.ndarray, damping: float
) -> np.ndarray:
    diagonal = normal.diagonal()
    which = np.flatnonzero(unknown & (diagonal > 0))
    scale = sparse.diags_array(diagonal[which] ** -0.5)
    system = scale @ normal[which][:, which] @ scale + damping * sparse.eye_array(len(which))
    options = {"SymmetricMode": True}
    factors = splu(system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    step = np.zeros(len(gradient))
    step[which] = -(scale @ factors.solve(scale @ gradient[which]))
    return step


def _stepped(cameras: Cameras, step: np.ndarray) -> Cameras:
    poses, lenses, _ = np.split(step, POSE * len(cameras) + np.array([0, cameras.lenses.size]))
    return cameras.stepped(poses.reshape(-1, POSE), lenses.reshape(-1, LENS))


def with_ties(bundle: Bundle, ties: Ties) -> Bundle:
    """The same cameras and depths, with other measurements of the same points."""
    error = bundle.typical_error
    start = replace(bundle, ties=ties)
    return start.triangulated(bundle.cameras, TOLERANCE * error, TIE_ERROR * error / RELIEF)
