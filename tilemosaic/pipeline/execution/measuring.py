"""Small measurements on short runs of frames, as tasks."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tilemosaic.pipeline.execution.work import Work
from tilemosaic.readers.frames import Frames
from tilemosaic.store.receipts import Arrays, fingerprint


def measured(work: Work, frames: Frames, runs: list[np.ndarray], measure: Callable) -> np.ndarray:
    """What `measure` makes of each run of frames, from a task for each."""
    digests = frames.digests()
    receipts = work.run(
        "probing",
        [fingerprint(digests[run], measure.__name__) for run in runs],
        lambda index: partial(_measure, measure, frames.take(runs[index])),
    )
    return np.array([receipt.load()["result"] for receipt in receipts])


def _measure(measure: Callable, frames: Frames) -> Arrays:
    return {"result": np.asarray(measure(frames))}
