"""How near an estimated track, or a mosaic, comes to a survey's truth."""

import numpy as np

from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Intrinsics
from tilemosaic.simulate.survey import Survey

AHEAD = (3.5, 4.5, 5.5)  # metres before a sonar at which its map is judged


def fit_to_truth(survey: Survey, transform: np.ndarray, *, zoom: bool = False) -> np.ndarray:
    """The rigid motion, or similarity with `zoom`, that best takes an estimate's map to the true.

    `transform` is (frames, 3, 3), NaN where unplaced. No mirroring is allowed.
    """
    found, true = _outlines(survey, transform)
    spread, true_spread = found - found.mean(), true - true.mean()
    factor = np.vdot(spread, true_spread) / np.vdot(spread, spread)
    factor = factor if zoom else factor / abs(factor)
    shift = true.mean() - factor * found.mean()
    return similarity(shift.real, shift.imag, np.angle(factor), abs(factor))


def track_error(survey: Survey, transform: np.ndarray, *, zoom: bool = False) -> float:
    """The RMS error of the placed frames' corners after `fit_to_truth`, in true map units."""
    found, true = _outlines(survey, fit_to_truth(survey, transform, zoom=zoom) @ transform)
    return float(np.sqrt(np.mean(abs(found - true) ** 2)))


def ground_error(survey: Survey, poses: Poses) -> tuple[float, float]:
    """How far a sonar's map has the ground that its frames show, in metres.

    Returns the distance within which nine in ten points lie after one rigid fit, and the RMS error
    of their heights less the best plane.
    """
    frames, found, true, heights = survey.frames.at_altitude(poses.altitude), [], [], []
    for index in np.flatnonzero(poses.placed)[::4].tolist():
        position, rotation = survey.position[index], survey.rotation[index]
        ground = position[:2] + np.outer(AHEAD, rotation[:2, 1] / np.hypot(*rotation[:2, 1]))
        height, sensor = survey.height(*ground.T), frames.sensor(index)
        offsets = (np.column_stack([ground, height]) - position) @ rotation
        samples = sensor.image_of(offsets, Intrinsics(1 / (sensor.metres_per_unit or 1)))
        projection = poses.projection(index, sensor)
        found.append(projection.from_samples(samples))
        true.append(ground)
        heights.append(projection.heights(found[-1]) - height)
    ours, theirs = (np.concatenate(each) @ (1, 1j) for each in (found, true))
    ours, theirs, errors = ours - ours.mean(), theirs - theirs.mean(), np.concatenate(heights)
    plane = np.column_stack([theirs.real, theirs.imag, np.ones(len(theirs))])
    misses = abs(ours * np.exp(1j * np.angle(np.vdot(ours, theirs))) - theirs)
    off_plane = errors - plane @ np.linalg.lstsq(plane, errors)[0]
    return float(np.quantile(misses, 0.9)), float(off_plane.std())


def signal_to_error(
    survey: Survey,
    mosaic: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    *,
    to_truth: np.ndarray | None = None,
) -> float:
    """The variance of the true scene over that of a mosaic's error, in decibels.

    `mosaic` is (y, x) or (band, y, x), NaN where nothing was seen. Its gain and offset are fitted,
    so a blank one scores 0. `to_truth`, from `fit_to_truth`, is for a map that is not the true one.
    """
    points = np.stack(np.meshgrid(x, y), axis=-1)
    points = points if to_truth is None else project(to_truth, points)
    truth = survey.truth(points[..., 0], points[..., 1])
    values = np.asarray(mosaic, float)
    seen = np.isfinite(values)
    truth = (np.moveaxis(truth, -1, 0) if truth.ndim == 3 else truth)[seen].astype(float)
    truth, values = truth - truth.mean(), values[seen] - values[seen].mean()
    gain = max(values @ truth, 0) / (values @ values or 1)
    error = max(np.var(truth - gain * values), 1e-12 * truth.var())
    return float(10 * np.log10(truth.var() / error))


def _outlines(survey: Survey, transform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the placed frames as x + iy: where they were put, and where they belong."""
    placed = np.isfinite(transform).all(axis=(1, 2))
    outline = survey.frames.sensor(0).outline
    found, true = (
        project(poses[placed], outline) @ (1, 1j) for poses in (transform, survey.transform)
    )
    return found, true
