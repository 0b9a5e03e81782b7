"""The plan: extent, tiles, disk and memory, known before any pixel is fused."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Grid, Lattice, Window
from tilemosaic.geometry.matrices import similarity, zoom_of
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Polar
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.limits import refuse_the_absurd
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.pipeline.settings import Settings
from tilemosaic.readers.frames import Frames

BLOCK, LARGEST_BLOCK = 1024, 3072  # the side of the square of tiles that one task owns
RESERVED_MEMORY = 400e6  # for the interpreter, the libraries and the readers' caches
FRAME_MEMORY = 1300  # bytes that the client keeps for each frame


@dataclass(frozen=True, eq=False)
class Plan:
    grid: Grid
    bands: int
    tiles: dict[Window, np.ndarray]  # the frames that touch each occupied tile
    block: int  # the side of an accumulation task, in pixels
    frame_samples: int  # of the largest frame

    @classmethod
    def of(
        cls, frames: Frames, poses: Poses, settings: Settings, earlier: "Plan | None" = None
    ) -> Self:
        """With `earlier`, the plan of the first frames, pixels and tiles stay where they are."""
        lattice = earlier.grid.lattice if earlier else _lattice(frames, poses, settings)
        footprints = footprints_of(frames, poses).moved(lattice.from_map)
        boxes = footprints.boxes()
        refuse_the_absurd(frames, footprints, boxes, settings.tile)
        window = Window.around(boxes[poses.placed].reshape(-1, 2))
        grid = earlier.grid.grown(window) if earlier else Grid(window, settings.tile, lattice)
        # A frame is read once for each block that it touches, so large frames get large blocks.
        side = np.clip(np.nanmedian(boxes[:, 2:] - boxes[:, :2]), BLOCK, LARGEST_BLOCK)
        block = earlier.block if earlier else max(round(side / grid.tile), 1) * grid.tile
        samples = max(sensor.shape[0] * sensor.shape[1] for sensor in frames.sensors)
        return cls(grid, frames.sensors[0].bands, footprints.by_tile(grid), block, samples)

    def blocks(self, side: int) -> list[list[Window]]:
        """The occupied tiles, in squares that are fixed to the lattice; the fullest first."""
        side, blocks = max(side // self.grid.tile, 1) * self.grid.tile, defaultdict(list)
        for tile in self.tiles:
            blocks[tile.top // side, tile.left // side].append(tile)
        return sorted(blocks.values(), key=lambda tiles: -sum(len(self.tiles[t]) for t in tiles))

    def frames_in(self, tiles: list[Window]) -> np.ndarray:
        return np.unique(np.concatenate([self.tiles[tile] for tile in tiles]))

    def disk_bytes(self, tiles: int | None = None) -> float:
        """About what so many tiles take, or all; compression gains little on noisy floats."""
        planes = 1.1 + 3.4 * self.bands
        return (len(self.tiles) if tiles is None else tiles) * self.grid.tile**2 * planes * 4 * 0.7

    @property
    def task_bytes(self) -> float:
        """The most memory that one task needs."""
        fusing = self.block**2 * (2 + 2 * self.bands) * 8 + self.frame_samples * self.bands * 28
        refining = (max(BLOCK, self.grid.tile) + 256) ** 2 * (12 + 3 * self.bands) * 4
        return max(fusing, refining)

    def memory_for_tasks(self, frames: int, memory: float) -> float:
        """What is left of `memory` for tasks; refuses if that is too little for one."""
        reserved = RESERVED_MEMORY + FRAME_MEMORY * frames
        if reserved + self.task_bytes > memory:
            raise InputError(
                f"This mosaic needs {size_text(reserved + self.task_bytes)} of memory, and "
                f"--memory allows {size_text(memory)}. Allow more, or choose a smaller --tile."
            )
        return memory - reserved

    def check_disk(self, address: str, free: float, stored_tiles: int) -> None:
        if (needed := self.disk_bytes(len(self.tiles) - stored_tiles)) > free:
            raise InputError(
                f"{address}: the mosaic needs about {size_text(needed)} more, and only "
                f"{size_text(free)} is free. Free some space, or choose a coarser --resolution."
            )

    def __str__(self) -> str:
        window = self.grid.window
        return (
            f"{window.width:,} x {window.height:,} pixels in {len(self.tiles):,} tiles: about "
            f"{size_text(self.disk_bytes())} on disk, and {size_text(self.task_bytes)} of memory "
            "for each worker"
        )


def size_text(size: float) -> str:
    power = int(np.clip(np.log10(max(size, 1) * 1.005) // 3, 1, 5))
    return f"{size / 1000**power:.3g} {' kMGTP'[power]}B"


def parse_size(size: str | float) -> float:
    from dask.utils import parse_bytes

    if not re.fullmatch(r"\d+\.?\d*\s*([kmgt]i?)?b?", str(size).lower()):
        raise InputError(f"--memory {size} is not a size. Write it like 4GB or 512MiB.")
    return parse_bytes(str(size))


def _lattice(frames: Frames, poses: Poses, settings: Settings) -> Lattice:
    if settings.resolution:
        if not poses.metric:
            raise InputError(
                f"{frames.sources[0].name}: --resolution is in metres, but this map is in pixels. "
                "Use --scale; or give --nav, metres_per_pixel in --sensor, or --poses that lead "
                "to metres with y up."
            )
        return Lattice(settings.resolution, True)
    some = evenly_spaced(np.flatnonzero(poses.placed), 1000)
    kinds = frames.table["sensor"][some]
    middles = np.array([sensor.outline.mean(axis=0) for sensor in frames.sensors])[kinds]
    zoom = zoom_of(poses.transform[some] @ similarity(*middles.T))  # a corner may look far away
    rows, columns = np.array([s.spacing for s in frames.sensors])[kinds].T
    pixel = float(np.median(zoom * np.maximum(rows, np.sqrt(rows * columns) / 2)))
    if not poses.metric:  # a map of pixels keeps those of its first frame, unless they are far off
        pixel = 1.0 if 0.7 < pixel < 1.4 else float(f"{pixel:.2g}")
    elif isinstance(frames.sensors[0], Polar) and not settings.scale:
        decade = 10 ** np.floor(np.log10(pixel))
        pixel = decade * max(step for step in (1, 2, 2.5, 5) if step * decade <= pixel * 1.05)
    return Lattice(float(f"{pixel:.2g}") / (settings.scale or 1), poses.metric)
