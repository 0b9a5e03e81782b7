"""The mosaic's own track against navigation: positions, headings and speeds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.checks.results import Check, length_text
from tilemosaic.registration.navigation.fixes import POSITION_ERROR, Fixes, unit
from tilemosaic.registration.navigation.offsets import (
    USELESS_HEADING,
    fit_track,
    with_clock_offset,
    with_lever_arm,
)

FEWEST, MOST = 4, 2000  # frames that are compared
# The median miss that is let pass: this share of the track's radius, but within these metres.
MISS, LEAST_MISS, MOST_MISS = 0.15, 0.75, 8.0
GEOTAG = 0.3  # of its side: a drone's picture may carry a fix that is seconds old
TURNED = np.radians(30)  # a sonar that is mounted further off its heading should say so
LENGTH, SIGMAS = 0.04, 2.5  # a share by which the track may be longer or shorter, beyond the noise
SPEED, STRETCHES = 1.5, 8  # the factor allowed on one of so many stretches of the track
CAUSES = "Check that the log is this survey's, its clock (--nav-offset), and the report for folds."


@dataclass(frozen=True, eq=False)
class Track:
    """Some frames' antenna and bow by the mosaic, and by the log; all complex."""

    frames: np.ndarray
    antenna: np.ndarray
    bow: np.ndarray
    logged: np.ndarray
    logged_bow: np.ndarray
    independent: float  # how many independent fixes they amount to

    @classmethod
    def of(
        cls, under: np.ndarray, look: np.ndarray, linked: np.ndarray, fixes: Fixes
    ) -> Self | None:
        """From the `linked` frames that have a fix; None if they are too few."""
        frames = np.flatnonzero(linked & np.isfinite(fixes.position))
        if len(frames) < FEWEST or fixes.tripod:
            return None
        independent, frames = len(frames) * fixes.share, frames[:: len(frames) // MOST + 1]
        bow = unit(look / fixes.swing)[frames]
        antenna = under[frames] - fixes.lever * bow
        fixes = with_clock_offset(fixes, frames, antenna, zoom=False)
        fixes = with_lever_arm(fixes, frames, antenna, bow, independent)
        antenna, known = under[frames] - fixes.lever * bow, np.isfinite(fixes.position[frames])
        frames, antenna, bow = frames[known], antenna[known], bow[known]
        return cls(frames, antenna, bow, fixes.position[frames], fixes.bow[frames], independent)


def check_positions(track: Track, *, sonar: bool, side: float = 0.0) -> Check:
    """`side` is that of a typical frame, in metres."""
    miss, fit = abs(track.antenna - track.logged), fit_track(track.antenna, track.logged, zoom=True)
    allowed = max(np.clip(MISS * fit.radius, LEAST_MISS, MOST_MISS), 0 if sonar else GEOTAG * side)
    usual = length_text(np.median(miss), metric=True)
    words = f"Half of the positions lie within {usual} of the mosaic's track."
    mirrored = fit_track(track.antenna.conj(), track.logged, zoom=True).scatter
    if fit.scatter > max(1.5 * mirrored, POSITION_ERROR):
        advice = "Latitude and longitude are swapped, or the pictures are mirrored."
        return Check(
            "navigation", "failed", f"{words} The log fits its mirror image better.", advice
        )
    if np.median(miss) > allowed:
        return Check("navigation", "failed", f"{words} That is too much for its size.", CAUSES)
    if (far := miss > 2.5 * allowed).mean() > 0.15:
        words += (
            f" But {far.mean():.0%} lie about {length_text(np.median(miss[far]), metric=True)} off."
        )
        return Check("navigation", "failed", words, CAUSES, track.frames[far])
    turns = (track.bow * track.logged_bow.conj())[np.isfinite(track.logged_bow)]
    # A camera is often turned on its mount; but on a straight line, so it seems with swapped axes.
    if len(turns) and (sonar or mirrored < 1.5 * max(fit.scatter, POSITION_ERROR)):
        offset = np.angle(turns.sum())
        scatter = np.mean(abs(np.angle(turns * np.exp(-1j * offset))))
        if abs(offset) > TURNED or scatter > USELESS_HEADING:
            degrees = np.degrees(np.mean(abs(np.angle(turns))))
            words += f" But the headings are {degrees:.0f} degrees off."
            advice = "Check the log's clock, columns and units, or give the mounting's yaw."
            return Check("navigation", "failed", words, advice)
    advice = "An error that all fixes share, such as a late clock on a straight line, cannot show."
    return Check("navigation", "passed", words, advice)


def check_speed(track: Track) -> Check:
    fit = fit_track(track.antenna, track.logged, zoom=True)
    noise = max(fit.scatter, POSITION_ERROR)
    error = noise / (np.std(track.logged) * np.sqrt(max(track.independent, 1)) + 1e-9)
    if error > 0.25:
        return Check("speed", "unchecked", "The track is too short for the log to show its speed.")
    ratio = (
        np.std(track.antenna) / np.std(track.logged) if fit.radius < noise else 1 / abs(fit.factor)
    )
    words = f"The mosaic's track is {ratio:.2f} times as long as the log's."
    advice = "Check the altitude, the scale and the log's units. Matches may have slipped on tiles."
    if abs(ratio - 1) > LENGTH + SIGMAS * error:
        return Check("speed", "failed", words, advice)
    stretches = np.array_split(np.arange(len(track.frames)), min(STRETCHES, len(track.frames) // 2))
    own, logged = (
        np.array([_reach(each[rows]) for rows in stretches])
        for each in (track.antenna, track.logged)
    )
    off = np.maximum(own, logged) > SPEED * np.minimum(own, logged) + 3 * noise
    if off.sum() > 1:
        words += f" But on {off.sum()} of {len(off)} stretches their speeds differ by half or more."
        frames = track.frames[np.concatenate([stretches[each] for each in np.flatnonzero(off)])]
        return Check("speed", "failed", words, advice, frames)
    return Check("speed", "passed", words)


def _reach(points: np.ndarray) -> float:
    """The length of a straight stretch; one wild point does not change it."""
    return 4 * float(
        np.median(abs(points - complex(np.median(points.real), np.median(points.imag))))
    )
