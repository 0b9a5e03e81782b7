"""What a store was asked to hold. It is kept in the store, so that `resume` needs nothing else."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Navigation
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.settings import Settings
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.reopening import reopen_one
from tilemosaic.store.receipts import fingerprint
from tilemosaic.store.records import from_arrays, to_arrays
from tilemosaic.store.store import Store

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Entry:
    """The inputs of one `run` or `add`, as plain values."""

    paths: list[str]  # empty if the frames were in memory
    read: dict[str, Any]  # options of `open_frames`
    frames: int
    content: list[str]  # a fingerprint of each recording
    selection: str  # one of which frames are taken
    geometry: str  # and one of how they are read, which the sensor file has a say in
    poses: str | None = None  # a fingerprint of the poses given, of which the store has a copy
    nav: str | None = None  # the same for a navigation log
    nav_offset: float = 0.0

    def difference_from(self, stored: "Entry") -> str | None:
        """How a store that holds `stored` was made from something else, if it was."""
        was, now = (", ".join(entry.paths) or "arrays" for entry in (stored, self))
        if self.read.get("frames") != stored.read.get("frames"):
            return f"--frames {stored.read.get('frames', ':')} of {was}"
        if self.content != stored.content:
            return f"{was}, and not from {now}" if was != now else f"other content of {was}"
        if self.selection != stored.selection:
            return f"other frames of {was}"
        for name in ("poses", "nav"):
            if getattr(self, name) != getattr(stored, name):
                how = "another" if getattr(self, name) and getattr(stored, name) else None
                return f"{was} with {how or ('a' if getattr(stored, name) else 'no')} --{name} file"
        return None


@dataclass(frozen=True, eq=False)
class Part:
    """An entry, opened."""

    entry: Entry
    frames: Frames
    poses: Poses | None = None
    log: Navigation | None = None

    @classmethod
    def open(
        cls,
        inputs: Any,
        *,
        poses: Location | Poses | np.ndarray | None = None,
        nav: Location | None = None,
        nav_offset: float = 0.0,
        **read: Any,
    ) -> Self:
        """Read and check all that the user names, before any store is touched."""
        if poses is not None and nav is not None:
            raise InputError("--poses leaves nothing for --nav to decide; give only one.")
        if nav_offset and nav is None:
            raise InputError("--nav-offset is added to the times of a log. Give one with --nav.")
        frames = open_frames(inputs, **read)
        known = None if poses is None else given_poses(poses, frames)
        log = None
        if nav is not None:
            from tilemosaic.readers.tables import read_navigation

            log = read_navigation(nav, frames)
        entry = Entry(
            paths=frames.origin.paths,
            read={n: v for n, v in asdict(frames.origin.options).items() if v is not None},
            frames=len(frames),
            content=list(frames.recording_fingerprints().values()),
            selection=fingerprint(frames.table["number"]),
            geometry=_geometry(frames),
            poses=fingerprint(known.transform, known.altitude, known.segment) if known else None,
            nav=fingerprint(*to_arrays(replace(log, name="")).values()) if log else None,
            nav_offset=float(nav_offset),
        )
        return cls(entry, frames, known, log)

    @classmethod
    def reopen(cls, entry: Entry, store: Store, frames: Frames | None = None) -> Self:
        poses, log = (
            from_arrays(kind, store.table(name).load()) if name else None
            for kind, name in ((Poses, entry.poses), (Navigation, entry.nav))
        )
        frames = frames or reopen_one(asdict(entry))
        if "sensor" in entry.read and _geometry(frames) != entry.geometry:
            raise InputError(
                f"{entry.read['sensor']} has changed since {store.address} was made with it. Put "
                "it back as it was, or give `tilemosaic run` again to use it as it is now."
            )
        return cls(replace(entry, geometry=_geometry(frames)), frames, poses, log)  # type: ignore[arg-type]

    def keep_tables(self, store: Store) -> None:
        for name, table in (self.entry.poses, self.poses), (self.entry.nav, self.log):
            if name:
                store.table(name).write(to_arrays(table), wait=True)


@dataclass(frozen=True)
class Request:
    settings: Settings
    entries: list[Entry]

    @classmethod
    def of(cls, store: Store) -> Self | None:
        """The latest request, whether it was met or not."""
        fields = store.read_note("request") or store.attributes
        if "inputs" not in fields:
            return None
        return cls(Settings(**fields["settings"]), [Entry(**entry) for entry in fields["inputs"]])

    def to_json(self) -> dict[str, Any]:
        return {"settings": asdict(self.settings), "inputs": [asdict(e) for e in self.entries]}

    def is_laid_out_in(self, store: Store) -> bool:
        """Whether the store's arrays are those of this request, finished or not."""
        return self.to_json().items() <= store.attributes.items()


def given_poses(poses: Location | Poses | np.ndarray, frames: Frames) -> Poses:
    """Poses from a file, or matrices (frames, 3, 3), checked against the frames."""
    if isinstance(poses, str | os.PathLike):
        from tilemosaic.readers.tables import read_poses

        return read_poses(poses, frames)
    matrices = np.asarray(poses.transform if isinstance(poses, Poses) else poses, float)
    if matrices.shape != (len(frames), 3, 3):
        raise InputError(
            f"The poses have the shape {matrices.shape}. For these frames, give 3 x 3 matrices in "
            f"the shape {(len(frames), 3, 3)}, with NaN for a frame that is not to be placed."
        )
    if isinstance(poses, Poses):
        return poses
    known = np.isfinite(matrices).all(axis=(1, 2))
    signs = set(np.sign(np.linalg.det(matrices[known]) * matrices[known, 2, 2]))
    if len(signs) != 1 or 0 in signs:
        raise InputError("The poses must place a frame, and be invertible and of one handedness.")
    matrices = np.where(known[:, None, None], matrices, np.nan)
    return Poses.of(matrices, metric=frames.sensors[0].y_up != (signs == {-1}))


def _geometry(frames: Frames) -> str:
    return fingerprint(frames.digests(), frames.mounting, frames.psf)
