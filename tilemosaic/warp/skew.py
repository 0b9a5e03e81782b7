"""Skew: a frame whose beams come from several pings, while the sonar moves on between them."""

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.geometry.sensor import Sensor

NEGLIGIBLE = 0.1  # samples


def deskewed(samples: np.ndarray, sensor: Sensor, velocity: np.ndarray) -> np.ndarray:
    """`Weighted.samples` as one ping in the middle of the frame would have them.

    `velocity` is the sonar's: to starboard, ahead, and anticlockwise in radians, for each second.
    """
    shifts = sensor.skew(velocity)
    if shifts is None or not abs(shifts).max() > NEGLIGIBLE:
        return samples
    columns = np.arange(sensor.shape[1])
    order = np.argsort(columns + shifts[0], kind="stable")
    among = np.interp(columns, (columns + shifts[0])[order], columns)
    return _resampled(samples, -shifts[1].astype(np.float32), order + 1, among.astype(np.float32))


@compiled
def _resampled(
    samples: np.ndarray, down: np.ndarray, order: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """Read each beam `down` rows further, and each new column from `among` the beams in `order`."""
    bands, rows, columns, _ = samples.shape
    count, out, line = columns - 2, np.zeros_like(samples), np.zeros((columns, 2), np.float32)
    steps, west = np.floor(down).astype(np.int32), np.minimum(among.astype(np.int32), count - 2)
    for band in range(bands):
        for row in range(1, rows - 1):
            for beam in range(count):
                near, share = (
                    min(max(row + steps[beam], 1), rows - 3),
                    down[beam] - np.float32(steps[beam]),
                )
                for part in range(2):
                    low = samples[band, np.uint32(near), beam + 1, part]
                    line[beam + 1, part] = low + share * (
                        samples[band, np.uint32(near + 1), beam + 1, part] - low
                    )
            for beam in range(count):
                left, right = (
                    np.uint32(order[np.uint32(west[beam])]),
                    np.uint32(order[np.uint32(west[beam] + 1)]),
                )
                share = among[beam] - np.float32(west[beam])
                for part in range(2):
                    low = line[left, part]
                    out[band, row, beam + 1, part] = low + share * (line[right, part] - low)
    return out
