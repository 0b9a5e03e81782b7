"""How far to trust the links against the fixes: variance components by marginal likelihood.

A match states its own noise, but not what the motion model leaves out: relief, tilt, a lens. That
error adds up along a track, and navigation should take it out. A receiver's wander looks much the
same, and should be ignored. They differ in that drift obeys the links' geometry and shows in loops,
so the likelihood of all measurements, with the poses integrated out, tells them apart.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from tilemosaic.registration.graph.fits import lengths
from tilemosaic.registration.graph.least_squares import NodePoses, NormalEquations
from tilemosaic.registration.graph.solve import OUTVOTED, cauchy
from tilemosaic.registration.links import Links
from tilemosaic.registration.navigation.fixes import POSITION_ERROR
from tilemosaic.registration.navigation.prior import NavigationPrior

MODEL_ERRORS = (0.0, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2)  # tried for a link, in radii of its node
RELUCTANCE = 1.0  # in -2 log likelihood, for each step up that list: in doubt, keep the shape
NEAR = 4  # nodes: a link that skips fewer shares the errors of the chain that it skips


def balanced(
    layout: NodePoses, links: Links, free: np.ndarray, prior: NavigationPrior
) -> tuple[Links, NavigationPrior]:
    """The links and the prior with their likeliest errors. `layout` solves them as they are."""
    prior = prior.with_errors_of(layout.matrices)
    apart = abs(links.pairs[:, 0] - links.pairs[:, 1])
    telling = ((apart == 1) | (apart > NEAR)) & free[links.pairs].any(axis=(1, 2))
    if not telling.any() or prior.fixes.tripod:
        return links, prior
    evidence = links.take(telling)
    term = layout.link_term(evidence).between_nodes()
    term = term.weighted(cauchy(term.misfit / (OUTVOTED * max(np.median(term.misfit), 1)))[:, None])
    largest, independent = prior.fixes.position_error, prior.observations.share.sum()
    position_errors = np.geomspace(
        largest, POSITION_ERROR, 1 + round(np.log2(largest / POSITION_ERROR))
    )

    @cache
    def deviance(of_links: int, of_fixes: int) -> float:
        """-2 log likelihood, up to a constant, by Laplace's approximation."""
        weights = (evidence.error / _errors(evidence, layout, MODEL_ERRORS[of_links])) ** 2
        fixes = prior.with_errors(position_error=position_errors[of_fixes])
        terms = layout.regularised([term.weighted(weights[:, None]), fixes(layout)])
        equations = NormalEquations.of(terms, free)
        chi_square = sum(np.square(each.residuals).sum() for each in terms) - equations.solve()[1]
        spread = 4 * independent * np.log(position_errors[of_fixes])
        spread -= free.shape[1] * np.log(weights).sum()
        return chi_square + spread + equations.log_determinant + RELUCTANCE * of_links

    # Loose links explain the fixes only together with a small error of those, so try each pairing.
    best, row = (0, 0), 0
    for column in range(len(MODEL_ERRORS)):
        while row + 1 < len(position_errors) and deviance(column, row + 1) < deviance(column, row):
            row += 1
        best = min(best, (column, row), key=lambda each: deviance(*each))
        if deviance(column, row) > deviance(*best) + len(evidence):
            break
    links = replace(links, error=_errors(links, layout, MODEL_ERRORS[best[0]]))
    return links, prior.with_errors(position_error=float(position_errors[best[1]]))


def _errors(links: Links, layout: NodePoses, model_error: float) -> np.ndarray:
    """All ties of a link share the model's error, so it does not average out among them."""
    boxes = layout.boxes[links.pairs[:, 0]]
    radius = lengths(boxes[:, 2:] - boxes[:, :2]) / 2
    return np.hypot(links.error, model_error * radius * np.sqrt(links.ties.shape[2]))
