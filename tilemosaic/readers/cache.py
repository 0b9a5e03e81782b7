"""Decoded frames that are kept for a while, and indices that travel cheaply to a worker."""

import zlib
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from zict import LRU

# One for the process, for formats whose frames cannot be had singly. It is safe for threads.
DECODED: LRU = LRU(64 << 20, {}, weight=lambda _, decoded: decoded.nbytes)


def pack(*columns: ArrayLike) -> bytes:
    """Columns of integers that rise by nearly regular steps, in very few bytes."""
    steps = np.diff(np.array(columns, "<i8"), axis=1, prepend=0)
    return zlib.compress(np.int64(len(columns)).astype("<i8").tobytes() + steps.tobytes())


@lru_cache(maxsize=16)
def unpack(packed: bytes) -> np.ndarray:
    """The columns given to `pack`, as the rows of an array."""
    words = np.frombuffer(zlib.decompress(packed), "<i8")
    return words[1:].reshape(words[0], -1).cumsum(axis=1)
