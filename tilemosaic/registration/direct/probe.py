"""Short trial tracks, to learn what the files do not say: the motion model, and the altitude."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import Model, project
from tilemosaic.geometry.sensor import Polar
from tilemosaic.registration.direct.loops import link_of
from tilemosaic.registration.direct.pyramid import pixel_sizes, pyramid
from tilemosaic.registration.direct.submap import Submap
from tilemosaic.registration.direct.tracker import Tracker

CAMERA_MODELS: tuple[Model, ...] = ("similarity", "homography")  # no real camera moves affinely
LONGEST_STEP = 0.25  # of a frame's size; stills that lie further apart are matched by features
WIDEST_TURN = np.radians(15)  # beyond this, the ends of a run share too little
GROUP = 10  # frames fused at each end of the baseline that shows the altitude
BASELINE, SHORTEST_BASELINE = 0.25, 0.06  # of the sonar's reach
HIGHEST = 0.7  # of the sonar's reach
LEAST_GAIN = 0.03  # the share of the misfit at altitude 0 that an altitude must explain


def misfits(frames: Sequence[Frame]) -> np.ndarray:
    """The unexplained variance between two frames of a run, under each of `CAMERA_MODELS`.

    All are NaN if the frames cannot be tracked.
    """
    first = frames[0]
    poses = _track(frames, "similarity", LONGEST_STEP * np.ptp(first.sensor.outline, axis=0).max())
    if len(poses) < min(3, len(frames)) or len(frames) < 2:
        return np.full(len(CAMERA_MODELS), np.nan)
    sizes = pixel_sizes(first.sensor)
    submap = Submap.empty(first.sensor.outline, 0, sizes)
    submap.add(pyramid(first, sizes), np.eye(3))
    last = pyramid(frames[len(poses) - 1], sizes)
    fits = (submap.fit(last, poses[-1], model, steps=12) for model in CAMERA_MODELS)
    return np.array([1 - fit.correlation**2 for fit in fits])


def simplest_model(misfit: np.ndarray) -> Model:
    """From the `misfits` of several runs: a freer model must earn its freedom."""
    excess = np.nanmedian(misfit / np.maximum(misfit.min(axis=1, keepdims=True), 1e-3), axis=0)
    return CAMERA_MODELS[int(np.argmax(excess < 1.15))]


def bending(first: Submap, second: Submap, guess: np.ndarray) -> tuple[float, float]:
    """By how many pixels two submaps differ from any rigid motion, and its standard error.

    Relief, heave and a wrong altitude all bend a submap. NaN if the two share too little.
    """
    moving = second.as_frame()[-1:]
    rigid = first.fit(moving, guess, "rigid")
    bent = first.fit(moving, rigid.pose, "homography")
    if not bent.holds(0.2):
        return np.nan, np.nan
    ours, theirs = link_of(first, bent).ties
    gaps = project(rigid.pose, theirs) - ours
    return float(np.sqrt(np.square(gaps).sum(axis=1).mean()) / first.sizes[-1]), bent.report[2]


def altitude_of(frames: Sequence[Frame]) -> tuple[float, float]:
    """The altitude at which both ends of a run agree best, and the weight of that estimate.

    Taken at a wrong altitude, near things and far things seem to move by different amounts. The
    weight is 0 if the motion does not show it.
    """
    sensor = frames[0].sensor
    assert isinstance(sensor, Polar)
    reach = sensor.start + sensor.step * sensor.shape[0]
    poses = _track(frames, "rigid", BASELINE * reach, point=(0, 0))
    baseline = np.hypot(*poses[-1][:2, 2]) / reach
    if len(poses) < 2 * GROUP or baseline < SHORTEST_BASELINE:
        return 0.0, 0.0
    ends = [(list(frames[i : i + GROUP]), poses[i:]) for i in (0, len(poses) - GROUP)]

    def agreement(altitude: float, guess: np.ndarray) -> tuple[float, np.ndarray]:
        near, far = (_fused(*end, replace(sensor, altitude=altitude)) for end in ends)
        fit = near.fit(far.as_frame(), guess, "rigid", steps=10)
        return (fit.correlation**2, fit.pose) if fit.holds(0.2) else (0.0, guess)

    at_zero, guess = agreement(0.0, poses[-GROUP])
    best, most = 0.0, at_zero
    # The distortion grows with the square of the altitude, so the steps shrink as it rises.
    for altitude in HIGHEST * reach * np.linspace(0, 1, 12)[1:] ** 0.75:
        share, pose = agreement(altitude, guess)
        if share > most:
            best, most, guess = altitude, share, pose
        elif share < 0.85 * most or (not most and altitude > 0.3 * reach):
            break
    weight = (most / (1 - most + 1e-3) * baseline**2) ** 2
    if most - at_zero <= LEAST_GAIN * (1 - at_zero):
        return 0.0, weight
    for step in 0.03 * reach, 0.015 * reach:
        low, middle, high = (agreement(best + offset, guess)[0] for offset in (-step, 0, step))
        best += step * np.clip((high - low) / max(2 * (2 * middle - low - high), 1e-9), -1.5, 1.5)
    return float(abs(best)), weight


def likeliest_altitude(estimates: np.ndarray) -> float:
    """From rows of `altitude_of`: the weighted mean of those near their weighted median."""
    altitude, weight = estimates.T
    if not weight.any():
        return 0.0
    median = np.quantile(altitude, 0.5, weights=weight, method="inverted_cdf")
    return float(np.average(altitude, weights=weight * (abs(altitude - median) <= 0.1 * median)))


def _track(
    frames: Sequence[Frame], model: Model, far: float, point: tuple[float, float] | None = None
) -> list[np.ndarray]:
    """Poses from the first frame on, until tracking fails, or has turned or moved `point` far."""
    tracker, poses = Tracker(model), [np.eye(3)]
    for index, frame in enumerate(frames):
        fit = tracker.add(index, frame)
        if not index:
            start = np.array([point or frame.sensor.outline.mean(axis=0)], float)
            continue
        if not fit or not tracker.trail or tracker.trail.length <= index:
            break
        poses.append(tracker.trail.pose)
        turned = abs(np.arctan2(poses[-1][1, 0], poses[-1][0, 0])) > WIDEST_TURN
        if turned or np.linalg.norm(project(poses[-1], start) - start) > far:
            break
    return poses


def _fused(frames: list[Frame], poses: list[np.ndarray], sensor: Polar) -> Submap:
    sizes = pixel_sizes(sensor)
    submap = Submap.empty(sensor.outline, 8 * sizes[0], sizes)
    for frame, pose in zip(frames, poses, strict=False):
        submap.add(pyramid(replace(frame, sensor=sensor), sizes), np.linalg.solve(poses[0], pose))
    return submap
