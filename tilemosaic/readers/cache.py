"""Decoded frames that are kept for a while, and indices that travel cheaply to a worker."""

import threading
import zlib
from collections import OrderedDict
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import numpy as np


class Cache:
    """Values up to a total size in bytes; the least recently used go first."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self._size = capacity, 0
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: Any, size: int) -> None:
        with self._lock:
            self._size += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self._size > self.capacity and self._entries:
                self._size -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self._size = 0


DECODED = Cache(64 << 20)  # one for the process, for formats whose frames cannot be had singly


def pack(*columns: Any) -> bytes:
    """Columns of integers that rise by nearly regular steps, in very few bytes."""
    steps = np.diff(np.array(columns, "<i8"), axis=1, prepend=0)
    return zlib.compress(np.int64(len(columns)).astype("<i8").tobytes() + steps.tobytes())


@lru_cache(maxsize=16)
def unpack(packed: bytes) -> np.ndarray:
    """The columns given to `pack`, as the rows of an array."""
    words = np.frombuffer(zlib.decompress(packed), "<i8")
    return words[1:].reshape(words[0], -1).cumsum(axis=1)
