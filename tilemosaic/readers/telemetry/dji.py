"""What DJI's drones say of their camera, in a picture's XMP or in a video's subtitles."""

import math
import re
from typing import NamedTuple

from tilemosaic.readers.telemetry.columns import is_fix

NUMBER = r"([-+]?\d{1,9}(?:\.\d+)?)"
# As an attribute, or as an element once an editor has saved the picture again.
XMP_VALUE = re.compile(rf"""drone-dji:(\w+)\s*(?:=\s*["']|>)\s*{NUMBER}\s*["'<]""")


class Flight(NamedTuple):
    """One moment of a flight, in the units of a frame's columns. NaN where it is not recorded."""

    latitude: float = math.nan
    longitude: float = math.nan
    heading: float = math.nan
    pitch: float = math.nan
    roll: float = math.nan
    altitude: float = math.nan  # above the take-off point, which stands in for the ground
    depth: float = math.nan  # below the take-off point, by the barometer

    @classmethod
    def of(
        cls, position: tuple[float, float], gimbal: tuple[float, float, float], height: float
    ) -> "Flight":
        """From latitude and longitude; yaw, pitch and roll; and metres above the take-off point."""
        yaw, pitch, roll = gimbal
        if not any(gimbal) or any(abs(angle) > 360 for angle in gimbal):
            yaw = pitch = roll = math.nan  # small drones fill all three with 0
        elif abs(roll) > 90 and pitch < -45:  # looking down, the same attitude may be given so
            yaw, pitch, roll = yaw + 180, -180 - pitch, roll - math.copysign(180, roll)
        fix = position if is_fix(*position) else (math.nan, math.nan)
        return cls(*fix, yaw % 360, pitch, roll, height if height > 0 else math.nan, -height)


def read_xmp(xmp: bytes | str) -> Flight:
    text = xmp.decode("latin-1") if isinstance(xmp, bytes) else xmp
    values = dict(XMP_VALUE.findall(text))

    def value(name: str) -> float:
        return float(values.get(name, "nan"))

    longitude = value("GpsLongitude" if "GpsLongitude" in values else "GpsLongtitude")
    gimbal = value("GimbalYawDegree"), value("GimbalPitchDegree"), value("GimbalRollDegree")
    flight = Flight.of((value("GpsLatitude"), longitude), gimbal, value("RelativeAltitude"))
    if math.isnan(flight.heading):  # the camera of a small drone turns only with the drone
        return flight._replace(heading=value("FlightYawDegree") % 360)
    return flight
