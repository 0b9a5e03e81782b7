"""From what the user asks for, to the cutout that is exported."""

import math
from dataclasses import replace

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.output.cutout import SLACK, Box, Cutout
from tilemosaic.output.track import Track

MOST_ENLARGEMENT = 8


def in_window(cutout: Cutout, window: Box) -> Cutout:
    """The whole pixels that the window touches."""
    text = " ".join(f"{edge:.10g}" for edge in window)
    if not (np.isfinite(window).all() and window[0] < window[2] and window[1] < window[3]):
        raise InputError(f"--window {text} is no rectangle. Give it as XMIN YMIN XMAX YMAX.")
    inside = cutout.window_of(window).overlap(cutout.window)
    if not min(inside.shape):
        extent = " ".join(f"{edge:.10g}" for edge in cutout.box)
        raise InputError(
            f"--window {text} lies outside the mosaic, which covers {extent}. "
            "Give XMIN YMIN XMAX YMAX in the map's coordinates."
        )
    return cutout.cropped(inside)


def at_resolution(cutout: Cutout, resolution: float) -> Cutout:
    pixel = cutout.step[0]
    if not pixel / MOST_ENLARGEMENT * (1 - SLACK) <= resolution < math.inf:
        raise InputError(
            f"--resolution {resolution:g} does not suit a mosaic whose pixels are {pixel:g} wide. "
            f"Choose {pixel / MOST_ENLARGEMENT:g} or more; finer pixels would show nothing new."
        )
    return cutout.coarser(resolution / pixel)


def apart_boxes(track: Track) -> list[Box]:
    """Around each segment that was laid apart, whose coordinates mean nothing."""
    segment = track.table["segment"]
    return [track.box_around(segment == number) for number in np.unique(segment[track.apart])]


def georeferenced_part(cutout: Cutout, track: Track) -> Cutout:
    if not track.apart.any():
        return cutout
    kept = cutout.window_of(track.box_around(track.table["georeferenced"])).overlap(cutout.window)
    # The store's overviews may have mixed the two kinds, so only the full size is read.
    return replace(cutout.cropped(kept), sheets=cutout.sheets[:1]).without(apart_boxes(track))
