"""Where a sonar's mosaic is in shadow, and so says nothing of the ground."""

from dataclasses import dataclass

import cv2
import numpy as np

from tilemosaic.output.comparison.fields import blurred

# Decibels under the ground around it. On simulated rough beds, rocks' shadows lie 15 to 25 under.
UMBRA, PENUMBRA = 12.0, 4.0
COUNTS_PER_DECIBEL = 255 / 80  # of an ARIS's bytes; a DIDSON's are within an eighth of that
GROWTH, MARGIN = 12, 2  # pixels: how far a shadow's dim rim is followed, and then passed
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Shadows:
    per_decibel: float | None  # the values' units; None if they are amplitudes

    def mask(self, values: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """What is far darker than the `ground`, and what is somewhat darker and joins that."""
        smooth = blurred(values, 1.5)
        umbra, dim = (
            (smooth < self._under(ground, decibels)).astype(np.uint8)
            for decibels in (UMBRA, PENUMBRA)
        )
        for _ in range(GROWTH):
            umbra = (cv2.dilate(umbra, SQUARE) * dim).astype(np.uint8)
        return cv2.dilate(umbra, SQUARE, iterations=MARGIN).astype(bool)

    def _under(self, ground: np.ndarray, decibels: float) -> np.ndarray:
        if self.per_decibel:
            return ground - decibels * self.per_decibel
        return ground * 10 ** (-decibels / 20)
