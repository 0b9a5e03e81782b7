"""The sensors of a recording in which each ping carries its own geometry."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilemosaic.geometry.sensor import Polar
from tilemosaic.readers.frames import DamagedFrameError
from tilemosaic.readers.reader import MAX_PIXELS, ReadRequest
from tilemosaic.readers.sonar.headers import sound_speeds, steadied


class RangeWindow(NamedTuple):
    """What one ping covers."""

    rows: int
    first: float  # range of the centre of row 0, in steps
    step: float  # metres from row to row
    sound_speed: float  # at which the step holds
    bearings: tuple[float, ...]  # of `checked_bearings`

    def checked(self) -> "RangeWindow":
        """Itself, or `DamagedFrameError` if no sonar could have it."""
        sized = 2 <= self.rows <= MAX_PIXELS // 16 // len(self.bearings)
        if not (sized and 1e-5 < self.step < 10 and 0 <= self.first < 1e6):
            raise DamagedFrameError
        return self


def checked_bearings(radians: np.ndarray) -> tuple[float, ...]:
    """Bearings to starboard, which must rise and lie ahead; or `DamagedFrameError`."""
    with np.errstate(invalid="ignore"):  # junk may be a signalling NaN
        if (
            len(radians) < 2
            or not (abs(radians) < np.pi / 2).all()
            or np.diff(radians).min() < 1e-6
        ):
            raise DamagedFrameError
    return tuple(radians.tolist())


def polar_sensors(
    windows: Sequence[RangeWindow | None], request: ReadRequest
) -> tuple[list[Polar], np.ndarray]:
    """The distinct geometries, and which each ping has. A damaged one takes the last one's."""
    sound = [window for window in windows if window]
    fans: dict[tuple[float, ...], int] = {}
    fan = [fans.setdefault(window.bearings, len(fans)) for window in sound]
    rows, first, step, speed = np.array([window[:4] for window in sound]).T
    if request.sound_speed:
        used = np.nan_to_num(sound_speeds(speed, None), nan=request.sound_speed)
        step = step * request.sound_speed / used
    settings = np.stack([rows, fan, steadied(step), first.round(2)], axis=1)
    distinct, kinds = np.unique(settings, axis=0, return_inverse=True)
    tables = list(fans)
    sensors = [
        Polar(shape=(int(n), len(tables[int(f)])), start=at * m, step=m, bearings=tables[int(f)])
        for n, f, m, at in distinct.tolist()
    ]
    return sensors, kinds.ravel()[np.maximum(np.cumsum(list(map(bool, windows))) - 1, 0)]
