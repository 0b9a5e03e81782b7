"""How two frames lie on each other, if they do."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.registration.features.description import PATCH, Features
from tilemosaic.registration.features.patches import (
    AGREE,
    Agreement,
    Motion,
    consensus,
    follow,
    plausible,
)
from tilemosaic.registration.features.rivals import contenders, winner
from tilemosaic.registration.graph.fits import lengths

TIES = 24  # points kept of each match
RATIO = 0.9  # of the distances to the best and the next descriptor; lax, as patches judge later
TURN = np.radians(25)  # within which keypoints agree on the rotation
ROUGH = 0.025  # of the picture's size: how far tilt takes keypoints from one similarity
LEAST_KEYPOINTS = 5
RELIEF = 20.0  # pixels by which a landmark may stand off the surface that patches found
REACH = 12  # pixels searched around a guess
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
    """Match at any rotation; a `guess` from the second plane to the first is tried first.

    Where the scene repeats, the match must beat its rivals, or the guess must single it out.
    """
    keypoints, found, in_pixels = _paired(first, second), None, None
    if guess is not None and np.isfinite(guess).all():
        in_pixels = first.detail.from_plane @ guess @ second.detail.to_plane
        found = _verified(first, second, in_pixels, REACH, "homography")
    if found is None and (rough := _suggested(first, keypoints)) is not None:
        found = _verified(first, second, rough, REACH, "homography")
    if first.repeats and second.repeats:
        found = _against_rivals(first, second, found, in_pixels)
    if found is None:
        return None
    return _in_planes(first, second, *_on_landmarks(first, second, found, keypoints))


def match_consecutive(first: Features, second: Features) -> Match | None:
    """The registration of Kim et al. (2008), for frames that have moved little."""
    best = None
    for one, other in (first.coarse, second.coarse), (first, second):
        guess = one.detail.from_plane @ (best.matrix if best else np.eye(3)) @ other.detail.to_plane
        reach = REACH // 2 if best else max(round(STEP * max(one.detail.image.shape)), REACH)
        if found := _verified(one, other, guess, reach, "affine"):
            best = _in_planes(one, other, found, found.points.shape[1])
    return best


def rough_match(first: Features, second: Features) -> np.ndarray | None:
    """The matrix from the second plane to the first that keypoints suggest. It is not verified."""
    rough = _suggested(first, _paired(first, second))
    return None if rough is None else first.detail.to_plane @ rough @ second.detail.from_plane


def _paired(first: Features, second: Features) -> np.ndarray:
    """Keypoints (2, n, 3) that look alike in the first and in the second; many pairs are wrong."""
    if min(len(first.keypoints), len(second.keypoints)) < LEAST_KEYPOINTS:
        return np.empty((2, 0, 3))
    mine, theirs = _nearest(first.descriptors, second.descriptors)
    return np.array([first.keypoints[mine], second.keypoints[theirs]], float)


def _suggested(first: Features, keypoints: np.ndarray) -> np.ndarray | None:
    """The motion that most pairs of keypoints agree on."""
    turns = keypoints[0, :, 2] - keypoints[1, :, 2]
    alike = np.cos(turns - np.radians(np.arange(0, 360, 10))[:, None]) > np.cos(TURN)
    here, there = np.ascontiguousarray(keypoints[:, alike[alike.sum(axis=1).argmax()], :2])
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
) -> Agreement | None:
    found = follow(first, second, guess, reach, motion)
    # A guess from one corner of the overlap is poor in the others; each pass carries it further.
    for _ in range(2):
        if found is None or (found.holds and _unevenness(found, guess) < REACH / 2):
            break
        guess = found.matrix
        found = follow(first, second, guess, REACH, motion)
    return found if found and found.holds else None


def _against_rivals(
    first: Features, second: Features, found: Agreement | None, guess: np.ndarray | None
) -> Agreement | None:
    """Keypoints fail on a pattern, so the places are also sought with the guess's turn, or none."""
    start = found.matrix if found else np.eye(3) if guess is None else guess
    fits = [found] if found else []
    middle = np.array([second.detail.image.shape[::-1]]) / 2
    for matrix in contenders(first.detail, second.detail, start, guess):
        known = [project(each.matrix, middle) for each in fits]
        if all(lengths(place - project(matrix, middle)) > REACH // 2 for place in known):
            fit = follow(first, second, matrix, REACH // 2, "homography")
            fits += [fit] if fit and fit.holds else []
    if len(fits) < 2:
        return fits[0] if fits else None
    best = winner(first.detail, second.detail, [each.matrix for each in fits], guess)
    return None if best is None else fits[best]


def _on_landmarks(
    first: Features, second: Features, found: Agreement, keypoints: np.ndarray
) -> tuple[Agreement, int]:
    """The match again, on the distinct things that both frames show; and how many those are.

    On uneven ground no matrix fits everything, and a ghost of a landmark is what the eye notices.
    """
    here, there = keypoints[..., :2]
    near, agree = lengths(project(found.matrix, there) - here) < RELIEF, AGREE["homography"]
    matrix = consensus(there[near], here[near], "homography", agree)
    if matrix is None:
        return found, LEAST_KEYPOINTS
    landmarks = here[lengths(project(matrix, there) - here) < agree].round().astype(int)
    whole = landmarks[first.detail.inside(PATCH)[tuple(landmarks.T[::-1])] > 0]
    corners = whole[_spread_out(whole, TIES + TIES // 2)]
    exact = follow(replace(first, corners=corners), second, matrix, int(agree) + 1, "homography")
    return exact if exact and exact.holds else found, len(landmarks)


def _in_planes(first: Features, second: Features, found: Agreement, evidence: int) -> Match:
    """Its ties stand for `evidence` points, which sets the weight of the link."""
    here, there = found.points
    error = max(np.sqrt(np.square(project(found.matrix, there) - here).mean()), LEAST_ERROR)
    ties = np.resize(_spread_out(here, TIES), TIES)
    to_first, to_second = first.detail.to_plane, second.detail.to_plane
    return Match(
        to_first @ found.matrix @ second.detail.from_plane,
        np.stack([project(to_first, here[ties]), project(to_second, there[ties])]),
        error * to_first[0, 0] * np.sqrt(TIES / max(evidence, 1)),
        found.correlation,
    )


def _unevenness(found: Agreement, guess: np.ndarray) -> float:
    """How unevenly the patches lie from where they were sought, in pixels."""
    shifts = project(found.matrix, found.points[1]) - project(guess, found.points[1])
    return lengths(shifts - shifts.mean(axis=0)).max()


def _spread_out(points: np.ndarray, most: int) -> np.ndarray:
    """The rows of so many of the points, each as far as can be from those before."""
    chosen, distance = np.empty(min(most, len(points)), int), np.full(len(points), np.inf)
    for place in range(len(chosen)):
        chosen[place] = distance.argmax()
        distance = np.minimum(distance, lengths(points - points[chosen[place]]))
    return chosen
