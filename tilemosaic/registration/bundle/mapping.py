"""From solved cameras to poses on the map, over one surface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from tilemosaic.geometry.matrices import project, similarity, zoom_of
from tilemosaic.geometry.poses import SPATIAL, Poses, Reason
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.bundle import footprints, heights
from tilemosaic.registration.bundle.adjustment import Bundle
from tilemosaic.registration.bundle.cameras import Cameras, Similarity
from tilemosaic.registration.bundle.footprints import CORNERS, MIDDLE, flat_forms, nodes_in
from tilemosaic.registration.bundle.priors import fit_similarity
from tilemosaic.registration.graph.fits import as_complex, lengths
from tilemosaic.registration.graph.packing import box_around, boxes_on_map, laid_apart

PICTURE_AXES = np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)])  # starboard, ahead and up, as columns
LEAST_RELIEF = 0.002  # of the cameras' height: a surface with less is taken to be flat
RUNAWAY = 25.0  # times the area of the solved frames, or so many times less
LEAST_POINTS = 150  # that make a surface


@dataclass(frozen=True, eq=False)
class Piece:
    """Frames that were solved together, in a right-handed space."""

    frames: np.ndarray
    cameras: Cameras  # one for each of them
    points: np.ndarray  # (n, 4) as `sound_points` gives them
    links: np.ndarray  # (n, 2) frames that share points
    gaps: np.ndarray  # (n,) by how much each link's points typically miss, on the ground
    placed: bool  # whether the space is the map's already, but for its mirror

    @classmethod
    def of(
        cls, frames: np.ndarray, cameras: Cameras, keys: np.ndarray, bundle: Bundle, *, placed: bool
    ) -> Self:
        """`keys` are the frames of the bundle's own cameras."""
        ties = bundle.ties.take(bundle.ties.measured)
        hosts, targets = ties.pairs.T
        misses = lengths(bundle.cameras.take(targets).pixels(bundle.points[hosts]) - ties.seen)
        focal_length = bundle.cameras.lenses[bundle.cameras.lens_of[targets], :1]
        gaps = ties.medians(misses / focal_length / bundle.inverse_depth[hosts])
        return cls(frames, cameras, heights.sound_points(bundle), keys[ties.pairs], gaps, placed)

    def moved(self, by: Similarity) -> Self:
        points = np.column_stack([by(self.points[:, :3]), by.zoom * self.points[:, 3]])
        return replace(
            self, cameras=self.cameras.moved(by), points=points, gaps=by.zoom * self.gaps
        )

    def level_under(self, nodes: np.ndarray) -> np.ndarray:
        """The height (frames, 1) of the ground in the middle of each frame."""
        if len(self.points) < heights.NEIGHBOURS:
            return np.zeros((len(self.frames), 1))
        middle = footprints.on_ground(
            self.cameras, nodes[:, [MIDDLE]], np.median(self.points[:, 2])
        )
        near = KDTree(self.points[:, :2]).query(middle[:, 0], heights.NEIGHBOURS)[1]
        return np.median(self.points[near, 2], axis=1, keepdims=True)

    def rough_forms(self, nodes: np.ndarray) -> np.ndarray:
        """The flat forms, if the ground under each frame were level."""
        return flat_forms(nodes, footprints.on_ground(self.cameras, nodes, self.level_under(nodes)))


def mirror_of(poses: Poses) -> np.ndarray:
    """Between the map and a right-handed space."""
    return np.diag([1.0, 1.0 if poses.metric else -1.0, 1.0])


def cameras_of(
    poses: Poses, frames: np.ndarray, lens_of: np.ndarray, lenses: np.ndarray
) -> Cameras:
    mirror = mirror_of(poses)
    rotation = mirror @ poses.rotation[frames] @ PICTURE_AXES.T
    return Cameras(poses.position[frames] @ mirror, rotation, lens_of, lenses)


def mapped(
    pieces: list[Piece],
    flat: Poses,
    sensors: Sequence[Sensor],
    sensor_of: np.ndarray,
    first: int,
    *,
    relief: bool,
) -> Poses:
    """The flat poses, with those of the pieces' frames replaced. `relief` keeps any surface."""
    boxes = np.array([box_around(sensor.outline) for sensor in sensors])[sensor_of]
    pieces, poses = _laid_out(pieces, flat, boxes, first, sensors[0].metres_per_unit)
    members, mirror = np.concatenate([piece.frames for piece in pieces]), mirror_of(flat)
    extents = boxes_on_map(poses.transform[members], boxes[members])
    surface = _surface(pieces, extents, flat, first, relief)
    rows = {name: getattr(poses, name).copy() for name in ("transform", *SPATIAL)}
    for piece in pieces:
        frames, nodes = piece.frames, nodes_in(boxes[piece.frames])
        cameras = piece.cameras.moved(Similarity(1.0, mirror, np.zeros(3)))
        ground = footprints.on_surface(cameras, nodes, surface, piece.level_under(nodes))
        rows["transform"][frames] = forms = flat_forms(nodes, ground)
        rows["overhang"][frames] = footprints.overhang(project(forms, nodes[:, CORNERS]), ground)
        rows["intrinsics"][frames] = cameras.lenses[cameras.lens_of]
        rows["position"][frames] = cameras.position
        rows["rotation"][frames] = cameras.rotation @ PICTURE_AXES
        surface = surface and heights.seen_by(surface, project(forms, nodes[:, CORNERS]))
    others = ~np.isin(flat.links, members).all(axis=1)
    links = np.sort(np.vstack([*(piece.links for piece in pieces), flat.links[others]]), axis=1)
    gaps = np.concatenate([*(piece.gaps for piece in pieces), flat.link_residual[others]])
    links, once = np.unique(links, axis=0, return_index=True)
    notes = (*flat.notes, _note(max(pieces, key=lambda piece: len(piece.frames))))
    return replace(
        poses, surface=surface, links=links, link_residual=gaps[once], notes=notes, **rows
    )


