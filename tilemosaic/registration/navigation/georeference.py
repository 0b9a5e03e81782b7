"""Putting linked pieces, and frames that have no links, where navigation says they are."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import similarity
from tilemosaic.registration.graph.fits import as_complex
from tilemosaic.registration.graph.least_squares import NodePoses, Term
from tilemosaic.registration.graph.solve import cauchy, relax
from tilemosaic.registration.links import Links
from tilemosaic.registration.navigation.fixes import (
    HEADING_ERROR,
    POSITION_ERROR,
    WANDER,
    Fixes,
    unit,
)
from tilemosaic.registration.navigation.offsets import (
    USELESS_HEADING,
    WELL_TURNED,
    TrackFit,
    fit_track,
    with_clock_offset,
    with_compass_offset,
)
from tilemosaic.registration.navigation.sightings import Sightings, Stances

BARELY_TURNED = 0.25  # radians: with no heading, a piece must be turned at least this well
ZOOM_ERROR, SIZE_ERROR = 0.3, 0.02  # of a scale that was guessed, and of one that was given
FEW, UNTESTED_ERROR = 5, 2.0  # fewer sightings cannot show their error, so assume these metres
TRIPOD_PLAY = 0.1  # how far a sensor may stray and still be on a tripod, in radii of a node
MIRROR = np.diag([1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Georeference:
    """What navigation made of the nodes."""

    matrices: np.ndarray  # (nodes, 3, 3); unchanged for those it could not place
    located: np.ndarray  # (nodes,)
    alone: np.ndarray  # (frames, 3, 3) the pose of every frame by navigation; NaN where none
    notes: tuple[str, ...]
    fixes: Fixes | None = None  # with their offsets taken out, and their errors as measured

    @classmethod
    def nothing(cls, matrices: np.ndarray, frames: int) -> Self:
        return cls(matrices, np.zeros(len(matrices), bool), np.full((frames, 3, 3), np.nan), ())


def georeference(
    layout: NodePoses,
    links: Links,
    component: np.ndarray,
    held: np.ndarray,
    *,
    sightings: Sightings,
    stances: Stances,
    fixes: Fixes,
    mirror: bool,
) -> Georeference:
    """Move each component that has no `held` node on to its fixes, then let all of them settle.

    The layout has y up already; `mirror` says that the frames' planes have it down.
    """
    located, notes = np.zeros(len(component), bool), fixes.notes
    if len(sightings):
        pieces = _groups(component[sightings.node])
        if fixes.tripod and not _stands_still(layout, sightings, fixes, pieces):
            return Georeference.nothing(layout.matrices, len(fixes.time))
        moves = np.full_like(layout.matrices, np.nan)
        found, fixes = _moves(layout.matrices, sightings, fixes, pieces, stances.sonar)
        moves[[component[sightings.node[rows[0]]] for rows in pieces]] = found
        located = np.isfinite(moves[component, 0, 0])
        moving = located & ~np.isin(component, component[held])
        moves = np.where(moving[:, None, None], moves[component], np.eye(3))
        layout, notes = replace(layout, matrices=moves @ layout.matrices), fixes.notes
    elif np.isnan(fixes.bow).all():
        fixes = replace(fixes, bow=np.where(stances.sonar, fixes.course, np.nan))
    sightings = sightings.take(located[sightings.node])
    if len(sightings):
        prior = partial(_prior, sightings, fixes, abs(sightings.seen(layout.matrices, fixes)[1]))
        layout = relax(layout, links, layout.freedom(located & ~held), priors=[prior])
        notes += _agreement(layout.matrices, sightings, fixes)
    alone = _by_navigation(layout.matrices, sightings, stances, fixes, mirror)
    return Georeference(layout.matrices, located, alone, notes, fixes)


def _agreement(matrices: np.ndarray, sightings: Sightings, fixes: Fixes) -> tuple[str, ...]:
    """How well the pictures and the positions agree in the end, in a sentence."""
    position = fixes.position[sightings.frame]
    if fixes.tripod or len(sightings) < FEW:
        return ()
    miss = np.nanmedian(abs(sightings.seen(matrices, fixes)[0] - position))
    note = f"Half of the positions lie within {miss:.2f} m of where the mosaic has them."
    if miss > max(10 * POSITION_ERROR, 0.3 * np.nanstd(position)):
        note += " That is much for this track: the positions are poor, or some matches are wrong."
    return (note,)


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    """The rows that have each label, the commonest first."""
    order = np.argsort(labels, kind="stable")
    return sorted(
        np.split(order, np.flatnonzero(np.diff(labels[order])) + 1), key=len, reverse=True
    )


def _stands_still(
    layout: NodePoses, sightings: Sightings, fixes: Fixes, pieces: list[np.ndarray]
) -> bool:
    """Whether the pictures show a sensor that stays in one place and turns as its rotator says."""
    antenna, bow = sightings.seen(layout.matrices, fixes)
    play = TRIPOD_PLAY * np.median(layout.radii)
    return all(np.std(antenna[rows]) < play and np.std(unit(bow[rows])) < 0.2 for rows in pieces)


def _moves(
    matrices: np.ndarray,
    sightings: Sightings,
    fixes: Fixes,
    pieces: list[np.ndarray],
    sonar: np.ndarray,
) -> tuple[list[np.ndarray], Fixes]:
    """The similarity that lays each piece on the map, or NaN; and the calibrated fixes."""
    zoom = bool(np.isnan(sightings.stances.size).any())
    # A lever arm means nothing until the scale is known; the solve that follows takes it in.
    track, bow = sightings.seen(matrices, replace(fixes, lever=0j) if zoom else fixes)
    timed = with_clock_offset(fixes, sightings.frame[pieces[0]], track[pieces[0]], zoom=zoom)
    position = timed.position[sightings.frame]
    position = np.where(np.isnan(position), fixes.position[sightings.frame], position)
    fits = [fit_track(track[rows], position[rows], zoom=zoom) for rows in pieces]
    error = max(fits[0].scatter, POSITION_ERROR if len(pieces[0]) >= FEW else UNTESTED_ERROR)
    factor, doubt = np.empty_like(track), np.empty(len(track))
    for rows, fit in zip(pieces, fits, strict=True):
        lever = fit.radius * np.sqrt(max(sightings.share[rows].sum(), 1))
        factor[rows], doubt[rows] = fit.factor, max(error, fit.scatter) / (lever + 1e-9)
    if fixes.tripod:
        doubt[:] = np.inf
    fixes = with_compass_offset(timed, sightings, bow * factor, doubt, sonar)
    sizes = _sizes(
        sightings.stances, fixes.altitude[sightings.frame], abs(bow * factor)[doubt < WELL_TURNED]
    )
    turns, zooms = fixes.bow[sightings.frame] * bow.conj(), sizes / abs(bow)
    return [
        _move(fit, doubt[rows[0]], turns[rows], zooms[rows] if zoom else np.ones(1))
        for rows, fit in zip(pieces, fits, strict=True)
    ], fixes


def _move(fit: TrackFit, doubt: float, turns: np.ndarray, zooms: np.ndarray) -> np.ndarray:
    """Turn and zoom a piece by its positions if they suffice, and else by what its frames say."""
    factor = fit.factor
    if doubt > WELL_TURNED:
        turns, zooms = turns[np.isfinite(turns)], zooms[np.isfinite(zooms)]
        if len(turns) and abs(unit(turns).mean()) < np.cos(USELESS_HEADING):
            turns = turns[:0]  # such as the course of a receiver that only wanders
        if doubt > BARELY_TURNED and not (len(turns) and len(zooms)):
            return np.full((3, 3), np.nan)
        turn = unit(turns).sum() if len(turns) else factor
        factor = unit(turn) * (np.median(zooms) if len(zooms) else abs(factor))
    shift = fit.end - factor * fit.start
    return similarity(shift.real, shift.imag, np.angle(factor), abs(factor))


def _sizes(stances: Stances, altitude: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Metres in a unit of each frame's plane: as given, by altitude, or as in other frames."""
    by_altitude = altitude / np.where(stances.focal_length > 0, stances.focal_length, np.nan)
    sizes = np.where(by_altitude > 0, by_altitude, np.median(measured) if len(measured) else np.nan)
    return np.where(np.isnan(stances.size), sizes, stances.size)


