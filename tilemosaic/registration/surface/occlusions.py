"""Heights from shadows. A rock is too small and too steep for parallax, but its shadow shows it.

The ray that grazes a crest lands at the far end of its shadow. So the crest lies on the line from
the sonar to that end, at the range where the shadow starts.
"""

from dataclasses import replace

import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.direct.pyramid import merged_samples
from tilemosaic.registration.direct.shadows import FRINGE, excess_light, in_shadow
from tilemosaic.registration.surface.trajectory import Trajectory, Z, axes_of

SHORTEST = 4  # samples of shadow
FACE = 6  # samples before it, which must be brighter than the ground: a face turned to the sonar
TALLEST = 0.5  # of the sonar's height; taller things are walls and piles, and no part of a surface
STEPS = 3
FINER = 2
FACE_DEPTHS, FACE_HEIGHTS = np.array([0, 0.5, 1]), np.array([1, 1, 0.8])
CHANCE_VOTES = 4.0  # beams; so many may take a dark patch for a shadow


def shadows_in(frame: Frame, pixel: float, velocity: np.ndarray) -> np.ndarray:
    """The plane's x and y of the start and of the end (shadows, 2, 2) along each beam."""
    if not frame.sensor.y_up:  # the columns of a rendered fan are not its beams
        return np.empty((0, 2, 2))
    merged, sensor = merged_samples(frame, pixel, velocity)
    excess = excess_light(merged.samples)[1:-1, 1:-1].T
    seen = merged.samples[0, 1:-1, 1:-1, 1].T > 0
    edges = np.diff(np.pad(in_shadow(excess), ((0, 0), (1, 1))).astype(np.int8))
    (beam, start), (_, stop) = np.nonzero(edges > 0), np.nonzero(edges < 0)
    whole = (start >= FACE) & (stop + len(FRINGE) < seen.shape[1]) & (stop - start >= SHORTEST)
    beam, start, stop = beam[whole], start[whole], stop[whole]
    face = beam[:, None], start[:, None] - 1 - np.arange(FACE)
    beyond = beam[:, None], stop[:, None] + np.arange(len(FRINGE))
    cast = (excess[face].mean(axis=1) > 0) & seen[face].all(axis=1) & seen[beyond].all(axis=1)
    cast &= ~in_shadow(excess[beyond]).any(axis=1)
    return sensor.to_plane(beam[cast, None], np.column_stack([start, stop])[cast] - 0.5)


def with_crests(surface: Surface, own: Trajectory, shadows: np.ndarray) -> Surface:
    """The surface on a finer grid, raised to what casts the shadows; `own` has a row for each.

    The crests have no say in the poses, as parallax sees the ground around them and would disagree.
    """
    knots = (FINER * surface.knots[:, None] + list(np.ndindex(FINER, FINER))).reshape(-1, 2)
    index, shares = surface.corners(knots * surface.spacing / FINER)
    inside = ((index >= 0) | (shares < 1e-6)).all(axis=1)
    height, seen = ((each[index] * shares).sum(axis=1) for each in (surface.height, surface.seen))
    fine = Surface.of(surface.spacing / FINER, knots[inside], height[inside], seen[inside] > 0.1)

    tops = _crests(own, fine, shadows)
    rise, back = tops[:, Z] - fine.at(tops[:, :2]), own.pose[:, :2] - tops[:, :2]
    # The lit face before a crest is taken to be as deep as the crest is high.
    back *= (rise / np.linalg.norm(back, axis=1))[:, None]
    known = np.isfinite(rise)
    index, shares = fine.corners(tops[known, None, :2] + FACE_DEPTHS[:, None] * back[known, None])
    votes, total = (
        np.bincount(index[index >= 0], (shares * each)[index >= 0], len(fine.knots))
        for each in (1, rise[known, None, None] * FACE_HEIGHTS[:, None])
    )
    height = fine.height + total * votes / (votes**2 + CHANCE_VOTES**2)
    return replace(fine, height=height.astype("f4"), seen=fine.seen | (votes > CHANCE_VOTES))


def _crests(own: Trajectory, surface: Surface, shadows: np.ndarray) -> np.ndarray:
    """The x, y and height of each; NaN where it is not known."""
    drawn_at = (own.drawn_at * own.zoom)[:, None]
    shadows = shadows * own.zoom[:, None, None]
    near, far = np.hypot(np.linalg.norm(shadows, axis=-1), drawn_at).T
    across, (starboard, ahead, up) = shadows[:, 1, 0], np.moveaxis(axes_of(own.pose), -1, 0)
    depth = own.altitude
    for _ in range(STEPS):
        below = (depth + across * starboard[:, Z]) / up[:, Z]
        along = np.sqrt(np.maximum(far**2 - across**2 - below**2, 0))
        ray = across[:, None] * starboard + along[:, None] * ahead - below[:, None] * up
        depth = own.pose[:, Z] - surface.at(own.pose[:, :2] + ray[:, :2])
    points = own.pose[:, :3] + ray * (near / far)[:, None]
    return np.where((near > (1 - TALLEST) * far)[:, None], points, np.nan)
