"""GPX files."""

from datetime import UTC

import gpxpy
import gpxpy.gpx
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.tables.log import Log
from tilemosaic.readers.tables.text import Text


def read_gpx(text: Text) -> Log:
    """The timed points of all tracks or, if there is no track, of the routes and waypoints.

    Elevation is no height above the surface, and course is no heading, so neither is read.
    """
    try:
        gpx = gpxpy.parse(text.stream)
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise InputError(f"{text.name}: not valid GPX ({error}). Export it again.") from error
    points: list = list(gpx.walk(only_points=True))
    points = points or [*(point for route in gpx.routes for point in route.points), *gpx.waypoints]
    stamps = [p.time and p.time.replace(tzinfo=p.time.tzinfo or UTC).timestamp() for p in points]
    position = np.reshape([(point.longitude, point.latitude) for point in points], (-1, 2))
    if (off_globe := (abs(position) > (180, 90)).any(axis=1)).any():
        raise InputError(
            f"{text.name}: point {off_globe.argmax() + 1} is off the globe. Correct or remove it."
        )
    return Log(
        name=text.name,
        keyed_by="time",
        key=np.array(stamps, float),
        position=position,
        geographic=True,
        places=np.arange(len(points)) + 1,
        place_word="point",
    )
