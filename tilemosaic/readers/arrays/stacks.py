"""Stacks of frames in files: NumPy `.npy`, Zarr and NetCDF."""

import atexit
import io
import uuid
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.arrays.memory import (
    RawStack,
    as_frame,
    check_stack,
    read_through_cache,
    sampled_fingerprint,
    unlabelled,
    with_sensor,
)
from tilemosaic.readers.files import BLOCK, File, find
from tilemosaic.readers.frames import Frames, decoding, opening
from tilemosaic.readers.reader import ReadRequest, counted, sample_indices

NPY, CLASSIC_NETCDF, HDF5 = b"\x93NUMPY", (b"CDF\x01", b"CDF\x02"), b"\x89HDF"
BAD_HEADER = "its header cannot be read", "Save or copy it again."
ZARR_METADATA = "zarr.json", ".zarray", ".zgroup"


@dataclass(frozen=True)
class Chunked:
    """A variable of a Zarr or NetCDF store, which each process opens for itself."""

    file: File
    request: ReadRequest
    mapped: bool  # into memory, as SciPy does with classic NetCDF
    fingerprint: str = field(default="", compare=False)
    alpha: bool = field(default=False, compare=False)

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        array, _ = _opened(self)
        if self.mapped:  # reading beyond the end of a mapped file would kill the process
            self.file.require_unchanged()
        with self.file.unless_changed(), decoding():
            samples = as_frame(read_through_cache(self, array, index), alpha=self.alpha)
        if self.file.is_folder and not samples[::16].max() > samples[::16].min():
            find(self.name)  # Zarr gives blank frames if its folder is gone
        return samples


def recognises(file: File) -> bool:
    if file.is_folder:
        return any(file.holds(name) for name in ZARR_METADATA)
    return file.starts_with(NPY, HDF5, *CLASSIC_NETCDF)


def read(file: File, request: ReadRequest) -> Frames:
    if file.starts_with(NPY):
        return _read_npy(file, request)
    # A folder's own version does not change with what lies deeper in it.
    file = file if request.glance and file.is_remote else file.with_contents()
    mapped = not file.is_remote and file.starts_with(*CLASSIC_NETCDF)
    source = Chunked(replace(file, version=uuid.uuid4().hex), request, mapped)
    array, columns = _opened(source)
    check_stack(file.name, array.shape, array.dtype)
    (source, sensor), count = with_sensor(source, array.shape), array.shape[0]
    indices = request.indices(count)
    fingerprint = "" if request.glance else _fingerprint(source, array)
    return Frames.of(
        [replace(source, fingerprint=fingerprint)],
        [sensor],
        len(indices),
        format="Zarr" if file.is_folder else "NetCDF",
        total=count,
        index=indices,
        **{name: values[indices] for name, values in columns.items()},
    )


def _fingerprint(source: Chunked, array: Any) -> str:
    if not source.file.is_folder:
        return f"{source.file.fingerprint()} {source.request.stream}"
    count = array.shape[0]
    affordable = min(max(64 * BLOCK * count // array.nbytes, 16), 256)
    return sampled_fingerprint(source, count, sample_indices(count, affordable))


def _read_npy(file: File, request: ReadRequest) -> Frames:
    stream, npy = io.BytesIO(file.read(0, 1 << 14)), np.lib.format
    with opening(file.name, *BAD_HEADER):
        first = npy.read_magic(stream) == (1, 0)
        header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
        shape, by_column, dtype = header(stream)
    check_stack(file.name, shape, dtype)
    source = RawStack(
        file, stream.tell(), shape[1:], dtype, "" if request.glance else file.fingerprint()
    )
    count = min((file.size - source.first) // source.size, shape[0])
    if by_column:
        raise InputError(
            f"{file.name}: it is stored in Fortran order, so that no frame can be read alone. "
            "Save numpy.ascontiguousarray of it."
        )
    if not count:
        raise InputError(f"{file.name}: it ends before its first frame does. Save it again.")
    source, sensor = with_sensor(source, shape)
    lost = counted(shape[0] - count, "frame")
    notes = [f"{file.basename}: the file is cut off, and lacks {lost}."] * (count < shape[0])
    return Frames.of([source], [sensor], count, format="NumPy", notes=notes)


@lru_cache(maxsize=8)
def _opened(source: Chunked) -> tuple[Any, dict[str, np.ndarray]]:
    file = source.file
    with opening(file.name, *BAD_HEADER):
        variables = (
            _zarr_variables(file) if file.is_folder else _netcdf_variables(file, source.mapped)
        )
        stacks = [name for name, variable in variables.items() if variable.ndim >= 3]
        name = source.request.choose(file, "variable of (frame, y, x)", stacks)
        return unlabelled(variables[name])


def _zarr_variables(file: File) -> dict[str, Any]:
    import xarray
    import zarr

    node = zarr.open(_location(file), mode="r")
    if isinstance(node, zarr.Array):
        return {file.basename: node}
    arrays = dict(node.arrays())
    if {"weight", "weighted_sum"} <= set(arrays):
        raise InputError(f"{file.name}: it is a mosaic, not frames. Give the recordings.")
    if not all(_has_dimensions(array) for array in arrays.values()):
        return arrays
    return dict(xarray.open_zarr(_location(file), chunks=None, consolidated=False).data_vars)


def _has_dimensions(array: Any) -> bool:
    names = getattr(array.metadata, "dimension_names", None)
    return bool(names or not array.ndim or "_ARRAY_DIMENSIONS" in array.attrs)


def _netcdf_variables(file: File, mapped: bool) -> dict[str, Any]:
    import xarray

    if file.starts_with(HDF5):
        options: dict[str, Any] = {"engine": "h5netcdf", "phony_dims": "sort"}
    else:
        options = {"engine": "scipy"}
    target = file.name if mapped else file.open()
    dataset = xarray.open_dataset(target, cache=False, **options)
    atexit.register(dataset.close)  # before the libraries that it needs are gone
    return {str(name): variable for name, variable in dataset.items()}


def _location(file: File) -> Any:
    """Zarr reads text as a URL, in which ; ? and # end the path."""
    from zarr.storage import LocalStore

    return file.name if file.is_remote else LocalStore(file.name, read_only=True)
