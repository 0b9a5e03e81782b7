"""The tasks that fuse a sonar's tracked frames into keyframes, and that draw and compare those."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.surface import Surface
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.stages.register.tracked.tracking import Stored
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.direct.submap import Submap
from tilemosaic.registration.surface.keyframes import LEVELS, Pictures, fused, hull_of
from tilemosaic.registration.surface.occlusions import shadows_in
from tilemosaic.registration.surface.orthoviews import CELL, Orthoviews
from tilemosaic.registration.surface.parallax import Equations
from tilemosaic.registration.surface.trajectory import Trajectory
from tilemosaic.store.receipts import Arrays, fingerprint

FUSED_IN_TASK, COMPARED_IN_TASK = 24, 96  # keyframes
SUBMAPS_IN_TASK = 8


class Shapes(NamedTuple):
    """What the client needs to know of the keyframes' pictures."""

    hulls: np.ndarray
    shadows: np.ndarray  # as `shadows_in` gives them
    casters: np.ndarray  # the keyframe of each shadow


@dataclass(frozen=True, eq=False)
class Album:
    """Where tasks find the keyframes' pictures."""

    stored: list[Stored]
    pixel: float  # of the finest level, in the frames' own units

    @classmethod
    def of(
        cls,
        work: Work,
        frames: Frames,
        keyframe: np.ndarray,
        local: np.ndarray,
        velocity: np.ndarray,
        pixel: float,
    ) -> tuple[Self, Shapes]:
        """`local` leads from each frame to the sonar at its `keyframe`."""
        batches = np.split(
            np.arange(len(frames)),
            np.searchsorted(keyframe, np.arange(0, keyframe[-1] + 1, FUSED_IN_TASK)[1:]),
        )
        digests = frames.digests()
        receipts = work.run(
            "keyframes",
            [fingerprint(digests[b], keyframe[b], local[b], velocity[b], pixel) for b in batches],
            lambda i: partial(
                _fuse,
                frames.take(batches[i]),
                keyframe[batches[i]],
                local[batches[i]],
                velocity[batches[i]],
                pixel,
            ),
        )
        parts = [Shapes(**receipt.load(*Shapes._fields)) for receipt in receipts]
        counts = zip(receipts, (len(part.hulls) for part in parts), strict=True)
        stored = [Stored(receipt, number) for receipt, count in counts for number in range(count)]
        return cls(stored, pixel), Shapes(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, stored=[self.stored[row] for row in rows])

    def pictures(self, level: int) -> Callable[[int], tuple[np.ndarray, tuple[float, float]]]:
        names = Pictures.array_names(level)
        receipts = {each.receipt for each in self.stored}
        held = {each: Pictures.from_arrays(each.load(*names), level) for each in receipts}
        return lambda row: held[self.stored[row].receipt].picture(self.stored[row].number)


@dataclass(frozen=True, eq=False)
class Block:
    """Keyframes over a surface: what is adjusted, and in parts what a task is sent."""

    album: Album
    trajectory: Trajectory
    surface: Surface

    def take(self, rows: np.ndarray) -> Self:
        trajectory = self.trajectory.take(rows)
        corners, margin = trajectory.outlines.reshape(-1, 2), 3 * self.surface.spacing
        surface = self.surface.within(corners.min(axis=0) - margin, corners.max(axis=0) + margin)
        return type(self)(self.album.take(rows), trajectory, surface)

    @property
    def fingerprint(self) -> str:
        pictures = [(each.receipt.fingerprint, each.number) for each in self.album.stored]
        arrays = *vars(self.trajectory).values(), self.surface.knots, self.surface.height
        return fingerprint(pictures, self.surface.spacing, *arrays)

    def views(self, level: int, pixel: float) -> Orthoviews:
        """Of one level of the pictures, on pixels of that side."""
        pictures, own = self.album.pictures(level), self.album.pixel * 2**level
        return Orthoviews(self.trajectory, self.surface, pixel, pictures, own)


