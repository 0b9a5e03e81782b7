"""Navigation in a bag: `NavSatFix`, `Odometry` and `Imu` messages."""

import math
import re
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Navigation
from tilemosaic.readers.files import File
from tilemosaic.readers.ros.messages import Message, examining, fullest_first, messages
from tilemosaic.readers.telemetry.columns import is_fix
from tilemosaic.registration.navigation.series import resample

TYPES = FIX, ODOMETRY, IMU = (
    "sensor_msgs/msg/NavSatFix",
    "nav_msgs/msg/Odometry",
    "sensor_msgs/msg/Imu",
)
SPACING = 20_000_000  # nanoseconds between the messages of a topic that are worth decoding
OTHER_CLOCK = 5.0  # seconds: no transport is so slow, so stamps that lag more follow another clock
DOWNWARD = re.compile(r"(^|[_/])(ned|frd)$", re.IGNORECASE)  # frames whose z points down: REP 103
READING = np.dtype(
    [(name, "f8") for name in ("time", "recorded", "east", "north", "depth")]
    + [(name, "f8") for name in ("heading", "pitch", "roll")]
)
UNKNOWN = (math.nan,) * 3


class Instruments:
    """Gathers the readings of a bag's fullest topic of each type."""

    def __init__(self, file: File, bag: Any) -> None:
        offered = {kind: topics for kind in TYPES if (topics := fullest_first(bag, (kind,)))}
        self.name, self.kinds = file.name, {topics[0]: kind for kind, topics in offered.items()}
        self.rows: dict[str, list[tuple[float, ...]]] = {kind: [] for kind in TYPES}
        self.topics = dict.fromkeys(self.kinds, SPACING)
        self.notes = [
            f"{file.basename}: took navigation from {first}, and not {', '.join(others)}."
            for first, *others in offered.values()
            if others
        ]

    def add(self, message: Message) -> None:
        if message.content is not None:
            kind = self.kinds[message.topic]
            values = {FIX: _fix, ODOMETRY: _odometry, IMU: _imu}[kind](message.content)
            self.rows[kind].append((message.time, message.stamp / 1e9, *values))

    def log(self, lag: float | None = None) -> Navigation | None:
        """On the clock whose stamps are `lag` seconds behind the recorder's; else the first's."""
        fix, odometry, imu = tables = [np.array(self.rows[kind], READING) for kind in TYPES]
        for table in filter(len, tables):
            own = float(np.median(table["recorded"] - table["time"]))
            lag = own if lag is None else lag
            if abs(own - lag) > OTHER_CLOCK:
                table["time"] = table["recorded"] - lag
        # Under water a receiver has fixes only before the dive and after it.
        covered = np.isfinite(resample(fix["time"], fix["east"], odometry["time"]))
        geographic = 2 * covered.sum() >= len(odometry)
        # The odometry's heading belongs to its own axes, which need not point north.
        sources = {"east": fix, "north": fix, "heading": imu} if geographic else {}
        if np.isfinite(imu["pitch"]).any():
            sources |= {"pitch": imu, "roll": imu}
        time = np.unique(np.concatenate([table["time"] for table in tables]))

        def column(name: str) -> np.ndarray:
            table, values = sources.get(name, odometry), np.full(len(time), np.nan)
            values[time.searchsorted(table["time"])] = table[name]
            return np.where(abs(values) < 1e9, values, np.nan)

        position = np.column_stack([column("east"), column("north")])
        heading, pitch, roll, depth = map(column, ("heading", "pitch", "roll", "depth"))
        log = Navigation(
            self.name, time, None, position, geographic, heading, time * np.nan, pitch, roll, depth
        )
        return log if len(time) else None


def read_log(file: File) -> Navigation:
    """The navigation in a bag that is given as a log."""
    with examining(file) as bag:
        instruments = Instruments(file, bag)
        for message in messages(bag, instruments.topics) if instruments.topics else ():
            instruments.add(message)
    log = instruments.log()
    if log is None or not np.isfinite(log.position).all(axis=1).any():
        raise InputError(
            f"{file.name}: the bag holds no NavSatFix with a fix, and no Odometry. Give the bag "
            "in which the navigation was recorded."
        )
    return log


def _fix(message: Any) -> tuple[float, ...]:
    """A status of -1 is no fix; -2 says only that the driver left it unset."""
    fixed = message.status.status != -1 and is_fix(message.latitude, message.longitude)
    return *((message.longitude, message.latitude, math.nan) if fixed else UNKNOWN), *UNKNOWN


def _odometry(message: Any) -> tuple[float, ...]:
    pose, ned = message.pose.pose, bool(DOWNWARD.search(message.header.frame_id))
    x, y, z = pose.position.x, pose.position.y, pose.position.z
    return *((y, x, z) if ned else (x, y, -z)), *_angles(pose.orientation, ned=ned)


def _imu(message: Any) -> tuple[float, ...]:
    if message.orientation_covariance[0] == -1:  # it measures no orientation
        return *UNKNOWN, *UNKNOWN
    ned = bool(DOWNWARD.search(message.header.frame_id))
    return *UNKNOWN, *_angles(message.orientation, ned=ned)


def _angles(quaternion: Any, *, ned: bool) -> tuple[float, ...]:
    """Heading, pitch and roll; unknown if the quaternion was never filled in."""
    x, y, z, w = quaternion.x, quaternion.y, quaternion.z, quaternion.w
    if not abs(math.hypot(x, y, z, w) - 1) < 0.01:
        return UNKNOWN
    yaw = math.degrees(math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)))
    pitch = math.degrees(math.asin(min(max(2 * (w * y - z * x), -1), 1)))
    roll = math.degrees(math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)))
    return (yaw % 360, pitch, roll) if ned else ((90 - yaw) % 360, -pitch, roll)
