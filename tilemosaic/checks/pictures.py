"""The checks of the pictures against each other: along the track, and from pass to pass."""

import numpy as np

from tilemosaic.checks.agreement import Agreement
from tilemosaic.checks.evidence import Pairs
from tilemosaic.checks.results import AGREES, CANNOT_TELL, DISAGREES, ESSENTIAL, Check, length_text
from tilemosaic.geometry.poses import Poses
from tilemosaic.registration.graph.forest import spanning

# Shares of the pairs, patches or frames. Trees, piles and fish upset a few in any real survey.
DISAGREEING, DISAGREEING_PATCHES, UNCONFIRMED, STRAY = 0.15, 0.25, 0.15, 0.01
BLURRED = 1.25  # pixels that views may typically lie apart
WELL_OVERLAPPING = 0.35
UNRELATED = 0.3  # of the correlation that two views reach with others
SEVERAL = 5  # overlaps of passes; if none of so many agrees, that is no accident
REPAIR = "Look for double edges there, and at the report's table of residuals."


def check_overlaps(pairs: Pairs, found: Agreement, poses: Poses) -> Check:
    """Views of one pass must agree, and every view must be borne out by another."""
    views, agrees, own = pairs.views, found.result == AGREES, ~pairs.revisit
    if not len(pairs):
        return Check(ESSENTIAL, "unchecked", "No two frames overlap enough to be compared.")
    against, judged = own & (found.result == DISAGREES), own & (found.result != CANNOT_TELL)
    patches = found.patch_result[own[found.patch_pair]]
    typical = np.median(found.shift[judged] / found.pixel[judged]) if judged.any() else 0.0
    if judged.any() and (
        against.sum() > DISAGREEING * judged.sum()
        or (patches == DISAGREES).sum() > DISAGREEING_PATCHES * np.count_nonzero(patches)
        or typical > BLURRED
    ):
        worst = judged & (found.shift > BLURRED * found.pixel) | against
        worst = worst if worst.any() else judged
        apart = length_text(np.median(found.shift[worst]), metric=poses.metric)
        return Check(
            ESSENTIAL,
            "failed",
            f"Along the track, {worst.sum()} of {judged.sum()} overlaps show the same ground in "
            f"two places, typically {apart} apart.",
            "The poses, the altitude or the sensor's geometry is wrong, or the scene has more "
            f"relief than was found. {REPAIR}",
            views.frames_of(pairs.ends[worst]),
        )
    if _share(pairs, strays := _strays(pairs, found, poses), by_frames=True) >= STRAY:
        words = "Some frames do not show what the others show in their place."
        advice = "They are misplaced, or hold only noise. Leave them out with --exclude."
        return Check(ESSENTIAL, "failed", words, advice, views.frames_of(np.flatnonzero(strays)))
    if (share := _share(pairs, loose := _unconfirmed(pairs, found, poses))) > UNCONFIRMED:
        return _not_borne_out(pairs, found, loose, share)
    apart = length_text(np.median(found.shift[agrees]), metric=poses.metric)
    words = (
        f"{agrees.sum()} of {len(pairs)} overlaps that were compared agree, typically to {apart}."
    )
    return Check(ESSENTIAL, "passed", words)


def check_passes(pairs: Pairs, found: Agreement, poses: Poses, alike: np.ndarray) -> Check:
    """Passes that overlap must agree. `alike` pairs see the ground from much the same side."""
    revisit = pairs.revisit & ~found.repeats
    agrees, apart = (revisit & (found.result == each) for each in (AGREES, DISAGREES))
    against = apart | (
        revisit & alike & _unrelated(pairs, found, _best(pairs, found)[pairs.ends].min(axis=1))
    )
    ample = revisit & (pairs.overlap > WELL_OVERLAPPING)
    if ample.sum() >= SEVERAL and agrees.sum() < 0.1 * ample.sum():
        against |= ample & ~agrees
    if against.sum() > DISAGREEING * (against | agrees).sum() and (
        against.sum() > 1 or not agrees.any()
    ):
        words = f"Passes do not agree in {against.sum()} of their {revisit.sum()} overlaps."
        if apart.any():
            gap = length_text(np.median(found.shift[apart]), metric=poses.metric)
            words += f" They show the same ground about {gap} apart."
        advice = (
            "A loop is open or wrongly closed, and things may be drawn twice. Give a --nav log, "
            "or mend it with --add-link or --forbid-link from the report's table of residuals."
        )
        return Check("passes", "failed", words, advice, pairs.views.frames_of(pairs.ends[against]))
    if agrees.any():
        gap = length_text(np.median(found.shift[agrees]), metric=poses.metric)
        words = f"Passes agree in {agrees.sum()} of their {revisit.sum()} overlaps, to about {gap}."
        return Check("passes", "passed", words)
    return Check(
        "passes",
        "unchecked",
        "No second pass bears out the first, so the pictures cannot show drift.",
        "Short distances hold; long ones rest on navigation, if there is any. A line that crosses "
        "the survey would check them.",
    )