def compared(
    work: Work, block: Block, level: int, pairs: np.ndarray, run: np.ndarray, far_off: float
) -> Equations:
    """What the pairs of keyframes say of the unknowns, on the cells of the block's surface."""
    pairs, name = pairs[np.lexsort(pairs.T)], block.fingerprint
    firsts = [batch[0] for batch in cut(run, COMPARED_IN_TASK)]
    chunks = [c for c in np.split(pairs, np.searchsorted(pairs[:, 1], firsts[1:])) if len(c)]

    def task_of(index: int) -> Callable[[], Arrays]:
        rows, own = np.unique(chunks[index], return_inverse=True)
        return partial(_compare, block.take(rows), level, own.reshape(-1, 2), rows, far_off)

    receipts = work.run(
        "heights", [fingerprint(name, level, chunk, far_off) for chunk in chunks], task_of
    )
    return Equations.joined([Equations(**receipt.load()) for receipt in receipts])


def orthorectified(
    work: Work, block: Block, submap: np.ndarray, run: np.ndarray, to_planes: np.ndarray
) -> tuple[list[Stored], np.ndarray]:
    """Each `submap` drawn anew from its keyframes, and their outlines.

    `to_planes` lead from the map to the submaps' own planes.
    """
    members, name = cut(submap, len(submap)), block.fingerprint
    batches = cut(run[[each[0] for each in members]], SUBMAPS_IN_TASK)

    def task_of(index: int) -> Callable[[], Arrays]:
        rows = np.concatenate([members[each] for each in batches[index]])
        return partial(_redraw, block.take(rows), submap[rows], to_planes[batches[index]])

    names = [fingerprint(name, submap, batch, to_planes[batch]) for batch in batches]
    receipts = work.run("heights", names, task_of)
    stored = [
        Stored(r, n) for r, own in zip(receipts, batches, strict=True) for n in range(len(own))
    ]
    return stored, np.concatenate([receipt.load("outlines")["outlines"] for receipt in receipts])


def _fuse(
    frames: Frames, keyframe: np.ndarray, local: np.ndarray, velocity: np.ndarray, pixel: float
) -> Arrays:
    groups = cut(keyframe, len(keyframe))
    submaps = [
        fused([frames[i] for i in group], local[group], velocity[group], pixel) for group in groups
    ]
    middles = [group[len(group) // 2] for group in groups]
    shadows = [shadows_in(frames[each], pixel, velocity[each]) for each in middles]
    arrays = {
        "hulls": np.array([hull_of(frames.sensor(each)) for each in middles]),
        "shadows": np.concatenate(shadows),
        "casters": np.repeat(keyframe[middles], [len(each) for each in shadows]),
    }
    for level in range(LEVELS):
        arrays |= Pictures.of(submaps, level).to_arrays(level)
    return arrays


def _compare(
    block: Block, level: int, pairs: np.ndarray, numbers: np.ndarray, far_off: float
) -> Arrays:
    return vars(
        Equations.of(block.views(level, block.surface.spacing / CELL), pairs, numbers, far_off)
    )


def _redraw(block: Block, submap: np.ndarray, to_planes: np.ndarray) -> Arrays:
    sizes = block.album.pixel * 2.0 ** np.arange(1, LEVELS)  # the finest is mostly speckle
    zoom = float(np.median(block.trajectory.zoom))
    levels = [block.views(level, size * zoom) for level, size in enumerate(sizes, 1)][::-1]
    arrays: dict[str, np.ndarray] = {}
    outlines, corners = [], block.trajectory.outlines
    for number, (rows, to_plane) in enumerate(
        zip(cut(submap, len(submap)), to_planes, strict=True)
    ):
        drawn = Submap.empty(project(to_plane, corners[rows].reshape(-1, 2)), 0, tuple(sizes[::-1]))
        about = corners[rows[0], 0]
        detail = tuple(views.fused(rows, about).as_frame() for views in levels)
        drawn.add(detail, to_plane @ similarity(*about))
        drawn = Submap(tuple(level.cropped() for level in drawn.levels))
        arrays |= drawn.to_arrays(str(number))
        outlines.append(drawn.outline)
    return arrays | {"outlines": np.array(outlines)}
