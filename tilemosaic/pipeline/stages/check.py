"""The last stage: compare views of the placed frames, and judge the mosaic by all the evidence."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tilemosaic.checks.agreement import Agreement
from tilemosaic.checks.altitude import check_altitude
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
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.scene import footprints_of, placed_part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.register.navigation import fixes_of
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import unit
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

    sensor, counts = frames.sensors[0], [len(part.frames) for part in parts]
    registered = np.repeat([part.poses is None for part in parts], counts)
    under, look = Extrinsics.of(frames.sensors, frames.table["sensor"]).track(poses)
    turn = np.angle(look[pairs.frames[:, 0]] * look[pairs.frames[:, 1]].conj())
    navigation = list(_against_navigation(parts, settings, poses, registered, under, look))
    vouched = ~registered | (poses.georeferenced & all(c.result != "failed" for c in navigation))
    checks = [
        check_overlaps(pairs, found, poses),
        check_passes(pairs, found, poses, (abs(turn) < LIKE_ASPECT) | (not sensor.acoustic)),
        check_placement(poses, registered),
        *navigation,
        check_scale(poses, frames.sensors, frames.table["sensor"], vouched),
    ]
    if sensor.acoustic and poses.metric:
        checks.append(check_altitude(pairs, found, under, unit(look), poses.altitude))
    if poses.control:
        checks.append(check_control(poses.control, float(np.median(pairs.views.side))))
    return Outcome(checks, pairs, found, poses, frames.table["number"])


def _compared(work: Work, frames: Frames, poses: Poses, pairs: Pairs) -> Agreement:
    batches, digests, geometry = cut(pairs.block, PAIRS), frames.digests(), poses.geometry
    first, count, pixel = pairs.frames, pairs.views.count[pairs.ends], pairs.pixel

    def used_by(batch: np.ndarray) -> np.ndarray:
        steps = np.arange(count.max())
        return np.unique((first[batch, :, None] + steps)[steps < count[batch, :, None]])

    def task_of(index: int) -> Task:
        batch, used = batches[index], used_by(batches[index])
        views = np.searchsorted(used, first[batch]), count[batch], pixel[batch]
        return partial(_compare, *placed_part(frames, poses, used), *views)

    surface = fingerprint(*vars(replace(poses.surface)).values()) if poses.surface else None
    names = [
        fingerprint(
            digests[used_by(b)], geometry[used_by(b)], first[b], count[b], pixel[b], surface
        )
        for b in batches
    ]
    return Agreement.joined(
        [Agreement(**each.load()) for each in work.run("check", names, task_of)]
    )


def _compare(
    frames: Frames, poses: Poses, first: np.ndarray, count: np.ndarray, pixel: np.ndarray
) -> Arrays:
    return vars(compare(frames, poses, first, count, pixel))


def _against_navigation(
    parts: list[Part],
    settings: Settings,
    poses: Poses,
    registered: np.ndarray,
    under: np.ndarray,
    look: np.ndarray,
) -> Iterator[Check]:
    """Each part against its own log."""
    linked, start = poses.georeferenced & ~by_navigation_alone(poses, registered), 0
    for part in parts:
        rows = np.arange(start, start := start + len(part.frames))
        track = None
        if part.poses is None and linked[rows].any():
            fixes = fixes_of(part, settings, poses, partial(poses.take, rows))
            track = fixes and Track.of(under[rows], look[rows], linked[rows], fixes)
        if track:
            track = replace(track, frames=rows[track.frames])
            yield check_positions(track, sonar=part.frames.sensors[0].acoustic)
            yield check_speed(track)
        elif (
            part.log
            and not poses.georeferenced[rows].any()
            and np.isfinite(part.log.position).any()
        ):
            words = f"{part.log.name} could not put the mosaic on the Earth."
            advice = (
                "That takes a track long enough to show its direction, or headings and a scale."
            )
            yield Check("navigation", "failed", words, advice)
        else:
            words = (
                "There are no positions to hold the mosaic's place, direction and length against."
            )
            yield Check("navigation", "unchecked", words)
