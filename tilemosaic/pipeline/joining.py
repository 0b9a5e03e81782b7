"""Which submaps might join pieces of track that nothing relates yet."""

from dataclasses import dataclass, field

import numpy as np

from tilemosaic.pipeline.tracking import Tracked
from tilemosaic.pipeline.work import Work

ENDS_TRIED = 4  # pieces after it in time, or all if there are few, that a piece's end is tried on
FEW = 6


@dataclass
class Joiner:
    work: Work
    tracked: Tracked
    anchors: int
    _tried: set[tuple[int, int]] = field(default_factory=set)

    def propose(self, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """New pairs across the groups, each with a guess from its second plane to its first."""
        pairs = [pair for pair in self._ends() if group[pair[0]] != group[pair[1]]]
        pairs = [pair for pair in pairs if pair not in self._tried]
        self._tried.update(pairs)
        return np.array(pairs, int).reshape(-1, 2), np.full((len(pairs), 3, 3), np.nan)

    def _ends(self) -> list[tuple[int, int]]:
        """After a blackout, and from one file to the next, a track goes on where it left off."""
        count, chain = len(self.tracked.nodes), self.tracked.chain
        firsts = [n for n in range(count) if (n - 1, n) not in chain and not 0 < n < self.anchors]
        lasts = [first - 1 for first in firsts[1:]] + [count - 1]
        reach = range(-FEW, FEW) if len(firsts) <= FEW else range(1, ENDS_TRIED)
        pairs = {
            (min(last, firsts[piece + step]), max(last, firsts[piece + step]))
            for piece, last in enumerate(lasts)
            for step in reach
            if step and 0 <= piece + step < len(firsts)
        }
        return sorted(pairs)
