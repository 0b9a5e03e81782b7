"""What most views show of each place, from a first, coarse pass over a few of them: the witnesses.

All arrays are on patches, which are squares of `Blend.patch` pixels. Each patch depends only on
the frames within `Blend.margin`, so any tiling gives the same bits.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.views import View, shrunk, warped
from tilemosaic.geometry.grid import ALIGNMENT, Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.warp.heights import Heights
from tilemosaic.warp.resample import BELL

SEATS = 16  # witnesses that are heard in one patch: those with the most weight there
FAINT = 0.01  # under this share of the greatest weight, a witness has less than a whole vote
QUORUM, MINORITY = 2.5, 6.0  # the votes of a minority that wins if it agrees so many times closer
LIT = 0.8  # the quantile of the witnesses that shows the ground lit, if any pass does
SHADOW = 1.5, 3.0  # scatters under the lit ground, between which a median turns into a shadow
CONTRAST = 0.15  # of the range of 3 x 3 patches, by which sharper and softer views may differ
DISCORD = 2.0, 4.0  # witnesses' spreads over the usual, between which the best view takes over
NEIGHBOURHOOD, SEAM_REACH = 3, 10  # patches over which discord is averaged; and seams give way
LEAST_SAY = 1e-5  # so that no pixel that was seen is left without a value
STEEPEST = 400.0  # a view's say falls by e^-this from its middle to its corner, at a full seam


class Consensus(NamedTuple):
    """Float32 planes over `window`, which is in patches."""

    top: int
    left: int
    value: np.ndarray  # (bands, rows, columns), less the level; NaN where no witness saw it
    strictness: np.ndarray  # one over the usual squared distance of a view from `value`
    steepness: np.ndarray  # how fast a view's say falls with its squared distance in pixels
    # That distance is to a point beside the patch, which is the same for a whole thing that the
    # views disagree on. So seams go around it.
    shift: np.ndarray  # (2, rows, columns): x and y, in pixels
    nearest: np.ndarray  # the squared distance of the best witness


def consensus_of(window: Window, witnesses: Iterable[View], blend: Blend, bands: int) -> Consensus:
    """For a window of pixels, and two patches around it."""
    patches = window.padded(blend.margin).coarser(blend.patch)
    patches = patches._replace(width=-(-patches.width // ALIGNMENT) * ALIGNMENT)
    seats, seated, middles = _heard(patches, witnesses, blend, bands)
    value = np.empty((bands, *patches.shape), np.float32)
    spread, unrest = np.empty((2, *patches.shape), np.float32)
    _vote(seats, np.float32(blend.scatter), blend.fill_shadows, value, spread, unrest)
    usual = blend.scatter + CONTRAST * _ranges(value)
    discord = _smoothed(np.minimum(spread / usual, 2 * DISCORD[1]), NEIGHBOURHOOD)
    local = _step(discord, *DISCORD)
    strictness = blend.reject * (1 - local) / np.maximum(usual, _smoothed(spread, 1)) ** 2
    best = np.maximum(local, blend.best_view) ** 2
    shift, nearest = np.zeros((2, *patches.shape), np.float32), np.zeros(patches.shape, np.float32)
    if best.any():
        shift[...] = _towards(np.minimum(unrest / usual, 2 * DISCORD[1]) ** 4) * blend.patch
        _nearest(seats, seated, middles, patches.top, patches.left, blend.patch, shift, nearest)
    steepness = best * np.float32(STEEPEST / blend.reach**2)
    return Consensus(patches.top, patches.left, value, strictness, steepness, shift, nearest)


def _heard(
    patches: Window, witnesses: Iterable[View], blend: Blend, bands: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weights and values (row, column, seat, 1 + bands), who sits where, and their middles."""
    seats = np.zeros((*patches.shape, SEATS, 1 + bands), np.float32)
    seated, middles = np.zeros(seats.shape[:3], np.int32), []
    centre = (blend.patch - 1) / 2
    to_patches = np.linalg.inv(similarity(centre, centre, zoom=blend.patch))
    heights, coarse = Heights(), replace(blend, bell=BELL)
    for index, view in enumerate(witnesses):
        middles.append(view.middle)
        # Where one view is to dominate, those far from it in time would only outvote it.
        early = fading(STEEPEST * (blend.best_view * middles[-1][2] / blend.reach) ** 2)
        role = view.role._replace(weight=view.role.weight * early)
        moved = view._replace(projection=view.projection.moved(to_patches), role=role)
        _seat(warped(shrunk(moved), patches, coarse, heights), index, seats, seated)
    return seats, seated, np.array(middles).reshape(-1, 3)


