"""Adding frames into the sums of a window.

The frames of a group are drawn on to a sheet of their own, which is judged against the consensus
and then added with the say that it has earned.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.consensus import Consensus
from tilemosaic.fusion.finishing import Moments, finish
from tilemosaic.fusion.judging import judge
from tilemosaic.fusion.spread import SPREAD_SIDE, add_spread
from tilemosaic.fusion.sums import Sums
from tilemosaic.fusion.views import View, merging, prepare
from tilemosaic.geometry.grid import ALIGNMENT, Window
from tilemosaic.warp.heights import Heights
from tilemosaic.warp.resample import draw_part
from tilemosaic.warp.scanline import NO_HEIGHTS, bounds, span

TINY = np.float32(1e-30)
FULL_SAY = np.empty((0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Accumulator:
    """The running sums of one aligned window. Those of different groups can be added together."""

    window: Window
    moments: Moments
    spread: np.ndarray  # as `add_spread` fills it

    @classmethod
    def empty(cls, window: Window, bands: int) -> Self:
        spread = np.zeros((4, *window.coarser(SPREAD_SIDE).shape))
        return cls(window, Moments.zeros(window.shape, bands), spread)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return self.moments._asdict() | {"spread": self.spread}

    def merge(self, arrays: dict[str, np.ndarray]) -> None:
        """Add the `arrays` of another accumulator of the same window."""
        for name, own in self.arrays.items():
            own += arrays[name]

    def add(self, views: Iterable[View], blend: Blend, consensus: Consensus | None = None) -> None:
        """Sum frames in the order given, so that any tiling gives the same result."""
        # A pixel's say depends on the two patches around it.
        rim = max(2 * blend.patch, ALIGNMENT) if consensus else 0
        sheet = self.window.padded(rim)
        planes = np.zeros((1 + len(self.moments.total), *sheet.shape), np.float32)
        say = np.zeros(sheet.coarser(blend.patch).shape, np.float32) if consensus else FULL_SAY
        heights = Heights()
        for _, group in groupby(views, lambda v: v.role.group if v.role.group >= 0 else object()):
            spans = np.tile([sheet.width, 0], (sheet.height, 1))
            for view in group:
                self._draw(view, blend, sheet, heights, planes, spans)
            if consensus:
                judge(planes, spans, sheet[:2], blend.patch, view.middle, consensus, say)
            variances = np.float32(view.role.variance), np.float32(view.role.covariance)
            _add_group(planes, spans, rim, say, blend.patch, *variances, self.moments)

    def finish(self, blend: Blend, tile: Window | None = None) -> Sums:
        """The sums of the window, or of an aligned part of it, in the input's units."""
        tile = tile or self.window
        moments = Moments(*(plane[..., *tile.within(self.window)].copy() for plane in self.moments))
        part = tile.coarser(SPREAD_SIDE).within(self.window.coarser(SPREAD_SIDE))
        return finish(moments, self.spread[:, *part], blend)

    def _draw(
        self,
        view: View,
        blend: Blend,
        sheet: Window,
        heights: Heights,
        planes: np.ndarray,
        spans: np.ndarray,
    ) -> None:
        samples, corner, warp = prepare(view, blend, sheet)
        under, window = heights.under(sheet, view.projection), self.window
        draw_part(samples, corner, warp, sheet.top, sheet.left, blend.bell, under, planes)
        _widen(spans, warp.corners, sheet.top, sheet.left, sheet.width)
        rows, columns = (max(g / m, 1.0) for g, m in zip(blend.grain, merging(view), strict=True))
        under = NO_HEIGHTS if under is NO_HEIGHTS else heights.under(window, view.projection)
        add_spread(
            samples, corner, warp, (rows, columns), window.top, window.left, under, self.spread
        )


def accumulate(
    window: Window,
    views: Iterable[View],
    blend: Blend,
    bands: int,
    consensus: Consensus | None = None,
) -> Accumulator:
    accumulator = Accumulator.empty(window, bands)
    accumulator.add(views, blend, consensus)
    return accumulator


@compiled_brief
def _widen(spans: np.ndarray, corners: np.ndarray, top: int, left: int, width: int) -> None:
    """Make each row's first and last column take in all that `draw` touches of an outline."""
    _, y_low, _, y_high = bounds(corners)
    for y in range(max(int(y_low) - top, 0), min(int(y_high) - top + 1, len(spans))):
        low, high = span(corners, y + top)
        first = max(int(low) - left, 0) // ALIGNMENT * ALIGNMENT
        last = min((int(high) - left) // ALIGNMENT * ALIGNMENT + ALIGNMENT, width)
        if first < last:
            spans[y, 0], spans[y, 1] = min(spans[y, 0], first), max(spans[y, 1], last)


@compiled
def _add_group(
    planes: np.ndarray,
    spans: np.ndarray,
    rim: int,
    say: np.ndarray,
    patch: int,
    variance: np.float32,
    covariance: np.float32,
    moments: Moments,
) -> None:
    """Add a sheet, which has a rim around the window, and wipe it."""
    rows, columns = moments.weight.shape
    shares = np.ones(planes.shape[2] + 2 * patch, np.float32)
    for y in range(len(spans)):
        first, last = max(spans[y, 0], rim), min(spans[y, 1], rim + columns)
        if rim <= y < rim + rows and first < last:
            if say.size:
                _interpolate(say, patch, y, first, last, shares)
            weights, own = planes[0, y, first:last], shares[first + patch :]
            row, start = y - rim, first - rim
            for band in range(len(planes) - 1):
                total, square = moments.total[band, row, start:], moments.square[band, row, start:]
                values = planes[1 + band, y, first:last]
                for x in range(len(values)):
                    total[x] += own[x] * values[x]
                for x in range(len(values)):
                    square[x] += own[x] * values[x] * (values[x] / max(weights[x], TINY))
            for x in range(len(weights)):
                weights[x] *= own[x]
            _add_scaled(weights, np.float32(1), moments.weight[row, start:])
            _add_scaled(weights, variance, moments.variance[row, start:])
            for x in range(len(weights)):
                weights[x] *= weights[x]
            _add_scaled(weights, covariance, moments.squared_weight[row, start:])
        for plane in range(len(planes)):
            planes[plane, y, spans[y, 0] : max(spans[y, 0], spans[y, 1])] = 0


@compiled
def _add_scaled(values: np.ndarray, factor: np.float32, total: np.ndarray) -> None:
    for x in range(len(values)):
        total[x] += factor * values[x]


@compiled
def _interpolate(
    say: np.ndarray, patch: int, y: int, first: int, last: int, shares: np.ndarray
) -> None:
    """Between the patches' centres, along a row of pixels. `shares` starts one patch early."""
    row, part = divmod(y - patch // 2, patch)
    step, half = np.float32(1 / patch), np.float32(0.5)
    down, above, below = (np.float32(part) + half) * step, say[row], say[row + 1]
    start = first // patch - 1
    east = above[start] + down * (below[start] - above[start])
    for column in range(start + 1, last // patch + 1):
        west, at = east, np.uint64(column)
        east = above[at] + down * (below[at] - above[at])
        slope, x = (east - west) * step, column * patch + patch // 2
        for quad in range(0, patch, 4):
            for i in range(4):  # a fixed count becomes one instruction
                shares[np.uint64(x + quad + i)] = west + slope * (np.float32(quad + i) + half)
