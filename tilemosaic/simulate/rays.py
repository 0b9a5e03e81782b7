"""Where a sonar's cones and a camera's rays meet the seabed.

This is the simulator's own physics. It shares nothing with the projection that it is there to test.
"""

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.simulate.seabed import RELIEF_GRAIN

_NEAR_ENOUGH = 1e-3  # metres
_MOST_STEPS = 30


@compiled
def _ground(heights: np.ndarray, x: float, y: float) -> tuple[float, float, float]:
    """Height and its slopes east and north, at metres from the lattice's first point."""
    u = min(max(x * (1 / RELIEF_GRAIN), 0.0), heights.shape[1] - 1.001)
    v = min(max(y * (1 / RELIEF_GRAIN), 0.0), heights.shape[0] - 1.001)
    column, row = int(u), int(v)
    u, v, first = u - column, v - row, heights[row, column]
    east, north = heights[row, column + 1] - first, heights[row + 1, column] - first
    twist = heights[row + 1, column + 1] - first - east - north
    return (
        first + u * east + v * north + u * v * twist,
        (east + v * twist) * (1 / RELIEF_GRAIN),
        (north + u * twist) * (1 / RELIEF_GRAIN),
    )


@compiled
def trace_cones(
    heights: np.ndarray,
    origin: np.ndarray,
    axes: np.ndarray,
    ranges: np.ndarray,
    bearings: np.ndarray,
) -> np.ndarray:
    """Follow each beam's cone outwards over the ground.

    A range and a bearing leave a circle about the starboard axis, and the echo comes from where
    that circle meets the ground. `axes` has the rows starboard, level forward, and their cross
    product. Returns (4, ranges, beams): x, y, the sine of the elevation on the circle, and the
    cosine of incidence, which is 0 in a shadow and in the water column.
    """
    found = np.empty((4, len(ranges), len(bearings)), np.float32)
    sines, cosines = np.sin(bearings), np.cos(bearings)
    height = np.full(len(bearings), _ground(heights, origin[0], origin[1])[0])
    horizon = np.full(len(bearings), -1.0)
    for row, slant in enumerate(ranges):
        for beam in range(len(bearings)):
            aside, radius = slant * sines[beam], slant * cosines[beam]
            for _ in range(_MOST_STEPS):
                rise = height[beam] - origin[2]
                up = max((rise - aside * axes[0, 2]) / axes[2, 2], -radius)
                ahead = np.sqrt(max(radius**2 - up**2, 0.0))
                x = aside * axes[0, 0] + ahead * axes[1, 0] + up * axes[2, 0]
                y = aside * axes[0, 1] + ahead * axes[1, 1] + up * axes[2, 1]
                ground, east, north = _ground(heights, origin[0] + x, origin[1] + y)
                miss = ground - height[beam]
                # Newton's step, held short where a steep face gives one range several echoes.
                lean = (east * axes[1, 0] + north * axes[1, 1]) * up / max(ahead, 0.1 * radius)
                height[beam] += miss / max(1 + lean, 0.7)
                if abs(miss) < _NEAR_ENOUGH:
                    break
            elevation = up / radius
            facing = (x * east + y * north - rise) / (slant * np.sqrt(1 + east**2 + north**2))
            lit = ahead > 0 and elevation >= horizon[beam] - _NEAR_ENOUGH / radius
            horizon[beam] = max(horizon[beam], elevation)
            found[0, row, beam], found[1, row, beam] = x, y
            found[2, row, beam], found[3, row, beam] = elevation, max(facing, 0.0) * lit
    return found


@compiled
def trace_rays(heights: np.ndarray, origin: np.ndarray, slants: np.ndarray) -> np.ndarray:
    """How far below `origin` each ray meets the ground, as (rows, columns).

    `slants` is (2, rows, columns): metres east and north for each metre of descent. Each ray starts
    from the hit of the one below it in the picture, so the nearest ground hides what is behind it.
    """
    drops = np.empty(slants.shape[1:], np.float32)
    drop = np.full(slants.shape[2], origin[2] - heights.max())
    for row in range(slants.shape[1] - 1, -1, -1):
        for column in range(slants.shape[2]):
            x, y = slants[0, row, column], slants[1, row, column]
            for _ in range(_MOST_STEPS):
                ground, east, north = _ground(
                    heights, origin[0] + x * drop[column], origin[1] + y * drop[column]
                )
                gap = origin[2] - drop[column] - ground
                drop[column] += gap / max(1 + x * east + y * north, 0.7)
                if abs(gap) < _NEAR_ENOUGH:
                    break
            drops[row, column] = drop[column]
    return drops
