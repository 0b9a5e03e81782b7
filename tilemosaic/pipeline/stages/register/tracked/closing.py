"""The rounds that link submaps: loops are closed, and pieces of track are joined."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tilemosaic.geometry.matrices import Model, project
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.stages.register.tracked.joining import Joiner
from tilemosaic.pipeline.stages.register.tracked.tracking import Stored, Tracked, load_submaps
from tilemosaic.registration.direct.drift import Drift
from tilemosaic.registration.direct.loops import TIES, Link, close_loop, join, propose
from tilemosaic.registration.links import Links
from tilemosaic.store.receipts import Arrays, fingerprint

Pair = tuple[int, int]
Arrangement = tuple[np.ndarray, np.ndarray]  # the nodes' matrices, and which share a plane
ROUNDS = 6
PAIRS_IN_TASK = 48
NEWS = 0.05  # of a submap's size: a guess that has moved this far is worth another try


def link_submaps(
    work: Work,
    tracked: Tracked,
    model: Model,
    anchors: int,
    arrange: Callable[[Links], Arrangement],
) -> Links:
    """The first `anchors` submaps are fixed already, and need no links among themselves."""
    found: dict[Pair, Link] = {}
    tried: dict[Pair, np.ndarray] = {}
    joiner = Joiner(work, tracked, model, anchors)
    chained = np.array([(node - 1, node) in tracked.chain for node in range(1, len(tracked.nodes))])
    for _ in range(ROUNDS if len(tracked.nodes) > 1 else 0):
        matrices, group = arrange(as_links(tracked.chain | found))
        outlines = project(matrices, tracked.outlines)
        pairs, drift = propose(outlines, group, Drift.along(outlines, chained, anchors))
        guesses = np.linalg.solve(matrices[pairs[:, 0]], matrices[pairs[:, 1]])
        # In the first submap's own size, so that it does not matter what units the map has.
        spots = project(guesses, tracked.outlines[pairs[:, 1]]).mean(axis=1)
        spots /= np.ptp(tracked.outlines[pairs[:, 0]], axis=1).max(axis=1, keepdims=True)
        fresh = []
        for row, (first, second) in enumerate(pairs.tolist()):
            seen = np.linalg.norm(tried.get((first, second), np.inf) - spots[row]) < NEWS
            if second >= anchors and (first, second) not in found and not seen:
                tried[first, second] = spots[row]
                fresh.append(row)
        loops = _measure(work, "loops", tracked, model, pairs[fresh], guesses[fresh], drift[fresh])
        attempts = (
            _measure(work, "joins", tracked, model, pairs, guesses, np.full(len(pairs), np.inf))
            for pairs, guesses in joiner.attempts(group)
        )
        joins = next(filter(None, attempts), {})
        found |= loops | joins
        if not joins and not _is_news(loops, matrices, outlines):
            break
    return as_links(tracked.chain | found)


def as_links(links: dict[Pair, Link]) -> Links:
    ties = np.reshape([link.ties for link in links.values()], (-1, 2, len(TIES), 2))
    errors = np.array([link.error for link in links.values()])
    return Links(np.array(list(links), int).reshape(-1, 2), ties, errors)


def _is_news(loops: dict[Pair, Link], matrices: np.ndarray, outlines: np.ndarray) -> bool:
    """Whether the links will move the submaps enough to bring others together."""
    links = as_links(loops)
    ends = project(matrices[links.pairs], links.ties)
    gaps = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=-1).mean(axis=1)
    return bool((gaps > NEWS * np.ptp(outlines[links.pairs[:, 0]], axis=1).max(axis=1)).any())


def _measure(
    work: Work,
    stage: str,
    tracked: Tracked,
    model: Model,
    pairs: np.ndarray,
    guesses: np.ndarray,
    drift: np.ndarray,
) -> dict[Pair, Link]:
    size = PAIRS_IN_TASK if stage == "loops" else PAIRS_IN_TASK // 8
    chunks = [slice(start, start + size) for start in range(0, len(pairs), size)]
    stored = [(tracked.stored[first], tracked.stored[second]) for first, second in pairs]

    def task_of(index: int) -> Task:
        chunk = chunks[index]
        return partial(_verify, stored[chunk], guesses[chunk], drift[chunk], model)

    def names(chunk: slice) -> list[tuple[str, int]]:
        return [(each.receipt.fingerprint, each.number) for pair in stored[chunk] for each in pair]

    fingerprints = [fingerprint(names(c), guesses[c], drift[c], model) for c in chunks]
    links = {}
    for chunk, receipt in zip(chunks, work.run(stage, fingerprints, task_of), strict=True):
        arrays = receipt.load()
        for row, ties, error in zip(arrays["rows"], arrays["ties"], arrays["errors"], strict=True):
            first, second = pairs[chunk][row].tolist()
            links[first, second] = Link(ties, error)
    return links


def _verify(
    pairs: Sequence[tuple[Stored, Stored]], guesses: np.ndarray, drift: np.ndarray, model: Model
) -> Arrays:
    """An endless drift means that no track relates the two; their guess may then be NaN."""
    submaps, links = load_submaps([each for pair in pairs for each in pair]), {}
    for row, ((first, second), guess) in enumerate(zip(pairs, guesses, strict=True)):
        both = submaps[first], submaps[second]
        if np.isfinite(drift[row]):
            links[row] = close_loop(*both, guess, drift[row], model)
        else:
            links[row] = join(*both, guess if np.isfinite(guess).all() else None, model)
    held = {row: link for row, link in links.items() if link}
    return {
        "rows": np.array(list(held), int),
        "ties": np.array([link.ties for link in held.values()]),
        "errors": np.array([link.error for link in held.values()]),
    }
