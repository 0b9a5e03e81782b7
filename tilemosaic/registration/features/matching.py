"""How two frames lie on each other, if they do."""

from dataclasses import dataclass

import cv2
import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.registration.features.description import Features
from tilemosaic.registration.features.patches import (
    Agreement,
    Motion,
    consensus,
    follow,
    plausible,
)
from tilemosaic.registration.graph.fits import lengths

TIES = 24  # points kept of each match
RATIO = 0.9  # of the distances to the best and the next descriptor; lax, as patches judge later
TURN = np.radians(25)  # within which keypoints agree on the rotation
ROUGH = 0.025  # of the picture's size: how far tilt takes keypoints from one similarity
LEAST_KEYPOINTS = 5
REACH = 8  # pixels searched around a guess
STEP = 0.06  # of the picture's size: searched between consecutive frames
LEAST_ERROR = 0.1  # pixels


@dataclass(frozen=True, eq=False)
class Match:
    """A verified relation, in the frames' planes."""

    matrix: np.ndarray  # from the second plane to the first
    ties: np.ndarray  # (2, TIES, 2) in the first plane, then in the second
    error: float  # of a tie, in the first plane
    correlation: float


def match(first: Features, second: Features, guess: np.ndarray | None = None) -> Match | None:
    """Match at any rotation; a `guess` from the second plane to the first is tried first."""
    if guess is not None and np.isfinite(guess).all():
        in_pixels = first.detail.from_plane @ guess @ second.detail.to_plane
        if found := _verified(first, second, in_pixels, REACH, "homography"):
            return found
    rough = _by_descriptors(first, second)
    return None if rough is None else _verified(first, second, rough, REACH, "homography")


def match_consecutive(first: Features, second: Features) -> Match | None:
    """The registration of Kim et al. (2008), for frames that have moved little."""
    still = first.detail.from_plane @ second.detail.to_plane
    reach = max(round(STEP * max(first.detail.image.shape)), REACH)
    return _verified(first, second, still, reach, "affine")


def rough_match(first: Features, second: Features) -> np.ndarray | None:
    """The matrix from the second plane to the first that keypoints suggest. It is not verified."""
    rough = _by_descriptors(first, second)
    return None if rough is None else first.detail.to_plane @ rough @ second.detail.from_plane


def _by_descriptors(first: Features, second: Features) -> np.ndarray | None:
    if min(len(first.keypoints), len(second.keypoints)) < LEAST_KEYPOINTS:
        return None
    mine, theirs = _nearest(first.descriptors, second.descriptors)
    if len(mine) < LEAST_KEYPOINTS:
        return None
    turns = np.exp(1j * (first.keypoints[mine, 2] - second.keypoints[theirs, 2]))
    alike = (np.exp(-1j * np.radians(np.arange(0, 360, 10)))[:, None] * turns).real > np.cos(TURN)
    chosen = alike[alike.sum(axis=1).argmax()]
    here = first.keypoints[mine[chosen], :2].astype(float)
    there = second.keypoints[theirs[chosen], :2].astype(float)
    if len(here) < LEAST_KEYPOINTS:
        return None
    tolerance = ROUGH * max(first.detail.image.shape)
    rows, agree = cv2.estimateAffinePartial2D(there, here, None, cv2.RANSAC, tolerance, 500)
    if rows is None or len(np.unique(here[agree.ravel() > 0], axis=0)) < LEAST_KEYPOINTS:
        return None
    matrix = np.vstack([rows, [0, 0, 1]])
    if not plausible(matrix, there[:1]):
        return None
    near = lengths(project(matrix, there) - here) < 3 * tolerance
    finer = consensus(there[near], here[near], "homography", tolerance / 4)
    return matrix if finer is None else finer


def _nearest(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of the descriptors that are each other's clear best."""
    # Whole numbers this small are exact in float32, so the order of the sums cannot matter.
    mine, theirs = first.astype(np.float32), second.astype(np.float32)
    closeness = mine @ theirs.T
    closeness -= (theirs**2).sum(axis=1) / 2
    rows, best = np.arange(len(mine)), closeness.argmax(axis=1)
    own = (mine**2).sum(axis=1) / 2
    nearest = own - closeness[rows, best]
    closeness[rows, best] = -np.inf
    clear = np.flatnonzero(nearest < RATIO**2 * (own - closeness.max(axis=1)))
    clear = clear[np.argsort(nearest[clear], kind="stable")]
    clear = clear[np.unique(best[clear], return_index=True)[1]]
    return clear, best[clear]


def _verified(
    first: Features, second: Features, guess: np.ndarray, reach: int, motion: Motion
) -> Match | None:
    found = follow(first, second, guess, reach, motion)
    # A guess from one corner of the overlap is poor in the others; each pass carries it further.
    for _ in range(2):
        if found is None or _moved(found, guess) < 2:
            break
        guess = found.matrix
        found = follow(first, second, guess, REACH, motion)
    if found is None or not found.holds:
        return None
    here, there = found.points
    error = max(np.sqrt(np.square(project(found.matrix, there) - here).mean()), LEAST_ERROR)
    ties = np.resize(_spread_out(here), TIES)
    to_first, to_second = first.detail.to_plane, second.detail.to_plane
    return Match(
        to_first @ found.matrix @ second.detail.from_plane,
        np.stack([project(to_first, here[ties]), project(to_second, there[ties])]),
        error * to_first[0, 0] * np.sqrt(TIES / min(len(here), TIES)),
        found.correlation,
    )


def _moved(found: Agreement, guess: np.ndarray) -> float:
    """How unevenly the patches lie from where they were sought, in pixels."""
    shifts = project(found.matrix, found.points[1]) - project(guess, found.points[1])
    return np.inf if not found.holds else lengths(shifts - shifts.mean(axis=0)).max() / 2


def _spread_out(points: np.ndarray) -> list[int]:
    """Up to `TIES` of the points, each as far as can be from those before."""
    apart = lengths(points[:, None] - points)
    chosen, distance = [0], apart[0]
    while len(chosen) < min(TIES, len(points)):
        chosen.append(int(distance.argmax()))
        distance = np.minimum(distance, apart[chosen[-1]])
    return chosen
