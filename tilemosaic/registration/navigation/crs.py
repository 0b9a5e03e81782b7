"""From a log's coordinates to the metres of the map."""

import numpy as np

from tilemosaic.errors import InputError

STRETCH = 0.01  # how far a metre of the map may differ from a metre on the ground
NUDGE = 1e-5  # degrees of latitude: about a metre


def on_map(
    position: np.ndarray, *, geographic: bool, crs: str | None, name: str
) -> tuple[np.ndarray, np.ndarray, str | None]:
    """Eastings and northings (n, 2), the grid bearing of true north in degrees, and the CRS.

    Longitudes and latitudes go to `crs`, or else to their own UTM zone. `name` is for messages.
    """
    if not geographic and crs is None:
        return position, np.zeros(len(position)), None
    import pyproj

    chosen, crs = crs, checked_crs(crs or _zone(position))
    transformer = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)

    def transform(points: np.ndarray, direction: str = "FORWARD") -> np.ndarray:
        x, y = points.T.tolist()  # pyproj takes an array of one for a scalar, and warns
        moved = np.column_stack(transformer.transform(x, y, direction=direction))
        return np.where(np.isfinite(moved), moved, np.nan)

    degrees = position if geographic else transform(position, "INVERSE")
    south, north = (transform(degrees + np.array([0, side * NUDGE / 2])) for side in (-1, 1))
    east_step, north_step = (north - south).T
    stretch = np.nan_to_num(np.hypot(east_step, north_step)) / (NUDGE * 111_130)
    # A degree of latitude itself varies by half a per cent.
    if abs(np.median(stretch) - 1) > STRETCH + 0.005:
        raise InputError(
            f"{name}: where these positions lie, a metre in {crs} is not a metre on the ground. "
            + (
                "Give a --crs that is made for the place, such as its UTM zone."
                if chosen
                else "They are too far apart for one map: make a mosaic of each site."
            )
        )
    metres = transform(position) if geographic else position
    return metres, np.degrees(np.arctan2(east_step, north_step)), crs


def checked_crs(text: str) -> str:
    """The usual name of a projected CRS in metres; anything else is refused."""
    import pyproj

    remedy = "Give a projected one in metres, such as EPSG:32631 for UTM zone 31 north."
    try:
        crs = pyproj.CRS.from_user_input(text).to_2d()
    except pyproj.exceptions.CRSError:
        raise InputError(f"--crs {text} is not a known coordinate system. {remedy}") from None
    unit = crs.axis_info[0].unit_name
    if not crs.is_projected or unit != "metre":
        raise InputError(
            f"--crs {text} ({crs.name}) is not a map in metres: its unit is the {unit}. {remedy} "
            "Latitude and longitude need no --crs."
        )
    return crs.to_string()


def _zone(degrees: np.ndarray) -> str:
    """The UTM zone of the middle of the track, or the polar grid beyond UTM's reach."""
    longitude, latitude = np.percentile(degrees, 50, axis=0, method="nearest")
    zone = int((longitude + 180) % 360 // 6) + 1 if -80 <= latitude <= 84 else 61
    return f"EPSG:{(32600 if latitude >= 0 else 32700) + zone}"
