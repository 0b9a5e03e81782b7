"""Which frames enter the adjustment, which pairs of them are matched, and from what guess."""

from collections.abc import Callable

import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.registration.graph.fits import as_complex, lengths

KEY_STEP = 0.07  # of a frame's diagonal: the motion after which a frame is a keyframe
LEAST_OVERLAP = 0.12
PARTNERS = 8  # targets of one host
CANDIDATES = 40  # nearest keyframes, among which those are chosen
MOST_ZOOM = 3.0  # between a host and its target
ANOTHER_PASS = 12  # keyframes after which a view counts as a fresh look at the same place
LEAP = 5.0  # times the usual motion from frame to frame
LONGEST_BREAK = 3  # frames
BATCH = 4096  # pairs whose guesses are held at one time

# For pairs (n, 2), where the nodes of each host's mesh lie in its target: (n, MESH * MESH, 2).
Guesser = Callable[[np.ndarray], np.ndarray]


def keyframes(
    transform: np.ndarray, segment: np.ndarray, corners: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    """The keyframe of each frame: the last one that had moved well away from the one before.

    A frame that is `wanted` is its own keyframe, and an unplaced one has -1.
    """
    on_map, step = project(transform, corners), KEY_STEP * lengths(np.ptp(corners, axis=1))
    key_of, key, back = np.full(len(segment), -1), -1, np.eye(3)
    for frame in np.flatnonzero(segment >= 0).tolist():
        moved = lengths(project(back, on_map[frame]) - corners[frame]).mean()
        if key < 0 or wanted[frame] or segment[frame] != segment[key] or not moved < step[frame]:
            key, back = frame, np.linalg.inv(transform[frame])
        key_of[frame] = key
    return key_of


def breaks(transform: np.ndarray, segment: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Pairs of frames in a video between which the track was lost, or leaps."""
    placed = np.flatnonzero(segment >= 0)
    pairs = np.column_stack([placed[:-1], placed[1:]])
    own, steps = corners[pairs[:, 0]], np.linalg.solve(*transform[pairs.T])
    moved = lengths(project(steps, own) - own).mean(axis=1) / lengths(np.ptp(own, axis=1))
    if not len(pairs) or (usual := np.median(moved)) > KEY_STEP:
        return pairs[:0]
    lost = np.not_equal(*segment[pairs.T]) | (moved > max(LEAP * usual, 2 * KEY_STEP))
    return pairs[lost & (np.ptp(pairs, axis=1) <= LONGEST_BREAK)]


def known_pairs(segment: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Of keyframes, the pairs whose flat poses agree with each other however much those drift."""
    frames = np.arange(len(segment))
    steps = [np.column_stack([frames, frames + step]) for step in (-1, 1, 3)]
    pairs = np.unique(np.concatenate([*steps, links]), axis=0)
    pairs = pairs[(pairs[:, 0] != pairs[:, 1]) & np.isin(pairs, frames).all(axis=1)]
    return pairs[np.equal(*segment[pairs.T])]


def by_flat_poses(transform: np.ndarray, mesh: np.ndarray) -> Guesser:
    """Guesses from matrices (frames, 3, 3), which need only be right from frame to frame."""

    def guess(pairs: np.ndarray) -> np.ndarray:
        hosts, targets = pairs.T
        return project(np.linalg.solve(transform[targets], transform[hosts]), mesh[hosts])

    return guess


def overlaps(pairs: np.ndarray, guess: Guesser, mesh: np.ndarray) -> np.ndarray:
    """The share of each host that its target shows; 0 if their scales differ too much."""
    shares = [np.empty(0)]
    for batch in np.split(pairs, np.arange(BATCH, len(pairs), BATCH)):
        nodes, own, other = guess(batch), mesh[batch[:, 0]], mesh[batch[:, 1]]
        inside = ((nodes > other[:, :1]) & (nodes < other[:, -1:])).all(axis=2)
        spreads = []
        for points, frame in (nodes, other), (own, own):
            z = np.where(inside, as_complex(points), 0) / lengths(frame[:, -1:] - frame[:, :1])
            mean = z.sum(axis=1, keepdims=True) / inside.sum(axis=1, keepdims=True).clip(1)
            spreads.append((inside * abs(z - mean) ** 2).sum(axis=1))
        alike = np.maximum(*spreads) < MOST_ZOOM**2 * np.minimum(*spreads)
        shares.append(inside.mean(axis=1) * alike)
    return np.concatenate(shares)


def partners(pairs: np.ndarray, overlap: np.ndarray, views: np.ndarray) -> np.ndarray:
    """For each host, a few of its pairs that overlap well and look from different places.

    `views` (frames, 3) are the cameras' positions. The pairs are sorted.
    """
    pairs, overlap = pairs[overlap > LEAST_OVERLAP], overlap[overlap > LEAST_OVERLAP]
    chosen = [np.empty(0, int)]
    for rows in np.split(np.arange(len(pairs)), np.flatnonzero(np.diff(pairs[:, 0])) + 1):
        if not len(rows):
            continue
        members = np.append(pairs[rows, 1], pairs[rows[0], 0])
        places = views[members] / abs(views[members[-1], 2])
        apart = np.linalg.norm(places[:, None] - places, axis=2)
        apart += 0.2 * np.minimum(abs(members[:, None] - members) / ANOTHER_PASS, 1)
        nearest, picks = apart[-1, :-1], []
        for _ in range(min(PARTNERS, len(rows))):
            picks.append(np.argmax(overlap[rows] * nearest))
            nearest = np.minimum(nearest, apart[picks[-1], :-1])
        chosen.append(rows[np.unique(picks)])
    return pairs[np.concatenate(chosen)]


def both_ways(pairs: np.ndarray) -> np.ndarray:
    """Each pair in both directions, sorted, and none of a frame with itself."""
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return np.unique(np.concatenate([pairs, pairs[:, ::-1]]), axis=0)


def among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which of the pairs are also in `others`."""
    return np.isin(pairs @ (1 << 32, 1), others @ (1 << 32, 1))
