"""The `control` group: how the map agrees with its surveyed points."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from tilemosaic.geometry.control_fit import ControlFit

SECOND_AXES = {"residual": "xyz", "mark_residual": "xy", "bar_points": "end"}


def control_arrays(fit: ControlFit) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
    """Each field, with its dimensions."""
    arrays = {}
    for name in (field.name for field in fields(fit)):
        first = next((axis for axis in ("mark", "bar") if name.startswith(f"{axis}_")), "point")
        values = np.asarray(getattr(fit, name), object if name == "points" else None)
        arrays[name] = (first, SECOND_AXES.get(name, f"{name}_part"))[: values.ndim], values
    return arrays


def control_from(arrays: Mapping[str, Any]) -> ControlFit:
    return ControlFit(**{**arrays, "points": tuple(arrays["points"].tolist())})