def _laid_out(
    pieces: list[Piece], flat: Poses, boxes: np.ndarray, first: int, pixel: float | None
) -> tuple[list[Piece], Poses]:
    """The pieces in the map's place, and rough poses. Those that nothing places are laid apart."""
    settled = flat.georeferenced | (flat.placed & np.isin(flat.segment, flat.segment[:first]))
    transform, label, placed = flat.transform.copy(), flat.segment.copy(), []
    for index, piece in enumerate(pieces):
        nodes, frames = nodes_in(boxes[piece.frames]), piece.frames
        if not piece.placed:
            forms = piece.rough_forms(nodes), mirror_of(flat) @ flat.transform[frames]
            if settled[frames].any():
                piece = piece.moved(_on_all(nodes, *forms))
            else:
                piece = piece.moved(_on_first(nodes, *forms, pixel if flat.metric else 1.0))
                label[frames] = len(flat) + index
        transform[frames] = mirror_of(flat) @ piece.rough_forms(nodes)
        placed.append(piece)
    # What is left of a segment whose flat poses ran away must not keep their size.
    solved = np.isin(np.arange(len(flat)), np.concatenate([piece.frames for piece in pieces]))
    areas = np.ptp(boxes_on_map(transform, boxes).reshape(-1, 2, 2), axis=1).prod(axis=1)
    wild = abs(np.log(areas / np.median(areas[solved]))) > np.log(RUNAWAY)
    wild &= ~solved & ~settled & np.isin(flat.segment, flat.segment[solved])
    flat = replace(flat, transform=transform).without(wild, Reason.NO_MATCH)
    transform, segment, loose = flat.transform, flat.segment.copy(), flat.placed & ~settled
    _, which, sizes = np.unique(label[loose], return_inverse=True, return_counts=True)
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    segment[loose] = flat.segment[settled].max(initial=-1) + 1 + rank[which]
    matched = np.where(loose, flat.piece[settled].max(initial=-1) + 1 + segment, flat.piece)
    matched = np.unique(np.append(matched, -1), return_inverse=True)[1][:-1] - 1
    taken = boxes_on_map(transform[settled], boxes[settled])
    apart = laid_apart(transform, boxes, np.where(loose, segment, -1), taken)
    shifts = (apart - transform)[:, :, 2] @ mirror_of(flat)
    pieces = [each.moved(Similarity(1.0, np.eye(3), shifts[each.frames[0]])) for each in placed]
    return pieces, replace(flat, transform=apart, segment=segment, piece=matched)


def _on_all(nodes: np.ndarray, own: np.ndarray, flat: np.ndarray) -> Similarity:
    """What lays a piece's flat forms on those that navigation has placed."""
    source, target = (as_complex(project(forms, nodes[:, CORNERS])) for forms in (own, flat))
    factor, shift, _ = fit_similarity(source.ravel(), target.ravel(), 0.01 * target[0].std())
    return Similarity.level(factor, shift)


def _on_first(
    nodes: np.ndarray, own: np.ndarray, flat: np.ndarray, pixel: float | None
) -> Similarity:
    """What sets a piece's first frame upright in its place, with a typical `pixel` of that size."""
    middles = similarity(*nodes[:, MIDDLE].T)
    zoom = (pixel or np.median(zoom_of(flat @ middles))) / np.median(zoom_of(own @ middles))
    source, target = (as_complex(project(forms[0], nodes[0])) for forms in (own, flat))
    turn = np.vdot(source - source[MIDDLE], as_complex(nodes[0] - nodes[0, MIDDLE]).conj())
    factor = zoom * turn / abs(turn)
    return Similarity.level(factor, target[MIDDLE] - factor * source[MIDDLE])


def _surface(
    pieces: list[Piece], boxes: np.ndarray, flat: Poses, first: int, relief: bool
) -> Surface | None:
    points, earlier = np.vstack([piece.points for piece in pieces]), flat.surface
    points[:, :3] = points[:, :3] @ mirror_of(flat)
    if len(points) < LEAST_POINTS or (first and earlier is None):
        return earlier
    spacing = earlier.spacing if earlier else heights.spacing_of(points)
    surface = heights.fit_surface(points, heights.knots_around(boxes, spacing), spacing, earlier)
    above = np.median(np.concatenate([piece.cameras.position[:, 2] for piece in pieces]))
    shown = np.nanquantile(abs(surface.at(points[:, :2])), 0.9) > LEAST_RELIEF * above
    return surface if relief or first or shown else None


def _note(piece: Piece) -> str:
    focal_length, _, _, k1, _ = piece.cameras.lenses[piece.cameras.lens_of[0]]
    return (
        "The pictures show perspective or relief, so the camera was solved in three dimensions: "
        f"focal length {focal_length:.0f} pixels, radial distortion {k1:.3f}."
    )
