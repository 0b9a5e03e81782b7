"""From the sums of a window to its finished picture."""

import numpy as np

from tilemosaic.fusion.sums import Sums
from tilemosaic.geometry.grid import Window
from tilemosaic.refinement.icm import denoise, discrete, samples_in
from tilemosaic.refinement.parameters import Method, Parameters

__all__ = ["Method", "Parameters", "divide", "refine"]


def refine(sums: Sums, window: Window, parameters: Parameters) -> np.ndarray:
    """The picture of `window`, as float32 (bands, rows, columns); NaN where nothing was seen.

    The outer `parameters.halo` pixels are left unfinished, for the caller to crop. The others do
    not depend on where the window ends. `sums.std_error` is not read.
    """
    fused = divide(sums)
    if parameters.method == "none":
        return fused
    if parameters.method == "deblur":
        from tilemosaic.refinement.deblur import deblur  # SciPy's FFT is slow to import

        return deblur(fused, sums, window, parameters, halo=parameters.halo)
    sweeps = denoise if parameters.method == "denoise" else discrete
    return sweeps(fused, samples_in(sums), parameters)


def divide(sums: Sums) -> np.ndarray:
    """The weighted mean of each pixel's samples."""
    return sums.weighted_sum / np.where(sums.weight > 0, sums.weight, np.float32(np.nan))