@compiled
def fading(exponent: float) -> float:
    """Like exp(-exponent) at first; its long tail still tells the second best from the third."""
    return max((1 + exponent / 4) ** -4, LEAST_SAY)


@compiled
def _seat(planes: np.ndarray, index: int, seats: np.ndarray, seated: np.ndarray) -> None:
    """In each patch that it sees, a witness takes the seat of a fainter one."""
    for y in range(seats.shape[0]):
        for x in range(seats.shape[1]):
            weight = planes[0, y, x]
            if weight <= 0:
                continue
            faintest, least = 0, weight
            for seat in range(SEATS):
                if seats[y, x, seat, 0] < least:
                    faintest, least = seat, seats[y, x, seat, 0]
            if weight > least:
                seats[y, x, faintest, 0], seated[y, x, faintest] = weight, index
                for band in range(1, len(planes)):
                    seats[y, x, faintest, band] = planes[band, y, x] / weight


@compiled
def _vote(
    seats: np.ndarray,
    scatter: np.float32,
    fill_shadows: bool,
    value: np.ndarray,
    spread: np.ndarray,
    unrest: np.ndarray,
) -> None:
    """Each band's median; and in the worst band, the witnesses' usual and greatest distance."""
    values, votes = np.empty(SEATS, np.float32), np.empty(SEATS, np.float32)
    for y in range(seats.shape[0]):
        for x in range(seats.shape[1]):
            spread[y, x] = unrest[y, x] = greatest = np.float32(0)
            for seat in range(SEATS):
                greatest = max(greatest, seats[y, x, seat, 0])
            for band in range(len(value)):
                count, total = 0, 0.0
                while count < SEATS and seats[y, x, count, 0] > 0:
                    weight = seats[y, x, count, 0]
                    # Of two witnesses, the weightier decides.
                    vote = min(weight / (greatest * FAINT), 1) + weight / greatest / 100
                    at, own = count, seats[y, x, count, 1 + band]
                    while at and values[at - 1] > own:
                        values[at], votes[at], at = values[at - 1], votes[at - 1], at - 1
                    values[at], votes[at], count, total = own, vote, count + 1, total + vote
                if not count:
                    value[band, y, x] = np.nan
                    continue
                middle = _quantile(votes, count, total / 2)
                typical, shade = values[middle], 0.0
                usual = 1.4826 * _distance_for(values, votes, count, middle, 0.55 * total)
                if fill_shadows:  # no brighter than ordinary ground, or a fish would pass for it
                    lit = min(values[_quantile(votes, count, LIT * total)], scatter)
                    shade = ((lit - typical) / scatter - SHADOW[0]) / (SHADOW[1] - SHADOW[0])
                    shade = min(max(shade, 0.0), 1.0)
                    typical += shade * (lit - typical)
                if usual > DISCORD[0] * scatter and not shade and total > QUORUM:
                    # No majority agrees, but a few clear views still agree closely.
                    for at in range(count):
                        near = _distance_for(values, votes, count, at, max(QUORUM, total / 4))
                        if MINORITY * near < usual:
                            typical, usual = values[at], MINORITY * near
                value[band, y, x] = typical
                spread[y, x] = max(spread[y, x], usual * (1 - shade))
                unrest[y, x] = max(unrest[y, x], (values[count - 1] - values[0]) / 2)


