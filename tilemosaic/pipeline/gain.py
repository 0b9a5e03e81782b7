"""The tasks that find where a survey's gain jumps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilemosaic.fusion.calibration import Glimpses
from tilemosaic.fusion.jumps import find_jump, is_steady, suspects
from tilemosaic.pipeline.batches import spread
from tilemosaic.pipeline.sample import Sample, results_of
from tilemosaic.pipeline.work import Task, Work
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import Arrays, fingerprint

MOST_SEAMS, SEAM_FRAMES = 256, 5  # changes of recording that are looked at; frames on each side
MOST_JUMPS = 64  # whose frames join the sample
CLOSE = 0.25  # of a frame's size


def find_jumps(work: Work, sample: Sample, seen: Glimpses) -> tuple[np.ndarray, np.ndarray]:
    """The frames at which the gain may change; and pairs of frames around such changes.

    A new recording counts, unless it goes straight on from the last at the same brightness. Each
    jump is measured with an error, and those would add up over a survey of many files.
    """
    placed = np.flatnonzero(sample.poses.placed)

    def measured(measure: Callable[[Frames], int], spans: np.ndarray) -> np.ndarray:
        runs = (sample.frames.take(placed[start:stop]) for start, stop in spans)
        tasks: list[Task] = [partial(_measured, measure, run) for run in runs]
        results = results_of(work, fingerprint(sample.fingerprint, measure.__name__, spans), tasks)
        return np.array([result["value"] for result in results], int)

    rank, before = np.searchsorted(placed, sample.positions), suspects(seen.thumbnails)
    gaps = np.stack([rank[before], rank[before + 1] + 1], axis=1)
    gaps = gaps[gaps[:, 1] - gaps[:, 0] > 2]
    offsets = measured(find_jump, gaps)

    starts = np.flatnonzero(np.diff(sample.frames.table["recording"][placed])) + 1
    old, new = sample.boxes[placed[starts - 1]], sample.boxes[placed[starts]]
    close = abs(new - old).max(axis=1) < CLOSE * (old[:, 2:] - old[:, :2]).max(axis=1)
    inner = (starts >= SEAM_FRAMES) & (starts + SEAM_FRAMES <= len(placed))
    seams = spread(starts[close & inner], MOST_SEAMS)
    steady = measured(is_steady, np.add.outer(seams, [-SEAM_FRAMES, SEAM_FRAMES])) > 0

    jumps = np.union1d(np.setdiff1d(starts, seams[steady]), (gaps[:, 0] + offsets)[offsets > 0])
    return placed[jumps], placed[np.add.outer(spread(jumps, MOST_JUMPS), [-1, 0])]


def _measured(measure: Callable[[Frames], int], frames: Frames) -> Arrays:
    return {"value": np.array(measure(frames))}
