"""Counting independent looks, and choosing the groups and the witnesses, from geometry alone.

Speckle belongs to the viewpoint. Frames from nearly one viewpoint are nearly one look, so they
share one look's weight, however long the vehicle lingers there.
"""

import math

import numpy as np

from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.views import Role

ROLE = np.dtype([(name, np.int64 if name == "group" else np.float64) for name in Role._fields])

GROUPS_DEEP, LARGEST_GROUP = 20, 8  # groups over a pixel that are aimed at; frames in one
WITNESS_STEP = 1 / 7  # of `Blend.reach`: about ten witnesses of a pass then see each place
LEAST_WITNESSES = 16  # of a sensor that stays where it is
STAY = 2.0  # of `Blend.reach`: the range of `Role.z` over a stay
CORRELATION_REACH = 4  # decorrelation lengths, past which frames count as independent


def group_size(depth: float, blend: Blend) -> int:
    """For `depth` frames over a typical pixel. Groups spare the cost of judging every frame."""
    return 1 if blend.best_view else int(np.clip(depth // GROUPS_DEEP, 1, LARGEST_GROUP))


def roles_of(viewpoints: np.ndarray, middles: np.ndarray, size: int, blend: Blend) -> np.ndarray:
    """A `ROLE` for each of some frames in order, from their sensors' and their middles' places."""
    count = len(middles)
    leaps = np.hypot(*np.diff(middles, axis=0, prepend=middles[:1]).T) > WITNESS_STEP * blend.reach
    within = np.arange(count) - np.maximum.accumulate(np.where(leaps, np.arange(count), 0))
    group = np.cumsum(within % size == 0) - 1
    members = np.bincount(group)

    def means(values: np.ndarray) -> np.ndarray:
        return (np.bincount(group, values) / members)[group]

    repeats, inside = redundancy(viewpoints, middles, blend), np.ones(count)
    for lag in range(1, size if blend.lasting else 0):
        distance = np.linalg.norm(viewpoints[lag:] - viewpoints[:-lag], axis=1)
        inside[lag:] += 2 * _correlation(distance, blend) * (group[lag:] == group[:-lag])
    roles = np.empty(count, ROLE)
    roles["group"], roles["weight"] = group, 1 / repeats if blend.levels else 1
    roles["variance"] = means(inside) / members[group]
    roles["covariance"] = np.maximum(means(repeats) / members[group], roles["variance"])
    stay = np.cumsum(_departures(middles, blend, count)) - 1
    lengths = np.bincount(stay)
    x, y, time = ((np.bincount(stay, each) / lengths)[stay] for each in (*middles.T, range(count)))
    lateness = (np.arange(count) - time) / lengths[stay]
    roles["x"], roles["y"], roles["z"] = means(x), means(y), STAY * blend.reach * means(lateness)
    return roles


def redundancy(viewpoints: np.ndarray, middles: np.ndarray, blend: Blend) -> np.ndarray:
    """For each frame, how many frames one independent look takes: its correlations, added up."""
    if not blend.lasting or not len(middles):
        return np.ones(len(middles))
    from scipy.spatial import KDTree

    # Frames that are all but the same are pooled, so that hovering does not cost their square.
    places = np.hstack([viewpoints, middles])
    steps = np.repeat([blend.decorrelation / 4, blend.reach / 8], [viewpoints.shape[1], 2])
    _, pool, counts = np.unique(places // steps, axis=0, return_inverse=True, return_counts=True)
    pooled = np.stack([np.bincount(pool, axis) / counts for axis in places.T], axis=1)
    sensors, seen = pooled[:, :-2], pooled[:, -2:]
    near = CORRELATION_REACH * blend.decorrelation
    one, other = KDTree(sensors).query_pairs(near, output_type="ndarray").T
    overlap = np.maximum(1 - np.hypot(*(seen[one] - seen[other]).T) / blend.reach, 0)
    shared = overlap * _correlation(np.linalg.norm(sensors[one] - sensors[other], axis=1), blend)
    repeats = 1 + blend.lasting * (counts - 1.0)
    np.add.at(repeats, one, shared * counts[other])
    np.add.at(repeats, other, shared * counts[one])
    return repeats[pool]


def witnesses_among(middles: np.ndarray, blend: Blend) -> np.ndarray:
    """A mask of the frames that form the consensus: spread by place, and not by time."""
    return _departures(middles, blend, max(len(middles) // LEAST_WITNESSES, 1))


def _departures(middles: np.ndarray, blend: Blend, longest: int) -> np.ndarray:
    """A mask of the frames that begin a stay near one place, of at most `longest` frames."""
    chosen = np.zeros(len(middles), bool)
    last, place = 0, (math.inf, math.inf)
    for index, middle in enumerate(middles.tolist()):
        if math.dist(middle, place) > WITNESS_STEP * blend.reach or index - last >= longest:
            chosen[index], last, place = True, index, middle
    return chosen


def _correlation(distance: np.ndarray, blend: Blend) -> np.ndarray:
    return blend.lasting * np.exp(-distance / blend.decorrelation)
