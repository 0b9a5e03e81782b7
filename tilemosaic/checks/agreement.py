"""Whether pairs of views agree, and where. The standards are in pixels of the coarse lattice."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from tilemosaic.checks.comparison import PATCH, Peaks, Rival, best_rival, compare_patches
from tilemosaic.checks.drawing import Drawing
from tilemosaic.checks.results import AGREES, CANNOT_TELL, DISAGREES

TOLERANCE = 2.0  # pixels, so 1.6% of a frame's side: a double edge is plain to see beyond it
# A peak's height over the scatter around it. Unrelated views reach the first in one patch of a
# hundred within the tolerance, and the second as seldom anywhere in reach.
CONFIRMS, CONTRADICTS = 3.5, 4.5
POOLED_MARGIN = 0.5  # more, for all patches together, as a single test then decides
PLAIN, NEAR_PERFECT = 0.5, 0.9  # correlations that chance does not reach, nor a mere likeness
RIVAL_SIGNIFICANCE = 6.5
CLEARLY = 1.25  # times the Fisher z of another placement's correlation


@dataclass(frozen=True, eq=False)
class Agreement:
    """A row for each pair of views, and one for each of their patches. Lengths are on the map."""

    result: np.ndarray  # (pairs,) `AGREES`, `CANNOT_TELL` or `DISAGREES`
    repeats: np.ndarray  # another placement fits as well, as on tiles
    shift: np.ndarray  # how far apart they show the ground; NaN where that cannot be told
    correlation: np.ndarray
    likeness: np.ndarray  # the correlation of the best rival; NaN if none was sought
    pixel: np.ndarray
    patch_pair: np.ndarray  # (patches,) row of the pair
    patch_centre: np.ndarray  # complex
    patch_result: np.ndarray
    patch_shift: np.ndarray  # complex, from the first view to the second; or NaN
    patch_correlation: np.ndarray

    @classmethod
    def of(cls, first: Drawing, second: Drawing, pixel: float, *, wary: bool = True) -> Self:
        """Unless `wary`, views that agree are not tried against rival placements."""
        centres, patches, pooled = compare_patches(first, second)
        results, shifts = _judged(patches, 0.0)
        [result], [shift] = _judged(pooled, POOLED_MARGIN)
        apart = abs(shift)
        measured = abs(shifts[np.isfinite(shifts)])
        if len(measured) >= max(3, len(shifts) / 3):  # a turn cancels out of the pool
            apart = np.median(measured)
            result = AGREES if apart <= TOLERANCE else DISAGREES
        beaten, repeats, likeness = False, False, np.nan
        if wary or result != AGREES:
            rival = best_rival(first, second)
            (beaten, repeats), likeness = _against(rival), rival.correlation
        if beaten:
            result, apart, results = DISAGREES, abs(rival.shift), np.full_like(results, DISAGREES)
        elif repeats and result != DISAGREES:
            result, apart, results = CANNOT_TELL, np.nan, np.full_like(results, CANNOT_TELL)
        elif result == AGREES:  # faint patches are borne out by the rest
            results[(results == CANNOT_TELL) & (patches.in_place > 2 * patches.scatter)] = AGREES
        return cls(
            result=np.array([result]),
            repeats=np.array([repeats]),
            shift=np.array([apart * pixel]),
            correlation=pooled.in_place,
            likeness=np.array([likeness]),
            pixel=np.array([pixel]),
            patch_pair=np.zeros(len(centres), int),
            patch_centre=centres * pixel,
            patch_result=results,
            patch_shift=shifts * pixel,
            patch_correlation=patches.in_place,
        )

    @classmethod
    def joined(cls, parts: Sequence["Agreement"]) -> Self:
        columns = {
            f.name: np.concatenate([getattr(p, f.name) for p in parts] or [np.empty(0, int)])
            for f in fields(cls)
        }
        columns["repeats"] = columns["repeats"].astype(bool)
        starts = np.cumsum([0, *(len(part.result) for part in parts)])[:-1]
        columns["patch_pair"] += np.repeat(starts, [len(part.patch_pair) for part in parts])
        return cls(**columns)

    @property
    def patch_side(self) -> np.ndarray:
        return PATCH * self.pixel[self.patch_pair]


def _against(rival: Rival) -> tuple[bool, bool]:
    """Whether the rival is clearly better; and whether it is as good."""
    own, other = np.arctanh(np.clip([rival.own, rival.correlation], 0, 0.999))
    certain = rival.unique and rival.significance > RIVAL_SIGNIFICANCE
    if other > CLEARLY * own and (certain or rival.correlation > NEAR_PERFECT):
        return True, False
    return False, min(rival.own, rival.correlation) > PLAIN and own < CLEARLY * other


def _judged(peaks: Peaks, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """The result of each, and its shift where that can be told."""
    strength, near = peaks.height / peaks.scatter - margin, abs(peaks.shift) <= TOLERANCE
    # Ripples and furrows fill the surface with peaks; the search for rivals judges those.
    agrees = near & ((strength > CONFIRMS) | (peaks.height > PLAIN))
    disagrees = ~near & (strength > CONTRADICTS) & (peaks.in_place < 0.8 * peaks.height)
    results = (AGREES * agrees + DISAGREES * disagrees).astype(np.int8)
    return results, np.where(agrees | disagrees, peaks.shift, np.nan)
