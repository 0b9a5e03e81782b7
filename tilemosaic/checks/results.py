"""What a check says, and the verdict that all of them give together."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Result = Literal["failed", "unchecked", "passed"]
Verdict = Literal["good", "doubtful", "unchecked"]

AGREES, CANNOT_TELL, DISAGREES = 1, 0, -1  # of two views, or of a patch of them
ESSENTIAL = "overlaps"  # the check without which no mosaic is good


def _no_frames() -> np.ndarray:
    return np.empty(0, int)


@dataclass(frozen=True, eq=False)
class Check:
    """One test of a mosaic, in words for its user."""

    name: str
    result: Result
    words: str
    advice: str = ""
    frames: np.ndarray = field(default_factory=_no_frames)  # positions of those concerned


def verdict_of(checks: Iterable[Check]) -> Verdict:
    """Doubtful if any check failed; good only if the pictures themselves bear the layout out."""
    results = [(check.name, check.result) for check in checks]
    if any(result == "failed" for _, result in results):
        return "doubtful"
    return "good" if (ESSENTIAL, "passed") in results else "unchecked"


def length_text(length: float, *, metric: bool) -> str:
    """A length on the map, to two figures."""
    return f"{float(f'{length:.2g}'):,g} {'m' if metric else 'pixels'}"
