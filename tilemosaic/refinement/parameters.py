"""What refinement holds fixed for the whole mosaic."""

from dataclasses import dataclass
from typing import Literal

from tilemosaic.geometry.grid import ALIGNMENT

Method = Literal["deblur", "denoise", "discrete", "none"]

SWEEPS = 6  # of ICM; Martins and Mascarenhas found 5 or 6 enough
DIAGONAL = 0.5  # the weight of a diagonal neighbour, against 1 for the other four


@dataclass(frozen=True)
class Parameters:
    """Plain JSON values. Lengths are in resolution cells, as a rule frame samples."""

    method: Method = "none"

    # deblur
    side: int = 64  # of a block, in pixels
    rounds: int = 3  # of adapting to discontinuities
    confidence: float = 1.0  # the share of the correction that is made
    non_negative: bool = False  # the values are intensities, which sharpening must not take below 0
    speckled: bool = False  # a sonar's: its thin rim is calmed first, and nothing may overshoot
    wariness: int = 2  # the power of their clarity by which frequencies count in fitting the scene
    aperture: float = 0.0  # the width of the box that a sample averages over
    psf: float = 0.0  # sigma of the Gaussian blur on top of that
    kept_psf: float = 0.0  # sigma, in pixels, of the blur that the result is to keep
    doubt: float = 0.02  # the error of the modelled transfer; no gain exceeds half its inverse
    bell: tuple[float, ...] = (1.0,)  # fusion's weight at even steps of distance, from 0 to 1
    aliasing: float = 1.0  # 1 for frames at random offsets, 0 for an even pattern
    stillness: float = 0.0  # the share of the aliasing that more frames do not lessen
    # A sample's variance at the `NOISE_KNOTS`, for each colour component that is to be restored.
    noise: tuple[tuple[float, ...], ...] = ()
    scatter: float = 0.0  # of the samples about their pixel's mean, where `noise` was measured

    # denoise and discrete
    variance: float = 0.0  # of one sample's noise, as `Sums.cells` counts samples
    beta: float = 0.0  # how strongly neighbours attract each other
    gamma: float = 1.0  # of the adaptive function, in squared values; in squared labels if discrete
    step: float = 1.0  # of the value, from one label to the next

    def __post_init__(self) -> None:
        # JSON turns tuples into lists, which cannot be hashed.
        object.__setattr__(self, "bell", tuple(self.bell))
        object.__setattr__(self, "noise", tuple(map(tuple, self.noise)))

    @property
    def halo(self) -> int:
        """How many pixels around an aligned tile have a say in it."""
        if self.method == "deblur":
            return self.side if self.speckled else self.side - ALIGNMENT
        return 0 if self.method == "none" else ALIGNMENT
