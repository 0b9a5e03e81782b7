"""Choosing the parameters from the data, once for the whole mosaic."""

from collections.abc import Sequence

from tilemosaic.fusion.accumulation import View, accumulate
from tilemosaic.fusion.sums import Cell
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.refinement.refine import Method, Parameters

SAMPLE_SIDE = 128  # of each sample window, in pixels
SAMPLE_WINDOWS = 4


def choose_parameters(
    method: Method,
    sample: Sequence[tuple[Window, Sequence[View]]],
    *,
    blend: Blend,
    sensor: Sensor,
    psf: float | None = None,
) -> Parameters:
    """`sample` pairs well-covered, aligned windows with the views that touch them, in order."""
    if method == "none" or not sample:
        return Parameters(method)
    window, views = sample[0]
    some = (views[i] for i in range(0, len(views), len(views) // 8 + 1))
    cells = accumulate([window], some, blend, sensor.bands)[0].finish(blend).cells.sum(axis=(1, 2))
    size2 = (cells[Cell.SPREAD_XX] + cells[Cell.SPREAD_YY]) / max(2 * cells[Cell.WEIGHT], 1e-30)
    return Parameters(method, float(max((psf or 0.5) * size2**0.5, 0.3)))
