"""Which tiled arrays a store has, and how each is cut."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tilemosaic.fusion.sums import CELL, Cell
from tilemosaic.geometry.grid import Grid, Lattice, Tiling, Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.store.layer import Layer
from tilemosaic.store.storage import Storage

CELLS = "sums/cells"
SUMS = ("weight", "weighted_sum", "std_error", CELLS)  # in the order of the fields of `Sums`
SMALLEST_OVERVIEW = 256  # the pyramid ends at the first level that is no larger than this


def overview_path(level: int) -> str:
    """Level 0 is the mosaic itself."""
    return f"overviews/{level}/mosaic" if level else "mosaic"


@dataclass(frozen=True)
class Layout:
    grid: Grid
    bands: int
    crs: str | None = None

    @property
    def levels(self) -> int:
        """How many overviews there are; each has half the pixels a side of the one before."""
        return max(((max(self.grid.window.shape) - 1) // SMALLEST_OVERVIEW).bit_length(), 1)

    def layers(self, storage: Storage) -> dict[str, Layer]:
        """Every tiled array by its path. Windows of an overview count from its own corner."""
        grid, to_map = self.grid, self.grid.lattice.to_map
        cells = Tiling(grid.window.coarser(CELL), grid.tile // CELL)
        layers = [
            Layer(storage, "mosaic", grid, self.bands, np.nan, to_map),
            Layer(storage, "std_error", grid, self.bands, np.nan, to_map),
            Layer(storage, "weight", grid, 1, 0, to_map),
            Layer(storage, "weighted_sum", grid, self.bands, 0, to_map),
            Layer(storage, CELLS, cells, len(Cell), 0, to_map @ _enlarging(CELL)),
        ]
        from_corner = to_map @ similarity(grid.window.left, grid.window.top)
        for level in range(1, self.levels + 1):
            tiling = Tiling(Window(0, 0, *grid.window.shape).coarser(2**level), grid.tile)
            matrix = from_corner @ _enlarging(2**level)
            layers.append(Layer(storage, overview_path(level), tiling, self.bands, np.nan, matrix))
        return {layer.path: layer for layer in layers}

    def shares_tiles_with(self, other: "Layout") -> bool:
        """Whether a tile of one is a tile of the other, wherever their corners lie."""

        def cut(layout: Layout) -> tuple[object, ...]:
            grid = layout.grid
            corner = grid.window.top % grid.tile, grid.window.left % grid.tile
            return grid.lattice, grid.tile, corner, layout.bands

        return cut(self) == cut(other)

    def to_json(self) -> dict[str, Any]:
        lattice = self.grid.lattice
        return {
            "pixel": lattice.pixel,
            "metric": lattice.metric,
            "window": list(self.grid.window),
            "tile": self.grid.tile,
            "bands": self.bands,
            "crs": self.crs,
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        lattice = Lattice(fields["pixel"], fields["metric"])
        grid = Grid(Window(*fields["window"]), fields["tile"], lattice)
        return cls(grid, fields["bands"], fields["crs"])


def _enlarging(factor: int) -> np.ndarray:
    """From pixels that are `factor` times as large, to the small ones."""
    return similarity((factor - 1) / 2, (factor - 1) / 2, zoom=factor)
