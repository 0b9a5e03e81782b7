"""What the sensor and fusion do to each spatial frequency of a block.

Arrays are laid out as the real FFT of a block is. Frequencies are in cycles for each pixel, or,
where the name says so, for each sample.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tilemosaic.refinement.parameters import Parameters

SIZE_STEP = 2 ** (1 / 8)  # footprints are rounded, so that blocks can share their spectra
ANGLE_STEP = np.pi / 16
NOISE_KNOTS = np.array([0.08, 0.2, 0.35, 0.5, 0.7, 0.95, 1.3])  # cycles a sample
ALIAS_KNEE = 1.2  # radians a sample, below which the scene is taken to alias no more strongly
NOISE_LEAK = 0.02  # the share of the noise's power that gets past the bell at any frequency


class Footprint(NamedTuple):
    """The size of a sample in pixels along its two axes, and the angle of the first."""

    length: float
    width: float
    angle: float


class Spectra(NamedTuple):
    """Powers are for a scene, and for noise in the fused picture, of unit strength."""

    transfer: np.ndarray  # from the scene to the fused picture
    scene: np.ndarray
    doubt: np.ndarray  # the scene's power that an error in `transfer` turns into noise
    aliases: np.ndarray  # the scene's power that one frame folds onto other frequencies
    noise: np.ndarray  # of samples that are independent of each other
    radius: np.ndarray  # the frequency for each sample
    measured: np.ndarray  # for each component: `noise` times `Parameters.noise`

    @property
    def signal(self) -> np.ndarray:
        """The scene's power in the fused picture."""
        return self.transfer**2 * self.scene

    @property
    def passes_noise(self) -> np.ndarray:
        """Where the bell lets enough through for anything to be measured."""
        return self.noise > 5 * NOISE_LEAK * self.noise[:, :1, :1]


def footprints(spread: np.ndarray) -> list[Footprint]:
    """From rows of xx, xy and yy. A round footprint has no axes, and gets the lattice's."""
    xx, xy, yy = spread.T
    mean, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    sizes = np.sqrt(np.maximum([mean + half_gap, mean - half_gap], 0.25))
    length, width = SIZE_STEP ** np.round(np.log(sizes) / np.log(SIZE_STEP))
    angle = np.round(np.arctan2(2 * xy, xx - yy) / 2 / ANGLE_STEP) * ANGLE_STEP % np.pi
    return list(map(Footprint, length, width, angle * (length > width)))


def stacked_spectra(spread: np.ndarray, parameters: Parameters) -> Spectra:
    """The spectra of some blocks, each as (block, row, column)."""
    planes = np.stack([_spectra(each, parameters) for each in footprints(spread)], axis=1)
    return Spectra._make([*planes[:6], planes[6:]])


@lru_cache(maxsize=4)
def frequencies(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Across the columns, and down the rows."""
    across, down = np.fft.rfftfreq(side), np.fft.fftfreq(side)[:, None]
    return across.astype(np.float32), down.astype(np.float32)


def curvature(frequency: np.ndarray) -> np.ndarray:
    """The power that taking differences of neighbours gives to a frequency."""
    return (2 * np.sin(np.pi * frequency)) ** 2


@lru_cache(maxsize=256)
def _spectra(footprint: Footprint, parameters: Parameters) -> np.ndarray:
    x, y = frequencies(parameters.side)
    cos, sin = np.float32(np.cos(footprint.angle)), np.float32(np.sin(footprint.angle))
    sizes = np.array(footprint[:2], np.float32)[:, None, None]
    turned = np.array([cos * x + sin * y, cos * y - sin * x])
    bell, optics = _bell(turned * sizes, parameters.bell), _optics(turned, sizes, parameters)
    transfer, scene = (bell * optics).prod(axis=0), _scene(x, y, 0.01)
    passed = bell.prod(axis=0) ** 2 + NOISE_LEAK

    # Each axis folds the frequency that lies one cycle a sample away, if the lattice can hold it.
    # The weights hold the same pattern, so the division takes part of it out again.
    folded = turned - np.copysign(1 / sizes, turned)
    left = bell - _bell(np.ones(1), parameters.bell) * _bell(folded * sizes, parameters.bell)
    gain = ((left * bell[::-1]) ** 2 + NOISE_LEAK) * (abs(folded) < 0.499)
    power = (_optics(folded, sizes, parameters) * optics[::-1]) ** 2
    aliases = (gain * power * _scene(folded, turned[::-1], ALIAS_KNEE / sizes)).sum(axis=0)

    doubt = (parameters.doubt * (1 - transfer)) ** 2 * scene
    radius = np.hypot(*(turned * sizes))
    noise = passed / passed.mean()
    measured = (noise * np.interp(radius, NOISE_KNOTS, table) for table in parameters.noise)
    return np.array([transfer, scene, doubt, aliases, noise, radius, *measured], np.float32)


def _scene(x: np.ndarray, y: np.ndarray, knee: np.ndarray | float) -> np.ndarray:
    """Power that falls with the fourth power of the frequency above a knee, given in radians."""
    return (curvature(x) + curvature(y) + knee**2) ** -2


def _optics(frequency: np.ndarray, sizes: np.ndarray, parameters: Parameters) -> np.ndarray:
    """The sensor's transfer along each axis, over that of the pixel that is to be shown."""
    box = parameters.aperture * sizes
    variance = np.maximum((parameters.psf * sizes) ** 2 - parameters.kept_psf**2, 0)
    pixel = np.sinc(np.minimum(box, 1) * np.minimum(abs(frequency), 0.5))
    return np.sinc(box * frequency) / pixel * np.exp(-2 * np.pi**2 * variance * frequency**2)


def _bell(per_sample: np.ndarray, bell: tuple[float, ...]) -> np.ndarray:
    return np.interp(abs(per_sample), *_bell_table(bell)).astype(np.float32)


@lru_cache(maxsize=4)
def _bell_table(bell: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    per_sample = np.linspace(0, 4, 513)
    return per_sample, np.cos(2 * np.pi * np.outer(per_sample, np.linspace(0, 1, len(bell)))) @ bell
