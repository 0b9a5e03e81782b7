"""Refusing at once what no survey needs: such a request is a mistake, and would fill the disk."""

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.pipeline.settings import Settings
from tilemosaic.readers.frames import Frames

LONGEST_SIDE = 2**24  # pixels
LARGEST_FRAME = 2**31  # pixels under one frame
SMALLEST_FRAME = 2  # pixels across one
LARGEST_SCALE = 64  # pixels along a sample
MOST_TILES = 4_000_000
STRAY = 1000  # frame sizes from both of its neighbours, at which a pose is taken for a mistake


def check_pixel_size(frames: Frames, settings: Settings) -> None:
    """Refuse before registration what no registration can make sensible."""
    sensor = frames.sensors[0]
    scale = settings.scale or 1
    if settings.resolution and sensor.metres_per_unit:
        scale = sensor.metres_per_unit * min(sensor.spacing) / settings.resolution
    if scale > LARGEST_SCALE:
        raise InputError(
            f"{frames.sources[0].name}: the pixels asked for are {scale:,.0f} times as fine as its "
            f"samples, and the limit is {LARGEST_SCALE}. Choose a coarser --resolution or a "
            "smaller --scale, or leave both out."
        )


def refuse_the_absurd(frames: Frames, footprints: Footprints, boxes: np.ndarray, tile: int) -> None:
    placed = np.flatnonzero(np.isfinite(footprints.transform[:, 0, 0]))
    boxes, remedy = boxes[placed], "or choose a coarser --resolution or a smaller --scale."
    sizes, centres = boxes[:, 2:] - boxes[:, :2], (boxes[:, :2] + boxes[:, 2:]) / 2

    def refuse(row: int, cause: str) -> InputError:
        index, source = frames.table[["index", "source"]][placed[row]]
        return InputError(f"{frames.sources[source].name}: frame {index} {cause}")

    areas = np.nan_to_num(sizes.prod(axis=1), nan=np.inf)
    if areas.max() > min(LARGEST_FRAME, 1e4 * np.median(areas)):
        width, height = sizes[areas.argmax()]
        cause = f"would cover {width:,.0f} x {height:,.0f} pixels. Check its pose, {remedy}"
        raise refuse(areas.argmax(), cause)
    if np.median(sizes.min(axis=1)) < SMALLEST_FRAME:
        cause = f"would be {sizes[0].min():.2g} pixels across. Check its pose, "
        raise refuse(0, cause + "or choose a finer --resolution or a larger --scale.")
    jumps = np.hypot(*np.diff(centres, axis=0).T) / np.median(sizes)
    strays = np.minimum(np.append(jumps, np.inf), np.append(np.inf, jumps))
    if len(placed) > 2 and strays.max() > STRAY * max(np.median(strays), 1):
        cause = f"lands {strays.max():,.0f} frame sizes from those before and after it. "
        raise refuse(strays.argmax(), cause + "Mend its pose, or leave it out.")
    side = (boxes[:, 2:].max(axis=0) - boxes[:, :2].min(axis=0)).max()
    if side > LONGEST_SIDE:
        furthest = abs(centres - np.median(centres, axis=0)).max(axis=1).argmax()
        cause = f"makes the mosaic {side:,.0f} pixels across, and the limit is {LONGEST_SIDE:,}. "
        raise refuse(furthest, cause + f"Check its pose, {remedy}")
    apart = np.unique(centres // np.median(sizes), axis=0)
    if len(apart) * np.median(areas) / tile**2 > 4 * MOST_TILES or areas.max() / tile**2 > 1e4:
        raise InputError(f"The mosaic would have too many tiles. Choose a larger --tile, {remedy}")
