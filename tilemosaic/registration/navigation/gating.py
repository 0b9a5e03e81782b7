"""Which links the fixes rule out.

The graph outvotes a wrong link only if right ones contradict it. Tiles, mesh and plating can make
every link wrong, and a false loop may be the only loop. So each link is also held against the log.
"""

import numpy as np

from tilemosaic.geometry.matrices import project
from tilemosaic.registration.graph.fits import as_complex, fit, lengths
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.fixes import POSITION_ERROR, Fixes, unit
from tilemosaic.registration.navigation.keyframes import Keyframes

SIGMAS = 5.0  # of the log's noise, by which a link may miss it
TILT = 0.12  # of a picture's diagonal: how far its centre moves when a camera tilts by 10 degrees
FAR_OFF = 10.0  # metres that a plain receiver may be off when it comes back to a place
FEW_FALSE = 0.2  # if more of the loops than this defy the log, then it is the log that is wrong


def ruled_out(
    nodes: Nodes, links: Links, keyframes: Keyframes, fixes: Fixes, *, mirror: bool
) -> np.ndarray:
    """A mask of the links. `mirror` says that the nodes' planes have y down."""
    out = np.zeros(len(links), bool)
    keyframes = keyframes.take(_steady(fixes)[keyframes.frame])
    if fixes.tripod or not len(keyframes):
        return out
    rows = np.searchsorted(keyframes.node, links.pairs).clip(max=len(keyframes) - 1)
    tested = (keyframes.node[rows] == links.pairs).all(axis=1)
    if not tested.any():
        return out
    links, (first, second) = links.take(tested), rows[tested].T
    matched = _steps(links, keyframes, first, second, mirror) * fixes.swing[keyframes.frame[first]]
    start, end = fixes.position[keyframes.frame[first]], fixes.position[keyframes.frame[second]]
    logged, bow = end - start, fixes.bow[keyframes.frame[first]]
    size = keyframes.extrinsics.size[first]
    scaled = np.isfinite(size)
    size = np.where(scaled, size, np.median(abs(logged)) / max(np.median(abs(matched)), 1e-9))
    diagonal = size * lengths(nodes.boxes[:, 2:] - nodes.boxes[:, :2])[links.pairs].max(axis=1)
    slack = SIGMAS * _noise(fixes) + 2 * abs(fixes.lever)
    miss, in_turn = abs(abs(logged) - size * abs(matched)), np.ptp(links.pairs, axis=1) == 1

    loops = ~in_turn & (miss > diagonal + slack + FAR_OFF)
    loops &= loops.sum() <= max(2, FEW_FALSE * (~in_turn).sum())
    # Single pictures that the log could place by itself need no match that it contradicts.
    single = nodes.frame_counts() == 1
    placeable = single[links.pairs].all(axis=1) & scaled & np.isfinite(bow)
    stills = placeable & in_turn & (miss > TILT * diagonal + slack)
    if stills.sum() > (placeable & in_turn).sum() / 3:
        # The scene repeats, so doubt also those that are right in their length alone.
        stills = placeable & (abs(logged - size * matched * bow) > TILT * diagonal + slack)
    elif stills.any():
        stills = placeable & (miss > TILT * diagonal + slack)
    out[tested] = loops | stills
    return out


def _steps(
    links: Links, keyframes: Keyframes, first: np.ndarray, second: np.ndarray, mirror: bool
) -> np.ndarray:
    """From the first keyframe's sensor to the second's by each link: forward + i port."""
    under, look = keyframes.extrinsics.on_map(keyframes.local)
    there = np.stack([under.real, under.imag], axis=-1)[second, None]
    there = project(fit(links.ties[:, 1], links.ties[:, 0], "similarity"), there)[:, 0]
    steps = (as_complex(there) - under[first]) / unit(look[first])
    return steps.conj() if mirror else steps


def _steady(fixes: Fixes) -> np.ndarray:
    """The frames whose fix does not jump away from either neighbour's."""
    jumps = abs(np.diff(fixes.position)) > 3 * fixes.stride + SIGMAS * POSITION_ERROR
    return ~(np.append(jumps, False) | np.append(False, jumps))


def _noise(fixes: Fixes) -> float:
    """The most that the fixes scatter by: as if every change of velocity were their error."""
    kinks = abs(np.diff(fixes.position, 2))
    known = kinks[np.isfinite(kinks)]
    return max(float(np.median(known)) / 2 if len(known) else 0.0, POSITION_ERROR)
