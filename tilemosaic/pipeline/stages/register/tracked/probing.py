"""The tasks that choose how to register, from a few short runs of frames."""

from functools import partial

import numpy as np

from tilemosaic.geometry.matrices import Model
from tilemosaic.pipeline.execution.batches import cut, evenly_spaced
from tilemosaic.pipeline.execution.measuring import measured
from tilemosaic.pipeline.execution.work import Work
from tilemosaic.pipeline.stages.register.tracked.tracking import Stored, Tracked, load_submaps
from tilemosaic.readers.frames import Frames
from tilemosaic.registration.direct import probe
from tilemosaic.registration.direct.loops import TIES
from tilemosaic.registration.graph.fits import fit
from tilemosaic.registration.navigation.fixes import Fixes
from tilemosaic.store.receipts import Arrays, fingerprint

CAMERA_RUNS, CAMERA_RUN = 5, 12
STILLS_INTERVAL = 1.0  # seconds
FAR_APART = 0.1  # of a frame's size
SONAR_RUNS, FIRST_RUNS, SONAR_RUN = 16, 4, 160
STEADY = 0.03  # of the altitude: how well the runs over a level floor agree
SUBMAP_PAIRS = 12
# Pixels, and standard errors. Flat floors pass both once in twelve; 0.2 m swells mostly do.
LEAST_BENDING, BENDING_ERRORS = 0.08, 6.0


def camera_model(work: Work, frames: Frames) -> Model | None:
    """The simplest model that tracks a camera; None if its frames do not follow one another."""
    intervals = abs(np.diff(frames.table["time"]))
    if (intervals >= STILLS_INTERVAL).sum() > len(intervals) / 2:
        return None
    runs = cut(frames.table["recording"], CAMERA_RUN)
    runs = [runs[index] for index in evenly_spaced(np.arange(len(runs)), CAMERA_RUNS)]
    misfits = measured(work, frames, runs, probe.misfits)
    tracked = np.isfinite(misfits).all(axis=1)
    return probe.simplest_model(misfits[tracked]) if tracked.mean() > 0.7 else None


def shows_relief(work: Work, tracked: Tracked) -> bool:
    """Whether a sonar's submaps in a row fail to fit rigidly, by more than noise explains."""
    pairs = list(tracked.chain)
    pairs = [pairs[each] for each in evenly_spaced(np.arange(len(pairs)), SUBMAP_PAIRS)]
    stored = [(tracked.stored[first], tracked.stored[second]) for first, second in pairs]
    ties = np.reshape([tracked.chain[pair].ties for pair in pairs], (-1, 2, len(TIES), 2))
    guesses = fit(ties[:, 1], ties[:, 0], "rigid")
    name = fingerprint(guesses, *(part for pair in stored for each in pair for part in each))
    pixels, error = work.run_one("probing", name, partial(_bendings, stored, guesses))["found"].T
    bent = (pixels > LEAST_BENDING) & (pixels > BENDING_ERRORS * error)
    return bool(bent.sum() > np.isfinite(pixels).sum() / 3)


def _bendings(stored: list[tuple[Stored, Stored]], guesses: np.ndarray) -> Arrays:
    submaps = load_submaps([each for pair in stored for each in pair])
    found = [
        probe.bending(submaps[a], submaps[b], g) for (a, b), g in zip(stored, guesses, strict=True)
    ]
    return {"found": np.reshape(found, (-1, 2))}


def lie_far_apart(frames: Frames, fixes: Fixes) -> bool:
    """Whether navigation shows a sonar's frames to be single shots, which cannot be tracked."""
    sensor = frames.sensors[0]
    if (abs(np.diff(frames.table["time"])) < STILLS_INTERVAL).any() or not sensor.metres_per_unit:
        return False
    size = np.ptp(sensor.outline, axis=0).max() * sensor.metres_per_unit
    return fixes.stride > FAR_APART * size


def estimate_altitudes(work: Work, frames: Frames) -> tuple[Frames, tuple[str, ...]]:
    """Give an altitude to each sonar recording that has none, if its motion shows one."""
    if not frames.sensors[0].y_up:  # a picture is its own plane
        return frames, ()
    recording, altitude = frames.table["recording"], frames.table["altitude"].astype(float)
    notes = []
    for own in cut(recording, len(frames)):
        if (known := own[np.isfinite(altitude[own])]).size:
            altitude[own] = np.interp(own, known, altitude[known])  # an altimeter drops out
        elif not frames.sensor(own[0]).altitude and (estimate := _altitude(work, frames, own)):
            altitude[own], name = estimate, frames.sources[frames.table["source"][own[0]]].name
            notes.append(f"{name} records no altitude; its motion shows about {estimate:.1f} m.")
    return frames.at_altitude(altitude), tuple(notes)


def _altitude(work: Work, frames: Frames, recording: np.ndarray) -> float:
    """More runs sharpen the figure only if the first agree; over relief it is a mere start."""
    pieces = cut(np.zeros(len(recording)), SONAR_RUN)
    chosen = evenly_spaced(np.arange(len(pieces)), SONAR_RUNS)
    for some in evenly_spaced(chosen, FIRST_RUNS), chosen:
        found = measured(
            work, frames, [recording[pieces[each]] for each in some], probe.altitude_of
        )
        estimate, (altitudes, weights) = probe.likeliest_altitude(found), found.T
        if estimate and weights @ abs(altitudes - estimate) > STEADY * estimate * weights.sum():
            break
    return round(estimate, 3)
