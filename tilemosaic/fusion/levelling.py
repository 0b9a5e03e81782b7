"""Telling the light from the scene.

A thumbnail's cell shows the scene, plus shading that is fixed to the sensor, plus the frame's own
exposure. The three are fitted in turn. What the overlaps cannot tell apart stays with the scene, so
a still sensor keeps all that it sees and a moving one keeps the scene's large-scale brightness.
"""

import numpy as np

from tilemosaic.fusion.light import TERMS, exposure_terms
from tilemosaic.fusion.thumbnails import SIDE

CELL_ROUNDS = 4_000_000  # rounds times thumbnail cells: deep overlap needs few rounds, thin many
FEWEST_ROUNDS, MOST_ROUNDS = 16, 80
RIDGE = np.array([0.002, 0.03, 0.03, 0.1])  # for each exposure term, as a share of its weight
MOVED = 1.3  # frame areas covered, from which shading can be told from the scene at all
ROAMED = 8.0  # and from which the mean of the frames is shading alone
FEWEST_FRAMES = 4  # of one setting; the shading of fewer would be their scene
DOUBT = 3.0  # the errors of cells are far from independent, so their variance counts this often

_CENTRES = (np.arange(SIDE) + 0.5) * 2 / SIDE - 1
_TERMS = exposure_terms(_CENTRES[:, None], _CENTRES).reshape(TERMS, -1)


