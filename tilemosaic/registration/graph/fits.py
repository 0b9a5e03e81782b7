"""Closed-form fits of transforms to pairs of points. Every function takes stacks of them."""

import numpy as np

from tilemosaic.geometry.matrices import GENERATORS, Model, similarity


def as_complex(points: np.ndarray) -> np.ndarray:
    """Points (..., 2) as x + iy."""
    return points[..., 0] + 1j * points[..., 1]


def lengths(vectors: np.ndarray) -> np.ndarray:
    """The length of each vector (..., 2)."""
    return np.hypot(vectors[..., 0], vectors[..., 1])


def motions(points: np.ndarray, model: Model) -> np.ndarray:
    """How points (..., 2) move under each small change of the model: (..., 2, changes)."""
    x, y = points[..., 0], points[..., 1]
    entries = np.zeros((*x.shape, 2, 8))
    entries[..., 0, :2] = entries[..., 1, 3:5] = points
    entries[..., 0, 2] = entries[..., 1, 5] = 1
    entries[..., 6], entries[..., 7] = -points * x[..., None], -points * y[..., None]
    return (entries.reshape(-1, 8) @ GENERATORS[model].T).reshape(
        *x.shape, 2, len(GENERATORS[model])
    )


def fit(source: np.ndarray, target: np.ndarray, model: Model) -> np.ndarray:
    """The matrices (..., 3, 3) that best take points `source` (..., n, 2) to `target`."""
    start, end = np.broadcast_arrays(as_complex(source), as_complex(target))
    start_centre, end_centre = start.mean(axis=-1), end.mean(axis=-1)
    start, end = start - start_centre[..., None], end - end_centre[..., None]
    spread = np.maximum((abs(start) ** 2).mean(axis=-1), 1e-30)
    factor = (end * start.conj()).mean(axis=-1) / spread
    angle = np.angle(factor) * (model != "translation")
    zoom = 1.0 if model in ("translation", "rigid") else np.maximum(abs(factor), 1e-9)
    radius = np.sqrt(spread)
    to_unit = similarity(zoom=1 / radius) @ similarity(-start_centre.real, -start_centre.imag)
    from_unit = similarity(end_centre.real, end_centre.imag, angle, zoom * radius)
    if model not in ("affine", "homography"):
        return from_unit @ to_unit
    end = end / (zoom * radius * np.exp(1j * angle))[..., None]
    return from_unit @ _distortion(start / radius[..., None], end, model) @ to_unit


def _distortion(start: np.ndarray, end: np.ndarray, model: Model) -> np.ndarray:
    """The direct linear fit between complex points that nearly coincide, in the unit disc."""
    source, target = (np.stack([z.real, z.imag], axis=-1) for z in (start, end))
    design = motions(source, model)
    if model == "homography":
        design[..., 6:] = -target[..., None] * source[..., None, :]
    changes = GENERATORS[model]
    normal = np.einsum("...nri,...nrj->...ij", design, design) + 1e-9 * np.eye(len(changes))
    pull = np.einsum("...nri,...nr->...i", design, target - source)
    return changed(np.linalg.solve(normal, pull[..., None])[..., 0] @ changes)


def changed(entries: np.ndarray) -> np.ndarray:
    """The identity plus `entries` (..., 8), which run from m00 to m21."""
    nine = np.concatenate([entries, np.zeros_like(entries[..., :1])], axis=-1)
    return np.eye(3) + nine.reshape(*entries.shape[:-1], 3, 3)
