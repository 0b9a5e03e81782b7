"""The stages in their order: register, plan, level, check, accumulate, refine, overviews."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.poses import Poses, Reason
from tilemosaic.pipeline import contents
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.plan import Plan
from tilemosaic.pipeline.recipe import Recipe, looking
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.accumulate import fuse_all
from tilemosaic.pipeline.stages.light.exposure import Exposures
from tilemosaic.pipeline.stages.overviews import build_overviews
from tilemosaic.pipeline.stages.refine import refine_all, tune
from tilemosaic.readers.frames import Frames
from tilemosaic.readers.reopening import in_one
from tilemosaic.store.receipts import Arrays, fingerprint
from tilemosaic.store.records import from_arrays, to_arrays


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
    from tilemosaic.pipeline.stages.check import check  # a finished store needs none of it

    steps = registered(work, parts, settings)
    plans: list[Plan] = []
    for frames, poses in steps:
        plans.append(Plan.of(frames, poses, settings, plans[-1] if plans else None))
    (frames, poses), plan = steps[-1], plans[-1]
    work.runner.fit(plan.task_bytes, plan.memory_for_tasks(len(frames), memory))
    contents.check_disk(work.store, plan)
    announce(plan)

    exposures = Exposures.of(work, steps)
    poses = poses.without(exposures.damaged(work), Reason.DAMAGED)
    if not poses.placed.any():
        raise InputError(
            f"{frames.sources[0].name}: no frame can be decoded. Copy the files again."
        )
    recipe = Recipe.of(work, plan, exposures, settings)
    parameters = tune(work, recipe, settings)
    outcome = check(work, parts, settings, frames, poses)

    estimated = {"blend": asdict(recipe.blend), "refine": asdict(parameters)}
    layout = contents.lay_out(
        work, plan, frames, poses, outcome.groups(), parameters=estimated, **outcome.attributes()
    )
    sums = fuse_all(work, recipe)
    build_overviews(work, layout, refine_all(work, plan, parameters, sums))


def registered(work: Work, parts: list[Part], settings: Settings) -> list[tuple[Frames, Poses]]:
    """After each part, all the frames so far with their poses."""
    if settings.forbid_link or settings.add_link:
        from tilemosaic.pipeline.stages.register.aided.repairs import refuse_unknown_frames

        refuse_unknown_frames(settings, in_one([part.frames for part in parts]).table["number"])
    steps: list[tuple[Frames, Poses]] = []
    for count, part in enumerate(parts, 1):
        frames = in_one([each.frames for each in parts[:count]])
        name = fingerprint([each.entry.fingerprint for each in parts[:count]])
        compute = partial(_poses, work, part, settings, steps[-1] if steps else None)
        poses = from_arrays(Poses, work.remember("poses", name, compute))
        excluded = frames.table["excluded"]  # registration sees these as frames without data
        poses = poses.without(excluded, Reason.EXCLUDED)
        poses = replace(poses, reason=np.where(excluded, Reason.EXCLUDED, poses.reason))
        steps.append((frames.at_altitude(poses.altitude), poses))
    looks = zip(steps, parts, strict=True)
    return [(step[0], looking(*step, settings.look, len(part.frames))) for step, part in looks]


def _poses(
    work: Work, part: Part, settings: Settings, earlier: tuple[Frames, Poses] | None
) -> Arrays:
    from tilemosaic.pipeline.stages.register.routes import register_part

    return to_arrays(register_part(work, part, settings, earlier))
