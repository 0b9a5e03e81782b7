"""What is known of the cameras apart from the pictures, as rows of the adjustment.

Every prior has unknown offsets, which it fits afresh to the cameras, and takes its error from what
then remains. So a sensor that is mounted askew, or that is simply poor, cannot bend the map.
"""

import numpy as np

from tilemosaic.registration.bundle.adjustment import Bundle, Rows
from tilemosaic.registration.bundle.cameras import POSE
from tilemosaic.registration.graph.fits import as_complex

# The least errors that are assumed, since one that changes slowly does not show.
ATTITUDE_ERROR = np.radians(0.5)
UNMEASURED_ATTITUDE = np.radians(3.0)  # by which a camera is taken to sway, if nothing says more
HEIGHT_ERROR = 0.02  # of the height above the ground
REWEIGHTINGS = 8


def robust_weights(misses: np.ndarray, least_error: float) -> np.ndarray:
    """One over the error of each measurement, and much less for a wild one (Cauchy's loss)."""
    error = max(1.2 * float(np.median(misses)), least_error)
    return 1 / np.hypot(error, misses / 3)


def fit_similarity(
    source: np.ndarray, target: np.ndarray, least_error: float
) -> tuple[complex, complex, np.ndarray]:
    """The factor and shift that take complex points to others, and the `robust_weights` left."""
    weights = np.ones(len(source))
    for _ in range(REWEIGHTINGS):
        start, end = (np.average(each, weights=weights**2) for each in (source, target))
        arms = (source - start) * weights
        factor = np.vdot(arms, (target - end) * weights) / (np.vdot(arms, arms) + 1e-300)
        weights = robust_weights(abs(factor * (source - start) + end - target), least_error)
    return complex(factor), complex(end - factor * start), weights


def upward(pitch: np.ndarray, roll: np.ndarray) -> np.ndarray:
    """The direction up (n, 3) in a camera's axes, from its pitch and roll in degrees."""
    pitch, roll = np.radians(pitch), np.radians(np.nan_to_num(roll))
    # Roll is about the vehicle's level axis ahead, so it shows even in a view straight down.
    level = np.cos(roll)
    return np.column_stack([-np.sin(roll), -level * np.cos(pitch), level * np.sin(pitch)])


def attitude(up: np.ndarray, share: float, bundle: Bundle) -> Rows:
    """Cameras feel gravity along `up` (cameras, 3), but for their mounting.

    If that is NaN throughout, they are only taken to be about as tilted as each other.
    """
    which, least = np.flatnonzero(np.isfinite(up[:, 0])), ATTITUDE_ERROR
    if len(which) < 3:
        which, least = np.arange(len(up)), UNMEASURED_ATTITUDE
        up = np.tile(bundle.cameras.rotation[:, 2].mean(axis=0), (len(up), 1))
    rotation, up = bundle.cameras.rotation[which], up[which]
    felt = up = up / np.linalg.norm(up, axis=1, keepdims=True)
    for _ in range(3):
        vertical = np.einsum("nij,nj->i", rotation, felt)
        vertical /= np.linalg.norm(vertical)
        mounting = np.linalg.svd((vertical @ rotation).T @ up + 1e-4 * np.eye(3))
        felt = up @ _proper(mounting.U, mounting.Vh).T
    felt = np.einsum("nij,nj->ni", rotation, felt)
    across = np.linalg.svd(vertical[None]).Vh[1:]  # two level directions
    misses = felt @ across.T
    by_turn = np.cross(felt[:, None], across)
    offsets = np.concatenate([by_turn @ rotation, np.tile(np.eye(2), (len(felt), 1, 1))], axis=2)
    weights = robust_weights(np.hypot(*misses.T), least) * share**0.5
    return _rows(misses, which, np.concatenate([0 * by_turn, by_turn], axis=2), offsets, weights)


def depth(metres: np.ndarray, share: float, bundle: Bundle) -> Rows:
    """Cameras rise and sink as a depth gauge says, over ground that may slope."""
    which = np.flatnonzero(np.isfinite(metres))
    position = bundle.cameras.position[which]
    columns = np.column_stack([position[:, :2], metres[which]])
    columns = np.column_stack([columns - columns.mean(axis=0), np.ones(len(which))])
    misses = position[:, 2] - columns @ np.linalg.lstsq(columns, position[:, 2])[0]
    weights = robust_weights(abs(misses), HEIGHT_ERROR * np.median(position[:, 2])) * share**0.5
    slopes = np.broadcast_to(np.eye(POSE)[2], (len(which), 1, POSE))
    return _rows(misses[:, None], which, slopes, columns[:, None], weights)


