"""What a camera writes into a picture: orientation, time, position and focal length."""

import math
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from PIL.ExifTags import GPS, IFD, Base
from PIL.Image import Exif

MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}  # in each unit of the focal plane's resolution
FULL_FRAME_DIAGONAL = math.hypot(36, 24)


class Exposure(NamedTuple):
    """NaN where the picture does not say. The GPS altitude is no height above the surface."""

    time: float = math.nan
    latitude: float = math.nan
    longitude: float = math.nan
    heading: float = math.nan
    focal_length: float = math.nan  # pixels


def read_exposure(exif: Exif, shape: tuple[int, int]) -> Exposure:
    camera, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    latitude = _or_nan(_degrees, gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef))
    longitude = _or_nan(_degrees, gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef))
    if not (abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)):
        latitude = longitude = math.nan
    return Exposure(
        _or_nan(_time, camera),
        latitude,
        longitude,
        _or_nan(float, gps.get(GPS.GPSImgDirection)),
        _or_nan(_focal_length, camera, shape),
    )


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


def _degrees(parts: Any, hemisphere: Any) -> float:
    degrees = sum(float(part) / 60**place for place, part in enumerate(parts))
    return -degrees if str(hemisphere).upper().startswith(("S", "W")) else degrees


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
