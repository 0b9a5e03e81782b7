"""OME-Zarr 0.5, which napari and other image viewers open as a pyramid."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.output.painting import Painter

RGB = {"red": "FF0000", "green": "00FF00", "blue": "0000FF"}


def write_ome_zarr(path: Path, cutout: Cutout, name: str, painter: Painter) -> None:
    """The values stay float32; the painter only sets the contrast that a viewer starts with."""
    levels, first = cutout.pyramid(), int(cutout.bands == 1)
    group = zarr.create_group(path, attributes={"ome": _metadata(levels, name, painter)})
    for number, level in enumerate(levels):
        array = group.create_array(
            str(number),
            shape=(level.bands, *level.shape)[first:],
            chunks=(1, BLOCK, BLOCK)[first:],
            dtype="float32",
            fill_value=np.nan,
            dimension_names=("c", "y", "x")[first:],
        )
        for block, values in level.blocks():
            array[..., *block.within(level.window)] = values[0] if first else values


def _metadata(levels: list[Cutout], name: str, painter: Painter) -> dict[str, Any]:
    colour, metric = levels[0].bands > 1, levels[0].step[1] < 0
    unit = {"unit": "meter"} if metric else {}
    axes = [{"name": "c", "type": "channel"}] * colour
    axes += [{"name": axis, "type": "space"} | unit for axis in "yx"]
    datasets = [
        {"path": str(number), "coordinateTransformations": _placement(level)}
        for number, level in enumerate(levels)
    ]
    limits = {"min": painter.low, "max": painter.high, "start": painter.low, "end": painter.high}
    grey = {f"{name} {band + 1}" if colour else name: "FFFFFF" for band in range(levels[0].bands)}
    channels = [
        {"label": label, "color": code, "window": limits, "active": True}
        for label, code in (RGB if levels[0].bands == 3 else grey).items()
    ]
    pyramid = {"name": name, "type": "mean", "axes": axes, "datasets": datasets}
    return {"version": "0.5", "multiscales": [pyramid], "omero": {"channels": channels}}


def _placement(level: Cutout) -> list[dict[str, Any]]:
    """Image viewers count y downwards, so in a metric map it is minus the northing."""
    (x, y), (across, down), colour = level.corner, level.step, level.bands > 1
    centre = [(y + down / 2) * (1 if down > 0 else -1), x + across / 2]
    return [
        {"type": "scale", "scale": [1.0] * colour + [abs(down), across]},
        {"type": "translation", "translation": [0.0] * colour + centre},
    ]
