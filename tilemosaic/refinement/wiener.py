"""How much of each frequency in a block is scene, and how much is noise."""

from functools import lru_cache

import numpy as np

from tilemosaic.refinement.blocks import TINY, Blocks, each
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.spectra import Spectra

# How many times noisier than the sample windows a block may be taken to be. Speckle grows with the
# echo, unless that is in decibels.
MOST_SCATTER, MOST_SPECKLE = 3.0, 12.0
FITS = 2
CROSSOVER = 0.05  # frequencies with less noise than this share count for less in the fit
NEIGHBOURHOOD = 2.0  # sigma, in frequency bins, over which the scene's power is averaged
LAW_BINS = 3.0  # the power law has as much say there as this many clear bins


def noise_power(
    blocks: Blocks, spectra: Spectra, component: int, parameters: Parameters
) -> np.ndarray:
    """The noise's spectrum in each block. It follows the scatter as far as that is noise."""
    variances = parameters.noise[component]
    part = min(float(np.median(variances)) / max(parameters.scatter, TINY), 1)
    scatter = np.nan_to_num(blocks.scatter / (parameters.scatter or np.nan), nan=1)
    most = MOST_SPECKLE if parameters.speckled and parameters.non_negative else MOST_SCATTER
    level = blocks.share * np.minimum(1 - part + part * scatter, most)
    return each(level) * spectra.measured[component]


def alias_power(blocks: Blocks, spectra: Spectra, parameters: Parameters) -> np.ndarray:
    """The aliases of a scene of unit strength that are left after fusion."""
    by_chance = parameters.aliasing * 2 * blocks.share  # a frame is worth about two samples
    return each(parameters.stillness + (1 - parameters.stillness) * by_chance) * spectra.aliases


def noise_to_scene(
    power: np.ndarray, noise: np.ndarray, aliases: np.ndarray, spectra: Spectra, wariness: int
) -> np.ndarray:
    """The Wiener filter's regulariser."""
    strength = scene_strength(power, noise, aliases, spectra, wariness)
    return (noise / strength + spectra.doubt + aliases) / spectra.scene


def scene_strength(
    power: np.ndarray, noise: np.ndarray, aliases: np.ndarray, spectra: Spectra, wariness: int
) -> np.ndarray:
    """The scene's power over `spectra.scene`, from the blocks' own periodograms.

    It is fitted by Fisher scoring: first as one number, where scene and noise are
    about equal, because only there does it change the filter. Then each frequency moves towards
    what its neighbours show, which follows ripples and other textures that have a direction.
    """
    signal = spectra.signal
    model = signal + spectra.doubt + aliases
    shown = (power - noise) / model

    def clarity(strength: np.ndarray) -> np.ndarray:
        return strength * signal / (strength * model + noise)

    start = (signal / model) ** 2 / np.sqrt(model)
    strength = _total(power * start) / _total(model * start)
    for _ in range(FITS):
        clear = clarity(strength)
        weight = clear ** (wariness - 2) * clear**2 * (1.001 - clear) / (1.001 - clear + CROSSOVER)
        strength = np.maximum(_total(weight * shown) / (_total(weight) + TINY), strength / 30)
    weight = clarity(strength) ** 2
    local = (_nearby(weight * shown) + LAW_BINS * strength) / (_nearby(weight) + LAW_BINS)
    return np.maximum(local, strength / 5 + 1e-15)


def _total(stack: np.ndarray) -> np.ndarray:
    return stack.sum(axis=(1, 2), keepdims=True)


def _nearby(stack: np.ndarray) -> np.ndarray:
    _, rows, columns = stack.shape
    down = _bin_weights(rows)
    return down @ stack @ down[:columns, :columns].copy()  # BLAS wants it contiguous


@lru_cache(maxsize=4)
def _bin_weights(side: int) -> np.ndarray:
    distance = (np.subtract.outer(np.arange(side), np.arange(side)) + side // 2) % side - side // 2
    reach = abs(distance) / NEIGHBOURHOOD
    return (np.exp(-(reach**2) / 2) * (reach <= 3)).astype(np.float32)
