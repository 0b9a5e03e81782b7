"""Laying segments that nothing joins side by side."""

import numpy as np


def shelved(boxes: np.ndarray, taken: np.ndarray, gap: float) -> np.ndarray:
    """Shifts (n, 2) that put boxes (n, 4) in rows beside the box `taken`, all `gap` apart.

    A box is least x, least y, greatest x, greatest y.
    """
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
