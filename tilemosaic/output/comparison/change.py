"""The change between two aligned mosaics, and how far it exceeds what their errors explain."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from scipy.optimize import nnls

from tilemosaic.geometry.grid import Window
from tilemosaic.output.comparison.alignment import Aligned
from tilemosaic.output.comparison.brightness import Brightness
from tilemosaic.output.comparison.fields import blurred
from tilemosaic.output.comparison.shadows import Shadows
from tilemosaic.output.cutout import Cutout

SCALES = (2.0, 4.0, 8.0)  # sigmas, in pixels of the coarser mosaic, at which change is sought
OUTLINE, CERTAIN = 4.0, 7.0  # standard errors: where a patch ends, and what it must reach
FREEDOM = 4  # of Student's t, by which the errors are fitted past the real changes
EVERY = 7  # pixels between the samples for that fit


@dataclass(frozen=True, eq=False)
class Difference:
    """Two mosaics over one window."""

    before: np.ndarray  # (bands, rows, columns)
    after: np.ndarray
    variance: np.ndarray  # (rows, columns): of a pixel's difference, by the mosaics' own errors
    comparable: np.ndarray  # both saw it, and neither in shadow

    @property
    def change(self) -> np.ndarray:
        return np.where(self.comparable, self.after - self.before, np.nan)

    def at_scale(self, sigma: float) -> tuple[np.ndarray, np.ndarray]:
        """The smoothed change in each band, and the terms (3, rows, columns) of its variance.

        These are for the mosaics' noise; for a small error of registration, which shows at
        slopes; and for what differs from one day to the next everywhere.
        """
        inside = self.comparable.astype(np.float32)
        share = cv2.GaussianBlur(inside, (0, 0), sigma).clip(1e-3)
        before, after = (
            np.array([blurred(np.where(self.comparable, band, np.nan), sigma) for band in each])
            for each in (self.before, self.after)
        )
        noise = cv2.GaussianBlur(np.where(self.comparable, self.variance, 0), (0, 0), sigma) / share
        slopes = np.minimum(*(_slope2(each.mean(axis=0), sigma) for each in (before, after)))
        return after - before, np.array([noise / (4 * math.pi * sigma**2), slopes, inside]) / share


@dataclass(frozen=True, eq=False)
class Pair:
    """Two mosaics with their standard errors, registered and matched in brightness."""

    before: Cutout
    after: Aligned
    errors: tuple[Cutout, Aligned]  # of one band each
    brightness: Brightness
    scales: tuple[float, ...]
    shadows: Shadows

    @property
    def halo(self) -> int:
        return math.ceil(8 * max(self.scales))

    def difference(self, window: Window) -> Difference:
        before = self.before.read(window)
        after = self.brightness.matched(self.after.read(window), self.before, window)
        first, second = (np.nan_to_num(each.read(window)[0]) for each in self.errors)
        variance = first**2 + (second * np.float32(self.brightness.gain.mean())) ** 2
        both = np.isfinite(before + after).all(axis=0)
        return Difference(before, after, variance, both & ~self.shadows.in_(before, after, window))

    def samples(self, block: Window) -> list[np.ndarray]:
        """For each scale, rows of a squared change and the terms of its variance."""
        window = block.padded(self.halo)
        difference, rows = self.difference(window), []
        for change, terms in map(difference.at_scale, self.scales):
            planes = np.array([np.square(change).mean(axis=0), *terms])[:, *block.within(window)]
            some = planes[:, ::EVERY, ::EVERY].reshape(len(planes), -1).T
            rows.append(some[np.isfinite(some).all(axis=1)])
        return rows


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """How much each term of the variance counts at each scale, as the unchanged ground shows.

    Standard errors alone would be too hopeful: neighbouring pixels share their noise, and speckle
    that lasts through a pass is no scatter between its frames.
    """

    scales: tuple[float, ...]
    factors: np.ndarray  # (scales, terms)

    @classmethod
    def fitted(cls, scales: tuple[float, ...], samples: list[list[np.ndarray]]) -> Self:
        return cls(
            scales, np.array([_fit(np.concatenate(rows)) for rows in zip(*samples, strict=True)])
        )

    def judge(self, difference: Difference) -> tuple[np.ndarray, np.ndarray]:
        """The strongest significance over the scales and bands, and which pixels changed."""
        changes, scores = [], []
        for sigma, factors in zip(self.scales, self.factors, strict=True):
            change, terms = difference.at_scale(sigma)
            changes.append(_strongest(change))
            scores.append(changes[-1] / np.sqrt(np.tensordot(factors, terms, 1) + 1e-30))
        significance = _strongest(np.array(scores)).astype(np.float32)
        # Smoothing spreads a strong change, so a patch is cut at half of the change nearby.
        sign, reach = np.sign(significance), 2 * round(2 * self.scales[-1]) + 1
        nearby = cv2.dilate(np.nan_to_num(abs(changes[1])), np.ones((reach, reach), np.uint8))
        return significance, (abs(significance) > OUTLINE) & (sign * changes[1] > nearby / 2)


def _fit(rows: np.ndarray) -> np.ndarray:
    """Factors by which the terms predict the squares. Noise counts once or more."""
    least = np.array([1.0, 0.0, 0.0])
    if not len(rows) or not rows[:, 0].any():
        return least
    squares, terms = rows[:, 0].astype(float), rows[:, 1:].astype(float)
    floor, variance = 1e-6 * squares.mean(), np.full(len(rows), np.median(squares))
    for _ in range(15):
        variance = variance + floor
        trimmed = squares * (FREEDOM + 1) / (FREEDOM + squares / variance) / T_OF_NORMAL
        factors = least + nnls(terms / variance[:, None], (trimmed - terms @ least) / variance)[0]
        variance = terms @ factors
    return factors


T_OF_NORMAL = 0.79  # the mean of 5 z^2 / (4 + z^2) for a normal z


def _strongest(values: np.ndarray) -> np.ndarray:
    """Along the first axis, the value that is farthest from 0."""
    low, high = values.min(axis=0), values.max(axis=0)
    return np.where(high >= -low, high, low)


def _slope2(values: np.ndarray, sigma: float) -> np.ndarray:
    squares = np.nan_to_num(sum(np.square(slope) for slope in np.gradient(values)))
    return cv2.GaussianBlur(squares, (0, 0), sigma)
