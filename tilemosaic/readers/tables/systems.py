"""Positions in the coordinate system that a file names for them."""

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.tables.table import Table

GEOGRAPHIC = "EPSG:4326"


def transformed(table: Table, position: np.ndarray, source: str, target: str) -> np.ndarray:
    """The positions (rows, 2) of a table in another system. East comes first in both."""
    import pyproj

    try:
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"{table.name}: PROJ cannot convert from {source} to {target}. Name a coordinate "
            "system that it knows, such as EPSG:32631."
        ) from None
    moved = np.column_stack(transformer.transform(*position.T.tolist()))
    inside = np.isfinite(moved).all(axis=1)
    if target == GEOGRAPHIC:
        inside &= (abs(moved) <= (360, 90)).all(axis=1)
    if (lost := np.isfinite(position).all(axis=1) & ~inside).any():
        complaint = f"this position is off the globe in {source}. Write east first, then north."
        raise table.error(lost.argmax(), complaint)
    return np.where(inside[:, None], moved, np.nan)


def metres_per_unit(system: str) -> float:
    """Of heights: a system's own unit of length, or metres beside degrees."""
    import pyproj

    axis = pyproj.CRS.from_user_input(system).axis_info[-1]
    return 1.0 if axis.unit_name == "degree" else axis.unit_conversion_factor
