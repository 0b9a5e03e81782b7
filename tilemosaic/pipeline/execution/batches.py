"""Cutting frames into tasks, by rules that ignore the number of workers."""

import numpy as np


def cut(labels: np.ndarray, size: int) -> list[np.ndarray]:
    """Runs of positions that share a label, in even pieces of at most `size`."""
    runs = np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1)
    return [
        piece for run in runs if len(run) for piece in np.array_split(run, -(-len(run) // size))
    ]


def evenly_spaced(positions: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the positions, evenly spaced."""
    count = min(most, len(positions))
    return positions[(2 * np.arange(count) + 1) * len(positions) // max(2 * count, 1)]
