"""Fish that swim through a sonar's view, each with a bright body and a shadow beyond it."""

from collections.abc import Iterator

import numpy as np

_LIFE = 40  # frames for which each is followed
_LENGTH, _RADIUS = 0.4, 0.04  # metres
_SPEED = 0.04  # metres a frame


def swimming(
    count: int, index: int, track: np.ndarray, reach: tuple[float, float], seed: int
) -> Iterator[np.ndarray]:
    """The tail and the head (2, 3) of each fish in one frame, with z above the mean seabed.

    Halfway through its life a fish is ahead of the vehicle, within `reach` metres over the ground.
    """
    for fish in range(count):
        life, age = divmod(index + fish * _LIFE // count, _LIFE)
        rng = np.random.default_rng((seed, 6, fish, life))
        pose = track[np.clip(index - age + _LIFE // 2, 0, len(track) - 1)]
        ahead, course = rng.uniform(*reach), rng.uniform(0, 2 * np.pi)
        middle = [*pose[:2] @ (ahead * rng.uniform(-0.2, 0.2), ahead, 1), rng.uniform(0.3, 0.7)]
        along = _SPEED * (age - _LIFE / 2) + np.array([[-0.5], [0.5]]) * _LENGTH
        yield middle + along * (np.cos(course), np.sin(course), 0)


def body_and_shadow(
    ends: np.ndarray, ranges: np.ndarray, bearings: np.ndarray, elevation: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The beams that a fish crosses, and masks (ranges, those beams) of its body and its shadow.

    `ends` are in the sonar's level axes; `elevation` is the sine of that of each sample's ground.
    """
    spine = np.linspace(ends[0], ends[1], 12)
    slant = np.linalg.norm(spine, axis=1)
    near = abs(spine[:, :1] - slant[:, None] * np.sin(bearings)) < _RADIUS
    near &= spine[:, 1:2] > 0
    beams = np.flatnonzero(near.any(axis=0))
    first = np.where(near[:, beams], slant[:, None], np.inf).min(axis=0)
    last = np.where(near[:, beams], slant[:, None], 0).max(axis=0)
    body = (ranges[:, None] > first - _RADIUS) & (ranges[:, None] < last + _RADIUS)
    sines = spine[:, 2].mean() / np.cos(bearings[beams]) / np.array([first, last])
    thickness, below = _RADIUS / first, elevation[:, beams]
    behind = (below > sines.min(axis=0) - thickness) & (below < sines.max(axis=0) + thickness)
    return beams, body, behind & (ranges[:, None] > last + _RADIUS)
