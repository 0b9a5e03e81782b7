"""How far a change exceeds what the mosaics' errors explain.

Light and the direction of view change wide stretches a little. So a small change is measured
against a ring around it, as an ordered-statistic CFAR detector does, and a wide one by itself.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.optimize import nnls

from tilemosaic.output.comparison.fields import blurred
from tilemosaic.output.comparison.pair import Difference

# Lengths are in the pixels of a `Difference`.
SCALES = (1.5, 3.0, 6.0)  # the sigmas at which change is sought
RING, SECTORS = 4.5, 12  # a ring's radius in sigmas, and the places on it that are compared
PASSED_OVER = 2  # of those places: so that a line, such as a cable, can be a change
UNREST_SIGMA, MOST_UNREST = 12.0, 4.0
RIM = 41  # within half of this from an edge, ties hold the registration from one side only
HALO = 64
OUTLINE, CERTAIN = 4.0, 7.0  # standard errors: where a patch ends, and what it must reach
FREEDOM = 4  # of Student's t, by which the errors are fitted past the real changes
TRIMMED = 0.79  # the mean of (FREEDOM + 1) z^2 / (FREEDOM + z^2) for a normal z
EVERY = 4  # pixels between the samples for that fit


class Contrast(NamedTuple):
    """One way to measure change, at each pixel."""

    change: np.ndarray
    typical: np.ndarray  # a like measure that is not cut at 0, for fitting the errors
    # Of its variance (5, rows, columns): the mosaics' noise; a small error of registration, which
    # shows at slopes; the same at the rim; frames that disagree; and what differs everywhere.
    terms: np.ndarray


def contrasts(difference: Difference) -> Iterator[Contrast]:
    """Against a ring at each scale, and then by itself at the widest."""
    seen = np.isfinite(difference.before[0])
    rim = (1 - cv2.blur(seen.astype(np.float32), (RIM, RIM))) ** 2
    for sigma in SCALES:
        before, after = (
            np.array([blurred(band, sigma) for band in each])
            for each in (difference.before, difference.after)
        )
        noise, discord = (
            blurred(np.where(seen, each, np.nan), sigma)
            for each in (difference.noise, difference.discord)
        )
        slopes = np.minimum(*(_slope2(each.mean(axis=0), sigma) for each in (before, after)))
        share = cv2.GaussianBlur(seen.astype(np.float32), (0, 0), sigma).clip(1e-3)
        terms = np.array([noise / (4 * math.pi * sigma**2), slopes, slopes * rim, discord, seen])
        terms /= share**2
        ringed = np.array([_against_ring(band, RING * sigma) for band in after - before])
        yield Contrast(_strongest(ringed[:, 0]), _strongest(ringed[:, 1]), terms)
    yield Contrast(wide := _strongest(after - before), wide, terms)


def samples_of(difference: Difference) -> list[np.ndarray]:
    """For each contrast, rows of its square and of the terms of its variance."""
    inner = slice(HALO, -HALO, EVERY)
    planes = (np.array([c.typical**2, *c.terms])[:, inner, inner] for c in contrasts(difference))
    rows = (each.reshape(len(each), -1).T for each in planes)
    return [each[np.isfinite(each).all(axis=1)] for each in rows]


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """How much each term counts in each contrast's variance, as the unchanged ground shows.

    Standard errors alone would be too hopeful: neighbouring pixels share their noise, and speckle
    that lasts through a pass is no scatter between its frames.
    """

    factors: np.ndarray  # (contrasts, terms)

    @classmethod
    def fitted(cls, samples: list[list[np.ndarray]]) -> Self:
        return cls(np.array([_fit(np.concatenate(rows)) for rows in zip(*samples, strict=True)]))

    def judge(self, difference: Difference) -> tuple[np.ndarray, np.ndarray]:
        """The strongest significance of the contrasts, and which pixels changed."""
        scores = []
        for contrast, factors in zip(contrasts(difference), self.factors, strict=True):
            variance = np.tensordot(factors, contrast.terms, 1) + 1e-30
            if contrast.typical is not contrast.change:
                variance *= _unrest(contrast.typical**2 / variance)
            scores.append(contrast.change / np.sqrt(variance))
        significance = _strongest(np.array(scores)).astype(np.float32)
        # Smoothing spreads a strong change, so a patch is cut at half of the change nearby.
        change = _strongest(
            np.array([blurred(b, SCALES[0]) for b in difference.after - difference.before])
        )
        square = np.ones((2 * round(SCALES[-1]) + 1,) * 2, np.uint8)
        nearby = cv2.dilate(np.nan_to_num(abs(change)), square)
        return significance, (abs(significance) > OUTLINE) & (
            np.sign(significance) * change > nearby / 2
        )


def _against_ring(change: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """By how much it stands out of nearly all of the ring, and of the ring's median."""
    angles, reach = np.arange(SECTORS) * 2 * np.pi / SECTORS, math.ceil(radius)
    padded, (rows, columns) = np.pad(change, reach, constant_values=np.nan), change.shape
    corners = reach + np.rint(radius * np.column_stack([np.sin(angles), np.cos(angles)])).astype(
        int
    )
    ring = np.sort(np.dstack([padded[y : y + rows, x : x + columns] for y, x in corners]))
    count = np.isfinite(ring).sum(axis=-1)  # NaN sorts last

    def ranked(rank: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ring, rank[..., None].clip(0), -1)[..., 0]

    passed = PASSED_OVER * count // SECTORS
    low, high = np.minimum(ranked(passed), 0), np.maximum(ranked(count - 1 - passed), 0)
    beyond = np.where(count >= SECTORS / 2, change - change.clip(low, high), 0 * change)
    return beyond, change - ranked(count // 2)


def _unrest(squares: np.ndarray) -> np.ndarray:
    """By how much the neighbourhood exceeds the fitted variance, as where no tie held it."""
    return np.maximum(blurred(np.minimum(squares, MOST_UNREST), UNREST_SIGMA), 1)


def _fit(rows: np.ndarray) -> np.ndarray:
    """Factors by which the terms predict the squares. Noise counts once or more."""
    factors = least = np.eye(rows.shape[1] - 1)[0]
    if not rows[:, 0].any():
        return least
    squares, terms = rows[:, 0].astype(float), rows[:, 1:].astype(float)
    variance = np.full(len(rows), np.median(squares))
    for _ in range(12):
        variance = variance + 1e-6 * squares.mean()
        trimmed = squares * (FREEDOM + 1) / (FREEDOM + squares / variance) / TRIMMED
        factors = least + nnls(terms / variance[:, None], (trimmed - terms @ least) / variance)[0]
        variance = terms @ factors
    return factors


def _strongest(values: np.ndarray) -> np.ndarray:
    """Along the first axis, the value that is farthest from 0."""
    low, high = values.min(axis=0), values.max(axis=0)
    return np.where(high >= -low, high, low)


def _slope2(values: np.ndarray, sigma: float) -> np.ndarray:
    squares = np.nan_to_num(np.square(np.gradient(values)).sum(axis=0))
    return cv2.GaussianBlur(squares, (0, 0), sigma)
