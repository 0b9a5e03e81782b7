"""All that the checks found, in the form in which a store keeps it."""

from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from tilemosaic.checks.agreement import Agreement
from tilemosaic.checks.evidence import Pairs
from tilemosaic.checks.results import CANNOT_TELL, Check, Result, Verdict, verdict_of
from tilemosaic.geometry.poses import Poses

MOST_RANGES = 20
ORDER = ("failed", "unchecked", "passed")

Table = dict[str, tuple[tuple[str, ...], np.ndarray]]  # dimensions and values, by name


class StoredCheck(TypedDict):
    name: str
    result: Result
    words: str
    advice: str
    frames: list[list[int]]  # first and last numbers of the longest runs that it concerns


class Attributes(TypedDict):
    verdict: Verdict
    checks: list[StoredCheck]


@dataclass(frozen=True, eq=False)
class Outcome:
    checks: list[Check]
    pairs: Pairs
    agreement: Agreement
    poses: Poses
    numbers: np.ndarray  # of the frames

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.checks)

    def attributes(self) -> Attributes:
        """The gravest checks come first. Of several with one name, only the gravest is kept."""
        gravest: dict[str, StoredCheck] = {}
        for check in sorted(self.checks, key=lambda check: ORDER.index(check.result)):
            ranges = self.numbers[_ranges(check.frames)].tolist()
            stored = StoredCheck(
                name=check.name,
                result=check.result,
                words=check.words,
                advice=check.advice,
                frames=ranges,
            )
            gravest.setdefault(check.name, stored)
        return {"verdict": self.verdict, "checks": list(gravest.values())}

    def groups(self) -> dict[str, Table]:
        return {"agreement": self._patches(), "pairs": self._residuals()}

    def _patches(self) -> Table:
        """One row for each square of the map: that of a pair which voted as most did."""
        found = self.agreement
        squares = np.column_stack(
            [found.patch_centre.real, found.patch_centre.imag, found.patch_side]
        )
        square = np.unique(squares, axis=0, return_inverse=True)[1]
        vote = np.where(np.bincount(square, found.patch_result) > 0, 1, -1)[square]
        merit = 2 * (found.patch_result == vote) + (found.patch_result != CANNOT_TELL)
        order = np.lexsort((-found.patch_correlation, -merit, square))
        rows = order[np.unique(square[order], return_index=True)[1]]
        return {
            "centre": (("patch", "xy"), squares[rows, :2].astype(float)),
            "side": (("patch",), squares[rows, 2].astype(np.float32)),
            "result": (("patch",), found.patch_result[rows].astype(np.int8)),
            "correlation": (("patch",), found.patch_correlation[rows].astype(np.float32)),
            "shift": (("patch",), abs(found.patch_shift[rows]).astype(np.float32)),
            "frames": (("patch", "end"), self.numbers[self.pairs.frames[found.patch_pair[rows]]]),
        }

    def _residuals(self) -> Table:
        """The graph's links and the compared overlaps, the worst first."""
        found, poses = self.agreement, self.poses
        linked = np.vstack([poses.links, poses.outvoted])
        # A link shows how the pictures agree between the views that stand for its frames.
        row_of = {tuple(ends): row for row, ends in enumerate(self.pairs.ends.tolist())}
        views = np.sort(self.pairs.views.standing_for(linked)).tolist()
        rows = np.array(
            [*(row_of.get(tuple(each), -1) for each in views), *range(len(row_of))], int
        )
        frames = np.vstack([linked, self.pairs.frames])
        kind = np.repeat(
            np.array(["link", "outvoted", "overlap"], object),
            [len(poses.links), len(poses.outvoted), len(row_of)],
        )
        residual = np.append(poses.link_residual, np.full(len(frames) - len(poses.links), np.nan))
        shift, correlation = (
            np.append(each, np.nan)[rows] for each in (found.shift, found.correlation)
        )
        result = np.append(found.result, CANNOT_TELL)[rows]
        once = np.unique(frames, axis=0, return_index=True)[1]
        suspicion = np.where(rows < 0, 0.5, result)  # what was not compared is not suspect
        order = once[np.lexsort((-np.nan_to_num(np.fmax(shift, residual))[once], suspicion[once]))]
        return {
            "frames": (("pair", "end"), self.numbers[frames[order]]),
            "kind": (("pair",), kind[order]),
            "residual": (("pair",), residual[order].astype(np.float32)),
            "shift": (("pair",), shift[order].astype(np.float32)),
            "correlation": (("pair",), correlation[order].astype(np.float32)),
            "result": (("pair",), result[order].astype(np.int8)),
        }


def _ranges(frames: np.ndarray) -> np.ndarray:
    """The first and last (n, 2) of the longest runs among rising positions."""
    if not len(frames):
        return np.empty((0, 2), int)
    breaks = np.flatnonzero(np.diff(frames) > 1)
    runs = np.column_stack([frames[np.append(0, breaks + 1)], frames[np.append(breaks, -1)]])
    return runs[np.sort(np.argsort(runs[:, 0] - runs[:, 1], kind="stable")[:MOST_RANGES])]
