"""A log's values over time: dropping wild ones, and reading them off at the frames' times."""

from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilemosaic.errors import InputError

LONGEST_GAP = 30.0  # seconds without a fix that are bridged, unless the log is slower than that
STALE = 2.0  # seconds for which a header may repeat its last fix while waiting for the next
WILD = 6.0  # a fix is wild this many typical steps, and as many metres, from its neighbours


def without_wild(
    keys: np.ndarray, position: np.ndarray, name: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Blank the fixes that stray from a running median, before interpolation can spread them."""
    rows = np.flatnonzero(np.isfinite(position))
    if len(rows) < 7:
        return position, ()
    track, steps = position[rows], np.diff(keys[rows])
    windows = sliding_window_view(np.pad(track, 3, "reflect"), 7)
    middle = np.median(windows.real, axis=1) + 1j * np.median(windows.imag, axis=1)
    span = sliding_window_view(np.pad(steps, 3, "edge"), 6).max(axis=1)
    speed = np.percentile(abs(np.diff(track)) / steps, 60)
    wild = rows[abs(track - middle) > WILD * (speed * span + 1)]
    position = position.copy()
    position[wild] = np.nan
    return position, (f"Ignored wild positions in {name}: {len(wild)}.",) if len(wild) else ()


def resample(
    keys: np.ndarray,
    values: np.ndarray,
    wanted: np.ndarray,
    *,
    gap: float = LONGEST_GAP,
    reach: float = 0.0,
    exact: bool = False,
) -> np.ndarray:
    """Interpolate the finite values, but not across long gaps or beyond a step past the ends."""
    rows = np.flatnonzero(np.isfinite(values))
    if not len(rows):
        return np.full(len(wanted), np.nan, values.dtype)
    rows = rows[np.argsort(keys[rows], kind="stable")]
    keys, step = keys[rows], typical_step(keys[rows])
    gap, reach = (0, 0) if exact else (max(gap, 3 * step), max(reach, min(step, STALE)))
    fences = np.concatenate([[-np.inf], keys, [np.inf]])
    after = np.searchsorted(keys, wanted) + 1
    low, high = fences[after - 1], fences[after]
    near = np.minimum(wanted - low, high - wanted) <= reach
    return np.where(near | (high - low <= gap), np.interp(wanted, keys, values[rows]), np.nan)


def typical_step(keys: np.ndarray) -> float:
    return float(np.median(np.diff(keys))) if len(keys) > 1 else 0.0


def check_spans(name: str, logged: np.ndarray, recorded: np.ndarray, offset: float) -> None:
    recorded = recorded[np.isfinite(recorded)]
    if not len(recorded):
        raise InputError(
            f"{name} is keyed by time, but the frames carry no times. "
            "Give the log a frame or file column."
        )
    if ((recorded >= logged[0] - STALE) & (recorded <= logged[-1] + STALE)).any():
        return
    shift = recorded.min() - logged[0] + offset
    hours = round(shift / 3600)
    zone = hours and abs(hours) <= 14 and logged[-1] + hours * 3600 - offset >= recorded.min()
    hint = f"{hours * 3600} for a time zone" if zone else f"{shift:.0f} if both began together"
    raise InputError(
        f"{name} runs {_span(logged)}{' with the offset' if offset else ''}, but the frames run "
        f"{_span(recorded)}. Check that it is the right log, or give --nav-offset, the seconds to "
        f"add to its times: {hint}."
    )


def _span(times: np.ndarray) -> str:
    ends = np.clip([times.min(), times.max()], -6e10, 2.5e11)  # the years that can be printed
    first, last = (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=end) for end in ends)
    return f"from {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S}"
