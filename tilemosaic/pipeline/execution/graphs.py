"""Dask graphs whose tasks are made only when they are asked for.

A survey fills a tiny share of its bounding box, and a window a tiny share of the survey. So a graph
with a task for every chunk would cost more to build than the window does to compute.
"""

from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import product
from math import prod
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import Task

from tilemosaic.store.layer import Layer as TiledLayer


class Graph(Layer):
    """A layer with a task for each index of an array of the given shape."""

    has_legacy_tasks = False

    def __init__(
        self,
        label: str,
        shape: int | tuple[int, ...],
        task_of: Callable[..., Task],
        needs: Sequence["Graph | da.Array"] = (),
    ) -> None:
        super().__init__()
        self.name, self.task_of, self.needs = f"{label}-{uuid4().hex}", task_of, needs
        self.shape = (shape,) if isinstance(shape, int) else shape

    def key(self, *index: int) -> tuple[Any, ...]:
        return self.name, *index

    def __dask_graph__(self) -> HighLevelGraph:
        own = HighLevelGraph({self.name: self}, {self.name: {each.name for each in self.needs}})
        return HighLevelGraph.merge(own, *(each.__dask_graph__() for each in self.needs))

    def __getitem__(self, key: Any) -> Task:
        if key not in self:
            raise KeyError(key)
        return self.task_of(key, *key[1:])

    def __contains__(self, key: Any) -> bool:
        return isinstance(key, tuple) and key[0] == self.name

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return product([self.name], *map(range, self.shape))

    def __len__(self) -> int:
        return prod(self.shape)

    def __dask_tokenize__(self) -> str:
        return self.name

    def is_materialized(self) -> bool:
        return False

    def get_output_keys(self) -> Set[Any]:
        return self.keys()

    def cull(self, keys: set[Any], all_hlg_keys: Any) -> tuple[Layer, dict[Any, set[Any]]]:
        tasks = {key: self[key] for key in keys if key in self}
        return MaterializedLayer(tasks), {
            key: set(task.dependencies) for key, task in tasks.items()
        }


def tiled_array(
    layer: TiledLayer,
    whole_tile: Callable[[int, int], Task | None],
    needs: Sequence[Graph | da.Array],
) -> da.Array:
    """An array like a store's, with a chunk for each tile. `whole_tile` is None for empty ones."""
    side, bands = layer.tiling.tile, layer.bands
    chunks = da.core.normalize_chunks((bands, side, side), (bands, *layer.tiling.window.shape))
    chunks = chunks[bands == 1 :]

    task_of = partial(_tile_task, whole_tile, chunks, layer.fill)
    graph = Graph(layer.path, tuple(map(len, chunks)), task_of, needs)
    return da.Array(graph.__dask_graph__(), graph.name, chunks, dtype=np.float32)


def _tile_task(
    whole_tile: Callable[[int, int], Task | None],
    chunks: tuple[tuple[int, ...], ...],
    fill: float,
    key: Any,
    *index: int,
) -> Task:
    shape = tuple(sizes[i] for sizes, i in zip(chunks, index, strict=True))
    if (task := whole_tile(*index[-2:])) is None:
        return Task(key, np.broadcast_to, np.float32(fill), shape)
    return Task(key, _cut, task, shape)


def _cut(tile: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The last tiles reach past the array's edge."""
    return tile[..., : shape[-2], : shape[-1]].reshape(shape)
