"""From a log's coordinates to the metres of the map."""

import numpy as np

from tilemosaic.errors import InputError

STRETCH = 0.01  # how far a metre of the map may differ from a metre on the ground
SAMPLES = 50  # positions at which the map's scale is tested
# Northing before easting is put in order by PROJ; these are not.
MIRRORED_AXES = (["south", "west"], ["west", "north"], ["north", "west"], ["east", "south"])


def on_map(
    position: np.ndarray, *, geographic: bool, crs: str | None, name: str
) -> tuple[np.ndarray, float, str | None]:
    """Eastings and northings (n, 2), the grid bearing of true north in degrees, and the CRS.

    Longitudes and latitudes go to `crs`, or else to their own UTM zone. `name` is for messages.
    """
    if not geographic and crs is None:
        return position, 0.0, None
    import pyproj

    chosen, crs = crs, checked_crs(crs or _zone(position))
    try:
        transformer = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"--crs {crs}: PROJ cannot convert positions to it. Give another, such as a UTM zone."
        ) from None

    def transform(points: np.ndarray, direction: str = "FORWARD") -> np.ndarray:
        x, y = points.T.tolist()  # pyproj takes an array of one for a scalar, and warns
        moved = np.column_stack(transformer.transform(x, y, direction=direction))
        return np.where(np.isfinite(moved), moved, np.nan)

    degrees = position if geographic else transform(position, "INVERSE")
    # Where a step of one metre to the east, and one to the north, lead on the map.
    some, earth = degrees[:: len(degrees) // SAMPLES + 1], pyproj.Geod(ellps="WGS84")
    steps = (
        transform(np.array([earth.fwd(x, y, azimuth, 1.0)[:2] for x, y in some.tolist()]))
        for azimuth in (90.0, 0.0)
    )
    local = np.nan_to_num(np.stack([step - transform(some) for step in steps], axis=-1))
    stretch = abs(np.linalg.svd(local, compute_uv=False) - 1).max(axis=1)
    if np.median(stretch) > STRETCH:
        raise InputError(
            f"{name}: where these positions lie, a metre in {crs} is not a metre on the ground. "
            + (
                "Give a --crs that is made for the place, such as its UTM zone."
                if chosen
                else "They are too far apart for one map: make a mosaic of each site."
            )
        )
    if np.median(np.linalg.det(local)) < 0:
        raise InputError(_mirrored(crs))
    metres = transform(position) if geographic else position
    north = local[:, :, 1].mean(axis=0)
    return metres, float(np.degrees(np.arctan2(*north))), crs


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
    if [axis.direction for axis in crs.axis_info] in MIRRORED_AXES:
        raise InputError(_mirrored(text))
    return crs.to_string()


def _mirrored(crs: str) -> str:
    return (
        f"--crs {crs} has left-handed axes, so the mosaic would be a mirror image. Give a system "
        "of eastings and northings, such as the site's UTM zone."
    )


def _zone(degrees: np.ndarray) -> str:
    """The UTM zone of the middle of the track, or the polar grid beyond UTM's reach."""
    longitude, latitude = np.percentile(degrees, 50, axis=0, method="nearest")
    zone = int((longitude + 180) % 360 // 6) + 1 if -80 <= latitude <= 84 else 61
    return f"EPSG:{(32600 if latitude >= 0 else 32700) + zone}"
