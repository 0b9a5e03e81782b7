"""Finding the time zone of a recorder whose clock runs on local time."""

from collections.abc import Mapping

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.registration.navigation.fixes import POSITION_ERROR, Fixes
from tilemosaic.registration.navigation.offsets import fit_track, with_clock_offset
from tilemosaic.registration.navigation.series import resample

ZONES = np.arange(-28, 29) * 1800.0  # seconds from UTC to local time
CLEAR = 2.0  # the runner-up must fit so many times worse
LOOSE = 0.3  # of the track's radius: a greater miss is no fit at all


def possible_offsets(recorded: np.ndarray, logged: np.ndarray) -> list[float]:
    """The zones in which a log has fixes for most of the `recorded` times; 0 if it has any."""
    recorded = recorded[np.isfinite(recorded)]
    recorded = recorded[:: len(recorded) // 200 + 1]
    spanned = np.array([np.isfinite(resample(logged + z, logged, recorded)).sum() for z in ZONES])
    return ZONES[(spanned > len(recorded) / 2) | ((ZONES == 0) & (spanned > 0))].tolist()


def best_offset(
    candidates: Mapping[float, Fixes],
    frames: np.ndarray,
    track: np.ndarray,
    *,
    zoom: bool,
    name: str,
) -> float:
    """The offset whose fixes follow the `track` that the pictures show for some `frames`.

    `zoom` says that the track's scale is unknown. Raises `InputError` if no offset stands out.
    """
    misses = {
        offset: _miss(with_clock_offset(fixes, frames, track, zoom=zoom), frames, track, zoom)
        for offset, fixes in candidates.items()
    }
    best, *others = sorted(misses, key=misses.__getitem__)
    rivals = [each for each in others if misses[each] <= CLEAR * misses[best]]
    if np.isfinite(misses[best]) and not rivals:
        return best
    choices = ", ".join(f"{each:.0f} for {zone_name(each)}" for each in sorted([best, *rivals])[:6])
    raise InputError(
        f"{name}: the sonar's clock runs on local time, and its pictures do not show which part of "
        "this log is theirs. Give --nav-offset, the seconds by which that clock is ahead of the "
        f"log's: {choices}{', and so on' * (len(rivals) > 5)}."
    )


def zone_name(offset: float) -> str:
    hours, minutes = divmod(round(abs(offset) / 60), 60)
    return f"UTC{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}" if offset else "UTC"


def _miss(fixes: Fixes, frames: np.ndarray, track: np.ndarray, zoom: bool) -> float:
    """The median distance of the fixes from the track, in metres; endless if they do not fit."""
    known = np.isfinite(fixes.position[frames])
    if known.sum() < max(len(frames) / 2, 3):
        return np.inf
    fit = fit_track(track[known], fixes.position[frames][known], zoom=zoom)
    if fit.scatter > max(LOOSE * fit.radius, POSITION_ERROR):
        return np.inf
    return max(fit.scatter, POSITION_ERROR / 2)
