"""One frame: its samples, and the sensor that says where they lie."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.geometry.sensor import Sensor


@dataclass(frozen=True, eq=False)
class Frame:
    """Samples are (rows, columns), or (rows, columns, bands) in RGB order; NaN means no data."""

    samples: np.ndarray  # uint8, uint16 or float32; may be a read-only view
    sensor: Sensor
    damaged: bool = False  # it could not be decoded, and holds only NaN

    @classmethod
    def lost(cls, sensor: Sensor) -> Self:
        """What stands in for a frame that could not be decoded."""
        shape = sensor.shape if sensor.bands == 1 else (*sensor.shape, sensor.bands)
        return cls(np.full(shape, np.nan, np.float32), sensor, damaged=True)
