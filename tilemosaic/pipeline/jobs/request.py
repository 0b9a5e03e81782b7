"""The inputs of one `run` or `add`, opened."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from tilemosaic.errors import InputError
from tilemosaic.geometry.navigation import Control, Navigation
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.jobs.recorded import Entry
from tilemosaic.readers.files import absolute
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.reopening import reopen_one
from tilemosaic.readers.stamps import stamps
from tilemosaic.store.receipts import fingerprint
from tilemosaic.store.records import from_arrays, to_arrays
from tilemosaic.store.store import Store

if TYPE_CHECKING:
    import pandas as pd
    from skimage.transform import ProjectiveTransform

Location = str | os.PathLike[str]
Table: TypeAlias = "Location | pd.DataFrame"
GivenPoses: TypeAlias = "Table | Poses | ArrayLike | Sequence[ProjectiveTransform | None]"


@dataclass(frozen=True, eq=False)
class Part:
    entry: Entry
    frames: Frames
    poses: Poses | None = None
    log: Navigation | None = None
    control: Control | None = None

    @classmethod
    def open(
        cls,
        inputs: Any,
        *,
        poses: "GivenPoses | None" = None,
        nav: "Table | None" = None,
        nav_offset: float | None = None,
        control: "Table | None" = None,
        crs: str | None = None,
        **read: Any,
    ) -> Self:
        """Read and check all that the user names, before any store is touched."""
        for name, table in ("nav", nav), ("control", control):
            if poses is not None and table is not None:
                raise InputError(f"--poses leaves nothing for --{name} to decide; give only one.")
        if nav_offset and nav is None:
            raise InputError("--nav-offset is added to the times of a log. Give one with --nav.")
        frames = open_frames(inputs, **read)
        known = None if poses is None else given_poses(poses, frames)
        log, points, excluded = None, None, frames.table["excluded"]
        if nav is not None:
            from tilemosaic.readers.tables import read_navigation

            log = read_navigation(nav, frames)
        if control is not None:
            from tilemosaic.readers.tables import read_control

            points = read_control(control, frames, crs=crs)
        options = json.loads(json.dumps(asdict(frames.origin.options)))  # as a store gives it back
        entry = Entry(
            paths=frames.origin.paths,
            read={name: value for name, value in options.items() if value is not None},
            frames=len(frames),
            content=list(frames.recording_fingerprints().values()),
            selection=fingerprint(frames.table["number"]),
            geometry=_geometry(frames),
            poses=fingerprint(known) if known else None,
            nav=fingerprint(replace(log, name="", notes=())) if log else None,
            control=fingerprint(replace(points, name="")) if points else None,
            excluded=fingerprint(excluded) if excluded.any() else None,
            nav_offset=None if nav_offset is None else float(nav_offset),
            stamps=stamps(frames),
            poses_path=_path_of(poses),
            nav_path=_path_of(nav),
            control_path=_path_of(control),
        )
        return cls(entry, frames, known, log, points)

    @classmethod
    def reopen(cls, entry: Entry, store: Store, frames: Frames | None = None) -> Self:
        """The entry that it holds describes the frames as they are now."""
        kinds = (Poses, entry.poses), (Navigation, entry.nav), (Control, entry.control)
        tables: list[Any] = [
            name and from_arrays(kind, store.table(name).load()) for kind, name in kinds
        ]
        frames = frames or reopen_one(asdict(entry))
        entry = replace(entry, geometry=_geometry(frames), stamps=stamps(frames))
        return cls(entry, frames, *tables)

    def keep_tables(self, store: Store) -> None:
        entry = self.entry
        tables = (entry.poses, self.poses), (entry.nav, self.log), (entry.control, self.control)
        for name, table in tables:
            if name:
                store.table(name).write(to_arrays(table), wait=True)


def given_poses(poses: Any, frames: Frames) -> Poses:
    """Poses from a file, matrices (frames, 3, 3) or transforms, checked against the frames."""
    if isinstance(poses, str | os.PathLike) or hasattr(poses, "columns"):
        from tilemosaic.readers.tables import read_poses

        return read_poses(poses, frames)
    matrices = poses.transform if isinstance(poses, Poses) else _matrices(poses)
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


def _matrices(poses: Any) -> np.ndarray:
    """scikit-image's matrix transforms convert to arrays; None, or a failed fit, places nothing."""
    if isinstance(poses, list | tuple):
        unplaced = np.full((3, 3), np.nan)
        poses = [each if isinstance(each, np.ndarray) or each else unplaced for each in poses]
    try:
        return np.asarray(poses, float)
    except (TypeError, ValueError):
        raise InputError(
            "The poses are not matrices. Give a file, a 3 x 3 matrix for each frame, or "
            "scikit-image's Euclidean, similarity, affine or projective transforms."
        ) from None


def _path_of(table: object) -> str | None:
    return absolute(table) if isinstance(table, str | os.PathLike) else None


def _geometry(frames: Frames) -> str:
    """Every field counts, also one that is added later, but for those that name files."""
    table = frames.table.copy()
    table["excluded"] = False  # the entry has these apart
    frames = replace(frames, table=table)
    names = (f.name for f in fields(frames) if f.name not in ("sources", "notes", "origin"))
    return fingerprint(frames.digests(), {name: getattr(frames, name) for name in names})
