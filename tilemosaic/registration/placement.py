"""The final solve: links and navigation give every node its place on the map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilemosaic.geometry.matrices import Model, project
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.registration.graph.least_squares import NodePoses
from tilemosaic.registration.graph.packing import box_around, boxes_on_map, laid_apart
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import Fixes
from tilemosaic.registration.navigation.gating import ruled_out
from tilemosaic.registration.navigation.georeference import Georeference, georeference
from tilemosaic.registration.navigation.observations import Observations
from tilemosaic.registration.segments import at_one_scale, numbered, y_up_in_metres


@dataclass(frozen=True, eq=False)
class Placement:
    """Nodes on the map. All that navigation places is one segment, whether linked or not."""

    nodes: Nodes
    matrices: np.ndarray  # (nodes, 3, 3) from each node's plane to the map
    segment: np.ndarray  # (nodes,) numbered from the one with most frames
    georeferenced: np.ndarray  # (nodes,)
    frame: np.ndarray  # (nodes,) the middle frame of each, which stands for it in reports
    piece: np.ndarray  # (nodes,) the segment that it would be in without navigation
    alone: np.ndarray  # (frames, 3, 3) poses by navigation of frames in no node; NaN for the rest
    alone_segment: int  # of those frames
    alone_georeferenced: bool
    metric: bool
    crs: str | None
    kept: np.ndarray  # (links,) false for those that were outvoted
    pairs: np.ndarray  # (kept links, 2) their nodes
    residual: np.ndarray  # (kept links,) the root mean square gap at their ties, in map units
    outvoted: np.ndarray  # (other links, 2) their nodes
    notes: tuple[str, ...]
    fixes: Fixes | None = None  # with their offsets taken out, and their errors as measured

    def poses(
        self,
        *,
        local: np.ndarray | None = None,
        quality: np.ndarray | None = None,
        altitude: np.ndarray | None = None,
        damaged: np.ndarray | None = None,
    ) -> Poses:
        """The poses. Each argument has a row for each frame; `local` replaces the nodes' own."""
        node, count = self.nodes.of_frame, len(self.alone)
        local = self.nodes.local if local is None else local
        damaged = np.zeros(count, bool) if damaged is None else damaged
        linked = np.flatnonzero(node >= 0)
        transform = self.alone.copy()
        transform[linked] = self.matrices[node[linked]] @ local[linked]
        transform[damaged] = np.nan
        placed = np.isfinite(transform).all(axis=(1, 2))
        # Where it overlaps frames that fit, one that matches none should hardly count.
        unmatched = np.where(placed & bool(len(linked)), 0.0, np.nan)
        lone = int((placed & (node < 0)).sum())
        note = f"Frames that match no other, and are placed by navigation alone: {lone}."
        return Poses(
            transform / transform[:, 2:, 2:],
            segment=np.where(placed, np.append(self.segment, self.alone_segment)[node], -1),
            quality=np.where(node >= 0, np.nan if quality is None else quality, unmatched),
            altitude=np.full(count, np.nan) if altitude is None else altitude,
            georeferenced=placed & np.append(self.georeferenced, self.alone_georeferenced)[node],
            reason=np.select([placed, damaged], [Reason.PLACED, Reason.DAMAGED], Reason.NO_MATCH),
            piece=np.where(placed, np.append(self.piece, -1)[node], -1),
            metric=self.metric,
            crs=self.crs,
            links=self.frame[self.pairs],
            link_residual=self.residual,
            outvoted=self.frame[self.outvoted],
            notes=self.notes + (note,) * bool(lone),
        )


