"""From flat poses to cameras: match, adjust, and match again what the cameras say must overlap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tilemosaic.registration.bundle.adjustment import (
    TOLERANCE,
    Bundle,
    LensPrior,
    Prior,
    adjust,
    with_ties,
)
from tilemosaic.registration.bundle.cameras import POSE, Cameras, Similarity
from tilemosaic.registration.bundle.flow import MESH
from tilemosaic.registration.bundle.heights import ground_under
from tilemosaic.registration.bundle.pairs import (
    CANDIDATES,
    Guesser,
    among,
    both_ways,
    overlaps,
    partners,
)
from tilemosaic.registration.bundle.reprojection import CAMERA, linearise
from tilemosaic.registration.bundle.start import looking_down
from tilemosaic.registration.bundle.ties import Ties
from tilemosaic.registration.features.proposals import nearby
from tilemosaic.registration.graph.fits import as_complex

THIN = 5  # until the cameras are nearly right, one point in so many is enough
PLANE = 0.02  # the `relief` that makes the ground a plane
WIDE = 12 * TOLERANCE  # the robust loss's width while loops close
ROUNDS = 4  # of matching, at most; each closes the loops next to those that are closed
WRONG_PAIR = 6.0  # the median error of a pair, over that of all, at which it is dropped

Matcher = Callable[[np.ndarray, Guesser], Ties]  # gives the pairs that do match


@dataclass(frozen=True, eq=False)
class Problem:
    """One connected set of keyframes."""

    mesh: np.ndarray  # (frames, MESH * MESH, 2) over each frame's plane
    lens: LensPrior
    known: Cameras  # on the map already; NaN for those that are not
    priors: Sequence[Prior]
    match: Matcher

    @property
    def held(self) -> np.ndarray:
        return np.isfinite(self.known.position[:, 0])


def reconstruct(problem: Problem, ties: Ties) -> Bundle:
    """The cameras and points of frames that `ties` connect, over the ground z = 0."""
    solve = partial(adjust, lens=problem.lens, held=problem.held, priors=problem.priors)
    thin = ties.thinned(THIN) if ties.found[:, ::THIN].any(axis=1).all() else ties
    bundle = Bundle.of(_start(problem, ties), thin, PLANE)
    fixed_lens = replace(problem.lens, errors=0 * problem.lens.errors)
    bundle = solve(bundle, lens=fixed_lens, relief=PLANE, width=WIDE, settled=0.03)
    bundle = solve(bundle, relief=10 * PLANE, width=2 * TOLERANCE, settled=0.01)
    bundle = Bundle.of(solve(bundle, settled=0.005).cameras, ties)
    tried = np.empty((0, 2), int)
    for _ in range(ROUNDS):
        ground = ground_under(bundle, np.arange(len(problem.mesh)), problem.mesh)
        guess = partial(_by_cameras, bundle.cameras, ground)
        pairs = both_ways(nearby(ground[:, MESH**2 // 2, :2], CANDIDATES)[0])
        pairs = pairs[~problem.held[pairs].all(axis=1)]
        pairs = partners(pairs, overlaps(pairs, guess, problem.mesh), bundle.cameras.position)
        pairs = pairs[~among(pairs, tried)]
        if not len(found := problem.match(pairs, guess)):
            break
        tried = np.concatenate([tried, found.pairs])
        bundle = with_ties(bundle, ties := bundle.ties.updated(found))
        if not (ties.medians(bundle.errors) > TOLERANCE * bundle.typical_error).any():
            break
        coarse = Bundle.of(bundle.cameras, ties.thinned(THIN))
        coarse = solve(solve(coarse, width=WIDE, steps=3, settled=0.01), settled=0.003)
        bundle = Bundle.of(coarse.cameras, ties)
        if len(found) > 0.9 * len(pairs) or len(found) < 0.05 * len(tried):
            break
    return solve(without_wrong_pairs(bundle), steps=8)


def without_wrong_pairs(bundle: Bundle) -> Bundle:
    wrong = bundle.ties.medians(bundle.errors) > WRONG_PAIR * bundle.typical_error
    return with_ties(bundle, bundle.ties.take(~wrong))


def _by_cameras(cameras: Cameras, ground: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return cameras.take(pairs[:, 1]).pixels(ground[pairs[:, 0]])


def _start(problem: Problem, ties: Ties) -> Cameras:
    known, held = problem.known, problem.held
    cameras = looking_down(ties, known.lens_of, problem.lens.values)
    if not held.any():
        return cameras
    turn = (as_complex(known.rotation[..., 0]) / as_complex(cameras.rotation[..., 0]))[held].sum()
    factor = turn / abs(turn) * np.median((known.position / cameras.position)[held, 2])
    shift = (as_complex(known.position) - factor * as_complex(cameras.position))[held].mean()
    cameras = cameras.moved(Similarity.level(factor, shift))
    cameras.position[held], cameras.rotation[held] = known.position[held], known.rotation[held]
    return cameras


def resect(
    pair: Cameras,
    points: np.ndarray,
    inverse_depth: np.ndarray,
    found: tuple[np.ndarray, np.ndarray],
    tolerance: float,
) -> Cameras:
    """Move the second of two cameras until it sees the first's points where they were found."""
    directions, lenses = pair.undistorted(points[None])[0], pair.lenses[pair.lens_of]
    own, step = slice(CAMERA, CAMERA + POSE), np.zeros((2, POSE))
    for width in np.inf, 8, 2, 1, 1:
        normal = linearise(
            *(pair.position, pair.rotation, lenses, directions, found[0][None], found[1][None]),
            *(inverse_depth, width * tolerance, 1.0),
        )[0]
        damped = normal[own, own] * (1 + 1e-6 * np.eye(POSE)) + 1e-12 * np.eye(POSE)
        step[1] = -np.linalg.solve(damped, normal[own, -1])
        pair = pair.stepped(step)
    return pair
