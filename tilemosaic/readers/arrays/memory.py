"""Stacks of frames as arrays: NumPy, Dask and xarray arrays."""

import hashlib
import math
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Raster
from tilemosaic.readers.cache import DECODED
from tilemosaic.readers.files import File, find
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.reader import check_size, sample_indices
from tilemosaic.readers.treatment import as_samples, without_alpha

NAME = "<array>"
MAX_FRAMES = 5_000_000  # four days at 15 frames a second
BAND_DIMENSIONS = {"band", "bands", "channel", "channels", "c", "rgb", "color", "colour"}

Stack = TypeVar("Stack", bound=Any)  # a source with the field `alpha`


@dataclass(frozen=True, eq=False)
class HeldStack:
    """Frames in memory. Threads share the array; a pickle carries only the frames needed."""

    array: Any  # anything that gives a frame for an index
    fingerprint: str
    needed: np.ndarray | None = None
    alpha: bool = False  # whether the last band is transparency
    file: File | None = None  # that the array maps
    name: str = NAME
    hashed: ClassVar[int] = 0

    def read(self, index: int) -> np.ndarray:
        return as_frame(self.array[index], alpha=self.alpha)

    def narrowed(self, indices: np.ndarray) -> Self:
        return replace(self, needed=indices)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        kept = self.array
        if self.needed is not None:
            kept = {index: np.asanyarray(self.array[index]) for index in self.needed.tolist()}
        return HeldStack, (kept, self.fingerprint, None, self.alpha)


@dataclass(frozen=True, eq=False)
class LazyStack:
    """Frames that are computed or loaded when asked for."""

    array: Any
    fingerprint: str = ""
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    alpha: bool = False
    name: str = NAME

    def read(self, index: int) -> np.ndarray:
        return as_frame(read_through_cache(self.key, self.array, index), alpha=self.alpha)


@dataclass(frozen=True)
class RawStack:
    """Frames back to back in a file."""

    file: File
    first: int  # bytes before the first frame
    shape: tuple[int, ...]  # of one frame
    dtype: np.dtype
    fingerprint: str = ""
    alpha: bool = False

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self, index: int) -> np.ndarray:
        data = self.file.read(self.first + index * self.size, self.size)
        if len(data) < self.size:
            raise DamagedFrameError
        return as_frame(np.ndarray(self.shape, self.dtype, data), alpha=self.alpha)


def from_array(array: Any) -> Frames:
    """A stack of (frame, y, x) or (frame, y, x, band)."""
    array, columns = unlabelled(array)
    check_stack(NAME, array.shape, array.dtype)
    count = array.shape[0]
    if any(hasattr(chunk, "client") for chunk in _held_chunks(array)):
        raise InputError(
            f"{NAME}: it is persisted on a cluster, where tasks cannot wait for its chunks. "
            "Give the array as it was before `persist`."
        )
    if isinstance(array, np.ndarray):
        path = getattr(array, "filename", None)
        source: Any = HeldStack(
            array, "", file=find(path) if path and Path(path).exists() else None
        )
        hashed = 64 if isinstance(array, np.memmap) else count
    else:
        source, hashed = LazyStack(array), 16
    source, sensor = with_sensor(source, array.shape)
    fingerprint = sampled_fingerprint(source, count, sample_indices(count, hashed))
    source = replace(source, fingerprint=fingerprint)
    return Frames.of([source], [sensor], count, format="array", **columns)


def _held_chunks(array: Any) -> list[Any]:
    """The first value in each layer of a Dask array's graph that holds values and not recipes."""
    layers = getattr(getattr(array, "dask", None), "layers", {}).values()
    return [next(iter(layer.values()), None) for layer in layers if layer.is_materialized()]


