"""Adding frames into the sums of some windows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.fusion.spread import PATCH, add_spread
from tilemosaic.fusion.sums import CELL, Cell, Sums, noise_kept
from tilemosaic.fusion.weighing import Blend, weigh
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.projection import Projection
from tilemosaic.photometry.light import Light
from tilemosaic.warp.heights import Heights
from tilemosaic.warp.resample import draw
from tilemosaic.warp.samples import reduce
from tilemosaic.warp.scanline import NO_HEIGHTS, Warp, bounds, warp_of

ASSUMED_FREEDOM = 0.002  # the share of a cell's weight with which `Blend.noise` has a say


class View(NamedTuple):
    """A frame with all that is needed to add it."""

    frame: Frame
    projection: Projection  # from lattice (column, row)
    light: Light

    @property
    def pose(self) -> np.ndarray:
        """The projection's flat form."""
        return self.projection.pose


@dataclass(frozen=True, eq=False)
class Accumulator:
    """The running sums of one aligned window. Those of different frames can be added together."""

    window: Window
    planes: np.ndarray  # as `draw` fills them, about `Blend.level`
    spread: np.ndarray  # as `add_spread` fills it

    @classmethod
    def empty(cls, window: Window, bands: int) -> Self:
        planes = np.zeros((2 + 2 * bands, *window.shape), np.float32)
        return cls(window, planes, np.zeros((4, *window.coarser(PATCH).shape)))

    def add(
        self, samples: np.ndarray, warp: Warp, blend: Blend, heights: np.ndarray = NO_HEIGHTS
    ) -> None:
        top, left = self.window.top, self.window.left
        draw(samples, warp, top, left, blend.bell, heights, self.planes)
        add_spread(samples, warp, top, left, heights, self.spread)

    def merge(self, other: "Accumulator") -> None:
        self.planes[...] += other.planes
        self.spread[...] += other.spread

    def finish(self, blend: Blend) -> Sums:
        """The sums in the input's units. They take over the accumulator's memory."""
        bands = len(self.planes) // 2 - 1
        cells = np.zeros((len(Cell), *self.window.coarser(CELL).shape), np.float32)
        kept = noise_kept(blend.bell)
        _finish(self.planes, np.float32(blend.level), np.float32(kept * blend.noise**2), cells)
        cells[Cell.SQUARED_WEIGHT] *= kept
        cells[Cell.SCATTER] /= kept
        _shorten(self.planes.reshape(len(self.planes), -1))
        spread = self.spread[1:] / np.maximum(self.spread[0], 1e-300)
        spread = spread.repeat(PATCH // CELL, axis=1).repeat(PATCH // CELL, axis=2)
        cells[Cell.SPREAD_XX :] = cells[Cell.WEIGHT] * spread
        return Sums(self.planes[0], self.planes[1 : 1 + bands], cells, self.planes[2 + bands :])


def accumulate(
    windows: Sequence[Window], views: Iterable[View], blend: Blend, bands: int
) -> list[Accumulator]:
    """Sum frames in the order given, so that any tiling gives the same result."""
    accumulators = [Accumulator.empty(window, bands) for window in windows]
    heights = Heights()
    for view in views:
        samples, warp = prepare(view, blend)
        left, top, right, bottom = bounds(warp.corners)
        for accumulator, window in zip(accumulators, windows, strict=True):
            beside = right < window.left or left > window.right
            if not (beside or bottom < window.top or top > window.bottom):
                accumulator.add(samples, warp, blend, heights.under(window, view.projection))
    return accumulators


def prepare(view: View, blend: Blend) -> tuple[np.ndarray, Warp]:
    """A frame's `Weighted.samples`, and the warp to them."""
    merged = merging(view)
    frame = reduce(weigh(view.frame, view.light, blend), view.frame.sensor, *merged)
    return frame.samples, warp_of(view.projection.reduced(*merged))


def merging(view: View) -> tuple[int, int]:
    """The rows and columns of samples that are merged, so that coarse pixels use them all."""
    (a, b, c), (d, e, f), (g, h, i) = view.pose.tolist()
    zoom = abs((a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)) / i**3) ** 0.5
    sensor = view.frame.sensor
    rows, columns = (
        max(min(int(1 / (step * zoom) + 0.3), count // 2), 1)
        for step, count in zip(sensor.spacing, sensor.shape, strict=True)
    )
    return rows, columns


@compiled
def _finish(planes: np.ndarray, level: np.float32, variance: np.float32, cells: np.ndarray) -> None:
    """Pool the scatter over cells; put the level back; turn the squares into standard errors."""
    bands, width = len(planes) // 2 - 1, planes.shape[2]
    zero, tiny = np.float32(0), np.float32(1e-30)
    pooled = np.empty((4, width), np.float32)
    noise = np.empty(width, np.float32)
    for band in range(bands):
        for cell_row in range(cells.shape[1]):
            for plane in range(4):
                for x in range(width):
                    pooled[plane, x] = 0
            for y in range(cell_row * CELL, (cell_row + 1) * CELL):
                weight, weight2 = planes[0, y], planes[1 + bands, y]
                total, square = planes[1 + band, y], planes[2 + bands + band, y]
                _pool(weight, weight2, total, square, pooled)
            for cell in range(cells.shape[2]):
                w = w2 = scatter = freedom = zero
                for x in range(cell * CELL, (cell + 1) * CELL):
                    w, w2 = w + pooled[0, x], w2 + pooled[1, x]
                    scatter, freedom = scatter + pooled[2, x], freedom + pooled[3, x]
                cells[0, cell_row, cell], cells[1, cell_row, cell] = w, w2
                cells[2, cell_row, cell] += scatter / bands
                cells[3, cell_row, cell] = freedom
                assumed = ASSUMED_FREEDOM * w
                for x in range(cell * CELL, (cell + 1) * CELL):
                    noise[x] = (scatter + assumed * variance) / max(freedom + assumed, tiny)
            for y in range(cell_row * CELL, (cell_row + 1) * CELL):
                weight, weight2 = planes[0, y], planes[1 + bands, y]
                total, square = planes[1 + band, y], planes[2 + bands + band, y]
                for x in range(width):
                    total[x] += level * weight[x]
                for x in range(width):
                    error = np.sqrt(noise[x] * weight2[x]) / weight[x]
                    square[x] = error if weight[x] > zero else np.float32(np.nan)


@compiled
def _shorten(planes: np.ndarray) -> None:
    """Round weights and errors to 8 bits, which takes a third off a store; ratios are kept."""
    bands, half, kept = len(planes) // 2 - 1, np.uint32(1 << 15), np.uint32(0xFFFF0000)
    weight, exact = planes[0], planes[0].copy()
    for plane in range(len(planes)):
        bits = planes[plane].view(np.uint32)
        for i in range(len(bits) if plane == 0 or plane > 1 + bands else 0):
            bits[i] = (bits[i] + half) & kept
    for band in range(bands):
        total = planes[1 + band]
        for i in range(len(total)):
            total[i] *= weight[i] / max(exact[i], np.float32(1e-30))


@compiled
def _pool(
    weight: np.ndarray, weight2: np.ndarray, total: np.ndarray, square: np.ndarray, out: np.ndarray
) -> None:
    zero, tiny = np.float32(0), np.float32(1e-30)
    weights, weights2, scatter, freedom = out[0], out[1], out[2], out[3]
    for x in range(len(weight)):
        weights[x] += weight[x]
        weights2[x] += weight2[x]
    for x in range(len(weight)):
        scatter[x] += max(square[x] - total[x] / max(weight[x], tiny) * total[x], zero)
    for x in range(len(weight)):
        freedom[x] += max(weight[x] - weight2[x] / max(weight[x], tiny), zero)