@compiled
def _quantile(votes: np.ndarray, count: int, wanted: float) -> int:
    at, total = 0, votes[0]
    while total < wanted and at < count - 1:
        at += 1
        total += votes[at]
    return at


@compiled
def _distance_for(
    values: np.ndarray, votes: np.ndarray, count: int, middle: int, wanted: float
) -> float:
    """How far from sorted `values[middle]` one must go to gather so many votes."""
    low, high, total, distance = middle, middle, votes[middle], 0.0
    while total < wanted and high - low < count - 1:
        below = values[middle] - values[low - 1] if low else np.inf
        above = values[high + 1] - values[middle] if high < count - 1 else np.inf
        low, high = (low - 1, high) if below < above else (low, high + 1)
        total += votes[low if below < above else high]
        distance = min(below, above)
    return distance


@compiled
def _nearest(
    seats: np.ndarray,
    seated: np.ndarray,
    middles: np.ndarray,
    top: int,
    left: int,
    patch: int,
    shift: np.ndarray,
    nearest: np.ndarray,
) -> None:
    for y in range(seats.shape[0]):
        for x in range(seats.shape[1]):
            across = (left + x + 0.5) * patch + shift[0, y, x]
            down, least = (top + y + 0.5) * patch + shift[1, y, x], np.inf
            enough = 10 * FAINT * seats[y, x, :, 0].max()
            for seat in range(SEATS):
                if seats[y, x, seat, 0] > enough:
                    middle = middles[seated[y, x, seat]]
                    beside = (across - middle[0]) ** 2 + (down - middle[1]) ** 2
                    least = min(least, beside + middle[2] ** 2)
            nearest[y, x] = least


def _towards(mass: np.ndarray) -> np.ndarray:
    """From each patch to the centre of the mass around it, as x and y in patches."""
    offsets = np.arange(-SEAM_REACH, SEAM_REACH + 1, dtype=np.float32)
    window = np.cos(offsets * np.float32(np.pi / 2 / (SEAM_REACH + 1))) ** 0.5
    total = _filtered(mass, window, window) + window.sum() ** 2
    moments = _filtered(mass, window * offsets, window), _filtered(mass, window, window * offsets)
    return np.array(moments) / total


def _ranges(value: np.ndarray) -> np.ndarray:
    """The greatest difference within 3 x 3 patches, in any band."""
    extremes = []
    for extreme in np.fmax, np.fmin:
        padded = np.pad(value, [(0, 0), (1, 1), (1, 1)], "edge")
        rows = extreme(extreme(padded[:, :-2], padded[:, 1:-1]), padded[:, 2:])
        extremes.append(extreme(extreme(rows[..., :-2], rows[..., 1:-1]), rows[..., 2:]))
    return np.nan_to_num((extremes[0] - extremes[1]).max(axis=0))


def _step(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)


def _smoothed(plane: np.ndarray, radius: int) -> np.ndarray:
    tent = (radius + 1 - abs(np.arange(-radius, radius + 1, dtype=np.float32))) / (radius + 1) ** 2
    return _filtered(plane, tent, tent)


@compiled
def _filtered(plane: np.ndarray, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    """A separable correlation. OpenCV's rounds differently at the end of a row."""
    (rows, columns), radius = plane.shape, len(across) // 2
    result, line = np.zeros((rows, columns), np.float32), np.empty(columns + 2 * radius, np.float32)
    for y in range(rows):
        line[:] = 0
        for tap in range(max(radius - y, 0), min(rows + radius - y, len(down))):
            source, target, factor = plane[y + tap - radius], line[radius:], down[tap]
            for x in range(columns):
                target[x] += factor * source[x]
        for tap in range(len(across)):
            source, target, factor = line[tap:], result[y], across[tap]
            for x in range(columns):
                target[x] += factor * source[x]
    return result
