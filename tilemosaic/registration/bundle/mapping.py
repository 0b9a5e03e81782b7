"""From solved cameras to poses on the map, over one surface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from tilemosaic.geometry.matrices import jacobian, project
from tilemosaic.geometry.poses import SPATIAL, Poses
from tilemosaic.geometry.sensor import Sensor
from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.bundle import heights
from tilemosaic.registration.bundle.cameras import Cameras, Similarity
from tilemosaic.registration.bundle.priors import fit_similarity
from tilemosaic.registration.graph.fits import as_complex
from tilemosaic.registration.graph.packing import box_around, boxes_on_map, laid_apart

PICTURE_AXES = np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)])  # starboard, ahead and up, as columns
LEAST_RELIEF = 0.001  # of the cameras' height: a surface with less is taken to be flat
NODES = 9  # along each side of a frame, where its footprint is taken


@dataclass(frozen=True, eq=False)
class Piece:
    """Frames that were solved together. Its space is the map's with y up, once it is `placed`."""

    frames: np.ndarray
    cameras: Cameras  # one for each of them
    points: np.ndarray  # (n, 4) as `sound_points` gives them
    links: np.ndarray  # (n, 2) frames that share points
    placed: bool

    def moved(self, by: Similarity) -> Self:
        points = np.column_stack([by(self.points[:, :3]), by.zoom * self.points[:, 3]])
        return replace(self, cameras=self.cameras.moved(by), points=points)

    def ground(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Roughly what pixels (frames, n, 2) show, and the ground's height (frames, 1) there."""
        level = np.zeros((len(self.frames), 1))
        if len(self.points) >= heights.NEIGHBOURS:
            level += np.median(self.points[:, 2])
            middle = heights.on_ground(self.cameras, pixels, level).mean(axis=1)
            near = KDTree(self.points[:, :2]).query(middle, heights.NEIGHBOURS)[1]
            level = np.median(self.points[near, 2], axis=1, keepdims=True)
        return heights.on_ground(self.cameras, pixels, level), level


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
    along = ((np.arange(NODES) - 0.5) / (NODES - 2)).clip(0, 1)  # the edges, and cells' centres
    steps = np.stack(np.meshgrid(along, along), axis=-1).reshape(-1, 2)

    def nodes(frames: np.ndarray) -> np.ndarray:
        return boxes[frames, None, :2] + steps * (boxes[frames, 2:] - boxes[frames, :2])[:, None]

    pieces = [
        piece if piece.placed else _placed(piece, nodes(piece.frames), flat, sensors[0])
        for piece in pieces
    ]
    mirror, transform = mirror_of(flat), flat.transform.copy()
    for piece in pieces:
        ground = piece.ground(pixels := nodes(piece.frames))[0]
        transform[piece.frames] = mirror @ heights.flat_forms(pixels, ground, pixels[:, CORNERS])[0]
    shift, transform = _apart(transform, boxes, flat, first)
    pieces = [
        piece.moved(Similarity(1.0, np.eye(3), mirror @ shift[piece.frames[0]])) for piece in pieces
    ]
    members = np.concatenate([piece.frames for piece in pieces])
    surface = _surface(
        pieces, boxes_on_map(transform[members], boxes[members]), flat, first, relief
    )
    rows = {name: getattr(flat, name).copy() for name in SPATIAL}
    for piece in pieces:
        frames, cameras, pixels = piece.frames, piece.cameras, nodes(piece.frames)
        ground = heights.on_surface(
            replace(
                cameras, position=cameras.position @ mirror, rotation=mirror @ cameras.rotation
            ),
            *(pixels, surface, piece.ground(pixels)[1]),
        )
        transform[frames], overhang = heights.flat_forms(pixels, ground, pixels[:, CORNERS])
        rows["overhang"][frames], rows["intrinsics"][frames] = (
            overhang,
            cameras.lenses[cameras.lens_of],
        )
        rows["position"][frames] = cameras.position @ mirror
        rows["rotation"][frames] = mirror @ cameras.rotation @ PICTURE_AXES
    if surface:
        surface = heights.seen_by(surface, project(transform[members], nodes(members)[:, CORNERS]))
    links = np.unique(np.sort(np.vstack([flat.links, *(p.links for p in pieces)]), axis=1), axis=0)
    notes = flat.notes + tuple(_note(piece) for piece in pieces[:1])
    return replace(flat, transform=transform, surface=surface, links=links, notes=notes, **rows)


CORNERS = [0, NODES - 1, -1, -NODES]


def _placed(piece: Piece, pixels: np.ndarray, flat: Poses, sensor: Sensor) -> Piece:
    """Where navigation put the piece, or else where its first frame lies."""
    ground, flat_ground = (
        as_complex(piece.ground(pixels)[0]),
        as_complex(project(mirror_of(flat) @ flat.transform[piece.frames], pixels)),
    )
    if flat.georeferenced[piece.frames].any() or not np.isin(
        flat.segment, flat.segment[piece.frames]
    ).sum() < 2 * len(piece.frames):
        factor, shift, _ = fit_similarity(
            ground.ravel(), flat_ground.ravel(), 0.01 * flat_ground[0].std()
        )
        return piece.moved(Similarity.level(factor, shift))
    middle = NODES**2 // 2
    turn = np.vdot(ground[0] - ground[0, middle], flat_ground[0] - flat_ground[0, middle])
    forms = heights.flat_forms(pixels, piece.ground(pixels)[0], pixels[:, CORNERS])[0]
    sizes = np.sqrt(abs(np.linalg.det(jacobian(forms, pixels[:, middle, None]))))
    pixel = 1.0
    if flat.metric:
        forms = flat.transform[piece.frames]
        flat_sizes = np.sqrt(abs(np.linalg.det(jacobian(forms, pixels[:, middle, None]))))
        pixel = sensor.metres_per_unit or float(np.median(flat_sizes))
    factor = turn / abs(turn) * pixel / np.median(sizes)
    return piece.moved(
        Similarity.level(factor, flat_ground[0, middle] - factor * ground[0, middle])
    )


def _apart(
    transform: np.ndarray, boxes: np.ndarray, flat: Poses, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """The shifts (frames, 3) that keep segments of new sizes apart, and the result."""
    settled = flat.georeferenced | np.isin(flat.segment, flat.segment[:first])
    loose = np.where(settled, -1, flat.segment)
    taken = boxes_on_map(transform, boxes)[settled & flat.placed]
    moved = laid_apart(transform, boxes, loose, taken)
    return (moved - transform)[:, :, 2] / transform[:, 2:, 2] * (1, 1, 0), moved


def _surface(
    pieces: list[Piece], boxes: np.ndarray, flat: Poses, first: int, relief: bool
) -> Surface | None:
    points = np.vstack([piece.points for piece in pieces])
    points[:, :3] = points[:, :3] @ mirror_of(flat)
    if len(points) < 10 * heights.NEIGHBOURS and not flat.surface:
        return None
    if first and not flat.surface:
        return None
    spacing = flat.surface.spacing if flat.surface else heights.spacing_of(points)
    surface = heights.fit_surface(
        points, heights.knots_under(boxes, spacing), spacing, flat.surface
    )
    found = surface.at(points[:, :2])
    above = np.median(np.concatenate([piece.cameras.position[:, 2] for piece in pieces]))
    shown = np.nanquantile(abs(found), 0.9) > 2 * LEAST_RELIEF * above
    return surface if relief or first or shown else None


def _note(piece: Piece) -> str:
    focal_length, _, _, k1, _ = piece.cameras.lenses[piece.cameras.lens_of[0]]
    return (
        f"The pictures show perspective or relief, so the camera was solved in three dimensions: "
        f"focal length {focal_length:.0f} pixels, radial distortion {k1:.3f}."
    )
