"""Bands as components: first the brightness, then colour differences, which hold less detail."""

import numpy as np
from scipy import fft


def to_components(picture: np.ndarray, count: int | None = None) -> np.ndarray:
    """The first `count` components of a picture (bands, rows, columns)."""
    if len(picture) == 1:
        return picture
    return np.einsum("cb,byx->cyx", _basis(len(picture))[:count], picture)


def to_bands(components: np.ndarray, bands: int) -> np.ndarray:
    """The inverse of `to_components`; those that were left out count as 0."""
    if bands == 1:
        return components
    return np.einsum("cb,cyx->byx", _basis(bands)[: len(components)], components)


def _basis(bands: int) -> np.ndarray:
    return fft.dct(np.eye(bands, dtype=np.float32), axis=0, norm="ortho")
