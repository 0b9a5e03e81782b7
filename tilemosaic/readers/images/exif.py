"""What a camera writes into a picture: orientation, time, navigation and focal length."""

import math
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from PIL.ExifTags import GPS, IFD, Base
from PIL.Image import Exif

from tilemosaic.readers.telemetry.columns import is_fix
from tilemosaic.readers.telemetry.dji import Flight, read_xmp

MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}  # in each unit of the focal plane's resolution
FULL_FRAME_DIAGONAL = math.hypot(36, 24)
DAY, ZONE_STEP = 86_400, 900  # seconds
GPS_LAG = 2.0  # seconds: a fix is up to one old, and both clocks are cut to whole ones


class Exposure(NamedTuple):
    """NaN where the picture does not say. The GPS altitude is no height above the surface."""

    time: float = math.nan  # by the camera's clock
    gps_time: float = math.nan
    focal_length: float = math.nan  # pixels
    navigation: Flight = Flight()
    lacks_hemisphere: bool = False  # it has a position, but not its N or S and E or W


def read_exposure(exif: Exif, xmp: bytes | str, shape: tuple[int, int]) -> Exposure:
    camera, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    time, focal_length = _or_nan(_time, camera), _or_nan(_focal_length, camera, shape)
    flight = read_xmp(xmp)
    if math.isnan(flight.heading):
        flight = flight._replace(heading=_or_nan(float, gps.get(GPS.GPSImgDirection)))
    if _letter(gps.get(GPS.GPSStatus)) == "V":  # void: the receiver repeats an old fix, or none
        lost = flight._replace(latitude=math.nan, longitude=math.nan)
        return Exposure(time, math.nan, focal_length, lost)
    latitude, longitude = (
        _or_nan(_degrees, gps.get(t)) for t in (GPS.GPSLatitude, GPS.GPSLongitude)
    )
    north = {"N": 1, "S": -1}.get(_letter(gps.get(GPS.GPSLatitudeRef)))
    east = {"E": 1, "W": -1}.get(_letter(gps.get(GPS.GPSLongitudeRef)))
    fixed = is_fix(latitude, longitude)
    if fixed and north and east:
        flight = flight._replace(latitude=north * latitude, longitude=east * longitude)
    lacks_hemisphere = fixed and math.isnan(flight.latitude)
    return Exposure(time, _or_nan(_gps_time, gps, time), focal_length, flight, lacks_hemisphere)


def corrected_times(camera: np.ndarray, gps: np.ndarray) -> tuple[np.ndarray, float]:
    """Pictures' times in UTC, and the seconds that were added to the camera's clock to get them.

    That clock is steady but is often set to local time. A GPS time is right, but is cut to whole
    seconds and may be that of an older fix.
    """
    offsets = (gps - camera)[np.isfinite(gps - camera)]
    if not len(offsets):
        return (camera if np.isfinite(camera).any() else gps), 0.0
    offset = float(np.median(offsets))
    zone = ZONE_STEP * round(offset / ZONE_STEP)
    if np.quantile(abs(offsets - offset), 0.9) <= GPS_LAG:
        offset = zone if abs(offset - zone) <= GPS_LAG else offset
        return np.where(np.isnan(camera), gps, camera + offset), offset
    if len(np.unique(gps[np.isfinite(gps)])) > len(offsets) / 2:  # several cameras, or a reset
        return np.where(np.isnan(gps), camera + offset, gps), offset
    zone = ZONE_STEP * round(offsets.max() / ZONE_STEP)  # a stuck receiver: trust its freshest
    return camera + zone, zone


def upright(picture: np.ndarray, orientation: int) -> np.ndarray:
    """A picture as it is meant to be shown. Orientations 5 to 8 swap its rows and columns."""
    if orientation >= 5:
        picture = picture.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return np.ascontiguousarray(picture[::rows, ::columns])


def _or_nan(read: Callable[..., float], *tags: Any) -> float:
    """Cameras leave tags out, blank them, or fill them with zeros."""
    try:
        return read(*tags)
    except (KeyError, TypeError, ValueError, ArithmeticError):
        return math.nan


def _letter(tag: Any) -> str:
    return (tag.decode("latin-1") if isinstance(tag, bytes) else str(tag or ""))[:1].upper()


def _degrees(parts: Any) -> float:
    return sum(float(part) / 60**place for place, part in enumerate(parts))


def _gps_time(gps: Mapping[int, Any], camera_time: float) -> float:
    """Seconds since 1970. Without a date it is on the day that is nearest by the camera's clock."""
    seconds = 3600 * _degrees(gps[GPS.GPSTimeStamp])
    if not 0 < seconds <= DAY:
        return math.nan
    if date := str(gps.get(GPS.GPSDateStamp, "")).strip("\0 :"):
        day = datetime.fromisoformat(date.replace(":", "-")).replace(tzinfo=UTC)
        return day.timestamp() + seconds if day.year >= 1995 else math.nan
    return seconds + DAY * round((camera_time - seconds) / DAY)


def _time(camera: Mapping[int, Any]) -> float:
    """Seconds since 1970. A clock whose zone is not recorded is taken as UTC."""
    clock, fraction, zone = (
        str(camera.get(tag, "")).strip("\0 :")
        for tag in (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal)
    )
    moment = datetime.fromisoformat(clock.replace(":", "-", 2) + zone)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + float(f"0.{fraction}")


def _focal_length(camera: Mapping[int, Any], shape: tuple[int, int]) -> float:
    """In this picture's pixels, though it may have been reduced since the tags were written."""
    if camera.get(Base.FocalLengthIn35mmFilm):
        diagonals = float(camera[Base.FocalLengthIn35mmFilm]) / FULL_FRAME_DIAGONAL
        return diagonals * math.hypot(*shape)
    unit = MILLIMETRES[camera.get(Base.FocalPlaneResolutionUnit, 2)]
    pixels = float(camera[Base.FocalLength]) * float(camera[Base.FocalPlaneXResolution]) / unit
    original = max(camera.get(Base.ExifImageWidth, 0), camera.get(Base.ExifImageHeight, 0))
    return pixels * max(shape) / (original or max(shape)) or math.nan
