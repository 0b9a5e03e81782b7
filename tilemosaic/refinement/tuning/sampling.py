"""Where the frames' samples fall between the pixels, which decides how fusion blurs and aliases.

A frame that lies exactly on the lattice is not blurred at all. Frames at evenly spread offsets
cancel each other's aliases, frames at random offsets average them down, and a still sensor keeps
them.
"""

from collections.abc import Sequence

import numpy as np

from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.views import View, merging
from tilemosaic.geometry.grid import Window

STEPS = 24  # of the bell's table; it then holds halves, thirds, quarters and eighths exactly
RUNS = 3
LUCKY = 0.35  # random offsets often leave only this share of their usual aliasing in one window


def sampling_of(
    sample: Sequence[tuple[Window, Sequence[View]]], blend: Blend
) -> tuple[list[float], float, float]:
    """`bell`, `aliasing` and `stillness` of `Parameters`, from following pixels into the frames."""
    bell, coherence, chance = np.zeros(STEPS + 1), [], []
    for window, views in sample:
        phase, inside = _phases(window, views)
        frames = inside.sum(axis=0)
        bell += _weight_by_distance(phase, inside, blend)
        turned = (inside * np.exp(2j * np.pi * phase)).sum(axis=0)
        coherence.append(abs(turned[frames > 0] / frames[frames > 0]) ** 2)
        chance.append(1 / frames[frames > 0])
    if not bell.any():
        return [1.0], 1.0, 0.0
    found, expected = (float(np.concatenate(parts).mean()) for parts in (coherence, chance))
    aliasing = min(found / expected / LUCKY, 1) ** 3
    return (bell / bell.sum()).tolist(), aliasing, max(found - expected, 0) / max(1 - expected, 0.1)


def _phases(window: Window, views: Sequence[View]) -> tuple[np.ndarray, np.ndarray]:
    """How far (view, pixel, axis) pixels lie past a sample, and whether the frame holds them."""
    # Diagonal runs of whole tables meet every phase of a whole-numbered scale equally often.
    length = min(window.shape) // STEPS * STEPS or min(window.shape)
    run, along = np.divmod(np.arange(RUNS * length), length)
    pixels = np.stack([along, (along + run * (length // RUNS + 1)) % length], axis=1)
    pixels += window.left, window.top
    phases, insides = [], []
    for view in views:
        projection = view.projection.reduced(*merging(view))
        sensor, at = projection.sensor, np.nan_to_num(projection.to_samples(pixels), nan=-1)
        phases.append(at % 1)
        inside = ((at > -0.5) & (at < np.array(sensor.shape[::-1]) - 0.5)).all(axis=1)
        insides.append(np.column_stack([inside, inside]))
    return np.array(phases), np.array(insides)


def _weight_by_distance(phase: np.ndarray, inside: np.ndarray, blend: Blend) -> np.ndarray:
    distance = np.array([phase, 1 - phase])
    weight = inside * (1 - distance) * np.polyval([*blend.bell[::-1], 1], distance)
    weight /= np.maximum(weight.sum(axis=(0, 1)), 1e-9)
    step, rest = np.divmod(distance.ravel() * STEPS, 1)
    below, above = (
        np.bincount(step.astype(int), weight.ravel() * part, STEPS + 1) for part in (1 - rest, rest)
    )
    return below + np.roll(above, 1)
