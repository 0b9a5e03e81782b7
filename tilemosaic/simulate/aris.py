"""Simulated sonar surveys as ARIS recordings."""

import numpy as np

from tilemosaic.geometry.sensor import Polar

SOUND_SPEED = 1500.0
_METRES_PER_MICROSECOND = SOUND_SPEED / 2e6


def aris_sensor(
    *, beams: int = 128, samples: int = 360, start: float = 2.0, end: float = 6.5
) -> Polar:
    """An ARIS whose window, in metres of slant range, is rounded to its clock's microseconds."""
    delay, period = (
        round(span / _METRES_PER_MICROSECOND) for span in (start, (end - start) / samples)
    )
    return Polar(
        shape=(samples, beams),
        start=delay * _METRES_PER_MICROSECOND,
        step=period * _METRES_PER_MICROSECOND,
        bearings=tuple(np.radians(np.linspace(-15, 15, beams)).tolist()),
        decibels=True,
    )
