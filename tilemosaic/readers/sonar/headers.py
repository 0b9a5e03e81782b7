"""Making sense of the figures in sonars' frame headers, which jitter, drop out or are junk."""

import numpy as np

SLOWEST, FASTEST = 1000.0, 2500.0  # metres a second, in any liquid that is surveyed
DEEPEST = 11_000.0  # metres
TOLERANCE = 5e-4


def steadied(values: np.ndarray) -> np.ndarray:
    """Round positive values to steps of 0.05% from their median; NaN stays.

    A sonar derives the speed of sound from a thermometer, anew for each frame. Left as it is,
    that jitter would give each frame a geometry of its own.
    """
    known = values[np.isfinite(values)]
    if not len(known):
        return values
    usual = np.quantile(known, 0.5, method="lower")
    return usual * np.exp(np.round(np.log(values / usual) / TOLERANCE) * TOLERANCE)


def sound_speeds(recorded: np.ndarray, corrected: float | None) -> np.ndarray:
    """The speed to use for each frame; NaN where the recorded one is impossible."""
    if corrected:
        return np.full(len(recorded), corrected)
    possible = (recorded >= SLOWEST) & (recorded <= FASTEST)
    return steadied(np.where(possible, recorded, np.nan).astype(float))


def recorded(values: np.ndarray, sound: np.ndarray, limit: float) -> np.ndarray:
    """NaN where a value is impossible, and throughout if no instrument ever filled the field."""
    possible = sound & (abs(values) <= limit)
    return np.where(possible & values[possible].any(), values, np.nan)


def either(best: np.ndarray, other: np.ndarray) -> np.ndarray:
    """One instrument's readings if it gave any, else another's; never a mixture."""
    return best if np.isfinite(best).any() else other


def bridged(values: np.ndarray) -> np.ndarray:
    """Interpolate across dropouts."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known]) if len(known) else values
