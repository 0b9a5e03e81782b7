"""The ground that each camera shows, and the flat form that fits it best."""

import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.geometry.surface import Surface
from tilemosaic.registration.bundle.cameras import Cameras
from tilemosaic.registration.graph.fits import fit, lengths

FURTHEST = 3.0  # in heights of its camera: how far out the ground is drawn
CELLS = 7  # along each side of a frame
_ALONG = ((np.arange(CELLS + 2) - 0.5) / CELLS).clip(0, 1)
NODES = np.stack(np.meshgrid(_ALONG, _ALONG), axis=-1).reshape(-1, 2)  # cells' centres, and edges
INNER = ((NODES > 0) & (NODES < 1)).all(axis=1)
CORNERS, MIDDLE = [0, CELLS + 1, -1, -CELLS - 2], len(NODES) // 2


def nodes_in(boxes: np.ndarray) -> np.ndarray:
    """The pixels (frames, nodes, 2) at which the footprints of boxes (frames, 4) are taken."""
    return boxes[:, None, :2] + NODES * (boxes[:, None, 2:] - boxes[:, None, :2])


def on_ground(cameras: Cameras, pixels: np.ndarray, height: np.ndarray) -> np.ndarray:
    """Where the rays of pixels (cameras, n, 2) fall to a height, or get too far out: x and y."""
    rays = cameras.rays(pixels)
    fall = np.maximum(-rays[..., 2], lengths(rays) / FURTHEST)
    reach = (cameras.position[:, 2:] - height) / fall
    return cameras.position[:, None, :2] + rays[..., :2] * reach[..., None]


def on_surface(
    cameras: Cameras, pixels: np.ndarray, surface: Surface | None, height: np.ndarray
) -> np.ndarray:
    """The same on a surface, from a first guess at its `height`."""
    if surface is None:
        return on_ground(cameras, pixels, 0 * height)
    for _ in range(6):  # half steps, which settle on slopes too
        found = surface.at(on_ground(cameras, pixels, height))
        height = height + np.nan_to_num(found - height) / 2
    return on_ground(cameras, pixels, height)


def flat_forms(nodes: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """The homographies that best take each frame's nodes to the ground that they show."""
    source, target = nodes[:, INNER], ground[:, INNER]
    for _ in range(8):  # Huber's loss, so that a tree does not tilt the ground
        transform = fit(source, target, "homography")
        misses = ground[:, INNER] - (fitted := project(transform, source))
        sizes = lengths(misses)[..., None] + 1e-30
        target = fitted + misses * np.minimum(np.median(sizes, axis=1, keepdims=True) / sizes, 1)
    # Towards the horizon the best fit runs off to infinity, so there the corners must do.
    corners, size = ground[:, CORNERS], lengths(np.ptp(ground, axis=1))
    wild = ~(lengths(project(transform, nodes[:, CORNERS]) - corners).max(axis=1) < size / 4)
    transform[wild] = fit(nodes[wild][:, CORNERS], corners[wild], "homography")
    return transform / transform[:, 2:, 2:]


def overhang(corners: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """The share by which each convex polygon (frames, corners, 2) must grow to hold its ground."""
    middle = corners.mean(axis=1, keepdims=True)
    normals = (np.roll(corners, 1, axis=1) - corners)[..., ::-1] * (1, -1)
    normals /= (normals * (corners - middle)).sum(axis=2, keepdims=True)
    return ((ground - middle) @ normals.mT).max(axis=(1, 2)).clip(1, 2) - 1
