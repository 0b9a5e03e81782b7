"""Pictures of what was masked, for a report."""

from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.readers.frames import Frames
from tilemosaic.readers.treatment import grey

_TINT = np.array([230, 60, 40])


class MaskPreview(NamedTuple):
    source: str  # the first file that the mask applies to
    share: float  # of each frame that is left out
    picture: np.ndarray  # 8-bit RGB: one frame in grey, and red where it is masked


def mask_previews(frames: Frames, *, most: int = 4, side: int = 480) -> list[MaskPreview]:
    """One for each of the `most` used sensors that leave pixels out, at most `side` pixels long."""
    previews = []
    used, counts = np.unique(frames.table["sensor"], return_counts=True)
    masked = [k for k in used[np.argsort(-counts)] if getattr(frames.sensors[k], "mask", None)]
    for index in masked[:most]:
        positions = np.flatnonzero(frames.table["sensor"] == index)
        frame, valid = frames[int(positions[len(positions) // 2])], frames.sensors[index].valid
        levels = np.nan_to_num(grey(frame.samples).astype(np.float32))
        shown = (255 * levels / (np.quantile(levels, 0.999) or 1)).clip(0, 255)[..., None]
        picture = np.where(valid[..., None], shown, (shown + _TINT) / 2).astype(np.uint8)
        zoom = min(side / max(valid.shape), 1)
        size = [max(round(zoom * length), 1) for length in valid.shape[::-1]]
        small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
        previews.append(MaskPreview(frames.source_of(index), 1 - float(valid.mean()), small))
    return previews
