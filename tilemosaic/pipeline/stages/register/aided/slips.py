"""Letting the log decide where a scene repeats, and the matches have slipped by whole tiles."""

from dataclasses import replace

import numpy as np

from tilemosaic.checks.comparison import best_rival
from tilemosaic.checks.drawing import Drawing
from tilemosaic.checks.navigation import Track, check_positions, check_speed
from tilemosaic.checks.views import PIXELS
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.projection import Projection
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.measuring import measured
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.links import Links, Nodes
from tilemosaic.registration.navigation.extrinsics import Extrinsics
from tilemosaic.registration.navigation.fixes import Fixes
from tilemosaic.registration.placement import place

PROBES = 5  # frames
REPEATS = 0.6  # a frame's correlation with itself elsewhere; natural ground stays under half


def by_log_if_slipped(work: Work, frames: Frames, poses: Poses, fixes: Fixes) -> Poses | None:
    """Poses from the log alone, or None to keep `poses`.

    A track that defies its log is as likely to have a wrong log, so the scene must repeat too.
    """
    extrinsics = Extrinsics.of(frames.sensors, frames.table["sensor"])
    track = Track.of(*extrinsics.track(poses), poses.georeferenced & (poses.quality != 0), fixes)
    if track is None:
        return None
    if "failed" not in (check_positions(track, sonar=False).result, check_speed(track).result):
        return None
    runs = list(evenly_spaced(np.flatnonzero(poses.placed), PROBES)[:, None])
    if np.median(measured(work, frames, runs, _likeness_to_itself)) < REPEATS:
        return None
    count, sensor = len(frames), frames.table["sensor"]
    nodes = Nodes(np.full(count, -1), np.tile(np.eye(3), (count, 1, 1)), np.empty((0, 4)))
    placement = place(
        nodes,
        Links.joined([]),
        "rigid",
        sensors=frames.sensors,
        sensor_of_frame=sensor,
        fixes=fixes,
    )
    by_log = placement.poses(altitude=frames.table["altitude"].astype(float))
    note = "The scene repeats and the matches contradict the log, so the log alone was used."
    enough = by_log.placed.sum() >= poses.georeferenced.sum()
    return replace(by_log, notes=(note, *by_log.notes)) if enough else None


def _likeness_to_itself(frames: Frames) -> float:
    frame = frames[0]
    pixel = np.sqrt(np.ptp(frame.sensor.outline, axis=0).prod()) / PIXELS
    drawing = Drawing.of([(frame, Projection(frame.sensor, np.eye(3)))], pixel)
    return best_rival(drawing, drawing).correlation