def _prior(sightings: Sightings, fixes: Fixes, sizes: np.ndarray, layout: NodePoses) -> Term:
    """Each sighting's miss east and north, in heading and in scale, with errors as they appear."""
    antenna, bow = sightings.seen(layout.matrices, fixes)
    miss = antenna - fixes.position[sightings.frame]
    turn = np.angle(bow * fixes.bow[sightings.frame].conj())
    place_weight = _weights(abs(miss), POSITION_ERROR)
    turn_weight = _weights(1.5 * abs(turn), HEADING_ERROR)  # in one dimension, median to sigma
    zoom_weight = 1 / np.where(np.isnan(sightings.stances.size), ZOOM_ERROR, SIZE_ERROR)
    weights = np.column_stack([place_weight, place_weight, turn_weight, zoom_weight])
    residuals = np.column_stack([miss.real, miss.imag, turn, np.log(abs(bow) / sizes)])
    points = np.column_stack([antenna.real, antenna.imag])
    moves = layout.motions(sightings.node, points[:, None])[:, 0]
    turn_and_zoom = np.broadcast_to(np.eye(4, moves.shape[2])[2:], moves.shape)
    slopes = np.concatenate([moves, turn_and_zoom], axis=1) * weights[..., None]
    term = Term(sightings.node[:, None], np.nan_to_num(residuals) * weights, slopes)
    return term if fixes.tripod else term.weighted(sightings.share[:, None])


