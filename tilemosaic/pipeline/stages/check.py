"""The last stage: compare views of the placed frames, and judge the mosaic by all the evidence."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tilemosaic.checks.agreement import Agreement
from tilemosaic.checks.altitude import check_altitude, check_given_altitude
from tilemosaic.checks.control import check_control
from tilemosaic.checks.evidence import Pairs, compare
from tilemosaic.checks.layout import by_navigation_alone, check_placement, check_scale
from tilemosaic.checks.navigation import Track, check_positions, check_speed
from tilemosaic.checks.outcome import Outcome
from tilemosaic.checks.pictures import check_overlaps, check_passes
from tilemosaic.checks.results import Check
from tilemosaic.checks.views import Views
from tilemosaic.geometry.poses import Poses
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.scene import footprints_of, placed_part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.register.aided.navigation import fixes_of
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import Fixes, unit
from tilemosaic.store.receipts import Arrays, fingerprint

PAIRS = 256  # compared in one task, at most
LIKE_ASPECT = np.radians(45)  # beyond it, a sonar's shadows and glints may have little in common


def check(
    work: Work, parts: list[Part], settings: Settings, frames: Frames, poses: Poses
) -> Outcome:
    """`frames` and `poses` are those of all the `parts`, as they are fused."""
    labels = frames.table["recording"] * (poses.segment.max() + 1) + poses.segment
    pairs = Pairs.among(Views.of(footprints_of(frames, poses), labels))
    found = _compared(work, frames, poses, pairs)

    sensor, side = frames.sensors[0], float(np.median(pairs.views.side))
    registered = np.concatenate([np.full(len(part.frames), part.poses is None) for part in parts])
    under, look = Extrinsics.of(frames.sensors, frames.table["sensor"]).track(poses)
    turn = np.angle(look[pairs.frames[:, 0]] * look[pairs.frames[:, 1]].conj())
    linked = poses.georeferenced & ~by_navigation_alone(poses, registered)
    given = np.concatenate([part.frames.table["altitude"] for part in parts])
    navigation: list[Check] = []
    for part, rows, fixes in _logs(parts, settings, poses, linked):
        track = Track.of(under[rows], look[rows], linked[rows], fixes) if fixes else None
        navigation += _against_navigation(part, track, rows, poses, side)
        if fixes and "altitude" not in part.entry.read:
            given[rows] = np.where(np.isnan(fixes.altitude), given[rows], fixes.altitude)
    vouched = ~registered | (poses.georeferenced & all(c.result != "failed" for c in navigation))
    checks = [
        check_overlaps(pairs, found, poses),
        check_passes(pairs, found, poses, (abs(turn) < LIKE_ASPECT) | (not sensor.acoustic)),
        check_placement(poses, registered),
        *navigation,
        check_scale(poses, frames.sensors, frames.table["sensor"], vouched),
    ]
    if sensor.acoustic and poses.metric:
        overruled = check_given_altitude(given, poses.altitude)
        checks.append(overruled or check_altitude(pairs, found, under, unit(look), poses.altitude))
    if poses.control:
        checks.append(check_control(poses.control, side))
    return Outcome(checks, pairs, found, poses, frames.table["number"])


def _compared(work: Work, frames: Frames, poses: Poses, pairs: Pairs) -> Agreement:
    first, count, pixel = pairs.frames, pairs.views.count[pairs.ends], pairs.pixel
    names, tasks = [], []
    for batch in cut(pairs.block, PAIRS):
        steps = np.arange(count[batch].max())
        used = np.unique((first[batch, :, None] + steps)[steps < count[batch, :, None]])
        some, placed = placed_part(frames, poses, used)
        views = np.searchsorted(used, first[batch]), count[batch], pixel[batch]
        names.append(fingerprint(some.digests(), placed.geometry, placed.surface, views))
        tasks.append(partial(_compare, some, placed, *views))
    receipts = work.run("check", names, tasks.__getitem__)
    return Agreement.joined([Agreement(**receipt.load()) for receipt in receipts])


def _compare(
    frames: Frames, poses: Poses, first: np.ndarray, count: np.ndarray, pixel: np.ndarray
) -> Arrays:
    return vars(compare(frames, poses, first, count, pixel))


def _logs(
    parts: list[Part], settings: Settings, poses: Poses, linked: np.ndarray
) -> Iterator[tuple[Part, np.ndarray, Fixes | None]]:
    """Each part, the positions of its frames, and their fixes if any of those is `linked`."""
    if poses.control and np.isfinite(poses.control.residual).any():
        return  # surveyed points overrule the log, and may be on a grid of their own
    ends = np.cumsum([len(part.frames) for part in parts])
    for part, rows in zip(parts, np.split(np.arange(len(poses)), ends), strict=False):
        wanted = part.poses is None and linked[rows].any()
        motion = partial(poses.take, rows)
        yield part, rows, fixes_of(part, settings, poses, motion) if wanted else None


def _against_navigation(
    part: Part, track: Track | None, rows: np.ndarray, poses: Poses, side: float
) -> list[Check]:
    """For a part, whose frames lie at the positions `rows`."""
    if track:
        track, sonar = replace(track, frames=rows[track.frames]), part.frames.sensors[0].acoustic
        return [check_positions(track, sonar=sonar, side=side), check_speed(track)]
    if part.log and np.isfinite(part.log.position).any() and not poses.georeferenced[rows].any():
        words = f"{Path(part.log.name).name} could not put the mosaic on the Earth."
        advice = "That takes a track long enough to show its direction, or headings and a scale."
        return [Check("navigation", "failed", words, advice)]
    words = "There are no positions to hold the mosaic's place, direction and length against."
    return [Check("navigation", "unchecked", words)]
