"""The final solve: links and navigation give every node its place on the map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilemosaic.geometry.matrices import Model, project, similarity
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.registration.graph.fixes import Fixes
from tilemosaic.registration.graph.georeference import MIRROR, Georeference, georeference
from tilemosaic.registration.graph.least_squares import Layout
from tilemosaic.registration.graph.packing import shelved
from tilemosaic.registration.graph.sightings import Sightings, Stances
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.links import Links, Nodes

GAP = 0.25  # between segments that are laid apart, in radii of a node


@dataclass(frozen=True, eq=False)
class Placement:
    """Nodes on the map. All that navigation places is one segment, whether linked or not."""

    nodes: Nodes
    matrices: np.ndarray  # (nodes, 3, 3) from each node's plane to the map
    segment: np.ndarray  # (nodes,) numbered from the one with most frames
    georeferenced: np.ndarray  # (nodes,)
    alone: np.ndarray  # (frames, 3, 3) poses by navigation of frames in no node; NaN for the rest
    alone_segment: int
    alone_georeferenced: bool
    metric: bool
    crs: str | None
    kept: np.ndarray  # (links,) false for those that were outvoted
    pairs: np.ndarray  # (kept links, 2) their nodes
    notes: tuple[str, ...]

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
        members = linked[np.argsort(node[linked], kind="stable")]
        ends = (np.searchsorted(node[members], self.pairs, side) for side in ("left", "right"))
        return Poses(
            transform / transform[:, 2:, 2:],
            segment=np.where(placed, np.append(self.segment, self.alone_segment)[node], -1),
            quality=np.where(node >= 0, np.nan if quality is None else quality, np.nan),
            altitude=np.full(count, np.nan) if altitude is None else altitude,
            georeferenced=placed & np.append(self.georeferenced, self.alone_georeferenced)[node],
            reason=np.select([placed, damaged], [Reason.PLACED, Reason.DAMAGED], Reason.NO_MATCH),
            metric=self.metric,
            crs=self.crs,
            links=members[(next(ends) + next(ends) - 1) // 2],  # each node's middle frame
            notes=self.notes,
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
    stances, mirror = Stances.of(sensors, sensor_of_frame), not sensors[0].y_up
    old = fixed or Poses.of(np.full((len(nodes), 3, 3), np.nan), metric=False)
    solution = solve(nodes, links, model, fixed=old.transform)
    component, kept = solution.component, links.take(solution.kept)
    anchored = np.isin(component, component[old.placed])
    upright = _upright(solution.matrices, nodes, component, stances, mirror, anchored)
    found = Georeference(upright, np.zeros_like(anchored), np.full_like(nodes.local, np.nan), ())
    if fixes is not None and (fixed is None or fixed.georeferenced.any()):
        layout = Layout(upright, nodes.boxes, model)
        apart = np.isin(component, component[old.placed & ~old.georeferenced])
        sighted = replace(
            nodes, of_frame=np.where(np.append(apart, True)[nodes.of_frame], -1, nodes.of_frame)
        )
        found = georeference(
            layout,
            kept,
            component,
            old.placed,
            sightings=Sightings.of(sighted, stances, fixes),
            stances=stances,
            fixes=fixes,
            mirror=mirror,
        )
    alone = np.where((nodes.of_frame < 0)[:, None, None], found.alone, np.nan)
    lone = np.flatnonzero(np.isfinite(alone[:, 0, 0]))
    navigated = bool(found.located.any() or len(lone))
    metric = old.metric if fixed else navigated or bool(np.isfinite(stances.size).all())
    segment, alone_segment = _segments(nodes, component, found.located, len(lone), old)
    settled = found.located | anchored
    matrices = found.matrices.copy()
    if mirror and not metric:
        matrices[~settled] = solution.matrices[~settled]
    elif np.isnan(stances.size).any() and (settled.any() or len(lone)):
        zoom = _typical_zoom(np.concatenate([matrices[settled], alone[lone]]))
        matrices[~settled] = similarity(zoom=zoom) @ matrices[~settled]
    outlines = np.array([_box(sensor.outline) for sensor in sensors])[sensor_of_frame[lone]]
    taken = np.concatenate([_boxes(matrices, nodes.boxes)[settled], _boxes(alone[lone], outlines)])
    earthbound = navigated and fixes is not None and not fixes.tripod
    georeferenced = (found.located & earthbound) | np.isin(component, component[old.georeferenced])
    return Placement(
        nodes,
        _laid_apart(matrices, nodes.boxes, np.where(settled, -1, segment), taken),
        segment,
        georeferenced,
        alone,
        alone_segment,
        earthbound,
        metric,
        old.crs if fixed else fixes.crs if fixes and earthbound else None,
        solution.kept,
        kept.pairs,
        found.notes + _notes(fixes, component, found.located, len(lone)),
    )


def _upright(
    matrices: np.ndarray,
    nodes: Nodes,
    component: np.ndarray,
    stances: Stances,
    mirror: bool,
    anchored: np.ndarray,
) -> np.ndarray:
    """The free components with y up, and in metres where the sensor gives a scale."""
    if not mirror:
        return matrices
    frames = np.flatnonzero((nodes.of_frame >= 0) & np.isfinite(stances.size).all())
    node = nodes.of_frame[frames]
    look = stances.take(frames).on_map(matrices[node] @ nodes.local[frames])[1]
    logs = np.bincount(component[node], np.log(stances.size[frames] / abs(look)), len(nodes))
    zoom = np.exp(logs / np.bincount(component[node], minlength=len(nodes)).clip(1))[component]
    return np.where(anchored[:, None, None], matrices, similarity(zoom=zoom) @ MIRROR @ matrices)


def _segments(
    nodes: Nodes, component: np.ndarray, located: np.ndarray, lone: int, old: Poses
) -> tuple[np.ndarray, int]:
    """The segment of each node, and that of the frames placed by navigation alone."""
    navigated = len(nodes)  # a label that no component has
    label = np.where(located, navigated, component)
    frames = np.bincount(label[nodes.of_frame[nodes.of_frame >= 0]], minlength=navigated + 1)
    frames[navigated] += lone
    number = np.full(navigated + 1, -1)
    number[label[old.placed]] = old.segment[old.placed]
    if old.georeferenced.any():
        number[navigated] = old.segment[old.georeferenced].min()
    new = np.unique(np.append(label, [navigated] * bool(lone))).astype(int)
    new = new[number[new] < 0]
    first = old.segment.max(initial=-1) + 1
    number[new[np.argsort(-frames[new], kind="stable")]] = first + np.arange(len(new))
    return np.where(old.placed, old.segment, number[label]), int(number[navigated])


def _laid_apart(
    matrices: np.ndarray, boxes: np.ndarray, segment: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """Shift the segments other than -1 clear of the boxes `taken` and of each other."""
    loose = segment >= 0
    if not loose.any():
        return matrices
    corners = _boxes(matrices[loose], boxes[loose])
    labels, piece = np.unique(segment[loose], return_inverse=True)
    extents = np.array([_box(corners[piece == index]) for index in range(len(labels))])
    gap = GAP * np.median(np.hypot(*(corners[:, 2:] - corners[:, :2]).T)) / 2
    stay = int(not len(taken))  # with nothing else on the map, the largest stays where it is
    shifts = np.zeros((len(labels), 2))
    shifts[stay:] = shelved(extents[stay:], extents[0] if stay else _box(taken), gap)
    matrices = matrices.copy()
    matrices[loose] = similarity(*shifts[piece].T) @ matrices[loose]
    return matrices


def _box(points: np.ndarray) -> np.ndarray:
    """The box around points, or around boxes."""
    return np.concatenate([bound(points.reshape(-1, 2), axis=0) for bound in (np.min, np.max)])


def _boxes(matrices: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The box in the map around each box."""
    corners = project(matrices, boxes.reshape(-1, 4)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def _typical_zoom(matrices: np.ndarray) -> float:
    return float(np.median(np.sqrt(abs(np.linalg.det(matrices / matrices[:, 2:, 2:])))))


def _notes(
    fixes: Fixes | None, component: np.ndarray, located: np.ndarray, lone: int
) -> tuple[str, ...]:
    if fixes is None or np.isnan(fixes.position).all():
        return ()
    source = "the rotator's angles" if fixes.tripod else "navigation"
    pieces, missed = len(np.unique(component[located])), len(np.unique(component[~located]))
    notes = {
        f"{pieces} pieces that share no view are joined only by {source}.": pieces > 1,
        f"Frames that match no other, and are placed by {source} alone: {lone}.": lone,
        f"Segments that are not georeferenced: {missed}. That takes positions, and either a track "
        "long enough to show the direction or a heading and a scale.": missed and not fixes.tripod,
    }
    return tuple(note for note, applies in notes.items() if applies)
