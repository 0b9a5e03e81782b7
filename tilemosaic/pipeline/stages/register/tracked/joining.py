"""Which submaps might join pieces of track that nothing relates yet."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tilemosaic.geometry.matrices import Model, project
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.stages.register.tracked.tracking import Stored, Tracked, load_submaps
from tilemosaic.registration.direct.submap import Submap
from tilemosaic.registration.features.description import Features, describe
from tilemosaic.registration.features.detail import Detail
from tilemosaic.registration.features.matching import rough_match
from tilemosaic.registration.features.proposals import best_of_each, look_alike, sketch
from tilemosaic.registration.graph.fits import fit
from tilemosaic.store.receipts import Arrays, Receipt, fingerprint

FEW = 6  # with so few pieces, every end is tried on every start
LATER_PIECES = 3  # with more, on the starts of those that follow in time
LOOK_ALIKES = 8  # tried for each piece
SUBMAPS_IN_TASK = 16


@dataclass
class Joiner:
    work: Work
    tracked: Tracked
    model: Model
    anchors: int
    _tried: set[tuple[int, int]] = field(default_factory=set)

    def attempts(self, group: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """New pairs across the groups, the cheapest kind first. Each has a guess, or else NaN."""
        if not np.ptp(group):
            return
        pairs = self._untried(self._ends(), group)
        yield pairs, np.full((len(pairs), 3, 3), np.nan)
        pairs, votes = self._look_alike().values()
        across = group[pairs[:, 0]] != group[pairs[:, 1]]
        pairs = best_of_each(pairs[across], votes[across], LOOK_ALIKES, group)
        stored = [(self.tracked.stored[a], self.tracked.stored[b]) for a, b in pairs]
        tasks = [partial(_guess, pair, self.model) for pair in stored]
        receipts = self.work.run(
            "joins", [fingerprint(*a, *b) for a, b in stored], tasks.__getitem__
        )
        guesses = np.reshape([receipt.load()["guess"] for receipt in receipts], (-1, 3, 3))
        yield pairs[np.isfinite(guesses[:, 0, 0])], guesses[np.isfinite(guesses[:, 0, 0])]

    def _untried(self, pairs: set[tuple[int, int]], group: np.ndarray) -> np.ndarray:
        new = sorted(pair for pair in pairs - self._tried if group[pair[0]] != group[pair[1]])
        self._tried.update(new)
        return np.array(new, int).reshape(-1, 2)

    def _ends(self) -> set[tuple[int, int]]:
        """After a blackout, and from one file to the next, a track goes on where it left off."""
        count, chain = len(self.tracked.nodes), self.tracked.chain
        firsts = [n for n in range(count) if (n - 1, n) not in chain and not 0 < n < self.anchors]
        lasts = [first - 1 for first in firsts[1:]] + [count - 1]
        steps = range(-FEW, FEW) if len(firsts) <= FEW else range(1, LATER_PIECES + 1)
        return {
            (min(last, firsts[piece + step]), max(last, firsts[piece + step]))
            for piece, last in enumerate(lasts)
            for step in steps
            if step and 0 <= piece + step < len(firsts)
        }

    def _look_alike(self) -> dict[str, np.ndarray]:
        stored = self.tracked.stored
        chunks = [stored[i : i + SUBMAPS_IN_TASK] for i in range(0, len(stored), SUBMAPS_IN_TASK)]
        names = [fingerprint(*(part for each in chunk for part in each)) for chunk in chunks]
        sketches = self.work.run("features", names, lambda i: partial(_sketch, chunks[i]))
        return self.work.run_one("retrieval", fingerprint(*names), partial(_retrieve, sketches))


def _features(submap: Submap) -> Features:
    level = submap.levels[-1]
    well_seen = level.sums[0] > 0.03 * level.sums[0].max()
    return describe(Detail.of(level.values, well_seen, level.to_plane))


def _sketch(stored: list[Stored]) -> Arrays:
    submaps = load_submaps(stored)
    return {str(i): sketch(_features(submaps[each])) for i, each in enumerate(stored)}


def _retrieve(receipts: list[Receipt]) -> Arrays:
    pairs, votes = look_alike([each for receipt in receipts for each in receipt.load().values()])
    return {"pairs": pairs, "votes": votes}


def _guess(pair: tuple[Stored, Stored], model: Model) -> Arrays:
    first, second = map(load_submaps(pair).get, pair)
    assert first and second
    rough = rough_match(_features(first), _features(second))
    if rough is None:
        return {"guess": np.full((3, 3), np.nan)}
    points = second.outline[None]
    return {"guess": fit(points, project(rough, points), model)[0]}