def _best(pairs: Pairs, found: Agreement) -> np.ndarray:
    """Each view's highest correlation with one that it agrees with; 0 if there is none."""
    best, agrees = np.zeros(len(pairs.views)), found.result == AGREES
    np.maximum.at(best, pairs.ends[agrees], found.correlation[agrees, None])
    return best


def _unrelated(pairs: Pairs, found: Agreement, expected: np.ndarray) -> np.ndarray:
    """The pairs that overlap well, and yet have next to nothing in common."""
    unrelated = (found.result == CANNOT_TELL) & (found.correlation < UNRELATED * expected)
    return unrelated & (pairs.overlap > WELL_OVERLAPPING) & (expected > 0)


def _strays(pairs: Pairs, found: Agreement, poses: Poses) -> np.ndarray:
    """The views that agree with none, although there is evidence that they should."""
    best, views = _best(pairs, found), pairs.views
    expected = best[pairs.ends].max(axis=1)
    against = (found.result == DISAGREES) | (_unrelated(pairs, found, expected) & (expected > 0.6))
    suspect = views.kink | np.isin(np.arange(len(views)), pairs.ends[against])
    fitting = np.isin(np.arange(len(views)), pairs.ends[found.repeats])
    # A frame that only navigation placed has no weight where others cover the ground.
    return suspect & (best == 0) & ~fitting & (poses.quality[views.first] != 0)


def _unconfirmed(pairs: Pairs, found: Agreement, poses: Poses) -> np.ndarray:
    """The views that no chain of agreeing overlaps ties to the bulk of those around them."""
    count, agrees = len(pairs.views), found.result == AGREES
    piece = spanning(count, pairs.ends[agrees], np.zeros(count, bool))[1]
    size = np.bincount(piece)[piece]
    claimed = pairs.ends
    if poses.georeferenced.any() and np.isfinite(poses.quality).any():
        claimed = pairs.ends[found.result != CANNOT_TELL]  # navigation bridges a bare stretch
    whole = spanning(count, claimed, np.zeros(count, bool))[1]
    rank, largest = size * count + piece, np.zeros(count, int)
    np.maximum.at(largest, whole, rank)
    return (rank < largest[whole]) | (size == 1)


def _not_borne_out(pairs: Pairs, found: Agreement, loose: np.ndarray, share: float) -> Check:
    frames = pairs.views.frames_of(np.flatnonzero(loose))
    open_pairs = loose[pairs.ends].any(axis=1) & (found.result != AGREES)
    if not open_pairs.any():
        words = f"{share:.0%} of the survey overlaps no other part, so nothing bears it out."
        return Check(ESSENTIAL, "unchecked", words, "Survey with more overlap.", frames)
    if found.repeats[open_pairs].mean() > 0.5:
        words = f"The scene repeats, so for {share:.0%} of the survey other placements fit as well."
        advice = "Frames may be off by whole tiles. A --nav log or --control points decide that."
        return Check(ESSENTIAL, "unchecked", words, advice, frames)
    words = f"The pictures do not bear out how {share:.0%} of the survey lies against the rest."
    advice = f"Either those frames are misplaced, or they show nothing but noise. {REPAIR}"
    return Check(ESSENTIAL, "failed", words, advice, frames)


def _share(pairs: Pairs, chosen: np.ndarray, *, by_frames: bool = False) -> float:
    """Of the frames that the views stand for; unless `by_frames`, of the views if that is more."""
    share = float(np.average(chosen, weights=pairs.views.until - pairs.views.first))
    return share if by_frames else max(share, float(chosen.mean()))
