"""Two mosaics made comparable: registered, matched in brightness, and read window by window."""

from dataclasses import dataclass

import cv2
import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.output.comparison.alignment import Aligned
from tilemosaic.output.comparison.brightness import Brightness
from tilemosaic.output.comparison.fields import on_pixels
from tilemosaic.output.comparison.shadows import Shadows
from tilemosaic.output.cutout import Cutout


@dataclass(frozen=True, eq=False)
class Difference:
    """Two mosaics over one window, on the larger pixels in which change is sought."""

    before: np.ndarray  # (bands, rows, columns); NaN unless both saw it, and neither in shadow
    after: np.ndarray
    noise: np.ndarray  # (rows, columns): the variance of their difference, by their own errors
    shared: np.ndarray  # both saw it, in shadow or not


@dataclass(frozen=True, eq=False)
class Pair:
    before: Cutout
    after: Aligned
    errors: tuple[Aligned, Aligned]  # the standard errors, on the larger pixels
    brightness: Brightness
    shadows: Shadows | None
    pool: int  # of the first mosaic's pixels, along the side of a larger one

    def read(self, window: Window) -> tuple[np.ndarray, np.ndarray, Difference]:
        """Both mosaics at full size, and their difference. The window is of whole larger pixels."""
        before, larger = self.before.read(window), window.coarser(self.pool)
        after = self.brightness.matched(self.after.read(window), self.before, window)
        both = np.array(
            [
                [
                    cv2.resize(band, larger.shape[::-1], interpolation=cv2.INTER_AREA)
                    for band in each
                ]
                for each in (before, after)
            ]
        )
        shared = ~np.isnan(both).any(axis=(0, 1))
        if self.shadows:
            ground = on_pixels(self.brightness.ground, self.errors[0].target, larger)[0]
            both[..., self.shadows.mask(both.mean(axis=1), ground)] = np.nan
        both[..., ~shared] = np.nan
        first, second = (np.nan_to_num(each.read(larger)[0]) for each in self.errors)
        noise = first**2 + (np.float32(self.brightness.gain.mean()) * second) ** 2
        return before, after, Difference(both[0], both[1], noise / self.pool**2, shared)
