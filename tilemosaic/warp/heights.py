"""The surface's height under each pixel of a window."""

import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.projection import Projection
from tilemosaic.warp.scanline import NO_HEIGHTS


class Heights:
    """Works out each window's heights once, for all the frames of one surface and one lattice."""

    def __init__(self) -> None:
        self._known: dict[Window, np.ndarray] = {}

    def under(self, window: Window, projection: Projection) -> np.ndarray:
        """As `draw` takes them. `projection` is from the lattice."""
        if projection.surface is None or projection.viewpoint is None:
            return NO_HEIGHTS
        if window not in self._known:
            (across, _, x), (_, down, y), _ = projection.to_map
            columns, rows = (
                np.arange(window.left, window.right),
                np.arange(window.top, window.bottom),
            )
            heights = projection.surface.on_grid(x + across * columns, y + down * rows)
            self._known[window] = np.ascontiguousarray(heights)
        return self._known[window]
