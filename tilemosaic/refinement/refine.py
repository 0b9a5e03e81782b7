"""From the sums of a window to its finished picture."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from tilemosaic.fusion.sums import Sums
from tilemosaic.geometry.grid import Window

Method = Literal["deblur", "denoise", "discrete", "none"]


@dataclass(frozen=True)
class Parameters:
    """What holds for the whole mosaic. All fields are plain JSON values."""

    method: Method = "none"
    blur: float = 1.0  # of the fused picture, in pixels

    @property
    def halo(self) -> int:
        """How many pixels around a tile have a say in it."""
        return 0 if self.method == "none" else 48


def refine(sums: Sums, window: Window, parameters: Parameters) -> np.ndarray:
    """The picture of `window`, as float32 (bands, rows, columns); NaN where nothing was seen."""
    seen = sums.weight > 0
    fused = sums.weighted_sum / np.where(seen, sums.weight, np.float32(np.nan))
    if parameters.method != "deblur":
        return fused
    sigma = min(parameters.blur, 3)
    cover = np.maximum(cv2.GaussianBlur(seen.astype(np.float32), (0, 0), sigma), 1e-9)
    sharp = fused.copy()
    for band, target in zip(sharp, fused, strict=True):
        for _ in range(2):
            band += target - cv2.GaussianBlur(np.nan_to_num(band), (0, 0), sigma) / cover
    return sharp
