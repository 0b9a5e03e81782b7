"""The messages in which sonar drivers publish their pings."""

from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.frames import DamagedFrameError
from tilemosaic.readers.ros import pictures
from tilemosaic.readers.sonar import pings
from tilemosaic.readers.sonar.windows import RangeWindow, checked_bearings
from tilemosaic.readers.treatment import as_samples, grey

TYPES = (
    "/ProjectedSonarImage",
    "/OculusPing",
    "/OculusPingUncompressed",
    "oculus_interfaces/msg/Ping",
)
DTYPES = "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"  # of a ProjectedSonarImage


def payload(message: Any) -> np.ndarray:
    """The bytes that hold the samples of a sonar's message or of a picture's."""
    if hasattr(message, "ping_data"):
        return message.ping_data
    return getattr(message, "image", getattr(message, "ping", message)).data


def read_window(name: str, message: Any) -> RangeWindow:
    if hasattr(message, "beam_directions"):
        return _projected_window(name, message)
    if hasattr(message, "ping_data"):
        rows, speed = message.n_ranges, message.speed_of_sound_used
    else:
        rows, speed = message.num_ranges, message.fire_msg.speed_of_sound
    bearings = pings.read_bearings(message.bearings.astype("<i2").tobytes())
    return RangeWindow(rows, 0.5, message.range_resolution, speed, bearings).checked()


def read_gamma(message: Any) -> int:
    """An Oculus's gamma byte, from 1 to 255; 0 if the message does not give it."""
    if hasattr(message, "fire_msg"):
        return message.fire_msg.gamma or 255
    head = message.ping_data[: pings.GAMMA + 1].tobytes() if hasattr(message, "ping_data") else b""
    return (head[pings.GAMMA] or 255) if pings.is_ping(head) else 0


def read_samples(name: str, message: Any, gamma: int) -> np.ndarray:
    """(rows, beams) from left to right. Pings that give their gamma are brought to `gamma`."""
    if hasattr(message, "beam_directions"):
        image, beams = message.image, message.beam_directions
        dtype = (">" if image.is_bigendian else "<") + DTYPES[image.dtype]
        samples = as_samples(image.data.view(dtype).reshape(len(message.ranges), len(beams)))
        return samples[:, ::-1] if beams[0].y < beams[-1].y else samples
    if hasattr(message, "ping_data"):  # the driver puts the sonar's whole message there
        rows, depth, data = message.n_ranges, message.sample_size, message.ping_data
        start = len(data) - rows * message.step
        samples = pings.read_rows(data, rows, message.n_beams, depth, start, message.step)
    else:
        samples = grey(pictures.read_samples(name, message.ping))
        depth = samples.itemsize
    own = read_gamma(message)
    return pings.with_gamma(samples, depth, own, gamma) if own and gamma else samples


def _projected_window(name: str, message: Any) -> RangeWindow:
    """Drivers give the beam that the sonar draws to starboard a negative y."""
    x, y, z = np.array([(beam.x, beam.y, beam.z) for beam in message.beam_directions]).T
    with np.errstate(all="ignore"):
        bearings = np.arctan2(-y, np.hypot(x, z))[:: -1 if y[0] < y[-1] else 1]
        ranges = message.ranges.astype(float)
        step = (ranges[-1] - ranges[0]) / (len(ranges) - 1)
        uneven = abs(ranges - ranges[0] - step * np.arange(len(ranges))).max() > step / 2
        first = ranges[0] / step
    if uneven and (np.diff(ranges) > 0).all():
        raise InputError(
            f"{name}: the ranges of its sonar images are not evenly spaced. Resample them."
        )
    if uneven:
        raise DamagedFrameError
    speed = message.ping_info.sound_speed
    return RangeWindow(len(ranges), first, step, speed, checked_bearings(bearings)).checked()
