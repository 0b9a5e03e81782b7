"""One sparse, robust pose graph for every model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilemosaic.geometry.matrices import GENERATORS, Model
from tilemosaic.registration.graph.fits import fit, lengths
from tilemosaic.registration.graph.forest import (
    chained,
    contested_bridges,
    spanning,
    triangle_votes,
)
from tilemosaic.registration.graph.least_squares import NodePoses, Term
from tilemosaic.registration.links import Links, Nodes

# Misfits, in tie errors, at which a link has half its weight. The first is wide enough to close
# a loop that has drifted; as they narrow, a link that the others contradict is let go.
TOLERANCES = (24.0, 12.0, 6.0, 3.0)
OUTVOTED = 8.0  # the misfit beyond which a link is dropped
RESTARTS = 4  # at most: fresh starts that avoid a link which alone outvoted several
STEPS, PROJECTIVE_STEPS = 8, 24  # at most, for each tolerance

Prior = Callable[[NodePoses], Term]


@dataclass(frozen=True, eq=False)
class Solution:
    """Where the nodes of each connected component lie in a plane of that component."""

    matrices: np.ndarray  # (nodes, 3, 3)
    component: np.ndarray  # (nodes,) numbered in the order of their first nodes
    kept: np.ndarray  # (links,) false for those that were outvoted
    misfit: np.ndarray  # (links,) root mean square gap at the ties, in tie errors


def solve(nodes: Nodes, links: Links, model: Model, *, fixed: np.ndarray | None = None) -> Solution:
    """Find the matrices that agree best with the links, outvoting those that are wrong.

    A component's plane is that of its first node; for affine and projective models, it is the
    one nearby in which the nodes are most nearly square on. `fixed` (nodes, 3, 3) holds nodes at
    given matrices, and is NaN for the others. They may mirror, if they all do.
    """
    start = np.full((len(nodes), 3, 3), np.nan) if fixed is None else fixed.copy()
    held = np.isfinite(start).all(axis=(1, 2))
    if not len(links):
        start[~held] = np.eye(3)
        return Solution(start, np.arange(len(nodes)), np.zeros(0, bool), np.zeros(0))
    layout, kept = _agreed(NodePoses(start, nodes.boxes, model), links, held)
    leader = spanning(len(nodes), links.pairs[kept], np.zeros_like(held))[1]
    component = np.unique(leader, return_inverse=True)[1]
    priors = [partial(NodePoses.even_scale_term, component=component)] * (model == "homography")
    layout = relax(layout, links.take(kept), _free(links.take(kept), held, model), priors=priors)
    return Solution(layout.matrices, component, kept, layout.link_term(links).misfit)


def relax(
    layout: NodePoses,
    links: Links,
    free: np.ndarray,
    *,
    priors: Sequence[Prior] = (),
    tolerance: float = TOLERANCES[-1],
    settled: float = 1e-3,
) -> NodePoses:
    """Reweighted least squares with Cauchy's loss, until chi-square falls by `settled` a node."""
    for _ in range(PROJECTIVE_STEPS if layout.model == "homography" else STEPS):
        terms = [prior(layout) for prior in priors]
        if len(links):
            terms.append(_robust(layout.link_term(links), links, tolerance))
        if not terms or not free.any():
            break
        layout, fall = layout.improved(terms, free)
        if fall < settled * len(free):
            break
    return layout


def _robust(term: Term, links: Links, tolerance: float) -> Term:
    """Weigh down wrong links; and at the end, ties on things that stand out from the surface."""
    half = max(tolerance, TOLERANCES[-1] * _typical(term.misfit))
    weights = cauchy(term.misfit / half)[:, None]
    if tolerance == TOLERANCES[-1]:
        error = links.error[:, None]
        gaps = lengths(term.residuals.reshape(len(links), -1, 2)) * error
        usual = np.maximum(np.median(gaps), tolerance * error)
        weights = np.repeat(weights * cauchy(gaps / usual), 2, axis=1)
    return term.weighted(weights)


def cauchy(misfit: np.ndarray) -> np.ndarray:
    """The weight of a measurement; half at a misfit of 1."""
    return 1 / (1 + np.square(misfit))


def _typical(misfit: np.ndarray) -> float:
    """The misfit to judge by: over 1 where the stated errors prove too small."""
    return max(1.0, float(np.median(misfit)))


def _agreed(known: NodePoses, links: Links, held: np.ndarray) -> tuple[NodePoses, np.ndarray]:
    """The layout that most links agree with, and which those are."""
    closed, broken = triangle_votes(links, fit(links.ties[:, 1], links.ties[:, 0], known.model))
    apart = abs(links.pairs[:, 0] - links.pairs[:, 1]) > 1
    order = np.lexsort((links.error, apart, -(closed + 0.5) / (closed + broken + 1)))
    doubted, free = (closed == 0) & (broken > 1), _free(links, held, known.model)
    trials, banned, kept = [], np.zeros(len(links), bool), np.ones(len(links), bool)
    for _ in range(RESTARTS + 1):
        ranked = order[np.argsort((2 * banned + ~kept)[order], kind="stable")]
        forest = ranked[spanning(len(held), links.pairs[ranked], held)[0]]
        voters = links.take(np.union1d(forest, np.flatnonzero(~doubted & ~banned)))
        layout = _vote(_first_guess(known, links.take(forest), held), voters, free)
        misfit = layout.link_term(links).misfit
        kept = misfit < OUTVOTED * _typical(misfit)
        trials.append((layout, kept))
        if (~kept).sum() < 2:
            break
        # A wrong link in the forest makes all the right ones across the same gap look wrong.
        against = contested_bridges(len(held), links.pairs[kept], links.pairs[~kept]) * apart[kept]
        if against.max(initial=0) < 2:
            break
        banned[np.flatnonzero(kept)[against.argmax()]] = True
    return max(trials, key=lambda trial: trial[1].sum())


def _first_guess(known: NodePoses, forest: Links, held: np.ndarray) -> NodePoses:
    """Fill in the nodes that are not held, along a spanning forest."""
    start, model = known.matrices.copy(), known.model
    start[_roots(spanning(len(held), forest.pairs, held)[1], held)] = np.eye(3)
    # A long product of sheared or tilted matrices can run off to infinity, so add those later.
    plain = model not in ("affine", "homography")
    steps = fit(forest.ties[:, 1], forest.ties[:, 0], model if plain else "similarity")
    layout = NodePoses(chained(start, forest.pairs, steps), known.boxes, model)
    if plain:
        return layout
    return relax(layout, forest, _free(forest, held, model), tolerance=np.inf, settled=1)


def _vote(layout: NodePoses, links: Links, free: np.ndarray) -> NodePoses:
    """Narrow the tolerance until the links that the others contradict have no say."""
    for tolerance in TOLERANCES:
        layout = relax(layout, links, free, tolerance=tolerance, settled=0.1)
        if not len(links) or layout.link_term(links).misfit.max() < TOLERANCES[-1]:
            break
    return layout


def _roots(leader: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Which nodes come first in a component that holds no fixed node."""
    return (leader == np.arange(len(leader))) & ~np.isin(leader, leader[held])


def _free(links: Links, held: np.ndarray, model: Model) -> np.ndarray:
    """Which changes of which nodes are unknown: a root keeps its place, turn and size."""
    free = np.ones((len(held), len(GENERATORS[model])), bool)
    free[_roots(spanning(len(held), links.pairs, held)[1], held), :4] = False
    free[held] = False
    return free
