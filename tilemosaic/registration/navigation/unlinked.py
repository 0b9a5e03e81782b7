"""Poses from navigation alone, for the frames that match no other."""

from dataclasses import replace

import numpy as np

from tilemosaic.geometry.matrices import MIRROR, similarity
from tilemosaic.registration.graph.fits import as_complex
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import HEADING_ERROR, POSITION_ERROR, WANDER, Fixes
from tilemosaic.registration.navigation.observations import Observations
from tilemosaic.registration.navigation.prior import inlier_weights


def at_fixes(
    fixes: Fixes, extrinsics: Extrinsics, sizes: np.ndarray, *, mirror: bool
) -> np.ndarray:
    """Poses (frames, 3, 3) just where the fixes say; NaN where they do not suffice.

    `sizes` are the metres in a unit of each plane, and `mirror` says that planes have y down.
    """
    nadir, forward = as_complex(extrinsics.nadir), as_complex(extrinsics.forward)
    if mirror:
        nadir, forward = nadir.conj(), forward.conj()
    factor = fixes.bow * fixes.swing * forward.conj() * sizes
    origin = fixes.position + fixes.lever * fixes.bow - factor * nadir
    poses = similarity(origin.real, origin.imag, np.angle(factor), abs(factor))
    poses[np.isnan(origin)] = np.nan
    return poses @ MIRROR if mirror else poses


def by_navigation(
    matrices: np.ndarray,
    observations: Observations,
    extrinsics: Extrinsics,
    fixes: Fixes,
    mirror: bool,
) -> np.ndarray:
    """A pose for every frame from its fix, corrected by the linked frames around it in time."""
    (antenna, bow), frames = observations.predicted(matrices, fixes), observations.frame
    shift = _carried(fixes.time, frames, antenna - fixes.position[frames], POSITION_ERROR)
    turn = _carried(fixes.time, frames, np.angle(bow * fixes.bow[frames].conj()), HEADING_ERROR)
    fixes = replace(fixes, position=fixes.position + shift, bow=fixes.bow * np.exp(1j * turn))
    return at_fixes(fixes, extrinsics, extrinsics.sizes(fixes.altitude, abs(bow)), mirror=mirror)


def _carried(time: np.ndarray, frames: np.ndarray, miss: np.ndarray, error: float) -> np.ndarray:
    """The misses of some frames, carried to all the frames and fading with the time between."""
    weights = inlier_weights(miss, error)
    sound = weights > 0.16 * weights.max(initial=0)
    if not sound.any():
        return np.zeros(len(time))
    known, first = np.unique(time[frames[sound]], return_index=True)
    after = np.searchsorted(known, time).clip(max=len(known) - 1)
    wait = np.minimum(abs(known[after] - time), abs(known[(after - 1).clip(0)] - time))
    return np.interp(time, known, miss[sound][first]) * np.exp(-wait / WANDER)
