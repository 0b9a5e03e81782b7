"""NetCDF-4 with CF attributes. Chunks that hold nothing take no space."""

from pathlib import Path

import h5netcdf
import numpy as np

from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.store import conventions
from tilemosaic.store.layout import Layout


def write_netcdf(path: Path, cutout: Cutout, name: str, layout: Layout) -> None:
    first = int(cutout.bands == 1)  # a grey mosaic has no band axis
    axes, shape = ("band", "y", "x")[first:], (cutout.bands, *cutout.shape)[first:]
    with h5netcdf.File(path, "w") as file:
        file.attrs.update(Conventions="CF-1.10", source="tilemosaic")
        file.dimensions = dict(zip(axes, shape, strict=True))
        for axis, centres in zip("xy", cutout.centres(), strict=True):
            coordinate = file.create_variable(axis, (axis,), data=centres)
            coordinate.attrs.update(conventions.axis_attributes(axis, layout))
        variable = file.create_variable(
            name,
            axes,
            np.float32,
            fillvalue=np.float32(np.nan),
            chunks=tuple(min(side, BLOCK) for side in shape),
            compression="gzip",
            compression_opts=1,
            shuffle=True,
        )
        variable.attrs["long_name"] = conventions.LONG_NAMES[name]
        if layout.crs:
            mapping = file.create_variable(conventions.GRID_MAPPING, (), np.int32)
            mapping.attrs.update(conventions.crs_attributes(layout.crs, cutout.corner, cutout.step))
            variable.attrs.update(conventions.MAPPED)
        for block, values in cutout.blocks():
            rows, columns = block.within(cutout.window)
            variable[..., rows, columns] = values[0] if first else values
