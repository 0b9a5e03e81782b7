"""A sonar in three dimensions: its poses and the heights, adjusted from coarse to fine.

Relief makes opposite passes disagree, and bends a flat track. So each pass is adjusted by itself
first; loops are closed between the orthorectified submaps; and then all passes are adjusted as one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tilemosaic.geometry.matrices import zoom_of
from tilemosaic.geometry.motion import velocities
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.surface import Surface
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.stages.register.tracked.keyframing import (
    Album,
    Block,
    Shapes,
    compared,
    orthorectified,
)
from tilemosaic.pipeline.stages.register.tracked.tracking import Tracked
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.direct.loops import tracked_link
from tilemosaic.registration.direct.pyramid import pixel_sizes
from tilemosaic.registration.links import Nodes
from tilemosaic.registration.navigation.fixes import Fixes
from tilemosaic.registration.surface import pairs as pairing
from tilemosaic.registration.surface.adjustment import adjusted
from tilemosaic.registration.surface.heights import regridded
from tilemosaic.registration.surface.occlusions import FINER, with_crests
from tilemosaic.registration.surface.orthoviews import CELL
from tilemosaic.registration.surface.priors import Priors
from tilemosaic.registration.surface.tracks import Logged, Tracks, upright


class Round(NamedTuple):
    level: int
    far_off: float = 2.0  # as in `Equations.of`
    most: int = 1  # times that it is made
    longest: float = np.inf  # the most keyframes between the two of a pair


# Near pairs come first, because they still agree within a pixel or two at a wrong altitude.
WITHIN_PASSES = Round(2, longest=2), Round(1, longest=4), Round(1, longest=8), Round(1)
ALL_PASSES = Round(2), Round(1, most=6), Round(0, most=4), Round(0, 1.0)
FINEST = 0.7  # of the tracker's pixel; on bare ground, the speckle that this keeps halves the error
SETTLED = 1.01  # a round is made again while it raises the correlation by more than this factor
LEAST_GAIN = 0.005  # on a flat floor it is 0 or less, and over gentle swells 0.02 to 0.04
TRIAL, TRIALS_APART = 32, 3  # the gain is measured on every third stretch of so many keyframes
NOTE = "The surface is not flat, or the sonar not level: poses and heights were found together."
FEWEST_PAIRS = 40  # with fewer, a gain may be chance


@dataclass(frozen=True, eq=False)
class Relief:
    """The adjustment between its two halves."""

    work: Work
    tracks: Tracks
    block: Block
    priors: Priors
    logged: Logged
    shapes: Shapes

    @classmethod
    def within_passes(
        cls,
        work: Work,
        frames: Frames,
        nodes: Nodes,
        flat: Poses,
        known: Poses,
        fixes: Fixes | None,
        *,
        is_flat: bool,
    ) -> tuple[Self, float]:
        """With the share of the keyframes' disagreement that the third dimension explains.

        `flat` are the tracker's poses. The first frames are anchors, whose poses are `known`.
        """
        sensors = [frames.sensor(each) for each in range(len(frames))]
        tracks = Tracks.of(sensors, nodes.of_frame, flat, len(known))
        sensor = sensors[tracks.frames[-1]]
        pixel = max(FINEST * pixel_sizes(sensor)[-1], min(sensor.spacing))
        own = frames.take(tracks.frames)
        album, shapes = Album.of(
            work,
            own,
            tracks.keyframe,
            tracks.in_keyframes,
            velocities(tracks.sonar, own.table["time"], tracks.run),
            pixel,
        )
        level, logged = tracks.level(shapes.hulls, known), _logged(frames, fixes)
        start = tracks.raised(level, logged)
        priors = replace(tracks.priors(start, logged, known), flat=is_flat)
        ground = priors.ground or Surface.of(1, np.empty((0, 2)), np.empty(0), np.empty(0, bool))
        relief = cls(work, tracks, Block(album, level, ground), priors, logged, shapes)
        pairs = relief._unheld(pairing.along_track(level, priors.run))
        if not len(pairs):
            return relief, 0.0
        trial = pairs[pairs[:, 1] // TRIAL % TRIALS_APART == 0]
        before = relief._unexplained(trial)
        relief = replace(relief, block=replace(relief.block, trajectory=start))
        for each in WITHIN_PASSES:
            relief, _ = relief._step(each, pairs, relief.block.trajectory.pose)
        return relief, (1 - relief._unexplained(trial) / before) * (len(pairs) >= FEWEST_PAIRS)

    def redrawn(self, tracked: Tracked) -> Tracked:
        """The submaps on the surface, with the flat poses that fit their frames best."""
        tracks, node = self.tracks, tracked.nodes.of_frame[self.tracks.frames]
        flat = self._flat_poses()
        planes = flat[np.unique(node, return_index=True)[1]]
        to_planes, local = np.linalg.inv(planes), tracked.nodes.local.copy()
        local[tracks.frames] = to_planes[node] @ flat
        submap = node[tracks.middle]
        stored, outlines = orthorectified(self.work, self.block, submap, self.priors.run, to_planes)
        pixel = 2 * self.block.album.pixel
        chain = {
            (a, b): tracked_link(outlines[b], to_planes[a] @ planes[b], pixel)
            for a, b in tracked.chain
        }
        boxes = np.hstack([outlines.min(axis=1), outlines.max(axis=1)])
        nodes = Nodes(tracked.nodes.of_frame, local, boxes)
        return replace(tracked, nodes=nodes, stored=stored, outlines=outlines, chain=chain)

    def across_passes(self, placed: Poses) -> Poses:
        """The final poses, from the flat ones that the pose graph gave the `redrawn` submaps."""
        tracks, block = self.tracks, self.block
        now = upright(placed.metric) @ placed.transform[tracks.frames[tracks.middle]]
        moves = now @ np.linalg.inv(self._flat_poses()[tracks.middle])
        moves[self.priors.held] = np.eye(3)
        rows = np.flatnonzero(np.isfinite(moves[:, 0, 0]))
        trajectory = block.trajectory.take(rows).moved(moves[rows])
        spacing = block.surface.spacing * float(np.median(zoom_of(moves[rows])))
        surface = regridded(
            block.surface, trajectory.outlines, spacing, trajectory.floor, moves[rows]
        )
        block = Block(block.album.take(rows), trajectory, surface)
        priors = self.priors.take(rows, zoom_of(moves[rows]))
        relief = replace(self, tracks=tracks.take(rows), block=block, priors=priors)
        both = (
            pairing.along_track(trajectory, priors.run),
            pairing.across_passes(trajectory, priors.run),
        )
        pairs = relief._unheld(np.concatenate(both))
        for each in ALL_PASSES if len(pairs) else ():
            relief = relief._settled(each, pairs, trajectory.pose)
        block = relief._on_grid(0).block
        cast = np.isin(self.shapes.casters, rows[~priors.held])
        casters = np.searchsorted(rows, self.shapes.casters[cast])
        surface = with_crests(
            block.surface, block.trajectory.take(casters), self.shapes.shadows[cast]
        )
        surface = surface.under(priors.ground) if priors.ground else surface
        poses = relief.tracks.poses(placed, block.trajectory, surface, self.logged)
        if priors.flat:
            return replace(poses, surface=None)
        return replace(poses, notes=(*poses.notes, NOTE))

    def _flat_poses(self) -> np.ndarray:
        return self.tracks.flat_poses(self.block.trajectory, self.block.surface)

    def _unheld(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[~self.priors.held[pairs].all(axis=1)]

    def _unexplained(self, pairs: np.ndarray) -> float:
        """The share of their detail that the keyframes of a pair do not have in common."""
        if not len(pairs):
            return 1.0
        equations = compared(self.work, self._on_grid(1).block, 1, pairs, self.priors.run, 1.0)
        correlation, weight = equations.overlap.T
        return float(np.average(1 - correlation.clip(0) ** 2, weights=weight + 1e-9))

    def _settled(self, plan: Round, pairs: np.ndarray, start: np.ndarray) -> Self:
        relief, last = self, 0.0
        for _ in range(plan.most):
            relief, overlap = relief._step(plan, pairs, start)
            now = overlap.prod(axis=1).sum() / (overlap[:, 1].sum() + 1e-9)  # the mean correlation
            if not now > SETTLED * last:
                break
            last = now
        return relief

    def _step(self, plan: Round, pairs: np.ndarray, start: np.ndarray) -> tuple[Self, np.ndarray]:
        """One round; and how the pairs overlapped before it."""
        block, near = self._on_grid(plan.level).block, pairs[np.ptp(pairs, axis=1) <= plan.longest]
        equations = compared(self.work, block, plan.level, near, self.priors.run, plan.far_off)
        trajectory, surface = adjusted(
            block.trajectory, block.surface, equations, self.priors, start
        )
        return replace(self, block=Block(block.album, trajectory, surface)), equations.overlap

    def _on_grid(self, level: int) -> Self:
        """With a knot in each cell of a level."""
        album, trajectory, surface = self.block.album, self.block.trajectory, self.block.surface
        finest = CELL * album.pixel * float(np.median(trajectory.zoom))
        spacing = (FINER * self.priors.ground.spacing if self.priors.ground else finest) * 2**level
        if surface.spacing == spacing and len(surface.knots):
            return self
        surface = regridded(surface, trajectory.outlines, spacing, trajectory.floor)
        return replace(self, block=Block(album, trajectory, surface))


def _logged(frames: Frames, fixes: Fixes | None) -> Logged:
    table = frames.table
    attitude = [getattr(fixes, n) if fixes else table[n] for n in ("pitch", "roll", "depth")]
    return Logged(*np.array([*attitude, table["altitude"]], float))
