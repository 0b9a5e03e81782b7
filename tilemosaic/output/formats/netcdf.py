"""NetCDF-4 with CF attributes. Chunks that hold nothing take no space."""

import io
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np

from tilemosaic.output.cutout import BLOCK, Cutout
from tilemosaic.store import conventions
from tilemosaic.store.layout import Layout


class _DeferringFile(io.FileIO):
    """Keeps a failed write to itself until `check`: HDF5 crashes the process if it sees one."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest and not self.failure:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0

    def check(self) -> None:
        if self.failure:
            raise self.failure


def write_netcdf(path: Path, cutout: Cutout, name: str, meaning: str, layout: Layout) -> None:
    with _DeferringFile(path, "w+") as disk:
        try:
            with h5netcdf.File(disk, "w") as file:
                variable = _lay_out(file, cutout, name, meaning, layout)
                for block, values in cutout.blocks():
                    disk.check()
                    rows, columns = block.within(cutout.window)
                    variable[..., rows, columns] = values[0] if len(values) == 1 else values
        finally:
            disk.check()


def _lay_out(
    file: h5netcdf.File, cutout: Cutout, name: str, meaning: str, layout: Layout
) -> h5netcdf.Variable:
    first = int(cutout.bands == 1)  # a grey mosaic has no band axis
    axes, shape = ("band", "y", "x")[first:], (cutout.bands, *cutout.shape)[first:]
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
    variable.attrs["long_name"] = meaning
    if layout.crs:
        import pyproj

        # With a GeoTransform beside CF's own attributes, GDAL 3.12 opens the file upside down.
        mapping = file.create_variable(conventions.GRID_MAPPING, (), np.int32)
        mapping.attrs.update(pyproj.CRS(layout.crs).to_cf())
        variable.attrs.update(conventions.MAPPED)
    return variable
