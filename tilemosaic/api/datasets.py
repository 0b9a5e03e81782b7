"""A store as a plain `xarray.Dataset`, any window of which `to_netcdf` and `to_zarr` can save."""

import json
from numbers import Number
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from tilemosaic.store.conventions import GRID_MAPPING
from tilemosaic.store.store import Store

# These place the whole array, and would misplace a window. The coordinates say the same.
PLACING = {"spatial:transform", "spatial:shape", "multiscales", "zarr_conventions", "GeoTransform"}


def dataset_of(store: Store) -> xr.Dataset:
    dataset = store.dataset()
    dataset.attrs = {k: _savable(value) for k, value in dataset.attrs.items() if k not in PLACING}
    if GRID_MAPPING in dataset.variables:
        dataset.variables[GRID_MAPPING].attrs.pop("GeoTransform", None)
    return with_savable_windows(dataset)


def with_savable_windows(dataset: xr.Dataset) -> xr.Dataset:
    for variable in dataset.variables.values():
        if variable.chunks:
            variable.data = _EvenlyChunked.of(variable.data)
    return dataset


class _EvenlyChunked(da.Array):
    """A slice of it starts with a whole chunk, since Zarr can hold no other."""

    __slots__ = ()

    @classmethod
    def of(cls, array: da.Array) -> da.Array:
        return cls(array.dask, array.name, array.chunks, meta=array)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), super().__reduce__()[1]

    def __getitem__(self, index: Any) -> da.Array:
        part = super().__getitem__(index)
        if part.ndim != self.ndim:  # bands are never cut, so what is left are the last axes
            return self.of(part.rechunk(self.chunksize[self.ndim - part.ndim :]))
        return self.of(part.rechunk(self.chunksize))


class _SavedAsJson:
    """NetCDF has no nested attributes. Its writers make an array of each, and so get JSON text."""

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        return np.array(json.dumps(self).encode())


@Number.register  # xarray passes only text, numbers and lists on to those writers
class _JsonDict(_SavedAsJson, dict):
    pass


class _JsonList(_SavedAsJson, list):
    pass


def _savable(value: object) -> object:
    if isinstance(value, dict):
        return _JsonDict(value)
    if isinstance(value, list):
        return _JsonList(value)
    return int(value) if isinstance(value, bool) else value  # NetCDF has no booleans either
