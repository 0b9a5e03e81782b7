"""Which links the fixes rule out.

The graph outvotes a wrong link only if right ones contradict it. Tiles, mesh and plating can make
every link wrong, and a false loop may be the only loop. So each link is also held against the log.
"""

import numpy as np

from tilemosaic.registration.graph.fits import fit, lengths
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.fixes import POSITION_ERROR, Fixes, unit
from tilemosaic.registration.navigation.observations import Observations

SIGMAS = 5.0  # of the log's noise, by which a link may miss it
TILT = 0.12  # of a picture's diagonal: how far its centre moves when a camera tilts by 10 degrees
COMPASS = 0.2  # radians that a heading may be off
FAR_OFF = 10.0  # metres that a plain receiver may be off when it comes back to a place
FEW_FALSE = 0.2  # if more links than this defy the log alike, it is the log that is wrong


def ruled_out(
    nodes: Nodes, links: Links, observations: Observations, fixes: Fixes, *, mirror: bool
) -> np.ndarray:
    """A mask of the links. `mirror` says that the nodes' planes have y down."""
    out = np.zeros(len(links), bool)
    observations = observations.take(_steady(fixes)[observations.frame])
    if fixes.tripod or not len(observations):
        return out
    rows = np.searchsorted(observations.node, links.pairs).clip(max=len(observations) - 1)
    tested = (observations.node[rows] == links.pairs).all(axis=1)
    if not tested.any():
        return out
    links, ends = links.take(tested), rows[tested].T
    matched, turn = _motions(links, observations, fixes, ends, mirror)
    logged, bow = (
        np.diff(fixes.position[observations.frame[ends]], axis=0)[0],
        fixes.bow[observations.frame[ends]],
    )
    size = observations.extrinsics.size[ends[0]]
    scaled = np.isfinite(size)
    size = np.where(scaled, size, np.median(abs(logged)) / max(np.median(abs(matched)), 1e-9))
    diagonal = size * lengths(nodes.boxes[:, 2:] - nodes.boxes[:, :2])[links.pairs].max(axis=1)
    slack = SIGMAS * _noise(fixes) + 2 * abs(fixes.lever)
    miss, in_turn = abs(abs(logged) - size * abs(matched)), np.ptp(links.pairs, axis=1) == 1

    loops = ~in_turn & (miss > diagonal + slack + FAR_OFF)
    loops &= loops.sum() <= max(2, FEW_FALSE * (~in_turn).sum())
    # Single pictures that the log could place by itself need no match that it contradicts.
    placeable = (nodes.frame_counts() == 1)[links.pairs].all(axis=1) & scaled
    placeable &= np.isfinite(bow).all(axis=0)
    stills, allowed = placeable & (miss > TILT * diagonal + slack), TILT * diagonal + slack
    # Directions count too, where the compass turns as the pictures do.
    steered = placeable & (abs(np.angle(bow[1] * bow[0].conj() * turn.conj())) < COMPASS)
    allowed, matched = allowed + COMPASS * abs(logged), size * matched * bow[0]
    mounting = _common_turn(logged[steered], matched[steered], allowed[steered])
    stills |= steered & (abs(logged - matched * mounting) > allowed)
    # If only the links between passes are off, the log's clock is.
    out[tested] = loops | (stills & stills[in_turn].any())
    return out


def _motions(
    links: Links, observations: Observations, fixes: Fixes, ends: np.ndarray, mirror: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The vehicle's step (forward + i port) and its turn between each link's two observations."""
    to_first = fit(links.ties[:, 1], links.ties[:, 0], "similarity")
    poses = observations.local[ends[0]], to_first @ observations.local[ends[1]]
    seen = np.array(
        [observations.extrinsics.take(e).on_map(p) for e, p in zip(ends, poses, strict=True)]
    )
    under, look = (seen.conj() if mirror else seen).swapaxes(0, 1)
    bow = unit(look) / fixes.swing[observations.frame[ends]]
    return (under[1] - under[0]) / bow[0], bow[1] / bow[0]


def _common_turn(logged: np.ndarray, matched: np.ndarray, allowed: np.ndarray) -> complex:
    """The turn, as by a mounting, that nearly all steps have against the log's; or else 1."""
    turn = complex(unit((logged * matched.conj()).sum()))
    return turn if (abs(logged - matched * turn) > allowed).sum() <= FEW_FALSE * len(logged) else 1


def _steady(fixes: Fixes) -> np.ndarray:
    """The frames whose fix does not jump away from either neighbour's."""
    jumps = abs(np.diff(fixes.position)) > 3 * fixes.stride + SIGMAS * POSITION_ERROR
    return ~(np.append(jumps, False) | np.append(False, jumps))


def _noise(fixes: Fixes) -> float:
    """The most that the fixes scatter by: as if every change of velocity were their error."""
    kinks = abs(np.diff(fixes.position, 2))
    known = kinks[np.isfinite(kinks)]
    return max(float(np.median(known)) / 2 if len(known) else 0.0, POSITION_ERROR)
