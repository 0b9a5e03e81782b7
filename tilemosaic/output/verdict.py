"""What a store says of its own checks, as the report and the viewer show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tilemosaic.store.store import Store

HEADLINES = {
    "good": "The checks found nothing wrong.",
    "doubtful": "This mosaic is doubtful.",
    "unchecked": "This mosaic could not be checked.",
}
AGREEMENT = {1: ("agrees", "#22c55e"), 0: ("cannot tell", "#94a3b8"), -1: ("disagrees", "#ef4444")}
MOST_PATCHES, MOST_PAIRS = 6000, 20


@dataclass(frozen=True)
class Check:
    name: str
    result: str  # "passed", "failed" or "unchecked"
    words: str
    advice: str = ""
    frames: tuple[tuple[int, int], ...] = ()  # the first and last number of each stretch concerned


@dataclass(frozen=True)
class Verdict:
    verdict: str
    headline: str
    checks: list[Check]

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> Self:
        verdict, listed = attributes.get("verdict"), attributes.get("checks") or []
        if not attributes.get("complete"):
            words, advice = "Parts may be missing.", "Finish it with tilemosaic resume."
            return cls(
                "unchecked", "This mosaic is not finished.", [Check("", "unchecked", words, advice)]
            )
        if verdict is None:
            words = "It was made without the checks."
            advice = "To check it, give tilemosaic run again."
            return cls("unchecked", HEADLINES["unchecked"], [Check("", "unchecked", words, advice)])
        checks = [
            Check(
                c["name"], c["result"], c["words"], c.get("advice", ""), tuple(c.get("frames", ()))
            )
            for c in listed
        ]
        return cls(verdict, HEADLINES[verdict], checks)


@dataclass(frozen=True)
class Pair:
    """Two frames that overlap, and how far apart they put the same ground, in map units."""

    frames: tuple[int, int]
    kind: str
    residual: float | None
    shift: float | None
    result: str
    repair: str  # the option of `run` that would drop or make their link


def worst_pairs(store: Store) -> tuple[list[Pair], int]:
    """The head of the table of residuals, and how many pairs were measured."""
    table = store.group("pairs")
    if not table:
        return [], 0
    told = np.isfinite(table["residual"]) | np.isfinite(table["shift"]) | (table["result"] < 0)
    names = "frames", "kind", "residual", "shift", "result"
    pairs = [
        Pair(
            (first, second),
            kind,
            residual if np.isfinite(residual) else None,
            shift if np.isfinite(shift) else None,
            AGREEMENT[result][0],
            f"--{'forbid' if kind == 'link' else 'add'}-link {first}:{second}",
        )
        for (first, second), kind, residual, shift, result in zip(
            *(table[name][told][:MOST_PAIRS].tolist() for name in names), strict=True
        )
    ]
    return pairs, int(told.sum())


def agreement_squares(store: Store) -> dict[str, np.ndarray]:
    """The boxes (n, 2, 2) of the map of agreement, by colour. Only a vast one is thinned."""
    table, squares = store.group("agreement"), {}
    for result, (_, colour) in AGREEMENT.items() if table else ():
        rows = np.flatnonzero(table["result"] == result)
        if len(rows := rows[:: len(rows) // MOST_PATCHES + 1]):
            halves = table["side"][rows, None, None] * np.array([[-0.45], [0.45]])
            squares[colour] = table["centre"][rows, None] + halves
    return squares
