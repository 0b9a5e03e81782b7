"""The last alignment of each frame, to the fusion of all passes over its place."""

from collections import defaultdict
from functools import partial

import numpy as np

from tilemosaic.geometry.matrices import Model, project
from tilemosaic.pipeline.execution.batches import cut
from tilemosaic.pipeline.execution.work import Task, Work
from tilemosaic.pipeline.stages.register.tracked.tracking import (
    BATCH,
    Stored,
    Tracked,
    load_submaps,
)
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.direct.pyramid import Pyramid, is_small, pyramid
from tilemosaic.registration.direct.smoothing import smoothed
from tilemosaic.registration.direct.submap import Submap
from tilemosaic.registration.placement import Placement
from tilemosaic.store.receipts import Arrays, fingerprint

NEIGHBOURS = 10  # submaps, at most, that are laid over a frame's own
STEPS = 3
FURTHEST = 3.0  # pixels of the submap; a frame that wants to move further has lost its footing

Layers = list[tuple[Stored, np.ndarray]]  # submaps, and their poses in the plane of the first


def polish(
    work: Work, frames: Frames, tracked: Tracked, placement: Placement, model: Model, first: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's pose in its submap, and its quality. Frames before `first` stay as they are."""
    node, local = tracked.nodes.of_frame, tracked.nodes.local.copy()
    neighbours = defaultdict(list)
    for one, other in placement.pairs.tolist():
        neighbours[one].append(other)
        neighbours[other].append(one)

    def layers_over(own: int) -> Layers:
        nodes = [own, *neighbours[own][:NEIGHBOURS]]
        poses = np.linalg.solve(placement.matrices[own], placement.matrices[nodes])
        return [(tracked.stored[each], pose) for each, pose in zip(nodes, poses, strict=True)]

    linked, digests = first + np.flatnonzero(node[first:] >= 0), frames.digests()
    batches = [linked[batch] for batch in cut(frames.table["recording"][linked], BATCH)]

    def task_of(index: int) -> Task:
        batch = batches[index]
        layers = {own: layers_over(own) for own in set(node[batch].tolist())}
        planes = np.linalg.solve(
            placement.matrices[node[batch[0]]], placement.matrices[node[batch]]
        )
        runs = batch - np.arange(len(batch)) + placement.segment[node[batch]] * len(frames)
        poses = node[batch], local[batch], planes, runs
        return partial(_polish_batch, frames.take(batch), *poses, layers, model)

    solved = fingerprint(placement.matrices, placement.pairs, model)
    fingerprints = [fingerprint(digests[batch], local[batch], solved) for batch in batches]
    quality = tracked.correlation.copy()
    for batch, receipt in zip(batches, work.run("alignment", fingerprints, task_of), strict=True):
        local[batch], quality[batch] = receipt.load("local", "quality").values()
    return local, np.fmin(quality, tracked.correlation)  # a thin submap is largely the frame itself


def _polish_batch(
    frames: Frames,
    node: np.ndarray,
    local: np.ndarray,
    planes: np.ndarray,
    runs: np.ndarray,
    layers: dict[int, Layers],
    model: Model,
) -> Arrays:
    submaps = load_submaps([stored for each in layers.values() for stored, _ in each])
    finest: dict[Stored, Pyramid] = {k: (v.levels[-1].as_frame(),) for k, v in submaps.items()}
    local, (quality, error) = local.copy(), np.zeros((2, len(frames)))
    for own in np.unique(node).tolist():
        members, (stored, _) = np.flatnonzero(node == own).tolist(), layers[own][0]
        sizes, outline = submaps[stored].sizes[-1:], finest[stored][0].outline
        details = [pyramid(frames[index], sizes) for index in members]
        parts = [(finest[stored], pose) for stored, pose in layers[own]]
        if is_small(frames.sensor(members[0])):
            # On whole pixels, a frame is drawn up to 0.03 of one away from where it lies.
            sizes, parts[:1] = (sizes[0] / 2,), zip(details, local[members], strict=True)
        fused = Submap.empty(outline, 0, sizes)
        for detail, pose in parts:
            fused.add(detail, pose)
        for index, detail in zip(members, details, strict=True):
            fit = fused.fit(detail, local[index], model, STEPS)
            corners = project(np.stack([fit.pose, local[index]]), detail[0].outline)
            if abs(corners[0] - corners[1]).max() < FURTHEST * sizes[0]:
                local[index] = fit.pose
            quality[index], error[index] = fit.correlation, fit.report[2] * sizes[0]
    # In the plane of the batch's first submap, a run of frames draws one smooth line.
    for run in cut(runs, len(frames)):
        to_batch, outline = planes[run], frames.sensor(run[0]).outline
        poses = smoothed(to_batch @ local[run], error[run], outline, model)
        local[run] = np.linalg.solve(to_batch, poses)
    return {"local": local, "quality": quality}
