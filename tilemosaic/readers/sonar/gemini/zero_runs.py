"""The run-length coding of `.ecd` images. It is apart so that numba is imported only for them."""

import numpy as np

from tilemosaic.compiled import compiled


@compiled
def expand(coded: np.ndarray, count: int) -> np.ndarray:
    """`count` samples, from bytes in which 0 and a number are so many zeros, and 1 is one zero."""
    samples = np.zeros(count, np.uint8)
    read = written = 0
    while read < len(coded) and written < count:
        if coded[read] == 0 and read + 1 < len(coded):
            written += coded[read + 1]
            read += 2
        else:
            samples[written] = coded[read] if coded[read] > 1 else 0
            written += 1
            read += 1
    return samples
