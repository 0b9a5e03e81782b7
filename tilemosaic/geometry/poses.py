"""Where every frame of a survey lies on the map, or why it lies nowhere."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np

PER_FRAME = ("transform", "segment", "quality", "altitude", "georeferenced", "reason")


class Reason(IntEnum):
    """Why a frame is unplaced."""

    PLACED = 0
    DAMAGED = 1
    NO_MATCH = 2
    NO_POSE = 3
    OTHER_LOOK = 4

    @property
    def text(self) -> str:
        return ("", "damaged", "matches no other frame", "has no pose", "looks another way")[self]


@dataclass(frozen=True, eq=False)
class Poses:
    """One row for each frame."""

    transform: np.ndarray  # (frames, 3, 3) from the frame's plane to the map; NaN where unplaced
    segment: np.ndarray  # the connected piece, numbered from the largest; -1 where unplaced
    quality: np.ndarray  # how well the frame fits the others, up to 1; NaN where not measured
    altitude: np.ndarray  # the one that fixes a sonar's plane, in metres; NaN where unknown
    georeferenced: np.ndarray
    reason: np.ndarray  # a `Reason`
    metric: bool  # the map is in metres with y up, and not in pixels with y down
    crs: str | None = None
    links: np.ndarray = field(default_factory=lambda: np.empty((0, 2), int))  # pairs of frames
    notes: tuple[str, ...] = ()  # what was estimated or is doubtful, in sentences for the user

    @classmethod
    def of(cls, transform: np.ndarray, *, metric: bool, **known: Any) -> Self:
        """Poses that form one segment, but for what `known` says."""
        placed = np.isfinite(transform).all(axis=(1, 2))
        defaults = {
            "segment": np.where(placed, 0, -1),
            "quality": np.full(len(placed), np.nan),
            "altitude": np.full(len(placed), np.nan),
            "georeferenced": placed & (known.get("crs") is not None),
            "reason": np.where(placed, Reason.PLACED, Reason.NO_POSE),
        }
        return cls(transform, metric=metric, **(defaults | known))

    def __len__(self) -> int:
        return len(self.transform)

    @property
    def placed(self) -> np.ndarray:
        return self.segment >= 0

    def take(self, positions: np.ndarray) -> Self:
        """Some of the frames, in rising order, with the links among them."""
        links = self.links[np.isin(self.links, positions).all(axis=1)]
        rows: dict[str, Any] = {name: getattr(self, name)[positions] for name in PER_FRAME}
        return replace(self, links=np.searchsorted(positions, links), **rows)

    def followed_by(self, later: "Poses") -> Self:
        """These frames and then others, on the same map."""
        rows: dict[str, Any] = {
            n: np.concatenate([getattr(self, n), getattr(later, n)]) for n in PER_FRAME
        }
        links = np.concatenate([self.links, later.links + len(self)])
        return replace(self, links=links, notes=self.notes + later.notes, **rows)

    def without(self, frames: np.ndarray, reason: Reason) -> Self:
        """The same poses, but with the placed ones among a mask of frames unplaced."""
        dropped = frames & self.placed
        return replace(
            self,
            transform=np.where(dropped[:, None, None], np.nan, self.transform),
            segment=np.where(dropped, -1, self.segment),
            georeferenced=self.georeferenced & ~dropped,
            reason=np.where(dropped, reason, self.reason),
        )
