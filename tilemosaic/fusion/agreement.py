"""How the views of a few sample windows agree: the measured fields of a `Blend`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import cv2
import numpy as np

from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.speckle import decorrelation_of, grain_of
from tilemosaic.fusion.sums import noise_kept
from tilemosaic.fusion.views import View, warped
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.warp.heights import Heights

SPREAD_VIEWS, LEAST_VIEWS = 8, 3  # that are compared in a window
MOST_VALUES = 2**22  # in those views, unless they are the least number
LAGS = 1, 2, 4, 8, 16, 32, 64  # frames between those whose speckle is compared
LEAST_OVERLAP = 400  # pixels that two views must share to be compared
# Far rows have fewer samples for each area; and if speckle lasts, it lasts longest there.
# These powers of the range did best on simulated ARIS surveys.
FALLOFF, LASTING_FALLOFF = 1.0, 3.0
UNRELATED = 0.3  # sparse sonar views whose patches correlate less than this would only smear


class Drawn(NamedTuple):
    """One view in a window. All is NaN outside it."""

    values: np.ndarray  # the mean of the bands
    patches: np.ndarray  # their means over patches
    detail: np.ndarray  # their finest band
    viewpoint: np.ndarray


def with_agreement(
    blend: Blend,
    sample: Sequence[tuple[Window, Sequence[View]]],
    sensor: Sensor,
    *,
    sample_size: float,
    sparse: bool,
) -> Blend:
    """Fill in `noise`, `scatter`, and for a sonar `grain`, `lasting` and `decorrelation`.

    `sample` pairs windows with the views that touch them. `sample_size` is in pixels.
    Frames are `sparse` if each overlaps the next only in part.
    """
    if sensor.acoustic:
        frames = [views[len(views) // 2].frame for _, views in sample]
        blend = replace(blend, grain=grain_of(frames))
    affordable = MOST_VALUES // (sensor.shape[0] * sensor.shape[1] * sensor.bands)
    most = int(np.clip(affordable, LEAST_VIEWS, SPREAD_VIEWS))
    pairs: list[tuple[Drawn, Drawn]] = []
    baselines: list[tuple[float, float]] = []
    for window, views in sample:
        drawn = cache(partial(_drawn, views, window, blend, Heights(), sample_size))
        count = min(most, len(views))
        spread = ((2 * np.arange(count) + 1) * len(views) // (2 * count)).tolist()
        far = list(combinations(spread, 2))
        pairs += [(drawn(i), drawn(j)) for i, j in far]
        anchors = spread[count // 4 :: max(count // 2, 1)] if sensor.acoustic and not sparse else []
        near = [(i, i + lag) for i in anchors for lag in LAGS if i + lag < len(views)]
        for i, j in near + far if near else []:
            distance = float(np.linalg.norm(drawn(i).viewpoint - drawn(j).viewpoint))
            baselines.append((distance, _correlation(drawn(i).detail, drawn(j).detail)))
    noise = _scatter([a.values - b.values for a, b in pairs]) / noise_kept(blend.bell) ** 0.5
    lasting, decorrelation = decorrelation_of(np.array(baselines), sample_size, blend.reach)
    blend = replace(
        blend, noise=max(noise, blend.noise), lasting=lasting, decorrelation=decorrelation
    )
    if not blend.levels:
        return blend
    blend = replace(blend, falloff=FALLOFF + LASTING_FALLOFF * lasting)
    scatter = _scatter([a.patches - b.patches for a, b in pairs]) or blend.noise
    if sensor.acoustic and sparse and _unrelated(pairs):
        blend = replace(blend, best_view=1.0)
    scatter = max(scatter, 1e-3 * abs(blend.level), 1e-15)
    # Where sonar views do not agree, each has a pile in another place, and a vote would leave none.
    return replace(blend, scatter=scatter, reject=not (sensor.acoustic and blend.best_view))


def _drawn(
    views: Sequence[View],
    window: Window,
    blend: Blend,
    heights: Heights,
    sample_size: float,
    index: int,
) -> Drawn:
    planes, patch = warped(view := views[index], window, blend, heights), blend.patch
    sigma = max(sample_size * float(np.sqrt(np.prod(blend.grain))), 1)
    seen = (planes[0] > 0.02 * planes[0].max()).astype(np.float32)
    values = seen * planes[1:].mean(axis=0) / np.maximum(planes[0], 1e-30)
    around, cover = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (values, seen))
    values[seen == 0] = np.nan
    patches = cv2.resize(values, None, fx=1 / patch, fy=1 / patch, interpolation=cv2.INTER_AREA)
    return Drawn(values, patches, values - around / np.maximum(cover, 1e-6), view.viewpoint)


def _scatter(differences: Sequence[np.ndarray]) -> float:
    """The standard deviation of one view, by the median; 0 if no two overlap."""
    stride = 1 + sum(each.size for each in differences) // 200_000 | 1
    sizes = abs(np.concatenate([np.empty(0), *(each.ravel()[::stride] for each in differences)]))
    sizes = sizes[np.isfinite(sizes)]
    return float(np.median(sizes) / 0.6745 / 2**0.5) if sizes.size else 0.0


def _correlation(one: np.ndarray, other: np.ndarray, least: int = LEAST_OVERLAP) -> float:
    both = np.isfinite(one + other)
    one, other = one[both].astype(float), other[both].astype(float)
    power = (one @ one) * (other @ other)
    return float(one @ other / power**0.5) if len(one) >= least and power else np.nan


def _unrelated(pairs: Sequence[tuple[Drawn, Drawn]]) -> bool:
    box = np.full(7, 1 / 7)

    def relief(patches: np.ndarray) -> np.ndarray:
        return patches - cv2.sepFilter2D(patches, -1, box, box)

    found = np.array([_correlation(relief(a.patches), relief(b.patches), 100) for a, b in pairs])
    return bool(np.isfinite(found).any() and np.nanmedian(found) < UNRELATED)