def place(
    nodes: Nodes,
    links: Links,
    model: Model,
    *,
    sensors: Sequence[Sensor],
    sensor_of_frame: np.ndarray,
    fixes: Fixes | None = None,
    fixed: Poses | None = None,
) -> Placement:
    """Solve the graph, put on the map what navigation can, and lay the other pieces apart.

    `fixed` has a row for each node, not each frame. The nodes that it places keep their matrices
    and segments, and the map keeps its units and CRS, in which `fixes` must be.
    """
    extrinsics, mirror = Extrinsics.of(sensors, sensor_of_frame), not sensors[0].y_up
    old = Poses.of(np.full((len(nodes), 3, 3), np.nan), metric=False) if fixed is None else fixed
    believed = np.ones(len(links), bool)
    if fixes is not None:
        observations = Observations.of(nodes, extrinsics, fixes)
        believed = ~ruled_out(nodes, links, observations, fixes, mirror=mirror)
    solution = solve(nodes, links.take(believed), model, fixed=old.transform)
    refused, believed[believed] = int((~believed).sum()), solution.kept
    component, kept = solution.component, links.take(believed)
    middle = nodes.middle_frames()
    nodes, empty = _without_unlinked(nodes, kept, old.placed)

    def joined_to(some: np.ndarray) -> np.ndarray:
        return np.isin(component, component[some])

    anchored = joined_to(old.placed)
    upright = y_up_in_metres(solution.matrices, nodes, component, extrinsics, mirror, anchored)
    found = Georeference.nothing(upright, len(sensor_of_frame))
    if fixes is not None and (fixed is None or fixed.georeferenced.any()):
        observations = Observations.of(nodes, extrinsics, fixes)
        adrift = joined_to(old.placed & ~old.georeferenced)
        found = georeference(
            NodePoses(upright, nodes.boxes, model),
            kept,
            component,
            old.placed,
            observations=observations.take(~adrift[observations.node]),
            extrinsics=extrinsics,
            fixes=fixes,
            mirror=mirror,
        )
    found.alone[nodes.of_frame >= 0] = np.nan
    lone = np.flatnonzero(np.isfinite(found.alone[:, 0, 0]))
    navigated = bool(found.located.any() or len(lone))
    scaled = bool(np.isfinite(extrinsics.size).all())
    earthbound = navigated and fixes is not None and not fixes.tripod
    metric = navigated or scaled if fixed is None else fixed.metric
    segment, alone_segment = numbered(nodes, component, found.located, len(lone), old)

    settled = found.located | anchored
    matrices = solution.matrices if mirror and not metric else found.matrices
    if metric and not scaled:
        matrices = at_one_scale(matrices, settled, found.alone[lone])
    outlines = np.array([box_around(sensor.outline) for sensor in sensors])[sensor_of_frame[lone]]
    taken = boxes_on_map(matrices, nodes.boxes)[settled], boxes_on_map(found.alone[lone], outlines)
    loose = np.where(settled | empty, -1, segment)
    matrices = laid_apart(matrices, nodes.boxes, loose, np.vstack(taken))
    free = ~anchored & ~empty
    return Placement(
        nodes=nodes,
        matrices=matrices,
        segment=segment,
        georeferenced=(found.located & earthbound) | joined_to(old.georeferenced),
        frame=middle,
        piece=numbered(nodes, component, np.zeros(len(nodes), bool), 0, old)[0],
        alone=found.alone,
        alone_segment=alone_segment,
        alone_georeferenced=earthbound,
        metric=metric,
        crs=fixes.crs if fixes and earthbound and fixed is None else old.crs,
        kept=believed,
        pairs=kept.pairs,
        residual=_residuals(matrices, kept),
        outvoted=links.pairs[~believed],
        notes=_notes(found.fixes or fixes, component[free], found.located[free], refused),
        fixes=found.fixes or fixes,
    )


def _residuals(matrices: np.ndarray, links: Links) -> np.ndarray:
    if not len(links):
        return np.empty(0)
    ends = project(matrices[links.pairs], links.ties)
    return np.sqrt(np.square(ends[:, 0] - ends[:, 1]).sum(axis=-1).mean(axis=-1))


def _without_unlinked(nodes: Nodes, links: Links, held: np.ndarray) -> tuple[Nodes, np.ndarray]:
    """Take out of its node a single frame that has no link left; also gives the emptied nodes."""
    empty = (nodes.frame_counts() == 1) & ~held & (len(nodes.of_frame) > 1)
    empty[links.pairs] = False
    of_frame = np.where(np.append(empty, False)[nodes.of_frame], -1, nodes.of_frame)
    return replace(nodes, of_frame=of_frame), empty


def _notes(
    fixes: Fixes | None, component: np.ndarray, located: np.ndarray, refused: int
) -> tuple[str, ...]:
    if fixes is None or np.isnan(fixes.position).all():
        return fixes.notes if fixes else ()
    pieces, missed = len(np.unique(component[located])), len(np.unique(component[~located]))
    notes = {
        "With no positions given, the rotator is taken to stand on a tripod.": fixes.tripod
        and not missed,
        f"Matches that contradict the positions, and were left out: {refused}.": refused,
        f"{pieces} pieces that share no view are joined only by navigation.": pieces > 1,
        f"Segments that are not georeferenced: {missed}. That takes positions, and either a track "
        "long enough to show the direction or a heading and a scale.": missed and not fixes.tripod,
    }
    return fixes.notes + tuple(note for note, applies in notes.items() if applies)
