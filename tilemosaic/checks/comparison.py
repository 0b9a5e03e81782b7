"""How far apart two views show the same ground: patch by patch, and against rival placements."""

from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.checks.drawing import Drawing
from tilemosaic.geometry.grid import Window

PATCH, REACH = 32, 8  # pixels: the side of a patch, and how far it is sought each way
LEAST_COVER = 0.35  # of a patch that both views must show
LEAST_RIVAL_OVERLAP = 0.2  # of the smaller view
NEAR = 4  # pixels within which a peak of the wide search is the placement itself, and no rival
UNIQUE = 0.8  # of the best score: the next must stay under it

_LAGS = np.arange(-REACH, REACH + 1)


class Peaks(NamedTuple):
    """The highest points of some correlation surfaces."""

    shift: np.ndarray  # complex pixels, from where the first view shows a thing to the second
    height: np.ndarray
    in_place: np.ndarray  # the greatest correlation within a pixel of no shift
    scatter: np.ndarray  # the root mean square of the rest of the surface


class Rival(NamedTuple):
    """The best other placement of one view on another."""

    shift: complex  # pixels
    correlation: float
    significance: float  # in standard deviations of all placements' scores
    unique: bool  # no third placement comes near it, as one would along a wall or a furrow
    own: float  # the correlation of the placement that it rivals, measured alike


def compare_patches(first: Drawing, second: Drawing) -> tuple[np.ndarray, Peaks, Peaks]:
    """The patches' centres as complex pixels, their peaks, and the one peak of all together."""
    shared = first.window.overlap(second.window).coarser(PATCH)
    window = Window(*(PATCH * each for each in shared))
    (values, seen), (around, seen_around) = (
        first.within(window),
        second.within(window.padded(REACH)),
    )
    both = seen_around[REACH:-REACH, REACH:-REACH]
    cover = (seen * both).reshape(shared.height, PATCH, shared.width, PATCH).mean(axis=(1, 3))
    cells, values = np.argwhere(cover > LEAST_COVER), values * both
    surfaces = np.zeros((len(cells) + 1, len(_LAGS), len(_LAGS)), np.float32)
    for surface, (top, left) in zip(surfaces, PATCH * cells, strict=False):
        patch = values[top : top + PATCH, left : left + PATCH]
        area = around[top : top + PATCH + 2 * REACH, left : left + PATCH + 2 * REACH]
        surface[:] = cv2.matchTemplate(area, patch, cv2.TM_CCORR_NORMED)
    if len(cells):
        surfaces[-1] = np.average(surfaces[:-1], axis=0, weights=cover[tuple(cells.T)])
    peaks, (row, column) = _peaks(surfaces), ((cells + shared[:2] + 0.5) * PATCH - 0.5).T
    return column + 1j * row, Peaks(*(p[:-1] for p in peaks)), Peaks(*(p[-1:] for p in peaks))


def _peaks(surfaces: np.ndarray) -> Peaks:
    each = np.arange(len(surfaces))
    best = surfaces.reshape(len(surfaces), -1).argmax(axis=1)
    row, column = np.divmod(best, len(_LAGS))
    padded = np.pad(surfaces, ((0, 0), (1, 1), (1, 1)), "reflect")
    height, parts = surfaces[each, row, column], []
    for down, across in (0, 1), (1, 0):
        before, after = (padded[each, row + 1 + s * down, column + 1 + s * across] for s in (-1, 1))
        parts.append((after - before) / np.maximum(2 * (2 * height - before - after), 1e-9))
    shift = _LAGS[column] + parts[0] + 1j * (_LAGS[row] + parts[1])
    rest = abs(_LAGS + 1j * _LAGS[:, None] - shift[:, None, None]) > 3.5
    scatter = np.sqrt((np.square(surfaces) * rest).sum(axis=(1, 2)) / rest.sum(axis=(1, 2)))
    in_place = surfaces[:, REACH - 1 : REACH + 2, REACH - 1 : REACH + 2].max(axis=(1, 2))
    return Peaks(shift, height, in_place, np.maximum(scatter, 1e-6))


def best_rival(first: Drawing, second: Drawing) -> Rival:
    """Masked normalised cross-correlation at every shift, on pixels twice the size."""
    first, second = first.halved, second.halved
    shape = tuple(
        cv2.getOptimalDFTSize(max(a, b) + min(a, b) * 2 // 3)
        for a, b in zip(first.window.shape, second.window.shape, strict=True)
    )
    (a, a2, a_seen), (b, b2, b_seen) = _spectra(first, shape), _spectra(second, shape)
    product, overlap = _correlate(b, a), _correlate(b_seen, a_seen)
    energy = np.maximum(_correlate(b_seen, a2), 1e-6) * np.maximum(_correlate(b2, a_seen), 1e-6)
    least = LEAST_RIVAL_OVERLAP * min(a_seen[0, 0], b_seen[0, 0])
    correlation = np.where(overlap > least / 2, product / np.sqrt(energy), 0)
    down, across = (
        (np.arange(size) + (size + own - other) // 2) % size
        - (size + own - other) // 2
        + end
        - start
        for size, own, other, start, end in zip(
            shape,
            first.window.shape,
            second.window.shape,
            first.window[:2],
            second.window[:2],
            strict=True,
        )
    )
    near = np.outer(abs(down) <= NEAR // 2, abs(across) <= NEAR // 2)
    rivals = (correlation >= cv2.dilate(correlation, np.ones((3, 3)))) & ~near & (overlap > least)
    own = float(correlation[near].max(initial=0))
    if not rivals.any():
        return Rival(0j, 0.0, 0.0, False, own)
    # Fisher's transform lets a near-perfect match beat a merely good one that overlaps more.
    score = np.arctanh(correlation.clip(-0.999, 0.999)) * np.sqrt(np.maximum(overlap, 0))
    row, column = np.unravel_index(np.where(rivals, score, -np.inf).argmax(), shape)
    significance = score[row, column] / max(score[overlap > least].std(), 1e-9)
    rivals[row, column] = False
    unique = score[rivals].max(initial=0) < UNIQUE * score[row, column]
    shift = 2 * complex(across[column], down[row])
    return Rival(shift, correlation[row, column], significance, unique, own)


def _spectra(drawing: Drawing, shape: tuple[int, ...]) -> list[np.ndarray]:
    padded, (rows, columns) = np.zeros((3, *shape), np.float32), drawing.window.shape
    values, seen = drawing.values, drawing.seen
    padded[:, :rows, :columns] = values * seen, values**2, seen**2
    return [cv2.dft(plane) for plane in padded]


def _correlate(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    product = cv2.mulSpectrums(fixed, moving, 0, conjB=True)
    return cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