def unlabelled(array: Any) -> tuple[Any, dict[str, Any]]:
    """An xarray stack in our order of axes, and what its coordinates say of each frame."""
    if not hasattr(array, "dims") or array.ndim not in (3, 4):
        return array, {}
    names = {str(dimension).lower(): dimension for dimension in array.dims}
    last = [names["y"], names["x"]] if {"y", "x"} <= set(names) else []
    if array.ndim == 4:
        last += [names[name] for name in names if name in BAND_DIMENSIONS]
    if len(last) in (1, array.ndim - 1):
        array = array.transpose(..., *last)
    columns = {}
    for name in "time", "latitude", "longitude", "heading":
        if name in array.coords and array[name].dims == array.dims[:1]:
            values = array[name].values
            if values.dtype.kind == "M":
                values = values - np.datetime64("1970-01-01")
            if values.dtype.kind == "m":
                values = values / np.timedelta64(1, "s")
            if values.dtype.kind in "iuf":
                columns[name] = values
    # Asking a variable that is backed by a file for its data would load all of it.
    unwrap = array.chunks is not None or array.variable._in_memory
    return (array.data if unwrap else array.variable), columns


def check_stack(name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse an array that is not laid out as frames, such as one with its bands before y and x."""
    laid_out = len(shape) == 3 or (len(shape) == 4 and 1 <= shape[3] < min(shape[1:3]))
    if not laid_out or shape[0] < 1 or min(shape[1:3]) <= 4 or dtype.kind not in "buif":
        raise InputError(
            f"{name}: an array of shape {shape} and type {dtype} is not a stack of frames. Give "
            "real numbers as (frame, y, x) or (frame, y, x, band), with frames of at least 5 x 5 "
            "pixels, and fewer bands than rows or columns."
        )
    check_size(name, *shape[1:])
    if shape[0] > MAX_FRAMES:
        raise InputError(
            f"{name}: it claims {shape[0]} frames, and the limit is {MAX_FRAMES}. If it is not "
            "damaged, split it."
        )


def with_sensor(source: Stack, shape: tuple[int, ...]) -> tuple[Stack, Raster]:
    """A stack that knows whether its last band is transparency, and its sensor."""
    bands = math.prod(shape[3:])
    alpha = bands in (2, 4) and _ends_in_alpha(source, shape[0])
    return replace(source, alpha=alpha), Raster(shape=(shape[1], shape[2]), bands=bands - alpha)


def _ends_in_alpha(source: Stack, count: int) -> bool:
    """An array does not say. Alpha is nearly all opaque or clear, as no measured band is."""
    for index in sample_indices(count, 3).tolist():
        with suppress(DamagedFrameError):
            last = source.read(index)[..., -1]
            if last.any():
                return bool(np.isin(last, (0, 1, 255, 65535)).mean() > 0.75)
    return False


def as_frame(array: np.ndarray, *, alpha: bool) -> np.ndarray:
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(np.float32), np.nan)
    return as_samples(without_alpha(np.asarray(array)) if alpha else np.asarray(array))


def read_through_cache(key: Any, array: Any, index: int) -> np.ndarray:
    """One frame of a chunked array, keeping those that had to be decoded along with it."""
    start, stop = _chunk_around(array, index)
    block = DECODED.get((key, start))
    if block is None:
        block = array[start:stop]
        if hasattr(block, "compute"):  # this may run inside a task, which must not start others
            block = block.compute(scheduler="synchronous")
        block = np.asanyarray(block)
        if stop - start > 1:
            DECODED[key, start] = block
    return block[index - start]


def sampled_fingerprint(source: Any, count: int, indices: np.ndarray) -> str:
    digest = hashlib.sha256()
    for index in indices.tolist():
        with suppress(DamagedFrameError):
            samples = np.ascontiguousarray(source.read(index))
            digest.update(f"{count} {samples.shape} {samples.dtype}".encode())
            digest.update(samples.data)
    return digest.hexdigest()[:32]


def _chunk_around(array: Any, index: int) -> tuple[int, int]:
    """The frames stored with this one, or as many of them as the cache can spare room for."""
    chunks = getattr(array, "chunks", None) or getattr(array, "encoding", {}).get("chunks")
    chunks = chunks or getattr(array, "encoding", {}).get("chunksizes") or (1,)
    length = int(np.max(chunks[0]))
    frame_bytes = int(np.prod(array.shape[1:])) * array.dtype.itemsize
    length = max(min(length, int(DECODED.n) // 2 // frame_bytes), 1)
    start = index - index % length
    return start, min(start + length, array.shape[0])
