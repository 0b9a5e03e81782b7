"""From the map to longitude and latitude."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pyproj

DEGREES = "OGC:CRS84"  # WGS 84, longitude first


@lru_cache(maxsize=8)
def _transformer(source: str, target: str) -> "pyproj.Transformer":
    import pyproj

    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def converted(points: np.ndarray, source: str, target: str = DEGREES) -> np.ndarray:
    """Positions (n, 2) in another CRS."""
    return np.column_stack(_transformer(source, target).transform(*points.T.tolist()))


def unwrapped_degrees(points: np.ndarray, crs: str) -> np.ndarray:
    """Longitudes and latitudes (n, 2) that run on past 180 degrees, and do not jump."""
    degrees = converted(points, crs)
    degrees[:, 0] -= 360 * np.rint((degrees[:, 0] - degrees[:1, 0]) / 360)
    return degrees


def degrees_text(point: np.ndarray, crs: str, decimals: int = 7) -> str:
    east, north = converted(np.reshape(point, (1, 2)), crs)[0].tolist()
    latitude = f"{abs(north):.{decimals}f}° {'NS'[north < 0]}"
    return f"{latitude}, {abs(east):.{decimals}f}° {'EW'[east < 0]}"


def true_north(point: np.ndarray, crs: str) -> np.ndarray:
    """The unit vector on the map that points to the pole."""
    here = converted(np.reshape(point, (1, 2)), crs)[0]
    south, north = converted(np.array([here - (0, 1e-5), here]), DEGREES, crs)
    return (north - south) / np.hypot(*(north - south))


def crs_name(crs: str) -> str:
    """Its name, with its code if it was given as one."""
    import pyproj

    name = pyproj.CRS(crs).name
    if name == "unknown":
        return crs
    return f"{name} ({crs})" if crs.upper().startswith("EPSG:") else name
