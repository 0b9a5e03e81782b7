"""The xarray objects that the Python calls return. They differ only in how they are saved."""

import json
from typing import Any, TypeVar

import xarray as xr

from tilemosaic.store.root import STORE_ATTRIBUTES

Labelled = TypeVar("Labelled", xr.Dataset, xr.DataArray)


class MosaicArray(xr.DataArray):
    """A `DataArray`, any window of which can be saved with `to_zarr`."""

    __slots__ = ()

    def to_zarr(self, *args: Any, **options: Any) -> Any:
        return xr.DataArray.to_zarr(_evenly_chunked(self), *args, **options)


class MosaicDataset(xr.Dataset):
    """A `Dataset`, any window of which can be saved with `to_netcdf` and `to_zarr`.

    NetCDF has no nested attributes, so they are saved there as JSON text.
    """

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        if not isinstance(found, xr.DataArray):
            return found
        return _as_mosaic_array(found)

    def to_netcdf(self, *args: Any, **options: Any) -> Any:
        saved = self._detached()
        saved.attrs = {name: _flat(value) for name, value in saved.attrs.items()}
        return xr.Dataset.to_netcdf(saved, *args, **options)

    def to_zarr(self, *args: Any, **options: Any) -> Any:
        return xr.Dataset.to_zarr(_evenly_chunked(self._detached()), *args, **options)

    def _detached(self) -> xr.Dataset:
        """A saved copy is no store, and must not be taken for one."""
        saved = self.copy()
        saved.attrs = {k: value for k, value in self.attrs.items() if k not in STORE_ATTRIBUTES}
        return saved


def as_mosaic(dataset: xr.Dataset) -> MosaicDataset:
    mosaic = MosaicDataset(dataset.data_vars.variables, dataset.coords, dataset.attrs)
    mosaic.encoding = dict(dataset.encoding)
    return mosaic


def _as_mosaic_array(array: xr.DataArray) -> MosaicArray:
    array.__class__ = MosaicArray  # a new array would not share its attributes with the dataset
    return array  # type: ignore[return-value]


def _evenly_chunked(labelled: Labelled) -> Labelled:
    """A window begins with a part of a chunk, which Zarr cannot hold."""
    labelled = labelled.copy(deep=False)
    arrays = [labelled.variable] if isinstance(labelled, xr.DataArray) else []
    for variable in [*arrays, *getattr(labelled, "variables", labelled.coords.variables).values()]:
        if variable.chunks:
            variable.data = variable.data.rechunk(tuple(map(max, variable.chunks)))
            variable.encoding = {k: v for k, v in variable.encoding.items() if "chunks" not in k}
    return labelled


def _flat(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | dict | list | None) else value
