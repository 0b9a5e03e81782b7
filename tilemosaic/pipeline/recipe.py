"""The stages from poses to picture, described once.

A recipe says which frames go into each tile, and how they are lit and weighed. A stored run does
its tasks at once and keeps receipts; the lazy calls hand the same tasks to Dask.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.fusion.weighing import Blend
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.geometry.grid import Grid, Lattice, Window
from tilemosaic.geometry.matrices import jacobian
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.photometry.light import Lighting
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.plan import Plan
from tilemosaic.pipeline.scene import Scene, footprints_of, placed_part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.light.exposure import Exposures, Results
from tilemosaic.readers.frames import Frames

LOOK_TOLERANCE = 60  # degrees to either side of --look
SAMPLE_WINDOWS, SAMPLE_SIDE = 4, 192  # in which the global parameters are measured; in pixels


@dataclass(frozen=True, eq=False)
class Recipe:
    """How the sums of every tile are made. The first part alone sets the global parameters."""

    plan: Plan
    exposures: Exposures
    blend: Blend
    sample: dict[Window, np.ndarray]  # a few well-seen windows, with the frames that touch them

    @classmethod
    def of(cls, work: Work, plan: Plan, exposures: Exposures, settings: Settings) -> Self:
        first, lattice = exposures.calibrations[0], plan.grid.lattice
        footprints = footprints_of(first.sample.frames, first.sample.poses)
        sample = _sample_windows(footprints.moved(lattice.from_map), lattice)
        return cls(plan, exposures, first.blend(settings.blend, lattice), sample)

    def scene(self, positions: np.ndarray) -> Callable[[Results], Scene]:
        """Some frames, once the results of their blocks of exposures are given."""
        placed = placed_part(self.exposures.frames, self.exposures.poses, positions)
        lighting = self.exposures.lighting_of(positions)
        return partial(_scene, *placed, self.plan.grid.lattice, lighting)

    def scenes(self, work: Work, groups: Sequence[np.ndarray]) -> list[Scene]:
        """A scene for each group of frames, whose exposures are found now if need be."""
        results = self.exposures.results(work, self.exposures.blocks_of(np.concatenate(groups)))
        return [self.scene(positions)(results) for positions in groups]

    def sample_scenes(self, work: Work) -> list[tuple[Window, Scene]]:
        return list(zip(self.sample, self.scenes(work, list(self.sample.values())), strict=True))


def looking(frames: Frames, poses: Poses, look: float | None, new: int) -> Poses:
    """Keep the frames that look one way. The last `new` frames must not all be lost."""
    if look is None:
        return poses
    ahead = (0, 1 if frames.sensors[0].y_up else -1)
    x, y = (jacobian(poses.transform, np.zeros((1, 2)))[:, 0] @ ahead).T
    bearing = np.degrees(np.arctan2(x, y if poses.metric else -y))
    kept = poses.without(
        abs((bearing - look + 180) % 360 - 180) > LOOK_TOLERANCE, Reason.OTHER_LOOK
    )
    if not kept.placed[-new:].any():
        raise InputError(
            f"--look {look:g}: no frame looks within {LOOK_TOLERANCE} degrees of that. "
            f"The first one looks towards {round(bearing[-new:][poses.placed[-new:]][0]) % 360}."
        )
    return kept


def _scene(
    frames: Frames,
    poses: Poses,
    lattice: Lattice,
    lighting: Callable[[Results], Lighting],
    results: Results,
) -> Scene:
    return Scene(frames, poses, lattice, lighting(results))


def _sample_windows(footprints: Footprints, lattice: Lattice) -> dict[Window, np.ndarray]:
    """Windows under the middle of a few frames. The footprints are on the lattice."""
    boxes, side = footprints.boxes(), SAMPLE_SIDE
    sample: dict[Window, np.ndarray] = {}
    for box in boxes[evenly_spaced(np.flatnonzero(np.isfinite(boxes[:, 0])), SAMPLE_WINDOWS)]:
        corner = Window.around((box[:2] + box[2:] - side) / 2 + 8)
        window = Window(corner.top, corner.left, side, side)
        near = np.flatnonzero(
            (boxes[:, :2] < (window.right, window.bottom)).all(axis=1)
            & (boxes[:, 2:] > (window.left, window.top)).all(axis=1)
        )
        touching = footprints.take(near).by_tile(Grid(window, side, lattice))
        sample |= {tile: near[frames] for tile, frames in touching.items()}
    return sample
