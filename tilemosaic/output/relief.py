"""The height map on a mosaic's own pixels, as heights and as shaded relief."""

import numpy as np

from tilemosaic.geometry.surface import Surface

SUN = np.array([-0.5, 0.5, 0.5**0.5])  # right, up the picture and towards the viewer: top left
EXAGGERATION = 2.0  # a seabed's slopes are gentle


def heights(surface: Surface, mosaic: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(1, y, x), where the mosaic has data."""
    return np.where(np.isfinite(mosaic[:1]), surface.on_grid(x, y), np.nan)


def shaded(surface: Surface, mosaic: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Lambert's shading from 0 to 1, as (1, y, x), where the mosaic has data."""
    reach = max(surface.spacing, x[1] - x[0]) / 2  # over a whole spacing, slopes show no facets
    up = reach * np.sign(y[0] - y[1])
    rises = (
        surface.on_grid(x + reach, y) - surface.on_grid(x - reach, y),
        surface.on_grid(x, y + up) - surface.on_grid(x, y - up),
    )
    right, top = (np.nan_to_num(rise) * (EXAGGERATION / (2 * reach)) for rise in rises)
    light = (SUN[2] - SUN[0] * right - SUN[1] * top) / np.sqrt(1 + right**2 + top**2)
    return np.where(np.isfinite(mosaic[:1]), light.clip(0), np.nan).astype(np.float32)
