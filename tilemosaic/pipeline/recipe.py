"""The stages from poses to picture, described once.

A recipe says which frames go into each tile, and how they are lit and weighed. A stored run does
its tasks at once and keeps receipts; the lazy calls hand the same tasks to Dask.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.roles import ROLE, group_size, roles_of, witnesses_among
from tilemosaic.fusion.views import Role
from tilemosaic.geometry.footprints import Footprints
from tilemosaic.geometry.grid import Grid, Lattice, Window
from tilemosaic.geometry.matrices import jacobian
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.photometry.light import Lighting
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.plan import Plan
from tilemosaic.pipeline.scene import Scene, footprints_of, placed_part, places_of
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.agreement import measure_blend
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
    roles: np.ndarray  # a `ROLE` for each frame
    witness: np.ndarray  # whether each frame helps to form the consensus

    @classmethod
    def of(cls, work: Work, plan: Plan, exposures: Exposures, settings: Settings) -> Self:
        first, lattice = exposures.calibrations[0], plan.grid.lattice
        footprints = footprints_of(first.sample.frames, first.sample.poses)
        sample = _sample_windows(footprints.moved(lattice.from_map), lattice)
        count = len(exposures.frames)
        roles, witness = np.array([Role()], ROLE).repeat(count), np.zeros(count, bool)
        draft = cls(plan, exposures, Blend(), sample, roles.copy(), witness.copy())
        blend = measure_blend(work, first, draft.sample_scenes(work), settings)
        viewpoints, middles = places_of(exposures.frames, exposures.poses, lattice)
        for part in exposures.calibrations:  # each by itself, so that a later one changes nothing
            own, size = part.sample.own, group_size(part.sample.depth, blend)
            roles[own] = roles_of(viewpoints[own], middles[own], size, blend)
            roles["group"][own] += part.sample.first
            witness[own] = witnesses_among(middles[own], blend)
        return cls(plan, exposures, blend, sample, roles, witness)

    @cached_property
    def tiles(self) -> dict[Window, np.ndarray]:
        """The frames that have a say in each occupied tile."""
        if not self.blend.margin:
            return self.plan.tiles
        footprints = footprints_of(self.exposures.frames, self.exposures.poses)
        grid = self.plan.grid
        footprints, witnesses = (
            footprints.moved(grid.lattice.from_map),
            np.flatnonzero(self.witness),
        )
        judged = footprints.by_tile(grid, 3 * self.blend.patch)
        heard = footprints.take(witnesses).by_tile(grid, self.blend.margin)
        return {
            tile: np.union1d(judged[tile], witnesses[heard.get(tile, [])])
            for tile in self.plan.tiles
        }

    def scene(self, positions: np.ndarray) -> Callable[[Results], Scene]:
        """Some frames, once the results of their blocks of exposures are given."""
        placed = placed_part(self.exposures.frames, self.exposures.poses, positions)
        rows = {"roles": self.roles[positions], "witness": self.witness[positions]}
        unlit = partial(Scene, *placed, self.plan.grid.lattice, **rows)
        return partial(_lit, unlit, self.exposures.lighting_of(positions))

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


def _lit(
    unlit: Callable[[Lighting], Scene], lighting: Callable[[Results], Lighting], results: Results
) -> Scene:
    return unlit(lighting(results))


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
