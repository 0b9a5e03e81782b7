"""Laying a store out for a plan: all that it holds but its tiles."""

from collections.abc import Mapping

import numpy as np

import tilemosaic
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.plan import Plan
from tilemosaic.pipeline.scene import footprints_of
from tilemosaic.readers.frames import Frames
from tilemosaic.store.draft import begin_draft, discard_draft, draft_of
from tilemosaic.store.groups.control import control_arrays
from tilemosaic.store.groups.frame_table import pose_columns
from tilemosaic.store.layout import Layout
from tilemosaic.store.metadata import Group
from tilemosaic.store.store import Store

DRAFT_MARGIN = 1.5  # the plan's size is a guess, and a draft must not be what fills the disk


def check_disk(store: Store, plan: Plan) -> None:
    """Refuse a plan that does not fit even in the place of what is stored."""
    plan.check_disk(store.address, store.storage.free_bytes(), _tiles_in(store, draft_of(store)))


def lay_out(
    work: Work,
    plan: Plan,
    frames: Frames,
    poses: Poses,
    groups: Mapping[str, Group] | None = None,
    **attributes: object,
) -> Layout:
    """From here on, `work.store` is where the tiles go: a draft, if the store is finished."""
    layout, sensor = Layout(plan.grid, plan.bands, poses.crs), frames.sensors[0]
    notes = [*work.attributes.get("notes", ()), *frames.notes, *poses.notes]
    home, draft = work.store, draft_of(work.store)
    has_room = home.storage.free_bytes() > DRAFT_MARGIN * plan.disk_bytes(
        len(plan.tiles) - _tiles_in(draft)
    )
    if draft.attributes and has_room:
        work.store = draft
        work.revoke_damaged()
    elif home.complete and has_room:
        same = home.attributes.get("generation") == work.attributes.get("generation")
        work.store = begin_draft(home, with_tiles=same and home.shares_tiles_with(layout))
    else:
        discard_draft(home)
    readable = (frames[i] for i in map(int, np.flatnonzero(poses.placed)))
    attributes = work.attributes | attributes
    attributes |= {
        "tilemosaic_version": tilemosaic.__version__,
        "notes": list(dict.fromkeys(notes)),
        "summary": _summary(poses),
        "acoustic": sensor.acoustic,
        "decibels": sensor.decibels,
        "sample_type": next((each.samples.dtype.name for each in readable if not each.damaged), ""),
    }
    if poses.control:
        groups = {**(groups or {}), "control": control_arrays(poses.control)}
    work.store.lay_out(layout, _frame_table(frames, poses), attributes, groups, poses.surface)
    return layout


def _tiles_in(*stores: Store) -> int:
    return sum(len(store.layers()["weight"].stored()) for store in stores if store.layout)


def _summary(poses: Poses) -> dict[str, object]:
    reasons, counts = np.unique(poses.reason[~poses.placed], return_counts=True)
    sizes = np.bincount(poses.segment[poses.placed])
    return {
        "frames": len(poses),
        "placed": int(poses.placed.sum()),
        "segments": int(np.count_nonzero(sizes)),
        "largest_segment": int(sizes.max()),
        "unplaced": {Reason(r).text: int(n) for r, n in zip(reasons, counts, strict=True)},
    }


def _frame_table(frames: Frames, poses: Poses) -> dict[str, np.ndarray]:
    table = frames.table
    return pose_columns(poses, table["number"]) | {
        "source": np.array([source.name for source in frames.sources], object)[table["source"]],
        "source_number": table["source"],
        "index": table["index"],
        "time": table["time"],
        "box": footprints_of(frames, poses).boxes(),
    }
