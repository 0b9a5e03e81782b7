"""Tracks, as poses (frames, 3, 3) from a vehicle's plane to the seabed's.

Both are in metres. The vehicle has x to starboard and y forward; the seabed, x east and y north.
"""

import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.geometry.matrices import similarity


def lawn_mower(
    *, lines: int = 3, length: float = 8.0, spacing: float = 1.5, step: float = 0.08, seed: int = 0
) -> np.ndarray:
    """East and west in turn, centred on the origin, with `step` metres from frame to frame.

    Half circles join the lines. The vehicle slows in them, so that frames still overlap.
    """
    straight = np.zeros(round(length / step))
    turn_frames = max(round(np.pi * spacing / 2 / step), 60)
    turn = np.full(turn_frames, np.pi / turn_frames)
    turns = [part for line in range(lines) for part in (straight, turn * (-1) ** line)]
    swing = np.concatenate(turns[:-1])
    course = np.cumsum(swing) - swing / 2
    path = np.cumsum(np.where(swing, abs(swing) * spacing / 2, step) * np.exp(1j * course))
    return _unsteady(path - complex(length, (lines - 1) * spacing) / 2, course, seed)


def meander(frames: int = 200, *, step: float = 0.08, seed: int = 0) -> np.ndarray:
    """A winding line that leaves the origin to the north-east and never comes back."""
    course = 0.6 + 0.4 * sway(frames, period=25 / step, seed=(seed, 0))
    return _unsteady(np.cumsum(step * np.exp(1j * course)), course, seed)


def hover(frames: int = 50, *, drift: float = 0.03, seed: int = 0) -> np.ndarray:
    """Looking north at the origin from 4 m off, adrift by `drift` metres; 0 is a fixed mount."""
    return _unsteady(np.full(frames, -4j), np.full(frames, np.pi / 2), seed, drift)


def pan(frames: int = 120, *, degrees: float = 120.0) -> np.ndarray:
    """Turning clockwise about the origin, from looking north."""
    return similarity(angle=-np.radians(np.linspace(0, degrees, frames)))


def attitude(track: np.ndarray, pitch: np.ndarray, roll: np.ndarray) -> np.ndarray:
    """Rotations (frames, 3, 3) from starboard, forward and up to east, north and up.

    The vehicle rolls starboard down about its level course, and what it carries is pitched up about
    the starboard axis. Both are in radians.
    """
    heading = similarity(angle=np.arctan2(track[:, 1, 0], track[:, 0, 0]))
    about_forward = np.roll(similarity(angle=roll), 2, axis=(-2, -1))
    about_starboard = np.roll(similarity(angle=pitch), 1, axis=(-2, -1))
    return heading @ about_forward @ about_starboard


def sway(frames: int, *, period: float, seed: ArrayLike) -> np.ndarray:
    """A smooth, irregular swing of standard deviation 1 and a typical `period` in frames."""
    rng = np.random.default_rng(np.asarray(seed))
    rates, phases = rng.uniform(0.5, 1.6, (4, 1)) / period, rng.random((4, 1))
    return np.sin(2 * np.pi * (rates * np.arange(frames) + phases)).sum(axis=0) / np.sqrt(2)


def _unsteady(path: np.ndarray, course: np.ndarray, seed: int, drift: float = 0.03) -> np.ndarray:
    """Poses along a path of x + iy, pushed about by `drift` metres and half as many radians."""
    east, north, yaw = (drift * sway(len(path), period=70, seed=(seed, k)) for k in (1, 2, 3))
    return similarity(path.real + east, path.imag + north, course - np.pi / 2 + yaw / 2)