def altitude(metres: np.ndarray, share: float, bundle: Bundle) -> Rows:
    """Cameras lie as far above the ground as an altimeter says, but for one factor."""
    which = np.flatnonzero(metres > 0)
    above = abs(bundle.cameras.position[which, 2])
    misses = np.log(above / metres[which])
    misses -= np.median(misses)
    slopes = np.eye(POSE)[2] / above[:, None, None]
    weights = robust_weights(abs(misses), 2 * HEIGHT_ERROR) * share**0.5
    return _rows(misses[:, None], which, slopes, np.ones((len(which), 1, 1)), weights)


def heading(look: np.ndarray, error: float, share: float, bundle: Bundle) -> Rows:
    """Cameras turn about the vertical as a compass does; `look` is east + i north."""
    which = np.flatnonzero(np.isfinite(look))
    turns = as_complex(bundle.cameras.rotation[which, :, 0]) / look[which]
    misses = np.angle(turns / turns.sum())
    slopes = np.broadcast_to(np.eye(POSE)[5], (len(which), 1, POSE))
    weights = robust_weights(abs(misses), error) * share**0.5
    return _rows(misses[:, None], which, slopes, np.ones((len(which), 1, 1)), weights)


def surveyed(
    bundle: Bundle,
    camera: np.ndarray,
    points: np.ndarray,
    places: np.ndarray,
    *,
    levelling: np.ndarray,
    least_error: float,
    share: np.ndarray | float,
) -> Rows:
    """Points (n, 3) that move with their cameras lie at complex `places`, but for one similarity.

    `levelling` is the rotation that makes the space's z axis vertical.
    """
    level = as_complex(points @ levelling.T)
    factor, shift, weights = fit_similarity(level, places, least_error)
    by_shift = np.broadcast_to(factor * (levelling[0] + 1j * levelling[1]), points.shape)
    by_turn = np.cross(points - bundle.cameras.position[camera], by_shift)
    offsets = np.column_stack([level - level.mean(), np.ones(len(level))])
    misses, slopes, offsets = (
        np.stack([each.real, each.imag], axis=1)
        for each in (
            factor * level + shift - places,
            np.hstack([by_shift, by_turn]),
            np.hstack([offsets, 1j * offsets]),
        )
    )
    return _rows(misses, camera, slopes, offsets, weights * np.sqrt(share))


def scale_bars(
    bundle: Bundle, camera: np.ndarray, ends: np.ndarray, metres: np.ndarray, least_error: float
) -> Rows:
    """Ends (bars, 2, 3) that move with cameras (bars, 2) lie so far apart, but for one factor."""
    spans = ends[:, 1] - ends[:, 0]
    length = np.linalg.norm(spans, axis=1)
    zoom = np.median(metres / length)
    misses = zoom * length - metres
    by_shift = zoom * (spans / length[:, None])[:, None] * np.array([[-1], [1]])
    by_turn = np.cross(ends - bundle.cameras.position[camera], by_shift)
    # Each end has a row, and the bar's unknown place along its own line joins the two.
    slides = np.eye(len(metres))[:, None] * np.array([[-1], [1]])
    offsets = np.concatenate([slides, np.tile(metres[:, None, None], (1, 2, 1))], axis=2)
    weights = robust_weights(abs(misses), least_error) * 2**0.5
    slopes = np.concatenate([by_shift, by_turn], axis=2)
    return _rows(np.tile(misses[:, None] / 2, 2), camera, slopes, offsets, weights)


def _proper(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The rotation nearest to a matrix with these singular vectors."""
    return left * (1, 1, np.linalg.det(left @ right)) @ right


def _rows(
    misses: np.ndarray,
    camera: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
) -> Rows:
    """From measurements (n, parts), with one weight each."""
    weights = weights[:, None, None]
    return Rows(
        (misses * weights[..., 0]).ravel(),
        np.broadcast_to(camera.reshape(len(misses), -1), misses.shape).ravel(),
        (slopes * weights).reshape(-1, POSE),
        (offsets * weights).reshape(misses.size, -1),
    )
