"""Which pairs of frames are worth matching. The cost is near linear in the frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from tilemosaic.registration.features.description import Features

SKETCH = 400  # keypoints of a frame that go into the index
AXES = 32  # principal axes of the descriptors that the index keeps
NEIGHBOURS = 6  # sought for each keypoint
TURNS = 12  # bins of the rotation between two frames


def sketch(features: Features) -> np.ndarray:
    """What retrieval needs of a frame, as uint8 (keypoints, 129): descriptor, then direction."""
    direction = features.keypoints[:SKETCH, 2:] * (256 / (2 * np.pi)) % 256
    return np.hstack([features.descriptors[:SKETCH], direction.astype(np.uint8)])


def look_alike(sketches: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (n, 2) of frames, low then high, and how strongly their keypoints vote for each.

    Every keypoint votes for the frames of its nearest neighbours in one forest of k-d trees, and
    only the votes that agree on a rotation count (Jegou, Douze and Schmid, 2008).
    """
    frame = np.repeat(np.arange(len(sketches)), [len(each) for each in sketches])
    if len(frame) <= NEIGHBOURS + 1:
        return np.empty((0, 2), int), np.empty(0)
    direction = np.concatenate([each[:, -1] for each in sketches])
    found, distance = _neighbours(sketches)
    # The furthest neighbour shows how near unrelated keypoints come.
    weight = 1 - distance[:, :-1] / np.maximum(distance[:, -1:], 1e-9)
    source, rank = np.nonzero(frame[found[:, :-1]] != frame[:, None])
    low, high = np.sort([source, found[source, rank]], axis=0)
    keys, pair = np.unique(frame[low] * len(sketches) + frame[high], return_inverse=True)
    turn = (direction[low] - direction[high]).astype(int) * TURNS // 256
    votes = np.bincount(pair * TURNS + turn, weight[source, rank] ** 2, len(keys) * TURNS)
    votes = votes.reshape(-1, TURNS)
    pairs = np.column_stack(np.divmod(keys, len(sketches)))
    return pairs, (votes + np.roll(votes, 1, axis=1)).max(axis=1, initial=0)


def _neighbours(sketches: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The nearest keypoints of each, itself among them, and their squared distances."""
    sample = np.concatenate(sketches[:: len(sketches) // 50 + 1])[:, :-1].astype(float)
    centred = sample - sample.sum(axis=0) / max(len(sample), 1)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -AXES:].astype(np.float32)
    points = np.concatenate([each[:, :-1] @ axes for each in sketches])
    cv2.setRNGSeed(0)  # the trees are random
    index = cv2.flann.Index(points, {"algorithm": 1, "trees": 2})
    return index.knnSearch(points, NEIGHBOURS + 1, params={"checks": 48})


def nearby(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Pairs, low then high, of each finite point (n, 2) with its nearest; and their distances."""
    from scipy.spatial import KDTree

    known = np.flatnonzero(np.isfinite(points).all(axis=1))
    if len(known) < 2:
        return np.empty((0, 2), int), np.empty(0)
    found = KDTree(points[known]).query(points[known], min(count + 1, len(known)))[1]
    pairs = np.stack(np.broadcast_arrays(known[:, None], known[found]), axis=-1).reshape(-1, 2)
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]], axis=1), axis=0)
    return pairs, np.hypot(*(points[pairs[:, 0]] - points[pairs[:, 1]]).T)


def best_of_each(pairs: np.ndarray, merit: np.ndarray, count: int, owner: np.ndarray) -> np.ndarray:
    """The `count` best pairs of each owner; `owner` has a label for each frame."""
    labels = owner[pairs].ravel()
    order = np.lexsort((-np.repeat(merit, 2), labels))
    rank = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return pairs[np.unique(order[rank < count] // 2)]
