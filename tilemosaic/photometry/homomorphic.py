"""A frame's split into illumination and detail (Kim et al. 2008, equations 20 and 21)."""

import cv2
import numpy as np

from tilemosaic.geometry.frame import Frame


def brightness(samples: np.ndarray) -> np.ndarray:
    """The mean of the bands, as a new float32 array."""
    values = samples.astype(np.float32, order="C")
    if values.ndim == 2:
        return values
    return cv2.transform(values, np.full((1, values.shape[2]), 1 / values.shape[2]))


def grey(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """The frame's brightness, 0 where it has none, and 1 or 0 for where it has; both float32."""
    values, valid = brightness(frame.samples), frame.sensor.valid
    if frame.samples.dtype.kind == "f":
        valid = valid & np.isfinite(values)
    np.copyto(values, 0, where=~valid)
    return values, valid.astype(np.float32)


def low_pass(values: np.ndarray, valid: np.ndarray, sigma: tuple[float, float]) -> np.ndarray:
    """A Gaussian mean of the valid values, which are 0 elsewhere; `sigma` is in rows, columns."""
    rows, columns = values.shape
    # A wide blur loses nothing on a small copy, and costs far less there.
    down, across = (max(int(width / 1.5), 1) for width in sigma)
    size = max(columns // across, 1), max(rows // down, 1)
    total, weight = (
        cv2.GaussianBlur(
            cv2.resize(image, size, interpolation=cv2.INTER_AREA),
            (0, 0),
            sigmaX=sigma[1] / across,
            sigmaY=sigma[0] / down,
        )
        for image in (values, valid)
    )
    return cv2.resize(total / np.maximum(weight, 1e-6), (columns, rows))


def illumination(frame: Frame) -> np.ndarray:
    """The paper's low-frequency part LF. The detail HF is the frame over it."""
    values, valid = grey(frame)
    return low_pass(values, valid, (values.shape[0] / 16, values.shape[1] / 16))
