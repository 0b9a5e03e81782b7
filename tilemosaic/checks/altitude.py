"""The altitude that a sonar's frames were drawn at, against the one that they show.

Ground at a distance y ahead is drawn nearer by (h^2 - true^2) / 2y if the altitude h is too great.
Poses can hide the mean of that between two views, but not how it varies from near to far.
"""

import numpy as np

from tilemosaic.checks.agreement import Agreement
from tilemosaic.checks.evidence import Pairs
from tilemosaic.checks.results import Check
from tilemosaic.registration.graph.solve import cauchy

LEAST_ERROR = 0.15  # pixels, of a patch's shift
BIAS = 0.05  # pixels that all patches may share, as under a rolling sonar
SIGMAS = 4.0
STRETCH = 0.025  # of lengths along the view: a wrong altitude that does less is let pass
SLANT_STRETCH = 0.08  # the same for frames with no altitude, which are known to be in slant range
GROSS = 0.25  # of the altitude: one that is off by more may do only half as much
ADVICE = "Check --altitude and the log's altitudes, or leave them out to have it estimated."


def check_altitude(
    pairs: Pairs, found: Agreement, under: np.ndarray, look: np.ndarray, altitude: np.ndarray
) -> Check:
    """`under` and `look` are each frame's complex place and unit direction, in metres."""
    rows = np.flatnonzero(np.isfinite(found.patch_shift) & ~pairs.revisit[found.patch_pair])
    pair, pixel = found.patch_pair[rows], found.pixel[found.patch_pair[rows]]
    frames = pairs.frames[pair]
    ahead = ((found.patch_centre[rows, None] - under[frames]) * look[frames].conj()).real
    ahead = np.maximum(ahead, found.patch_side[rows, None])
    slope = np.diff(look[frames] / ahead, axis=1)[:, 0] / pixel
    excess, error = _fitted(found.patch_shift[rows] / pixel, -slope, pair)
    squared_range = float(np.median(ahead) ** 2) if len(rows) else 1.0
    used = float(np.median(np.nan_to_num(altitude[pairs.frames]))) if len(pairs) else 0.0
    shown = np.sqrt(max(used**2 - 2 * excess, 0))
    stretch = STRETCH if abs(shown - used) < GROSS * max(shown, used) else STRETCH / 2
    off = abs(excess) > max(SIGMAS * error, stretch * squared_range)
    if off and not used and abs(excess) < SLANT_STRETCH * squared_range:
        words = (
            f"No altitude is known. The frames hint at {shown:.1f} m, which would change lengths "
            f"by about {abs(excess) / squared_range:.0%}."
        )
        return Check("altitude", "unchecked", words, "Give the altitude with --altitude.")
    if off:
        return Check(
            "altitude",
            "failed",
            f"The frames were drawn at an altitude of {used:.2f} m, but show about {shown:.1f} m. "
            f"That puts lengths off by about {abs(excess) / squared_range:.0%}.",
            ADVICE,
        )
    if error > STRETCH * squared_range:
        return Check("altitude", "unchecked", "The sonar's motion does not show its altitude.")
    return Check(
        "altitude",
        "passed",
        f"The frames were drawn at an altitude of {used:.2f} m, and show {shown:.1f} m.",
    )


def check_given_altitude(given: np.ndarray, used: np.ndarray) -> Check | None:
    """Registration may overrule an altitude that was given, but then something is amiss."""
    known = (given > 0) & (used > 0)
    if not known.any() or abs(np.median(used[known] / given[known]) - 1) < GROSS:
        return None
    words = (
        f"The altitude was given as {np.median(given[known]):.2f} m, but the frames show "
        f"{np.median(used[known]):.1f} m, which was taken."
    )
    return Check("altitude", "failed", words, ADVICE)


def _fitted(shift: np.ndarray, slope: np.ndarray, pair: np.ndarray) -> tuple[float, float]:
    """The robust factor from `slope` to `shift`, with a constant for each pair; and its error."""
    pair = np.unique(pair, return_inverse=True)[1]
    if len(pair) < 8 + pair.max(initial=0):
        return 0.0, np.inf
    weights = np.ones(len(pair))
    for _ in range(4):
        x, y = (each - _means(each, weights, pair)[pair] for each in (slope, shift))
        information = max(weights @ abs(x) ** 2, 1e-30)
        factor = weights @ (y * x.conj()).real / information
        miss = abs(y - factor * x)
        scatter = max(float(np.median(miss)), LEAST_ERROR)
        weights = cauchy(miss / (3 * scatter))
    return float(factor), max(scatter, BIAS * np.sqrt(weights.sum())) / np.sqrt(information)


def _means(values: np.ndarray, weights: np.ndarray, group: np.ndarray) -> np.ndarray:
    totals = np.zeros(group.max() + 1, complex)
    np.add.at(totals, group, weights * values)
    return totals / np.bincount(group, weights)
