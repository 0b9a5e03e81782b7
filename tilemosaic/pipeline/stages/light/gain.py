"""The tasks that find where a survey's gain jumps."""

import numpy as np

from tilemosaic.photometry.jumps import find_jump, is_steady, suspects
from tilemosaic.photometry.measurement import LightSamples
from tilemosaic.pipeline.execution.batches import evenly_spaced
from tilemosaic.pipeline.execution.measuring import measured
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.stages.light.sample import Sample

MOST_SEAMS, SEAM_FRAMES = 256, 5  # changes of recording that are looked at; frames on each side
MOST_JUMPS = 64  # whose frames join the sample
CLOSE = 0.25  # of a frame's size


def find_jumps(work: Work, sample: Sample, seen: LightSamples) -> tuple[np.ndarray, np.ndarray]:
    """The frames at which the gain may change; and pairs of frames around such changes.

    A new recording counts, unless it goes straight on from the last at the same brightness. Each
    jump is measured with an error, and those would add up over a survey of many files.
    """
    placed = np.flatnonzero(sample.poses.placed)
    rank, before = np.searchsorted(placed, sample.positions), suspects(seen.thumbnails)
    gaps = np.stack([rank[before], rank[before + 1] + 1], axis=1)
    gaps = gaps[gaps[:, 1] - gaps[:, 0] > 2]
    offsets = measured(work, sample.frames, [placed[slice(*gap)] for gap in gaps], find_jump)

    starts = np.flatnonzero(np.diff(sample.frames.table["recording"][placed])) + 1
    old, new = sample.boxes[placed[starts - 1]], sample.boxes[placed[starts]]
    close = abs(new - old).max(axis=1) < CLOSE * (old[:, 2:] - old[:, :2]).max(axis=1)
    inner = (starts >= SEAM_FRAMES) & (starts + SEAM_FRAMES <= len(placed))
    seams = evenly_spaced(starts[close & inner], MOST_SEAMS)
    runs = [placed[seam - SEAM_FRAMES : seam + SEAM_FRAMES] for seam in seams]
    steady = measured(work, sample.frames, runs, is_steady) > 0

    sudden = (gaps[:, 0] + offsets.astype(int))[offsets > 0]
    jumps = np.union1d(np.setdiff1d(starts, seams[steady]), sudden)
    return placed[jumps], placed[np.add.outer(evenly_spaced(jumps, MOST_JUMPS), [-1, 0])]
