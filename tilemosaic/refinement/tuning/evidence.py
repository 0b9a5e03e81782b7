"""All that tuning knows of a survey: a few windows, fused from a bounded number of their frames.

It is plain arrays and values, so saved sums can be refined without their frames.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilemosaic.fusion.accumulation import accumulate
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.consensus import consensus_of
from tilemosaic.fusion.roles import roles_of
from tilemosaic.fusion.sums import CELL, Cell, Sums
from tilemosaic.fusion.views import Role, View, merging
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.sensor import Polar, Sensor
from tilemosaic.refinement.tuning.patches import Patch
from tilemosaic.refinement.tuning.sampling import sampling_of

MOST_VIEWS, LEAST_VIEWS = 32, 4  # that are read for a window
MOST_VALUES = 2**21  # in those views, unless they are the least number


@dataclass(frozen=True)
class Traits:
    """Of the sensor and its frames. All fields are plain JSON values."""

    acoustic: bool = False
    beams: bool = False  # the PSF is that of a sonar's beams and pulse
    eight_bit: bool = False
    non_negative: bool = False  # the values are intensities
    merged: bool = False  # samples are finer than pixels, so fusion averages them first
    parallax: bool = False  # fusion favours the best view
    bell: Sequence[float] = (1.0,)  # these three are as in `Parameters`
    aliasing: float = 1.0
    stillness: float = 0.0
    lasting: bool = False  # frames share their speckle
    grain: float = 1.0  # samples along a resolution cell, which is what `Parameters` count in


@dataclass(frozen=True, eq=False)
class Evidence:
    """A row for each window. Its three subsets are all of its views, and two halves of them."""

    traits: Traits
    corners: np.ndarray  # (windows, 2): top and left
    sums: np.ndarray  # (windows, 3, 1 + bands, side, side): the weight and the weighted sums
    cells: np.ndarray  # (windows, 3, len(Cell), side / CELL, side / CELL)

    @property
    def patches(self) -> list[Patch]:
        """Those that show anything."""
        patches = []
        for corner, planes, cells in zip(self.corners.tolist(), self.sums, self.cells, strict=True):
            whole, *halves = (Sums(p[0], p[1:], c) for p, c in zip(planes, cells, strict=True))
            if whole.weight.any():
                patches.append(Patch(Window(*corner, *whole.weight.shape), whole, *halves))
        return patches


def gather_evidence(
    sample: Sequence[tuple[Window, Sequence[View]]], blend: Blend, sensor: Sensor
) -> Evidence:
    """`sample` pairs well-seen, aligned windows of one size with the views that touch them."""
    read = [(window, _some_of(views, sensor)) for window, views in sample]
    shape = read[0][0].shape if read else (0, 0)
    sums = np.zeros((len(read), 3, 1 + sensor.bands, *shape), np.float32)
    cells = np.zeros((len(read), 3, len(Cell), shape[0] // CELL, shape[1] // CELL), np.float32)
    for row, (window, views) in enumerate(read):
        for subset, found in enumerate(_fused(window, views, blend, sensor.bands)):
            sums[row, subset, 0], sums[row, subset, 1:] = found.weight, found.weighted_sum
            cells[row, subset] = found.cells
    views = [view for _, each in read for view in each]
    traits = Traits(
        sensor.acoustic,
        isinstance(sensor, Polar) or max(blend.grain) > 1,
        any(view.frame.samples.dtype == np.uint8 for view in views),
        not sensor.decibels and not any((view.frame.samples < 0).any() for view in views),
        any(merging(view) != (1, 1) for view in views[:1]),
        bool(blend.best_view) and not sensor.acoustic,
        *sampling_of(read, blend),
        lasting=blend.lasting > 0,
        grain=float(np.sqrt(np.prod(blend.grain))),
    )
    corners = np.array([window[:2] for window, _ in read], np.int64).reshape(-1, 2)
    return Evidence(traits, corners, sums, cells)


def _some_of(views: Sequence[View], sensor: Sensor) -> list[View]:
    affordable = MOST_VALUES // (sensor.shape[0] * sensor.shape[1] * sensor.bands)
    count = min(max(affordable, LEAST_VIEWS), MOST_VIEWS, len(views))
    # The first and the last views often only graze the window.
    return [views[(2 * k + 1) * len(views) // (2 * count)] for k in range(count)]


def _fused(window: Window, views: list[View], blend: Blend, bands: int) -> list[Sums]:
    """The sums of all the views, and of two halves of them."""
    consensus = consensus_of(window, views[::2], blend, bands) if blend.scatter else None
    # Neighbours share their speckle if it lasts, so the halves then take turns in long runs.
    turn = np.arange(len(views)) * (4 if blend.lasting and len(views) > 4 else len(views))
    half = turn // max(len(views), 1) % 2
    subsets = [[view for view, own in zip(views, half, strict=True) if own == k] for k in (0, 1)]
    halves = [accumulate(window, _alone(each, blend), blend, bands, consensus) for each in subsets]
    both = accumulate(
        window, _alone(views, blend) if blend.lasting else [], blend, bands, consensus
    )
    for each in [] if blend.lasting else halves:
        both.merge(each.arrays)
    return [each.finish(blend) for each in (both, *halves)]


def _alone(views: list[View], blend: Blend) -> list[View]:
    """The views as they count if there are no others."""
    if not views:
        return []
    viewpoints = np.array([view.viewpoint for view in views])
    middles = np.array([view.middle for view in views])
    roles = roles_of(viewpoints, middles[:, :2], 1, blend)
    roles["x"], roles["y"], roles["z"] = middles.T
    return [
        view._replace(role=Role(*role)) for view, role in zip(views, roles.tolist(), strict=True)
    ]
