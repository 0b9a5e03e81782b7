"""A recording's own navigation, read off at the times of its frames."""

import numpy as np

from tilemosaic.geometry.navigation import Navigation
from tilemosaic.registration.navigation.series import resample


def columns_at(log: Navigation, times: np.ndarray) -> dict[str, np.ndarray]:
    """Columns for `Frames.of`, from a log that is keyed by time. NaN in its gaps."""

    def linear(values: np.ndarray) -> np.ndarray:
        return resample(np.asarray(log.time), values, times)

    def circular(degrees: np.ndarray, lowest: float) -> np.ndarray:
        known, unwrapped = np.isfinite(degrees), degrees.copy()
        unwrapped[known] = np.unwrap(degrees[known], period=360)
        found = linear(unwrapped)
        return found - 360 * np.floor((found - lowest) / 360)

    east, north = log.position.T
    if log.geographic:
        position = {"longitude": circular(east, -180), "latitude": linear(north)}
    else:
        position = {"easting": linear(east), "northing": linear(north)}
    angles = {"heading": circular(log.heading, 0), "roll": circular(log.roll, -180)}
    others = {name: linear(getattr(log, name)) for name in ("altitude", "pitch", "depth")}
    return position | angles | others


def is_fix(latitude: float, longitude: float) -> bool:
    """A receiver without a fix writes zeros."""
    return abs(latitude) <= 90 and abs(longitude) <= 180 and bool(latitude or longitude)
