"""Laying segments that nothing joins side by side."""

import numpy as np

from tilemosaic.geometry.matrices import project, similarity

GAP = 0.125  # between segments, in diagonals of a node


def laid_apart(
    matrices: np.ndarray, boxes: np.ndarray, segment: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """Shift the nodes' segments, other than -1, clear of the boxes `taken` and of each other.

    A box is least x, least y, greatest x, greatest y.
    """
    loose = segment >= 0
    if not loose.any():
        return matrices
    corners = boxes_on_map(matrices[loose], boxes[loose])
    labels, piece = np.unique(segment[loose], return_inverse=True)
    extents = np.array([box_around(corners[piece == index]) for index in range(len(labels))])
    gap = GAP * np.median(np.hypot(*(corners[:, 2:] - corners[:, :2]).T))
    stay = int(not len(taken))  # with nothing else on the map, the largest stays where it is
    shifts = np.zeros((len(labels), 2))
    shifts[stay:] = _shelved(extents[stay:], extents[0] if stay else box_around(taken), gap)
    matrices = matrices.copy()
    matrices[loose] = similarity(*shifts[piece].T) @ matrices[loose]
    return matrices


def box_around(points: np.ndarray) -> np.ndarray:
    """The box around points (n, 2), or around boxes (n, 4)."""
    return np.concatenate([bound(points.reshape(-1, 2), axis=0) for bound in (np.min, np.max)])


def boxes_on_map(matrices: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The box around the image of each box."""
    corners = project(matrices, boxes.reshape(-1, 4)[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def _shelved(boxes: np.ndarray, taken: np.ndarray, gap: float) -> np.ndarray:
    """Shifts (n, 2) that put boxes (n, 4) in rows beside the box `taken`, all `gap` apart."""
    sizes = boxes[:, 2:] - boxes[:, :2] + gap
    width, height = taken[2:] - taken[:2]
    # Go along the longer side of what is there, so that the whole stays compact.
    along = int(height > width)
    across = 1 - along
    length = max(width, height, np.sqrt(sizes.prod(axis=1).sum()))
    corners, used, shelf, depth = np.empty_like(sizes), 0.0, taken[2 + across] + gap, 0.0
    for index in np.argsort(-sizes[:, across], kind="stable"):
        if used and used + sizes[index, along] > length + gap:
            used, shelf, depth = 0.0, shelf + depth, 0.0
        corners[index, [along, across]] = taken[along] + used, shelf
        used, depth = used + sizes[index, along], max(depth, sizes[index, across])
    return corners - boxes[:, :2]
