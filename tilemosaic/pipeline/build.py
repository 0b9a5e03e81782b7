"""The stages in their order: register, plan, level, accumulate, refine, overviews."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import jacobian
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.photometry.light import Lighting
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.jobs.request import Part, Request
from tilemosaic.pipeline.plan import Plan
from tilemosaic.pipeline.scene import Scene, footprints_of
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.accumulate import fuse, tile_fingerprints
from tilemosaic.pipeline.stages.light.exposure import Exposures
from tilemosaic.pipeline.stages.light.shading import Calibration
from tilemosaic.pipeline.stages.overviews import build_overviews
from tilemosaic.pipeline.stages.refine import refine_all, tune
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reopening import in_one
from tilemosaic.store.layout import Layout
from tilemosaic.store.receipts import Arrays, fingerprint
from tilemosaic.store.records import from_arrays, to_arrays

LOOK_TOLERANCE = 60  # degrees to either side of --look


def build(
    work: Work,
    parts: list[Part],
    settings: Settings,
    memory: float,
    announce: Callable[[Plan], None],
) -> None:
    """Bring the store to the mosaic of `parts`.

    Each part is registered, planned and levelled as if there were no later ones, and the first one
    alone sets the global parameters. So adding a part leaves the receipts of the others valid.
    """
    steps = _registered(work, parts, settings)
    plans: list[Plan] = []
    for frames, poses in steps:
        plans.append(Plan.of(frames, poses, settings, plans[-1] if plans else None))
    (frames, poses), plan, store = steps[-1], plans[-1], work.store
    work.runner.fit(plan.task_bytes, plan.memory_for_tasks(len(frames), memory))
    stored = len(store.layers()["weight"].stored()) if store.layout else 0
    plan.check_disk(store.address, store.storage.free_bytes(), stored)
    announce(plan)

    firsts = [0, *(len(each) for each, _ in steps)]
    calibrations = [Calibration.of(work, *step, i) for step, i in zip(steps, firsts, strict=False)]
    lightings, damaged = zip(*(Exposures(each).run(work) for each in calibrations), strict=True)
    poses = poses.without(np.isin(np.arange(len(poses)), np.hstack(damaged)), Reason.DAMAGED)
    if not poses.placed.any():
        raise InputError(
            f"{frames.sources[0].name}: no frame can be decoded. Copy the files again."
        )
    lattice, layout = plan.grid.lattice, Layout(plan.grid, plan.bands, poses.crs)
    blend = calibrations[0].blend(settings.blend, lattice)
    scene = Scene(frames, steps[-1][1], lattice, Lighting.joined(lightings))
    footprints = footprints_of(*steps[0]).moved(lattice.from_map)
    parameters = tune(work, footprints, plan.grid, partial(map, scene.take), blend, settings)

    attributes = Request(settings, [part.entry for part in parts]).to_json() | {
        "parameters": {"blend": asdict(blend), "refine": asdict(parameters)},
        "notes": list(dict.fromkeys(frames.notes + poses.notes)),
        "summary": _summary(poses),
        "acoustic": frames.sensors[0].acoustic,
    }
    work.lease.check()
    store.lay_out(layout, _frame_table(frames, poses), attributes)
    sums = tile_fingerprints(plan, scene, blend)
    fuse(work, plan, scene, blend, sums)
    build_overviews(work, layout, refine_all(work, plan, parameters, sums))


def _registered(work: Work, parts: list[Part], settings: Settings) -> list[tuple[Frames, Poses]]:
    """After each part, all the frames so far with their poses."""
    steps: list[tuple[Frames, Poses]] = []
    name = fingerprint(settings.crs, settings.model, settings.register, settings.surface)
    for count, part in enumerate(parts, 1):
        entry, frames = part.entry, in_one([each.frames for each in parts[:count]])
        given = entry.poses, entry.nav, entry.nav_offset, part.frames.mounting
        name = fingerprint(name, part.frames.digests(), given)
        compute = partial(_poses, work, part, settings, steps[-1] if steps else None)
        poses = from_arrays(Poses, work.remember("poses", name, compute))
        steps.append((frames.at_altitude(poses.altitude), poses))
    looks = zip(steps, parts, strict=True)
    return [(step[0], _looking(*step, settings.look, len(part.frames))) for step, part in looks]


def _poses(
    work: Work, part: Part, settings: Settings, earlier: tuple[Frames, Poses] | None
) -> Arrays:
    from tilemosaic.pipeline.stages.register.routes import register_part

    return to_arrays(register_part(work, part, settings, earlier))


def _looking(frames: Frames, poses: Poses, look: float | None, new: int) -> Poses:
    """Keep the frames that look one way: opposite passes would average their shadows away."""
    if look is None:
        return poses
    ahead = (0, 1 if frames.sensors[0].y_up else -1)
    x, y = (jacobian(poses.transform, np.zeros((1, 2)))[:, 0] @ ahead).T
    bearing = np.degrees(np.arctan2(x, y if poses.metric else -y))
    kept = poses.without(
        abs((bearing - look + 180) % 360 - 180) > LOOK_TOLERANCE, Reason.OTHER_LOOK
    )
    if not kept.placed[-new:].any():
        raise InputError(
            f"--look {look:g}: no frame looks within {LOOK_TOLERANCE} degrees of that. "
            f"The first one looks towards {round(bearing[-new:][poses.placed[-new:]][0]) % 360}."
        )
    return kept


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
    return {
        "frame": table["number"],
        "transform": poses.transform,
        "segment": poses.segment.astype(np.int32),
        "source": np.array([source.name for source in frames.sources], object)[table["source"]],
        "index": table["index"],
        "time": table["time"],
        "altitude": poses.altitude,
        "quality": poses.quality,
        "georeferenced": poses.georeferenced,
        "reason": np.array([reason.text for reason in Reason], object)[poses.reason],
        "box": footprints_of(frames, poses).boxes(),
        "links": table["number"][poses.links],
    }
