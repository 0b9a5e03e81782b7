"""What the pictures reveal about the navigation: its errors, and its offsets."""

from dataclasses import dataclass, replace

import numpy as np

from tilemosaic.registration.graph.solve import cauchy
from tilemosaic.registration.navigation.fixes import HEADING_ERROR, POSITION_ERROR, Fixes, unit
from tilemosaic.registration.navigation.observations import Observations
from tilemosaic.registration.navigation.series import resample

USELESS_HEADING = np.radians(25)  # scatter against the pictures beyond which headings are ignored
WELL_TURNED = 0.1  # radians: a piece whose positions fix its direction this well can judge others
LONGEST_DELAY = 60.0  # seconds searched, each way, for an offset of the clock
LEVER_ARM = 2.0  # metres: the spread expected of one that nobody gave
FEWEST = 12  # frames from which an offset is sought
TRIALS = 24


@dataclass(frozen=True)
class TrackFit:
    """The map from a track to its fixes: z -> end + factor (z - start)."""

    start: complex
    end: complex
    factor: complex
    radius: float  # of the track, in metres
    scatter: float  # the median miss, in metres

    def applied(self, track: np.ndarray) -> np.ndarray:
        return self.end + self.factor * (track - self.start)


def fit_track(track: np.ndarray, fixes: np.ndarray, *, zoom: bool) -> TrackFit:
    """Lay one complex track on another, by least median and then by reweighted least squares."""

    def allowed(factor: np.ndarray) -> np.ndarray:
        return np.where(zoom & (abs(factor) > 0), factor, unit(factor))

    first = np.linspace(0, len(track) - 1, min(TRIALS, len(track))).astype(int)
    second = (first + len(track) // 3 + 1) % len(track)
    apart = track[second] - track[first]
    factors = allowed((fixes[second] - fixes[first]) * apart.conj() / (abs(apart) ** 2 + 1e-30))
    few = slice(None, None, len(track) // 200 + 1)
    misses = factors[:, None] * (track[few] - track[first, None]) + fixes[first, None] - fixes[few]
    best = np.median(abs(misses), axis=1).argmin()
    start, end, factor = track[first[best]], fixes[first[best]], factors[best]
    for _ in range(5):
        miss = abs(end + factor * (track - start) - fixes)
        weights = cauchy(miss / (3 * max(np.median(miss), POSITION_ERROR)))
        start, end = (np.average(z, weights=weights) for z in (track, fixes))
        spread = np.average(abs(track - start) ** 2, weights=weights)
        together = np.average((fixes - end) * (track - start).conj(), weights=weights)
        factor = allowed(together / (spread + 1e-30))[()]
    scatter = np.median(abs(end + factor * (track - start) - fixes))
    return TrackFit(start, end, factor, abs(factor) * np.sqrt(spread), scatter)


def with_clock_offset(fixes: Fixes, frames: np.ndarray, track: np.ndarray, *, zoom: bool) -> Fixes:
    """Delay the fixes, if that makes them fit the `track` of some `frames` twice as well."""
    few = slice(None, None, len(frames) // 400 + 1)
    times, track = fixes.time[frames][few], track[few]
    if len(times) < FEWEST or fixes.tripod:
        return fixes
    reach = min(LONGEST_DELAY, np.ptp(times) / 2)
    delays = np.round(np.linspace(-reach, reach, 41), 1)

    def scatters(delays: np.ndarray) -> list[float]:
        shifted = resample(fixes.time, fixes.position, (times - delays[:, None]).ravel())
        return [_scatter(track, row, zoom) for row in shifted.reshape(len(delays), -1)]

    [before] = scatters(np.zeros(1))
    if before < 1.5 * POSITION_ERROR:
        return fixes
    delays = np.round(delays[np.argmin(scatters(delays))] + delays[::2] / 20, 1)
    after, delay = min(zip(scatters(delays), delays, strict=True))
    # On a steady line or arc a track or a log fits itself at any delay, and the gain is chance.
    known = np.isfinite(logged := fixes.position[frames][few])
    effect = min(
        _scatter(each[known], resample(times, each, times - delay)[known], zoom)
        for each in (track, logged)
    )
    if after > before / 2 or effect < before / 2:
        return fixes
    note = (
        f"The positions fit the pictures best with {delay:+.1f} s added to their times, so that "
        "was done. A wrong clock, or an antenna ahead of or behind the sensor, has this effect."
    )
    return replace(fixes.delayed(delay), notes=(*fixes.notes, note))


def _scatter(track: np.ndarray, fixes: np.ndarray, zoom: bool) -> float:
    """Not the median miss: a delay shows only where the track turns or changes speed."""
    known = np.isfinite(fixes)
    if known.mean() < 0.6:
        return np.inf
    fit = fit_track(track[known], fixes[known], zoom=zoom)
    return float(np.percentile(abs(fit.applied(track[known]) - fixes[known]), 80))


def with_lever_arm(
    fixes: Fixes, frames: np.ndarray, track: np.ndarray, bow: np.ndarray, independent: float
) -> Fixes:
    """Lengthen the lever arm, if the fixes clearly swing about the `track` as the `bow` turns.

    The track is in metres, and its fixes amount to so many `independent` ones.
    """
    known = np.isfinite(fixes.position[frames])
    if known.sum() < FEWEST or fixes.tripod:
        return fixes
    track, bow, position = track[known], unit(bow[known]), fixes.position[frames][known]
    swing, lever = bow - bow.mean(), 0j
    for _ in range(4):
        fit = fit_track(track - lever * bow, position, zoom=False)
        miss = (fit.applied(track - lever * bow) - position) / fit.factor
        error = max(fit.scatter, POSITION_ERROR)
        weights = cauchy(abs(miss) / (3 * error)) * independent / len(miss) / error**2
        information = weights @ abs(swing) ** 2 + 1 / LEVER_ARM**2
        lever += (weights @ (miss * swing.conj()) - lever / LEVER_ARM**2) / information
    if abs(lever) < max(2.5 / np.sqrt(information), 2 * POSITION_ERROR):
        return fixes
    lever += fixes.lever
    note = (
        f"The positions fit the pictures best with the sensor {lever.real:+.1f} m forward and "
        f"{-lever.imag:+.1f} m to starboard of the antenna, so that was taken. A receiver that "
        "lags has this effect too."
    )
    return replace(fixes, lever=lever, notes=(*fixes.notes, note))


def with_compass_offset(
    fixes: Fixes, observations: Observations, bow: np.ndarray, doubt: np.ndarray, sonar: np.ndarray
) -> Fixes:
    """Correct the headings by the pictures; without a compass, try the direction of travel.

    `bow` is each one's heading once its piece lies on its positions, good to `doubt` radians.
    """
    compass = np.isfinite(fixes.bow).any()
    heading = fixes.bow if compass else fixes.course
    turns = unit(bow) * heading[observations.frame].conj()
    judges = np.isfinite(turns) & (doubt < WELL_TURNED)
    if judges.sum() < 3:
        return fixes if compass else replace(fixes, bow=np.where(sonar, heading, np.nan))
    offset = unit(np.average(turns[judges], weights=doubt[judges] ** -2.0))
    offset *= np.exp(1j * np.median(np.angle(turns[judges] / offset)))
    scatter = np.median(abs(np.angle(turns[judges] / offset)))
    degrees, notes = -np.degrees(np.angle(offset)), fixes.notes
    if scatter > USELESS_HEADING:
        notes += ("The headings disagree with the pictures, and were ignored.",) * int(compass)
        return replace(fixes, bow=heading * np.nan, notes=notes)
    error = np.hypot(doubt[judges].min(), scatter / np.sqrt(judges.sum()))
    if compass and abs(np.angle(offset)) < max(2.5 * error, HEADING_ERROR):
        return fixes
    if compass:
        notes += (
            f"The headings fit the pictures best with {degrees:+.1f} degrees added, so that was "
            "done. A sensor turned on its mount, or magnetic declination, has this effect.",
        )
    return replace(fixes, bow=heading * offset, notes=notes)
