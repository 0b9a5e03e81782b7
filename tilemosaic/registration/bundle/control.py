"""Laying a finished map on its ground control. Places are complex: x + iy, with y up."""

from dataclasses import dataclass

import numpy as np

from tilemosaic.geometry.navigation import Control
from tilemosaic.registration.graph.fits import as_complex

CONTROL_ERROR = 0.02  # metres: the least that is assumed of a surveyed point and its mark
BAR_ERROR = 0.005  # likewise of a scale bar
APART = 0.04  # of a frame's size: marks further apart than this do not show the same thing
OUTVOTED = 3.0  # median misses, from which the others overrule a point; chance gives 1 in 500
VOTERS = 4  # points that it takes to overrule one of them
TRIED = 60  # marks, at most, whose pairs propose a fit


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the marks of one segment make of it."""

    factor: complex  # NaN if the points do not turn the segment
    shift: complex
    places: np.ndarray  # (points,) in the segment's plane; NaN where it has no mark
    wrong_marks: np.ndarray  # (marks,)
    wrong_points: np.ndarray  # (points,)
    used: np.ndarray  # (points,) those that had a say


def judge(control: Control, marks: np.ndarray, size: float, *, rigid: bool) -> Verdict:
    """Outvote what is wrong, and fit the rest.

    `marks` are places in one segment, or NaN; `size` is that of a frame there. A `rigid` fit keeps
    the scale.
    """
    surveyed = np.where(control.check, np.nan, as_complex(control.position))
    rough = _least_median(marks, surveyed[control.mark_point], control.mark_point, rigid)
    misses = abs(rough[0] * marks + rough[1] - as_complex(control.position)[control.mark_point])
    places, wrong_marks = np.full(len(surveyed), np.nan, complex), np.zeros(len(marks), bool)
    for point in np.unique(control.mark_point[np.isfinite(marks)]):
        own = np.flatnonzero((control.mark_point == point) & np.isfinite(marks))
        agree = abs(marks[own, None] - marks[own]) < APART * size
        # The largest party wins; of two as large, the one nearer the surveyed place.
        party = agree[np.lexsort((misses[own], -agree.sum(axis=1)))[0]]
        places[point], wrong_marks[own[~party]] = marks[own[party]].mean(), True
    voters = used = np.isfinite(places + surveyed)
    if voters.sum() >= VOTERS:
        factor, shift = _least_median(places, surveyed, np.arange(len(places)), rigid)
        least = max(CONTROL_ERROR, APART / 10 * size * abs(factor))
        for _ in range(3):
            misses = abs(factor * places + shift - surveyed)
            # A fit follows its own points, and so hides a part of their error.
            typical = np.median(misses[used]) * (used.sum() / max(used.sum() - 2, 1)) ** 0.5
            used = misses < OUTVOTED * max(typical, least)
            factor, shift = _fit(places[used], surveyed[used], rigid)
    factor, shift = _fit(places[used], surveyed[used], rigid)
    if not rigid and np.isfinite(factor):
        factor = _with_bars(control, places, factor, surveyed[used] - factor * places[used], used)
        shift = np.mean(surveyed[used] - factor * places[used])
    return Verdict(factor, shift, places, wrong_marks, voters & ~used, used)


def bar_lengths(control: Control, places: np.ndarray) -> np.ndarray:
    """Of each scale bar, between points (points, 2 or 3)."""
    return np.linalg.norm(np.subtract(*places[control.bar_points.T]), axis=1)


def zoom_by_bars(control: Control, places: np.ndarray) -> tuple[float, float]:
    """Metres in a unit of points (points, 2 or 3), and the error of that as a share; or NaN."""
    spans = bar_lengths(control, places)
    spans, metres = spans[spans > 0], control.bar_length[spans > 0]
    if not len(spans):
        return np.nan, np.inf
    misses = abs(np.median(metres / spans) * spans - metres)
    error = max(float(np.median(misses)), BAR_ERROR)
    spans, metres = (each[misses <= OUTVOTED * error] for each in (spans, metres))
    return float(metres @ spans / (spans @ spans)), error / float(np.linalg.norm(metres))


def _with_bars(
    control: Control, places: np.ndarray, factor: complex, gaps: np.ndarray, used: np.ndarray
) -> complex:
    """The points' factor, with a scale that the bars share in as far as they are more exact."""
    zoom, bar_error = zoom_by_bars(control, np.column_stack([places.real, places.imag]))
    spread = abs(factor) * np.std(places[used]) * used.sum() ** 0.5
    error = max(float(np.std(gaps)), CONTROL_ERROR) / spread
    share = error**2 / (error**2 + bar_error**2)
    return factor * (zoom / abs(factor)) ** share if share else factor


def _fit(source: np.ndarray, target: np.ndarray, rigid: bool) -> tuple[complex, complex]:
    if len(np.unique(source)) < 2 or len(np.unique(target)) < 2:
        return complex(np.nan), complex(np.nan)
    arms = source - source.mean()
    factor = np.vdot(arms, target) / np.vdot(arms, arms)
    factor = factor / abs(factor) if rigid else factor
    return complex(factor), complex(np.mean(target - factor * source))


def _least_median(
    source: np.ndarray, target: np.ndarray, point: np.ndarray, rigid: bool
) -> tuple[complex, complex]:
    """Of the fits through two points, the one with the least median miss (Rousseeuw, 1984)."""
    known = np.flatnonzero(np.isfinite(source + target))
    tried = known[:: len(known) // TRIED + 1]
    one, other = tried[np.array(np.triu_indices(len(tried), 1))]
    distinct = (point[one] != point[other]) & (source[one] != source[other])
    distinct &= target[one] != target[other]
    one, other = one[distinct], other[distinct]
    if not len(one):
        return complex(np.nan), complex(np.nan)
    factor = (target[one] - target[other]) / (source[one] - source[other])
    factor = factor / abs(factor) if rigid else factor
    shift = (target[one] + target[other] - factor * (source[one] + source[other])) / 2
    misses = np.sort(abs(factor[:, None] * source[known] + shift[:, None] - target[known]), axis=1)
    best = misses[:, len(known) // 2].argmin()
    return complex(factor[best]), complex(shift[best])
