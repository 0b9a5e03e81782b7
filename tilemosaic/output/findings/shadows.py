"""A target's height, from its shadow in one sonar frame."""

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.raw_frames import slant_view
from tilemosaic.output.track import Track

AROUND = np.stack([f(np.arange(24) * np.pi / 12) for f in (np.cos, np.sin)], axis=1)
CLEAR_OF_TARGET = 2.5  # in its own heights: how far from its top the bed is taken


def height_from_shadow(track: Track, row: int, ends: np.ndarray) -> float:
    """In metres. `ends` (2, 2) are the shadow's two ends in the frame's `slant_view`.

    The ray that grazes the top meets the bed where the shadow ends, so the top lies on that ray at
    the slant range where the shadow begins. Over a level bed: altitude * (1 - near / far).
    """
    projection = track.projection(row)
    view = slant_view(projection.sensor)
    if not view.acoustic:
        raise InputError("Only a sonar's shadow gives a height.")
    ranges = np.hypot(*(ends - view.nadir).T)
    share = float(ranges.min() / ranges.max())
    if projection.viewpoint is not None and track.metric:
        end = projection.from_samples(view.to_samples(ends[[ranges.argmax()]]))
        sonar, tip = projection.viewpoint.position, np.append(end, projection.heights(end))
        top = sonar + share * (tip - sonar)
        bed = projection.heights(top[:2] + CLEAR_OF_TARGET * (top[2] - tip[2]) * AROUND)
        if np.isfinite(bed).any():
            return float(top[2] - np.nanmedian(bed))
    if not (altitude := float(track.table["altitude"][row])) > 0:
        raise InputError(
            "A height needs the sonar's altitude, and this mosaic has none. "
            "Run it again with --altitude."
        )
    return altitude * (1 - share)
