"""What is known of the vehicle's path, apart from the pictures."""

from dataclasses import dataclass

import numpy as np

EARLIEST_DATE, LATEST_DATE = 1e8, 1e11  # seconds since 1970


@dataclass(frozen=True, eq=False)
class Navigation:
    """A log as it was read: one row for each fix, sorted by its key, with no key twice.

    Exactly one of `time` and `frame` is given. Missing values are NaN.
    """

    name: str  # of the file, for messages
    time: np.ndarray | None  # seconds since 1970
    frame: np.ndarray | None  # frame numbers; a `file` column has been turned into these
    position: np.ndarray  # (rows, 2): longitude and latitude, or easting and northing
    geographic: bool  # whether `position` is longitude and latitude
    heading: np.ndarray  # degrees clockwise from north
    altitude: np.ndarray  # metres above the surface; never a GPS altitude


@dataclass(frozen=True)
class Mounting:
    """How the sensor sits on the vehicle."""

    forward: float = 0.0  # metres from the antenna to the sensor
    starboard: float = 0.0
    yaw: float = 0.0  # degrees clockwise from the bow to where the sensor looks
    declination: float = 0.0  # degrees east: added to headings to make them true


def is_date(seconds: np.ndarray | float) -> np.ndarray:
    """Whether times count from 1970, and not from the start of a recording."""
    return np.greater(seconds, EARLIEST_DATE) & np.less(seconds, LATEST_DATE)
