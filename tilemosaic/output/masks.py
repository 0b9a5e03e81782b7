"""What was masked in the frames, as the report and the viewer show it."""

from dataclasses import dataclass

import numpy as np

from tilemosaic.output.track import Track


@dataclass(frozen=True, eq=False)
class Mask:
    words: str
    picture: np.ndarray  # 8-bit RGB


def masks_of(track: Track) -> list[Mask]:
    """None if the inputs are not at hand."""
    from tilemosaic.readers.masking.preview import mask_previews

    return [
        Mask(f"In red, the {share:.0%} that is left out of each frame like {source}.", picture)
        for source, share, picture in (mask_previews(track.frames) if track.has_frames else ())
    ]
