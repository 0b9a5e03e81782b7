"""Putting linked pieces, and frames that have no links, where navigation says they are."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tilemosaic.geometry.matrices import similarity
from tilemosaic.registration.graph.least_squares import NodePoses
from tilemosaic.registration.graph.solve import relax
from tilemosaic.registration.links import Links
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import POSITION_ERROR, Fixes, unit
from tilemosaic.registration.navigation.observations import Observations
from tilemosaic.registration.navigation.offsets import (
    USELESS_HEADING,
    WELL_TURNED,
    TrackFit,
    fit_track,
    with_clock_offset,
    with_compass_offset,
    with_lever_arm,
)
from tilemosaic.registration.navigation.prior import NavigationPrior
from tilemosaic.registration.navigation.unlinked import by_navigation
from tilemosaic.registration.navigation.variances import balanced

BARELY_TURNED = 0.25  # radians: with no heading, a piece must be turned at least this well
FEW, UNTESTED_ERROR = 5, 2.0  # fewer observations cannot show their error, so assume these metres
TRIPOD_PLAY = 0.1  # how far a sensor may stray and still be on a tripod, in radii of a node


@dataclass(frozen=True, eq=False)
class Georeference:
    """What navigation made of the nodes."""

    matrices: np.ndarray  # (nodes, 3, 3); unchanged for those it could not place
    located: np.ndarray  # (nodes,)
    alone: np.ndarray  # (frames, 3, 3) the pose of every frame by navigation; NaN where none
    fixes: Fixes | None = None  # with their offsets taken out, and their errors as measured

    @classmethod
    def nothing(cls, matrices: np.ndarray, frames: int) -> Self:
        return cls(matrices, np.zeros(len(matrices), bool), np.full((frames, 3, 3), np.nan))


def georeference(
    layout: NodePoses,
    links: Links,
    component: np.ndarray,
    held: np.ndarray,
    *,
    observations: Observations,
    extrinsics: Extrinsics,
    fixes: Fixes,
    mirror: bool,
) -> Georeference:
    """Move each component that has no `held` node on to its fixes, then let all of them settle.

    The layout has y up already; `mirror` says that the frames' planes have it down.
    """
    located, compass = np.zeros(len(component), bool), np.isfinite(fixes.bow).any()
    if len(observations):
        pieces = _groups(component[observations.node])
        if fixes.tripod and not _stands_still(layout, observations, fixes, pieces):
            return Georeference.nothing(layout.matrices, len(fixes.time))
        moves = np.full_like(layout.matrices, np.nan)
        found, fixes = _moves(layout.matrices, observations, fixes, pieces, extrinsics.sonar)
        moves[[component[observations.node[rows[0]]] for rows in pieces]] = found
        located = np.isfinite(moves[component, 0, 0])
        moving = located & ~np.isin(component, component[held])
        moves = np.where(moving[:, None, None], moves[component], np.eye(3))
        layout = replace(layout, matrices=moves @ layout.matrices)
    elif not compass:
        fixes = replace(fixes, bow=np.where(extrinsics.sonar, fixes.course, np.nan))
    observations = observations.take(located[observations.node])
    # The course only stands in for a compass. It knows nothing that the positions do not, and a
    # vehicle that crabs does not face along it.
    measured = fixes if compass else replace(fixes, bow=fixes.bow * np.nan)
    if len(observations):
        layout, measured = _settled(layout, links, located & ~held, observations, measured)
    alone = by_navigation(layout.matrices, observations, extrinsics, fixes, mirror)
    return Georeference(layout.matrices, located, alone, measured)


def _settled(
    layout: NodePoses, links: Links, movable: np.ndarray, observations: Observations, fixes: Fixes
) -> tuple[NodePoses, Fixes]:
    """Solve with the links' stated errors, and then with those that the result makes likely."""
    free, sizes = layout.freedom(movable), abs(observations.predicted(layout.matrices, fixes)[1])
    prior = NavigationPrior(observations, fixes, sizes).with_errors_of(layout.matrices)
    layout = relax(layout, links, free, priors=[prior])
    links, prior = balanced(layout, links, free, prior)
    return relax(layout, links, free, priors=[prior]), prior.fixes


def _groups(labels: np.ndarray) -> list[np.ndarray]:
    """The rows that have each label, the commonest first."""
    order = np.argsort(labels, kind="stable")
    return sorted(
        np.split(order, np.flatnonzero(np.diff(labels[order])) + 1), key=len, reverse=True
    )


def _stands_still(
    layout: NodePoses, observations: Observations, fixes: Fixes, pieces: list[np.ndarray]
) -> bool:
    """Whether the pictures show a sensor that stays in one place and turns as its rotator says."""
    antenna, bow = observations.predicted(layout.matrices, fixes)
    play = TRIPOD_PLAY * np.median(layout.radii)
    return all(np.std(antenna[rows]) < play and np.std(unit(bow[rows])) < 0.2 for rows in pieces)


def _moves(
    matrices: np.ndarray,
    observations: Observations,
    fixes: Fixes,
    pieces: list[np.ndarray],
    sonar: np.ndarray,
) -> tuple[list[np.ndarray], Fixes]:
    """The similarity that lays each piece on the map, or NaN; and the calibrated fixes."""
    zoom, compass = bool(np.isnan(observations.extrinsics.size).any()), np.isfinite(fixes.bow).any()
    # A lever arm means nothing until the scale is known; the solve that follows takes it in.
    track, bow = observations.predicted(matrices, replace(fixes, lever=0j) if zoom else fixes)
    largest = observations.take(main := pieces[0])
    timed = with_clock_offset(fixes, largest.frame, track[main], zoom=zoom)
    if sonar.all() and not zoom:  # a camera's tilt would pass for a lever arm
        timed = with_lever_arm(timed, largest.frame, track[main], bow[main], largest.share.sum())
        track = observations.predicted(matrices, timed)[0]
    position = timed.position[observations.frame]
    position = np.where(np.isnan(position), fixes.position[observations.frame], position)
    fits = [fit_track(track[rows], position[rows], zoom=zoom) for rows in pieces]
    error = max(fits[0].scatter, POSITION_ERROR if len(pieces[0]) >= FEW else UNTESTED_ERROR)
    factor, doubt = np.empty_like(track), np.empty(len(track))
    for rows, fit in zip(pieces, fits, strict=True):
        lever = fit.radius * np.sqrt(max(observations.share[rows].sum(), 1))
        factor[rows], doubt[rows] = fit.factor, max(error, fit.scatter) / (lever + 1e-9)
    if fixes.tripod:
        doubt[:] = np.inf
    fixes = with_compass_offset(timed, observations, bow * factor, doubt, sonar)
    measured = abs(bow * factor)[doubt < WELL_TURNED]
    sizes = observations.extrinsics.sizes(fixes.altitude[observations.frame], measured)
    turns, zooms = fixes.bow[observations.frame] * bow.conj(), sizes / abs(bow)
    moves = []
    for rows, fit in zip(pieces, fits, strict=True):
        own = turns[rows]
        if not compass and fit.scatter < BARELY_TURNED * fit.radius:
            own = np.where(np.isfinite(own), fit.factor, np.nan)  # the pictures show the crab
        moves.append(_move(fit, doubt[rows[0]], own, zooms[rows] if zoom else np.ones(1)))
    return moves, fixes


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
