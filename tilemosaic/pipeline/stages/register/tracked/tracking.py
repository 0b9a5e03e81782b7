"""The tasks that track batches of frames into submaps, and what they leave in their receipts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tilemosaic.geometry.matrices import Model
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.direct.loops import Link, tracked_link
from tilemosaic.registration.direct.pyramid import pixel_sizes, pyramid
from tilemosaic.registration.direct.submap import Submap
from tilemosaic.registration.direct.tracker import Stretch, Tracker
from tilemosaic.registration.links import Nodes
from tilemosaic.store.receipts import Arrays, Receipt, fingerprint

BATCH = 256
ANCHOR_BATCH = 16
PER_FRAME = ("node", "local", "correlation", "damaged")
PER_SUBMAP = ("previous", "previous_pose", "outline", "pixel")


class Stored(NamedTuple):
    """Where a task finds a submap."""

    receipt: Receipt
    number: int


def load_submaps(wanted: Sequence[Stored]) -> dict[Stored, Submap]:
    submaps: dict[Stored, Submap] = {}
    for receipt in {each.receipt for each in wanted}:
        numbers = {each.number for each in wanted if each.receipt == receipt}
        arrays = receipt.load(*(f"{n}_{part}" for n in numbers for part in ("levels", "pixels")))
        submaps |= {Stored(receipt, n): Submap.from_arrays(arrays, str(n)) for n in numbers}
    return submaps


@dataclass(frozen=True, eq=False)
class Tracked:
    """The submaps of a survey, in time order."""

    nodes: Nodes
    stored: list[Stored]
    outlines: np.ndarray  # (nodes, corners, 2) in their own planes
    chain: dict[tuple[int, int], Link]  # what the tracker says of submaps in a row
    correlation: np.ndarray  # (frames,)
    damaged: np.ndarray  # (frames,)


def track(
    work: Work, frames: Frames, model: Model, anchors: list[np.ndarray], known: np.ndarray
) -> Tracked:
    """The first frames are those of `anchors`: groups whose poses are `known`, each a submap."""
    first, digests = len(known), frames.digests()
    groups = [anchors[i : i + ANCHOR_BATCH] for i in range(0, len(anchors), ANCHOR_BATCH)]
    batches, seeded = [np.concatenate(group) for group in groups], [False] * len(groups)
    labels = _continuity(frames)[first:]
    for batch in cut(labels, BATCH):
        # A batch starts from the last frame of the one before, which ties the two together.
        seeded.append(bool(batch[0] and labels[batch[0] - 1] == labels[batch[0]]))
        batches.append(first + np.arange(batch[0] - seeded[-1], batch[-1] + 1))

    def task_of(index: int) -> Task:
        batch = batches[index]
        if index < len(groups):
            sizes = [len(anchor) for anchor in groups[index]]
            return partial(_fuse_anchors, frames.take(batch), known[batch], sizes)
        return partial(_track_batch, frames.take(batch), model, seeded[index])

    fingerprints = [
        fingerprint(digests[batch], model, seed, known[batch[batch < first]])
        for batch, seed in zip(batches, seeded, strict=True)
    ]
    return _gathered(len(frames), batches, seeded, work.run("tracking", fingerprints, task_of))


def _continuity(frames: Frames) -> np.ndarray:
    """A label that changes with the recording, and where the sensor's reach changes much."""
    sizes = {sensor.setting: pixel_sizes(sensor)[-1] for sensor in frames.sensors}
    octave = np.round(np.log2([sizes[sensor.setting] for sensor in frames.sensors]))
    return frames.table["recording"] * 1000 + octave[frames.table["sensor"]]


def _track_batch(frames: Frames, model: Model, seeded: bool) -> Arrays:
    tracker, damaged = Tracker(model), np.zeros(len(frames), bool)
    for index, frame in enumerate(frames):
        damaged[index] = frame.damaged
        tracker.add(index, frame)
    submaps = tracker.finish()
    if seeded and submaps and (first := submaps[0][0]).frames[0] == 0:
        rest = Stretch((0, np.eye(3)), first.frames[1:], first.poses[1:], first.correlations[1:])
        submaps[:1] = [(rest, submaps[0][1])] if rest.frames else []
    return _packed(submaps, damaged)


def _fuse_anchors(frames: Frames, poses: np.ndarray, lengths: list[int]) -> Arrays:
    submaps = []
    for group in np.split(np.arange(len(frames)), np.cumsum(lengths)[:-1]):
        sensor, local = frames.sensor(group[0]), np.linalg.solve(poses[group[0]], poses[group])
        sizes = pixel_sizes(sensor)
        submap = Submap.empty(sensor.outline, np.ptp(sensor.outline) / 4, sizes)
        for index, pose in zip(group, local, strict=True):
            submap.add(pyramid(frames[index], sizes), pose)
        stretch = Stretch(None, group.tolist(), list(local), [np.nan] * len(group))
        submaps.append((stretch, Submap(tuple(level.cropped() for level in submap.levels))))
    return _packed(submaps, np.zeros(len(frames), bool))


def _packed(submaps: list[tuple[Stretch, Submap]], damaged: np.ndarray) -> Arrays:
    node, correlation = np.full(len(damaged), -1), np.full(len(damaged), np.nan)
    local = np.full((len(damaged), 3, 3), np.nan)
    pixels: dict[str, np.ndarray] = {}
    for number, (stretch, submap) in enumerate(submaps):
        node[stretch.frames], local[stretch.frames] = number, stretch.poses
        correlation[stretch.frames] = stretch.correlations
        pixels |= submap.to_arrays(str(number))
    previous = [stretch.previous or (-1, np.eye(3)) for stretch, _ in submaps]
    return pixels | {
        "node": node,
        "local": local,
        "correlation": correlation,
        "damaged": damaged,
        "previous": np.array([index for index, _ in previous], int),
        "previous_pose": np.reshape([pose for _, pose in previous], (-1, 3, 3)),
        "outline": np.reshape([submap.outline for _, submap in submaps], (-1, 8, 2)),
        "pixel": np.array([submap.sizes[-1] for _, submap in submaps]),
    }


def _gathered(
    count: int, batches: list[np.ndarray], seeded: list[bool], receipts: list[Receipt]
) -> Tracked:
    node, local = np.full(count, -1), np.full((count, 3, 3), np.nan)
    correlation, damaged = np.full(count, np.nan), np.zeros(count, bool)
    stored: list[Stored] = []
    outlines, chain = [], {}
    for batch, seed, receipt in zip(batches, seeded, receipts, strict=True):
        arrays = receipt.load(*PER_FRAME, *PER_SUBMAP)
        own = batch[seed:]
        node[own] = np.where(arrays["node"] < 0, -1, arrays["node"] + len(stored))[seed:]
        local[own], correlation[own], damaged[own] = (arrays[n][seed:] for n in PER_FRAME[1:])
        rows = zip(*(arrays[name] for name in PER_SUBMAP), strict=True)
        for number, (previous, pose, outline, pixel) in enumerate(rows):
            frame = batch[previous]
            if previous >= 0 and node[frame] >= 0:
                to_first = local[frame] @ np.linalg.inv(pose)
                chain[int(node[frame]), len(stored)] = tracked_link(outline, to_first, pixel)
            elif previous >= 0:  # it matched nothing before it, but does match what follows
                node[frame], local[frame] = len(stored), pose
            stored.append(Stored(receipt, number))
            outlines.append(outline)
    corners = np.reshape(outlines, (-1, 8, 2))
    boxes = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return Tracked(Nodes(node, local, boxes), stored, corners, chain, correlation, damaged)