def _weights(miss: np.ndarray, least_error: float) -> np.ndarray:
    """One over the error of each measurement: small for a wild one, and 0 where `miss` is NaN."""
    known = np.isfinite(miss)
    error = max(np.median(miss[known]), least_error) if known.any() else least_error
    return np.nan_to_num(np.sqrt(cauchy(miss / (3 * error))) / error)


def _by_navigation(
    matrices: np.ndarray,
    sightings: Sightings,
    stances: Stances,
    fixes: Fixes,
    mirror: bool,
) -> np.ndarray:
    """A pose for every frame from its fix, corrected by the linked frames around it in time."""
    (antenna, bow), frames = sightings.seen(matrices, fixes), sightings.frame
    shift = _carried(fixes.time, frames, antenna - fixes.position[frames], POSITION_ERROR)
    turn = _carried(fixes.time, frames, np.angle(bow * fixes.bow[frames].conj()), HEADING_ERROR)
    heading = fixes.bow * np.exp(1j * turn)
    foot, ahead = (as_complex(part) for part in (stances.foot, stances.ahead))
    if mirror:
        foot, ahead = foot.conj(), ahead.conj()
    factor = heading * fixes.swing * ahead.conj() * _sizes(stances, fixes.altitude, abs(bow))
    origin = fixes.position + shift + fixes.lever * heading - factor * foot
    poses = similarity(origin.real, origin.imag, np.angle(factor), abs(factor))
    poses[np.isnan(origin)] = np.nan
    return poses @ MIRROR if mirror else poses


def _carried(time: np.ndarray, frames: np.ndarray, miss: np.ndarray, error: float) -> np.ndarray:
    """The misses of some frames, carried to all the frames and fading with the time between."""
    weights = _weights(abs(miss), error)
    sound = weights > 0.4 * weights.max(initial=0)
    if not sound.any():
        return np.zeros(len(time))
    known, first = np.unique(time[frames[sound]], return_index=True)
    after = np.searchsorted(known, time).clip(max=len(known) - 1)
    wait = np.minimum(abs(known[after] - time), abs(known[(after - 1).clip(0)] - time))
    return np.interp(time, known, miss[sound][first]) * np.exp(-wait / WANDER)
