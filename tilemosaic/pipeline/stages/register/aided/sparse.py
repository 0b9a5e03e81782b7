"""The route for a sonar's single shots, as tasks: each frame is sought near its fix."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from tilemosaic.geometry.matrices import Model, project, zoom_of
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.direct.loops import TIES
from tilemosaic.registration.graph.fits import as_complex, fit
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import Fixes
from tilemosaic.registration.navigation.sparse import REACH, Prepared, match, nearest, overlapping
from tilemosaic.registration.navigation.unlinked import at_fixes
from tilemosaic.store.receipts import Arrays, fingerprint

PAIRS = 24  # matched in one task
UNGUIDED_PARTNERS = 4  # the nearest frames, on which one is tried at every heading
CORNERS = 12  # that every outline is resampled to


@dataclass(frozen=True, eq=False)
class SparseRoute:
    nodes: Nodes  # one for each frame
    links: Links
    quality: np.ndarray  # (frames,) the correlation of its best match; NaN if it has none


def sparse_route(
    work: Work, frames: Frames, model: Model, fixes: Fixes, known: np.ndarray
) -> SparseRoute:
    """The first frames are on the map already, at the poses `known`."""
    extrinsics = Extrinsics.of(frames.sensors, frames.table["sensor"])
    poses = at_fixes(fixes, extrinsics, extrinsics.size, mirror=not frames.sensors[0].y_up)
    poses[: len(known)] = known
    outlines = [frames.sensor(each).outline for each in range(len(frames))]
    corners = np.array([each[np.arange(CORNERS) * len(each) // CORNERS] for each in outlines])
    pairs = overlapping(poses, corners)
    pairs = pairs[pairs[:, 1] >= len(known)]
    guesses = np.linalg.solve(poses[pairs[:, 0]], poses[pairs[:, 1]])
    reach = REACH / zoom_of(poses[pairs[:, 0]])
    links, correlation = match_frames(work, frames, model, pairs, guesses, reach)

    # With no compass, or a wrong one, only the distance between two fixes is known.
    pairs = nearest(np.column_stack([fixes.position.real, fixes.position.imag]), UNGUIDED_PARTNERS)
    pairs = np.unique(np.sort(pairs[~np.isin(pairs[:, 0], links.pairs)]), axis=0)
    others, their_correlation = match_frames(work, frames, model, pairs)
    held = _as_far_apart_as_logged(others, extrinsics, fixes)
    links = Links.joined([links, others.take(held)])

    quality = np.full(len(frames), np.nan)
    np.fmax.at(quality, links.pairs, np.append(correlation, their_correlation[held])[:, None])
    boxes = np.array([[*each.min(axis=0), *each.max(axis=0)] for each in outlines])
    nodes = Nodes(np.arange(len(frames)), np.tile(np.eye(3), (len(frames), 1, 1)), boxes)
    return SparseRoute(nodes, links, quality)


def match_frames(
    work: Work,
    frames: Frames,
    model: Model,
    pairs: np.ndarray,
    guesses: np.ndarray | None = None,
    reach: np.ndarray | None = None,
) -> tuple[Links, np.ndarray]:
    """The links between those `pairs` of frames that match, and their correlations.

    Without `guesses`, each pair is tried at every heading and place.
    """
    guessed = np.full((len(pairs), 3, 3), np.nan) if guesses is None else guesses
    within = np.zeros(len(pairs)) if reach is None else reach
    batches, digests = cut(np.zeros(len(pairs)), PAIRS), frames.digests()

    def task_of(index: int) -> Task:
        batch = batches[index]
        used, own = np.unique(pairs[batch], return_inverse=True)
        return partial(_match, frames.take(used), own, guessed[batch], within[batch], model)

    names = [fingerprint(digests[pairs[b]], guessed[b], within[b], model) for b in batches]
    found = [receipt.load() for receipt in work.run("matches", names, task_of)]
    links = Links.joined(
        Links(pairs[batch][each["rows"]], each["ties"], each["error"])
        for batch, each in zip(batches, found, strict=True)
    )
    return links, np.concatenate([[], *(each["correlation"] for each in found)])


def _match(
    frames: Frames, pairs: np.ndarray, guesses: np.ndarray, reach: np.ndarray, model: Model
) -> Arrays:
    prepared, found = cache(lambda frame: Prepared.of(frames[frame])), {}
    for row, (first, second) in enumerate(pairs.tolist()):
        if result := match(prepared(first), prepared(second), guesses[row], reach[row], model):
            found[row] = result
    return {
        "rows": np.array(list(found), int),
        "ties": np.reshape([link.ties for link, _ in found.values()], (-1, 2, len(TIES), 2)),
        "error": np.array([link.error for link, _ in found.values()]),
        "correlation": np.array([correlation for _, correlation in found.values()]),
    }


def _as_far_apart_as_logged(links: Links, extrinsics: Extrinsics, fixes: Fixes) -> np.ndarray:
    if not len(links):
        return np.zeros(0, bool)
    first, second = links.pairs.T
    to_first = fit(links.ties[:, 1], links.ties[:, 0], "similarity")
    there = project(to_first, extrinsics.nadir[second, None])[:, 0]
    matched = abs(as_complex(there - extrinsics.nadir[first])) * extrinsics.size[first]
    return abs(matched - abs(fixes.position[second] - fixes.position[first])) < REACH
