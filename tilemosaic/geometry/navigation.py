"""What is known of the vehicle's path and of the ground, apart from the pictures."""

from dataclasses import dataclass, field

import numpy as np

EARLIEST_DATE, LATEST_DATE = 1e8, 1e11  # seconds since 1970


def _no_column() -> np.ndarray:
    return np.empty(0)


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
    # Left out, each of these becomes a column of NaN.
    pitch: np.ndarray = field(default_factory=_no_column)  # degrees above the horizon
    roll: np.ndarray = field(default_factory=_no_column)  # degrees, positive with starboard down
    depth: np.ndarray = field(default_factory=_no_column)  # metres, positive down
    notes: tuple[str, ...] = ()  # what was assumed or passed over, in sentences for the user

    def __post_init__(self) -> None:
        for name in "pitch", "roll", "depth":
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self.position), np.nan))


@dataclass(frozen=True, eq=False, kw_only=True)
class Control:
    """Surveyed points, the marks that show them in frames, and scale bars between them.

    Marks and bars refer to a point by its index in `points`. The end of a scale bar need not have
    been surveyed: its position is then NaN.
    """

    name: str  # of the file, for messages
    crs: str | None  # projected and in metres; None for a site's own grid, or for bars alone
    points: tuple[str, ...]  # their names
    position: np.ndarray  # (points, 3): easting, northing and height in metres; NaN where not given
    check: np.ndarray  # (points,): whether it is a check point, which stays out of the solve
    mark_point: np.ndarray  # (marks,)
    mark_frame: np.ndarray  # (marks,): frame numbers, as counted before any selection
    mark_pixel: np.ndarray  # (marks, 2): column and row of the frame as read, centres on integers
    bar_points: np.ndarray  # (bars, 2)
    bar_length: np.ndarray  # (bars,): metres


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
