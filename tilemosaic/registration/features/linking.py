"""Rounds of matching: likely pairs first, then those that the layout so far says must overlap."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tilemosaic.geometry.matrices import GENERATORS, Model, project
from tilemosaic.registration.features.proposals import best_of_each, nearby
from tilemosaic.registration.graph.fits import fit
from tilemosaic.registration.graph.forest import spanning
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.links import Links, Nodes

# Matches pairs (n, 2), each from a guess (n, 3, 3) that may be NaN, and gives those that hold.
Matcher = Callable[[np.ndarray, np.ndarray], Links]

FIRST_TRIES = 2  # for each frame, by its looks and again by its position
JOINING_TRIES = 12  # for each piece, in each round
JOINING_ROUNDS = 4
OVERLAP_TRIES = 3  # for each frame
CANDIDATES = 16  # nearest frames, among which those are chosen
WELL_LINKED = 5
LEAST_OVERLAP = 0.1
SKIPS = 3  # frames that a chain may step over
EARNED = 1.1  # a freer model is taken if the simpler leaves this much more misfit
MODELS: tuple[Model, ...] = ("rigid", "similarity", "affine", "homography")


@dataclass
class Linker:
    """Collects the links among frames, trying no pair twice in the same way."""

    boxes: np.ndarray  # (frames, 4) in each frame's own plane
    matcher: Matcher
    logged: np.ndarray | None = None  # (frames, 3, 3) poses by navigation alone; NaN where none
    links: Links = field(default_factory=lambda: Links.joined([]))
    _tried: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))

    def link_in_order(self, skip: int = 0) -> None:
        """Each frame with the next; or, where that left a break, with the one after `skip` more."""
        first = np.arange(len(self.boxes) - 1 - skip)
        pairs = np.column_stack([first, first + 1 + skip])
        self._match(pairs[self._apart(pairs)])

    def link_chain(self) -> None:
        """Only frames that follow one another, stepping over a few that match nothing."""
        for skip in range(SKIPS + 1):
            self.link_in_order(skip)

    def link_all(self, alike: np.ndarray, votes: np.ndarray, positions: np.ndarray) -> None:
        """Use the pairs that look `alike`, the `positions` (frames, 2), and then the layout."""
        near, distance = nearby(positions, CANDIDATES)
        hints, frame = [(alike, votes), (near, -distance)], np.arange(len(self.boxes))
        self.link_in_order()
        self._match(np.concatenate([self._best(*hint, FIRST_TRIES, frame) for hint in hints]))
        for _ in range(JOINING_ROUNDS):
            piece = self._pieces()
            across = [
                (pairs[self._apart(pairs)], merit[self._apart(pairs)]) for pairs, merit in hints
            ]
            self._match(
                np.concatenate([self._best(*hint, JOINING_TRIES, piece) for hint in across])
            )
            if np.array_equal(piece, self._pieces()):
                break
        if len(self.links):
            self._link_overlaps()

    def _link_overlaps(self) -> None:
        count = len(self.boxes)
        nodes = Nodes(np.arange(count), np.broadcast_to(np.eye(3), (count, 3, 3)), self.boxes)
        solution = solve(nodes, self.links, simplest_model(self.links))
        middles = (self.boxes[:, None, :2] + self.boxes[:, None, 2:]) / 2
        centres = project(solution.matrices, middles)[:, 0]
        # Each piece has a plane of its own, so move them out of each other's way.
        centres += 3 * np.ptp(centres) * solution.component[:, None]
        pairs = nearby(centres, CANDIDATES)[0]
        together = solution.component[pairs[:, 0]] == solution.component[pairs[:, 1]]
        pairs = pairs[together & self._needed(pairs)]

        def guesses(pairs: np.ndarray) -> np.ndarray:
            return np.linalg.inv(solution.matrices[pairs[:, 0]]) @ solution.matrices[pairs[:, 1]]

        overlap = _overlap(guesses(pairs), *self.boxes[pairs.T])
        likely = overlap > LEAST_OVERLAP
        pairs = best_of_each(pairs[likely], overlap[likely], OVERLAP_TRIES, np.arange(count))
        self.links = Links.joined([self.links, self.matcher(pairs, guesses(pairs))])

    def _needed(self, pairs: np.ndarray) -> np.ndarray:
        """Which pairs would close a loop, or help a frame that has few links."""
        partners: list[set[int]] = [set() for _ in self.boxes]
        for first, second in self.links.pairs.tolist():
            partners[first].add(second)
            partners[second].add(first)
        needed = (
            second not in partners[first]
            and (
                partners[first].isdisjoint(partners[second])
                or min(len(partners[first]), len(partners[second])) < WELL_LINKED
            )
            for first, second in pairs.tolist()
        )
        return np.fromiter(needed, bool, len(pairs))

    def _best(
        self, pairs: np.ndarray, merit: np.ndarray, count: int, owner: np.ndarray
    ) -> np.ndarray:
        new = ~self._among(pairs, self._tried)
        return best_of_each(pairs[new], merit[new], count, owner)

    def _match(self, pairs: np.ndarray) -> None:
        pairs = np.unique(pairs, axis=0)
        pairs = pairs[~self._among(pairs, self._tried)]
        self._tried = np.concatenate([self._tried, pairs])
        guesses = np.full((len(pairs), 3, 3), np.nan)
        if self.logged is not None:
            known = np.isfinite(self.logged[pairs]).all(axis=(1, 2, 3))
            guesses[known] = np.linalg.solve(*self.logged[pairs[known].T])
        found = self.matcher(pairs, guesses)
        self.links = Links.joined([self.links, found])

    def _among(self, pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.isin(pairs @ (len(self.boxes), 1), others @ (len(self.boxes), 1))

    def _pieces(self) -> np.ndarray:
        return spanning(len(self.boxes), self.links.pairs, np.zeros(len(self.boxes), bool))[1]

    def _apart(self, pairs: np.ndarray) -> np.ndarray:
        return np.not_equal(*self._pieces()[pairs.T])


def simplest_model(links: Links) -> Model:
    """The model with the fewest freedoms that explains the ties about as well as any."""
    if not len(links):
        return MODELS[0]
    here, there = links.ties[:, 0], links.ties[:, 1]
    misfits = []
    for model in MODELS:
        squares = np.square(project(fit(there, here, model), there) - here).sum(axis=(1, 2))
        variance = squares / (2 * here.shape[1] - len(GENERATORS[model]))
        # No model need be more exact than a part of the stated error.
        misfits.append(np.sqrt(variance / links.error**2 + 0.25))
    excess = np.median(misfits / misfits[-1], axis=1)
    return MODELS[int(np.argmax(excess < EARNED))]


def _overlap(to_first: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of each second box that falls in the first."""
    steps = (np.indices((6, 6)).reshape(2, -1).T + 0.5) / 6
    points = project(
        to_first, second[:, None, :2] + steps * (second[:, 2:] - second[:, :2])[:, None]
    )
    return ((points > first[:, None, :2]) & (points < first[:, None, 2:])).all(axis=2).mean(axis=1)