def level(
    thumbnails: np.ndarray,
    positions: np.ndarray,
    setting: np.ndarray,
    *,
    decibels: bool,
    known: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The shading (settings, bands, SIDE, SIDE) and the exposure (frames, bands, TERMS).

    `positions` (frames, cells, 2) is where the thumbnails' cells lie on the map, NaN if nowhere.
    `setting` numbers from 0 the groups of frames that share their shading, and that
    shading may be `known` already.
    """
    frames, bands = len(thumbnails), thumbnails.shape[1] - 1
    values = thumbnails[:, :-1].reshape(frames, bands, -1).astype(float)
    share = thumbnails[:, -1].reshape(frames, -1) * np.isfinite(positions).all(axis=2)
    weight = np.where(share > 0.5, share, 0.0)
    shading = np.zeros((setting.max() + 1, bands, SIDE, SIDE), np.float32)
    exposure = np.zeros((frames, bands, TERMS), np.float32)
    if not decibels:
        brightness = values.mean(axis=1)
        if not (brightness * weight > 0).any() or (brightness * weight < 0).mean() > 0.01:
            return shading, exposure  # signed values are no product of light and scene
        usual = np.median(brightness[brightness * weight > 0])
        weight *= np.clip(brightness / (0.3 * usual), 0, 1) ** 2
        values = np.log(np.maximum(values, 0.01 * usual))
    if weight.any():
        place = _places(positions, weight > 0)
        for band in range(bands):
            given = None if known is None else known[: len(shading), band].reshape(-1, SIDE**2)
            fixed, own = _Fit(values[:, band], weight, place, setting).solve(given)
            shading[:, band], exposure[:, band] = fixed.reshape(-1, SIDE, SIDE), own
        if not decibels and known is None:  # the gains, and not their logarithms, have the mean 1
            light = shading[setting].reshape(frames, bands, -1) + exposure @ _TERMS
            mean = np.einsum("fbc,fc->b", np.exp(light), weight) / weight.sum()
            shading -= np.log(mean)[:, None, None]
    return shading, exposure


def _places(positions: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Number the squares of the map, about a cell in size, that the cells fall into."""
    grid = positions[seen.any(axis=1)].reshape(-1, SIDE, SIDE, 2)[:, ::5]
    down, across = np.diff(grid, axis=1)[:, :, 1:] / 5, np.diff(grid, axis=2)[:, 1:]
    areas = abs(down[..., 0] * across[..., 1] - down[..., 1] * across[..., 0])
    corner = positions[seen].min(axis=0)
    squares = ((positions[seen] - corner) // np.sqrt(np.median(areas[areas > 0]))).astype(int)
    place = np.zeros(seen.shape, int)
    place[seen] = np.unique(squares[:, 0] * 2**31 + squares[:, 1], return_inverse=True)[1]
    return place


class _Fit:
    """One band. All arrays are (frames, cells) unless they say otherwise."""

    def __init__(
        self, values: np.ndarray, weight: np.ndarray, place: np.ndarray, setting: np.ndarray
    ) -> None:
        self.values, self.place, self.setting = values, place, setting
        self.members = (setting == np.arange(setting.max() + 1)[:, None]).astype(float)
        self.areas = (place.max() + 1) / (weight > 0).sum(axis=1).max()
        # Only places that another frame shows too say anything of a frame's exposure.
        frame, viewer = np.indices(place.shape)[0], np.zeros(place.max() + 1, int)
        viewer[place[weight > 0]] = frame[weight > 0]
        self.shared = (
            np.bincount(place.ravel(), (weight * (frame != viewer[place])).ravel())[place] > 0
        )
        self._weigh(weight)

    def solve(self, known: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        weight = self.weight
        roamed = np.clip((self.areas - MOVED) / (ROAMED - MOVED), 0, 1)
        shading = roamed * self._shading(self.values) if known is None else known
        exposure = np.zeros((len(self.values), TERMS))
        rounds = np.clip(CELL_ROUNDS // self.values.size, FEWEST_ROUNDS, MOST_ROUNDS)
        for turn in range(rounds):
            light = shading[self.setting] + exposure @ _TERMS
            rest = self.values - self._scene(self.values - light)
            if turn == rounds // 3:  # fish, glints and parallax get less of a say
                misfit = np.square(rest - light)
                self._weigh(
                    weight / (1 + misfit / (6 * np.average(misfit, weights=weight) + 1e-30))
                )
            if self.areas > MOVED and known is None:
                shading = self._shading(rest - exposure @ _TERMS)
            pull = (self.shared_weight * (rest - shading[self.setting])) @ _TERMS.T
            exposure = np.einsum("fij,fj->fi", self.covariance, pull)
        # What is no larger than its own error would only add noise to frames that were even.
        variance = DOUBT * np.average(np.square(rest - light), weights=self.weight)
        seen = self.weight.any(axis=1)
        exposure[seen, 0] -= exposure[seen, 0].mean()
        errors = variance * np.median(self.covariance[seen].diagonal(0, 1, 2), axis=0)
        exposure *= _significance(np.square(exposure[seen]).mean(axis=0), errors)
        errors = variance / np.maximum(self.cell_weight.max(axis=1), 1e-30)
        shading = shading * _significance(shading.var(axis=1), errors)[:, None]
        return _filled(shading, self.cell_weight), exposure

    def _weigh(self, weight: np.ndarray) -> None:
        self.weight, self.cell_weight = weight, self.members @ weight
        self.shared_weight = weight * self.shared
        self.place_weight = np.bincount(self.place.ravel(), weight.ravel())
        products = (_TERMS[:, None] * _TERMS).reshape(TERMS**2, -1)
        normal = (self.shared_weight @ products.T).reshape(-1, TERMS, TERMS)
        ridge = np.diag(RIDGE * np.square(_TERMS).mean(axis=1) * weight.sum(axis=1).max())
        self.covariance = np.linalg.inv(normal + ridge)

    def _scene(self, values: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.place.ravel(), (self.weight * values).ravel())
        return (totals / np.maximum(self.place_weight, 1e-30))[self.place]

    def _shading(self, values: np.ndarray) -> np.ndarray:
        """The mean of each setting's frames (settings, cells), about its own mean."""
        totals = self.members @ (self.weight * values)
        mean = totals.sum(axis=1) / np.maximum(self.cell_weight.sum(axis=1), 1e-30)
        shading = (totals - mean[:, None] * self.cell_weight) / np.maximum(self.cell_weight, 1e-30)
        return shading * (self.members.sum(axis=1, keepdims=True) >= FEWEST_FRAMES)


def _significance(power: np.ndarray, error: np.ndarray) -> np.ndarray:
    return np.maximum(1 - error / np.maximum(power, 1e-300), 0)


def _filled(shading: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Cells that were never valid take after those near them, which they are interpolated with."""
    cells = np.indices((SIDE, SIDE)).reshape(2, -1)
    nearness = (np.square(cells[:, :, None] - cells[:, None]).sum(axis=0) + 0.1) ** -4
    guess = (shading * (weight > 0)) @ nearness / np.maximum((weight > 0) @ nearness, 1e-300)
    return np.where(weight > 0, shading, guess)
