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


class Probe(NamedTuple):
    """One way to measure change. Lengths are in the pixels of a `Difference`."""

    sigma: float
    ring: float | None  # its radius
    compact: bool  # it looks past thin things, and must stand out of nearly all of the ring
    caution: float = 1.0  # by which its error is enlarged


# These and the limits were set on visits to two simulated rough beds with fish, where lines are
# mostly fish and wide changes mostly light: the errors of both have long tails.
PROBES = (
    Probe(2.0, 8, compact=True),
    Probe(3.0, 12, compact=True),
    Probe(4.5, 17, compact=True),
    Probe(7.0, 25, compact=True),
    Probe(2.0, 10, compact=False, caution=2.5),
    Probe(7.0, None, compact=False, caution=2.0),
)
OUTLINE, CERTAIN = 3.0, 5.5  # standard errors: where a patch ends, and what it must reach
SECTORS = 12  # places on a ring. One may be passed over; or two, where a line crosses it.
UNREST_SIGMA, MOST_UNREST = 20.0, 4.0
RIM = 41  # within half of this from an edge, ties hold the registration from one side only
HALO = 64
FREEDOM = 4  # of Student's t, by which the errors are fitted past the real changes
TRIMMED = 0.79  # the mean of (FREEDOM + 1) z^2 / (FREEDOM + z^2) for a normal z
LEAST_FACTORS = (1.0, 0.2**2, 1.0, 0.0)  # all the noise; 0.2 pixel off, and up to 1 at a rim
EVERY = 4  # pixels between the samples for that fit


class Contrast(NamedTuple):
    """What a probe measures at each pixel."""

    change: np.ndarray
    typical: np.ndarray  # a like measure that is not cut at 0, for fitting the errors
    # Of its variance (4, rows, columns): the mosaics' noise; a small error of registration, which
    # shows at slopes; the same at the rim; and what differs everywhere.
    terms: np.ndarray


def contrasts(difference: Difference) -> Iterator[Contrast]:
    """One for each of `PROBES`."""
    plain = difference.after - difference.before
    sources = {False: plain, True: np.array([_without_lines(band) for band in plain])}
    fine = {compact: [blurred(band, 1.5) for band in bands] for compact, bands in sources.items()}
    terms = {sigma: _terms(difference, sigma) for sigma in {probe.sigma for probe in PROBES}}
    for sigma, radius, compact, _ in PROBES:
        middles = [blurred(band, sigma) for band in sources[compact]]
        measures = [
            _against_ring(middle, around, radius, 2 - compact) if radius else (middle, middle)
            for middle, around in zip(middles, fine[compact], strict=True)
        ]
        change, typical = _strongest(np.array(measures))
        yield Contrast(change, typical, terms[sigma])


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
        scores: list[np.ndarray] = []
        for probe, found, factors in zip(PROBES, contrasts(difference), self.factors, strict=True):
            variance = np.tensordot(factors, found.terms, 1) + 1e-30
            if not scores:  # by the finest probe, which a real patch disturbs least
                unrest = _unrest(found.typical**2 / variance)
            scores.append(found.change / (probe.caution * np.sqrt(variance * unrest)))
        significance = _strongest(np.array(scores)).astype(np.float32)
        return significance, _changed(significance, difference.after - difference.before)


def _changed(significance: np.ndarray, plain: np.ndarray) -> np.ndarray:
    """Smoothing spreads a patch, so it ends at half of the change next to it.

    Nor is the faint ground a change, over which the widest probe smears a strong one.
    """
    change, sign = _strongest(np.array([blurred(b, 1.0) for b in plain])), np.sign(significance)
    size = np.where(abs(significance) > OUTLINE, sign * change, 0).astype(np.float32)
    near, far = (cv2.dilate(size, np.ones((side, side), np.uint8)) for side in (9, 41))
    return size > np.maximum(near / 2, far / 4).clip(0)


def _without_lines(change: np.ndarray) -> np.ndarray:
    """Medians remove what is under three pixels wide, as fish are, and keep a patch's edges."""
    seen = np.isfinite(change).astype(np.float32)
    around = cv2.blur(np.nan_to_num(change), (7, 7)) / cv2.blur(seen, (7, 7)).clip(1e-3)
    filled = np.where(seen, change, around)
    for _ in range(3):
        filled = cv2.medianBlur(filled, 5)
    return np.where(seen, filled, np.nan)


def _terms(difference: Difference, sigma: float) -> np.ndarray:
    seen = np.isfinite(difference.before[0]).astype(np.float32)
    both = difference.before, difference.after
    slopes = np.minimum(*(_slope2(blurred(each.mean(axis=0), sigma), sigma) for each in both))
    noise = blurred(np.where(seen, difference.noise, np.nan), sigma) / (4 * math.pi * sigma**2)
    rim = (1 - cv2.blur(difference.shared.astype(np.float32), (RIM, RIM))) ** 2
    share = cv2.GaussianBlur(seen, (0, 0), sigma).clip(1e-3)
    return np.array([noise / share, slopes, slopes * rim, seen])


def _against_ring(
    middle: np.ndarray, around: np.ndarray, radius: float, passed_over: int
) -> tuple[np.ndarray, np.ndarray]:
    """By how much it stands out of nearly all of the ring, and of the ring's median."""
    angles, reach = np.arange(SECTORS) * 2 * np.pi / SECTORS, math.ceil(radius)
    padded, (rows, columns) = np.pad(around, reach, constant_values=np.nan), middle.shape
    offsets = np.rint(radius * np.column_stack([np.sin(angles), np.cos(angles)])).astype(int)
    ring = np.sort(np.dstack([padded[y : y + rows, x : x + columns] for y, x in reach + offsets]))
    count = np.isfinite(ring).sum(axis=-1)  # NaN sorts last
    passed = passed_over * count // SECTORS
    ranks = np.dstack([passed, count // 2, count - 1 - passed]).clip(0)
    low, median, high = np.moveaxis(np.take_along_axis(ring, ranks, -1), -1, 0)
    beyond = middle - middle.clip(low, high)
    # Ground that stayed as it was, amid a change, is no change.
    counts = (count >= SECTORS / 2) & (beyond * middle > 0)
    return np.where(counts, beyond, 0 * middle), middle - median


def _unrest(squares: np.ndarray) -> np.ndarray:
    """By how much the neighbourhood exceeds the fitted variance, as where no tie held it."""
    return np.maximum(blurred(np.minimum(squares, MOST_UNREST), UNREST_SIGMA), 1)


def _fit(rows: np.ndarray) -> np.ndarray:
    """Factors by which the terms predict the squares."""
    factors = least = np.array(LEAST_FACTORS)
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
