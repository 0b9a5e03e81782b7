"""Where every frame of a survey lies on the map, or why it lies nowhere."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tilemosaic.geometry.control_fit import ControlFit
from tilemosaic.geometry.projection import Projection, Viewpoint
from tilemosaic.geometry.sensor import Intrinsics, Sensor
from tilemosaic.geometry.surface import Surface

if TYPE_CHECKING:
    from skimage.transform import ProjectiveTransform

# The arrays that only frames with a pose in three dimensions fill, and a flat frame's row of each.
SPATIAL = {
    "position": np.full(3, np.nan),
    "rotation": np.full((3, 3), np.nan),
    "intrinsics": np.array(Intrinsics()),
    "overhang": np.zeros(()),
}
PER_FRAME = (
    "transform",
    "segment",
    "quality",
    "altitude",
    "georeferenced",
    "reason",
    "piece",
    *SPATIAL,
)


class Reason(IntEnum):
    """Why a frame is unplaced."""

    PLACED = 0
    DAMAGED = 1
    NO_MATCH = 2
    NO_POSE = 3
    OTHER_LOOK = 4
    EXCLUDED = 5

    @property
    def text(self) -> str:
        texts = "damaged", "matches no other frame", "has no pose", "looks another way", "excluded"
        return ("", *texts)[self]


def _no_pairs() -> np.ndarray:
    return np.empty((0, 2), int)


def _nothing() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True, eq=False, repr=False)
class Poses:
    """Where the frames of a survey lie, with one row for each.

    A frame with a finite `position` is drawn from there over the `surface`, and its `transform` is
    the flat form that fits its footprint best. Any other frame is drawn by its `transform` alone.
    The map's third axis points towards the sensor, so in a map of pixels `rotation` mirrors.
    """

    transform: np.ndarray  # (frames, 3, 3) from the frame's plane to the map; NaN where unplaced
    segment: np.ndarray  # the connected piece, numbered from the largest; -1 where unplaced
    quality: np.ndarray  # how well the frame fits the others, up to 1; NaN where not measured
    altitude: np.ndarray  # the one that fixes a sonar's plane, in metres; NaN where unknown
    georeferenced: np.ndarray
    reason: np.ndarray  # a `Reason`
    metric: bool  # the map is in metres with y up, and not in pixels with y down
    crs: str | None = None
    links: np.ndarray = field(default_factory=_no_pairs)  # pairs of frames
    notes: tuple[str, ...] = ()  # what was estimated or is doubtful, in sentences for the user
    position: np.ndarray = field(default_factory=_nothing)  # (frames, 3) of the sensor
    rotation: np.ndarray = field(default_factory=_nothing)  # from its starboard, ahead and up
    intrinsics: np.ndarray = field(default_factory=_nothing)  # (frames, 5) as in `Intrinsics`
    overhang: np.ndarray = field(default_factory=_nothing)  # as in `Projection`
    surface: Surface | None = None  # None is the plane of height 0
    link_residual: np.ndarray = field(default_factory=_nothing)  # (links,) RMS gap, in map units
    piece: np.ndarray = field(default_factory=_nothing)  # as `segment`, but by matches alone
    control: ControlFit | None = None  # how the map fits its surveyed points
    outvoted: np.ndarray = field(default_factory=_no_pairs)  # links that the others contradict

    def __post_init__(self) -> None:
        for name, blank in SPATIAL.items():
            if not getattr(self, name).size:
                object.__setattr__(self, name, np.broadcast_to(blank, (len(self), *blank.shape)))
        if not self.piece.size:
            object.__setattr__(self, "piece", self.segment)
        if len(self.link_residual) != len(self.links):
            object.__setattr__(self, "link_residual", np.full(len(self.links), np.nan))

    def __repr__(self) -> str:
        segments = len(np.unique(self.segment[self.placed]))
        units = self.crs or ("metres" if self.metric else "pixels")
        return (
            f"<Poses: {self.placed.sum()} of {len(self)} frames placed in {segments} "
            f"segment{'s' * (segments != 1)}, in {units}{', over relief' * bool(self.surface)}>"
        )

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

    def projection(self, frame: int, sensor: Sensor) -> Projection:
        """Of the frame at a position, whose `sensor` is at the frame's `altitude`."""
        if np.isnan(self.position[frame, 0]):
            return Projection(sensor, self.transform[frame])
        intrinsics = Intrinsics(*self.intrinsics[frame].tolist())
        viewpoint = Viewpoint(self.position[frame], self.rotation[frame], intrinsics)
        overhang = float(self.overhang[frame])
        return Projection(sensor, self.transform[frame], viewpoint, self.surface, overhang)

    def as_transforms(self) -> "list[ProjectiveTransform | None]":
        """Each frame's `transform` as one of scikit-image's; None if it is unplaced."""
        from skimage.transform import ProjectiveTransform

        rows = zip(self.transform, self.placed, strict=True)
        return [ProjectiveTransform(matrix) if placed else None for matrix, placed in rows]

    @property
    def geometry(self) -> np.ndarray:
        """A row for each frame of all that its projection depends on, but for the surface."""
        names = "transform", "altitude", *SPATIAL
        return np.hstack([getattr(self, name).reshape(len(self), -1) for name in names])

    def take(self, positions: np.ndarray) -> Self:
        """Some of the frames, in rising order, with the links among them."""
        kept, lost = (np.isin(each, positions).all(axis=1) for each in (self.links, self.outvoted))
        rows: dict[str, Any] = {name: getattr(self, name)[positions] for name in PER_FRAME}
        return replace(
            self,
            links=np.searchsorted(positions, self.links[kept]),
            link_residual=self.link_residual[kept],
            outvoted=np.searchsorted(positions, self.outvoted[lost]),
            **rows,
        )

    def followed_by(self, later: "Poses") -> Self:
        """These frames and then others, on the same map. A later surface holds the earlier one."""
        rows: dict[str, Any] = {
            name: np.concatenate([getattr(self, name), getattr(later, name)]) for name in PER_FRAME
        }
        both = replace(self, notes=self.notes + later.notes, **rows)
        both = replace(both, surface=later.surface or self.surface)
        return both.linked_as(later, np.arange(len(self), len(both)))

    def linked_as(self, other: "Poses", positions: np.ndarray) -> Self:
        """With the links of `other` too, whose frames lie at `positions` here."""
        return replace(
            self,
            links=np.concatenate([self.links, positions[other.links]]),
            link_residual=np.concatenate([self.link_residual, other.link_residual]),
            outvoted=np.concatenate([self.outvoted, positions[other.outvoted]]),
        )

    def without(self, frames: np.ndarray, reason: Reason) -> Self:
        """The same poses, but with the placed ones among a mask of frames unplaced."""
        dropped = frames & self.placed
        return replace(
            self,
            transform=np.where(dropped[:, None, None], np.nan, self.transform),
            position=np.where(dropped[:, None], np.nan, self.position),
            rotation=np.where(dropped[:, None, None], np.nan, self.rotation),
            segment=np.where(dropped, -1, self.segment),
            piece=np.where(dropped, -1, self.piece),
            georeferenced=self.georeferenced & ~dropped,
            reason=np.where(dropped, reason, self.reason),
        )
