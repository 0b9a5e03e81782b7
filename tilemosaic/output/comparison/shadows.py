"""Where a sonar's mosaic is in shadow, and so says nothing of the ground."""

from dataclasses import dataclass

import cv2
import numpy as np

from tilemosaic.output.comparison.fields import blurred

# Decibels under the ground around it. On simulated rough beds, rocks' shadows lie 12 to 25 under.
UMBRA, PENUMBRA = 16.0, 8.0
COUNTS_PER_DECIBEL = 255 / 80  # of an ARIS's bytes; a DIDSON's are within an eighth of that
GROWTH = 40  # pixels for which a shadow is followed
NEARBY = 16.0  # the sigma of the ground that a root must stand out of too: light varies
SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class Shadows:
    per_decibel: float | None  # the values' units; None if they are amplitudes

    def mask(self, mosaics: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """Where either of two mosaics (2, rows, columns) is in shadow.

        A shadow is far darker than the `ground`, or dim in both: its root, at the thing that casts
        it, does not move. From there it is followed for as long as it is dim.
        """
        smooth = np.array([blurred(each, 1.5) for each in mosaics])
        dim = smooth < self._under(ground, PENUMBRA)
        nearby = np.array([blurred(each, NEARBY) for each in mosaics])
        roots = (dim & (smooth < self._under(nearby, PENUMBRA))).all(axis=0)
        seeds = (smooth < self._under(ground, UMBRA)) | roots
        shadows: np.ndarray = np.dstack([*seeds]).astype(np.uint8)
        allowed = np.dstack([*dim])
        for _ in range(GROWTH):
            shadows = cv2.dilate(shadows, SQUARE) * allowed
        return cv2.dilate(shadows, SQUARE).max(axis=-1) > 0

    def _under(self, ground: np.ndarray, decibels: float) -> np.ndarray:
        if self.per_decibel:
            return ground - decibels * self.per_decibel
        return ground * 10 ** (-decibels / 20)
