"""On tiles, mesh or plating, two frames fit in many places. Which of them is the true one?"""

import cv2
import numpy as np

from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.registration.features.detail import Detail
from tilemosaic.registration.graph.fits import lengths

PIXELS = 20_000  # about so many, in the copies that are correlated at every shift
REPEATS = 0.4  # the correlation with itself, at some shift, of a frame that repeats
LEAST_OVERLAP = 0.15  # of a frame, for a shift to count
CONTENDERS = 5  # shifts that are looked at closely
NEAR = 0.7  # of the best correlation, that a contender must reach
# The best place must leave this much less unexplained than the next. Places that differ only by
# their noise were measured to come within 1.2 of each other.
CLEAR, LEAST_MISFIT = 1.4, 0.005


def repeats(detail: Detail) -> bool:
    """Whether the frame looks like itself somewhere else."""
    small = _reduced(detail.image, _zoom(detail))
    correlation = _summits(small, small, 2 * LEAST_OVERLAP)[1]
    return len(correlation) > 1 and bool(correlation[1] > REPEATS)


def contenders(
    first: Detail, second: Detail, matrix: np.ndarray, guess: np.ndarray | None
) -> list[np.ndarray]:
    """The shifted forms of a matrix, from the second image to the first, that fit about as well.

    The one nearest a `guess` is always among them.
    """
    zoom, (rows, columns) = _zoom(first), second.image.shape
    corners = np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)], float)
    placed, limit = project(matrix, corners), 2 * max(first.image.shape)
    low, high = placed.min(axis=0).clip(-limit, limit), placed.max(axis=0).clip(-limit, limit)
    size = np.maximum(high - low, 16).astype(int).tolist()
    warped = cv2.warpPerspective(second.filled, similarity(*-low) @ matrix, size)
    shifts, correlation = _summits(
        _reduced(first.image, zoom), _reduced(warped, zoom), LEAST_OVERLAP
    )
    shifts = (shifts / zoom - low)[correlation > max(NEAR * correlation.max(initial=0), REPEATS)]
    chosen = set(range(min(len(shifts), CONTENDERS)))
    if guess is not None and len(shifts):
        gap = (project(guess, corners) - placed).mean(axis=0)
        chosen |= set(np.argsort(lengths(shifts - gap))[:2].tolist())
    return [similarity(*shifts[index]) @ matrix for index in sorted(chosen)]


def winner(
    first: Detail, second: Detail, matrices: list[np.ndarray], guess: np.ndarray | None
) -> int | None:
    """The matrix that fits clearly best; failing that, the good one clearly nearest the `guess`."""
    misfit = np.array([_misfit(first, second, each) for each in matrices]) + LEAST_MISFIT
    good = np.flatnonzero(misfit < CLEAR * misfit.min())
    if len(good) == 1 or guess is None:
        return int(good[0]) if len(good) == 1 else None
    middle = np.array([second.image.shape[::-1]]) / 2
    gaps = lengths(project(np.array(matrices)[good], middle) - project(guess, middle))[:, 0]
    nearest, runner_up = np.sort(gaps)[:2]
    return int(good[gaps.argmin()]) if 2 * nearest < runner_up else None


def _misfit(first: Detail, second: Detail, matrix: np.ndarray) -> float:
    """One less the correlation over the whole overlap, where stains tell tiles apart."""
    warped = Detail(cv2.warpPerspective(second.filled, matrix, first.image.shape[::-1]), matrix)
    both = (first.inside(4) > 0) & (warped.inside(4) > 0)
    if both.sum() < 100:
        return 1.0
    values = [cv2.GaussianBlur(each.filled, (0, 0), 1.5)[both] for each in (first, warped)]
    return float(1 - np.nan_to_num(np.atleast_2d(np.corrcoef(values))[0, 1]))


def _zoom(detail: Detail) -> float:
    return min((PIXELS / detail.image.size) ** 0.5, 1.0)


def _reduced(image: np.ndarray, zoom: float) -> np.ndarray:
    """The values about 0, and 1 where they are shown: (2, rows, columns)."""
    parts = np.where(image > 0, image - np.float32(128), 0), (image > 0).astype(np.float32)
    values, shown = (cv2.resize(each, None, None, zoom, zoom, cv2.INTER_AREA) for each in parts)
    return np.array([cv2.GaussianBlur(values, (0, 0), 0.8), shown])


def _summits(
    first: np.ndarray, second: np.ndarray, overlap: float
) -> tuple[np.ndarray, np.ndarray]:
    """The shifts (x, y) of the second on the first where their correlation peaks, the best first.

    The correlation is normalised over each overlap (Padfield, 2012).
    """
    from scipy import fft

    shape = [
        fft.next_fast_len(a + b, True)
        for a, b in zip(first.shape[1:], second.shape[1:], strict=True)
    ]
    own, other = (fft.rfft2([each[0], each[1], each[0] ** 2], shape) for each in (first, second))
    sums = fft.irfft2(own[[0, 1, 2, 1]] * other[[0, 1, 1, 2]].conj(), shape)
    product, area, *powers = np.roll(sums, second.shape[1:], axis=(1, 2))
    enough = area > max(overlap * min(first[1].sum(), second[1].sum()), 1)
    score = np.where(enough, product / np.sqrt(np.maximum(powers[0] * powers[1], 1)), 1)
    # Where the overlap runs out, a slope must not pass for a summit.
    peaks = enough & (score == cv2.dilate(score, np.ones((5, 5), np.uint8))) & (score > 0.1)
    rows, columns = np.nonzero(peaks)
    height = score[rows, columns]
    for down, across in (0, 1), (1, 0):  # the top of the parabola through each peak
        before, after = (score[rows + side * down, columns + side * across] for side in (-1, 1))
        height += (after - before) ** 2 / (8 * (2 * score[rows, columns] - before - after) + 1e-9)
    order = np.argsort(-height, kind="stable")
    return (np.column_stack([columns, rows]) - second.shape[:0:-1])[order], height[order]
