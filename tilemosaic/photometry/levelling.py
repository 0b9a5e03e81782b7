"""Telling the light from the scene.

A thumbnail's cell shows the scene, plus shading that is fixed to the sensor, plus the frame's own
exposure. The three are fitted in turn. What the overlaps cannot tell apart stays with the scene, so
a still sensor keeps all that it sees and a moving one keeps the scene's large-scale brightness.
"""

from typing import NamedTuple

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.photometry.light import TERMS, exposure_terms
from tilemosaic.photometry.measurement import LightSamples
from tilemosaic.photometry.thumbnails import SIDE

CELL_ROUNDS = 4_000_000  # rounds times thumbnail cells: deep overlap needs few rounds, thin many
FEWEST_ROUNDS, MOST_ROUNDS = 16, 80
RIDGE = np.array([0.002, 0.03, 0.1, 0.1])  # for each exposure term, as a share of its weight
SHADING_RIDGE = 0.05  # it holds what a short or straight track cannot tell from the scene
MOVED = 1.3  # frame areas covered, from which shading can be told from the scene at all
ROAMED = 8.0  # and from which the mean of the frames is shading alone
JUMP = 8.0  # typical steps of the mean brightness; a larger one may be a change of gain
FEWEST_FRAMES = 4  # of one setting; the shading of fewer would be their scene
DOUBT = 3.0  # the errors of cells are far from independent, so their variance counts this often

_CENTRES = (np.arange(SIDE) + 0.5) * 2 / SIDE - 1
_TERMS = exposure_terms(_CENTRES[:, None], _CENTRES).reshape(TERMS, -1)


class Levels(NamedTuple):
    shading: np.ndarray  # (settings, bands, SIDE, SIDE)
    exposure: np.ndarray  # (frames, bands, TERMS)
    gain: np.ndarray  # (frames, bands): the part of the exposure that changes only in jumps


def level(
    seen: LightSamples,
    setting: np.ndarray,
    *,
    decibels: bool,
    known: np.ndarray | None = None,
    jumps: np.ndarray | None = None,
    reference: np.ndarray | None = None,
) -> Levels:
    """Split the light of some frames off their scene.

    `setting` numbers from 0 the groups of frames that share their shading, which may be `known`
    already. The gain may jump by any amount: before the frames in the mask `jumps`, and wherever
    the brightness does. The light has the mean 1, or the offset 0, over the frames in the mask
    `reference`, or over all.
    """
    frames, bands = len(setting), seen.thumbnails.shape[1] - 1
    values, weight = _observations(seen, decibels)
    shading = np.zeros((setting.max() + 1, bands, SIDE, SIDE), np.float32)
    exposure, gain = np.zeros((frames, bands, TERMS), np.float32), np.zeros((frames, bands))
    if not weight.any():
        return Levels(shading, exposure, gain)
    place, stretch = _places(seen.positions, weight > 0), _stretches(values, weight, jumps)
    for band in range(bands):
        given = None if known is None else known[: len(shading), band].reshape(-1, SIDE**2)
        fit = _Fit(values[:, band].copy(), weight, place, setting, stretch)
        fixed, exposure[:, band], gain[:, band] = fit.solve(given)
        shading[:, band] = fixed.reshape(-1, SIDE, SIDE)
    if reference is not None and weight[reference].any():
        weight = weight * reference[:, None]
    gain -= np.average(gain + exposure[..., 0], axis=0, weights=weight.sum(axis=1))
    exposure[..., 0] += gain
    if not decibels and known is None:  # the gains, and not their logarithms, have the mean 1
        light = shading[setting].reshape(frames, bands, -1) + exposure @ _TERMS
        mean = np.einsum("fbc,fc->b", np.exp(light), weight) / weight.sum()
        shading -= np.log(mean)[:, None, None]
    return Levels(shading, exposure, gain)


def _observations(seen: LightSamples, decibels: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cells' values (frames, bands, cells), in which light adds; and their weights."""
    planes = seen.thumbnails.reshape(*seen.thumbnails.shape[:2], -1).astype(float)
    values, share = planes[:, :-1], planes[:, -1] * np.isfinite(seen.positions).all(axis=2)
    blank = seen.sharpness == 0  # a white or a black frame shows neither scene nor shading
    weight = np.where((share > 0.5) & ~blank[:, None], share, 0.0)
    if decibels:
        return values, weight
    brightness = values.mean(axis=1) * (weight > 0)
    if not (brightness > 0).any() or (brightness < 0).mean() > 0.01:
        return values, 0 * weight  # signed values are no product of light and scene
    usual = np.median(brightness[brightness > 0])
    weight *= np.clip(brightness / (0.3 * usual), 0, 1) ** 2
    return np.log(np.maximum(values, 0.01 * usual)), weight


def _stretches(values: np.ndarray, weight: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """Number the runs of frames between the jumps that are known, and those that show."""
    means = (values.mean(axis=1) * weight).sum(axis=1) / np.maximum(weight.sum(axis=1), 1e-30)
    seen, steps = weight.any(axis=1), np.zeros(len(means))
    steps[seen] = abs(np.diff(means[seen], prepend=means[seen][0]))
    jumps = steps > JUMP * np.median(steps) + 1e-3
    return np.cumsum(jumps if known is None else jumps | known)


def _places(positions: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Number the squares of the map, about a cell in size, that the cells fall into."""
    grid = positions[seen.any(axis=1)].reshape(-1, SIDE, SIDE, 2)[:, ::5]
    down, across = np.diff(grid, axis=1)[:, :, 1:] / 5, np.diff(grid, axis=2)[:, 1:]
    areas = abs(down[..., 0] * across[..., 1] - down[..., 1] * across[..., 0])
    side = np.sqrt(np.median(areas[areas > 0]))
    axes = positions[..., 0][seen], positions[..., 1][seen]
    x, y = (((axis - axis.min()) / side).astype(int) for axis in axes)
    place = np.zeros(seen.shape, int)
    place[seen] = np.unique(x * 2**31 + y, return_inverse=True)[1]
    return place


class _Fit:
    """One band. All arrays are (frames, cells) unless they say otherwise."""

    def __init__(
        self,
        values: np.ndarray,
        weight: np.ndarray,
        place: np.ndarray,
        setting: np.ndarray,
        stretch: np.ndarray,
    ) -> None:
        self.values, self.place, self.setting, self.stretch = values, place, setting, stretch
        self.members = (setting == np.arange(setting.max() + 1)[:, None]).astype(float)
        self.areas = (place.max() + 1) / (weight > 0).sum(axis=1).max()
        # Only places that another frame shows too say anything of a frame's exposure.
        self.shared = self._seen_by_others(np.arange(len(values)), weight)
        self.crossing = weight * self._seen_by_others(stretch, weight)
        self._weigh(weight)

    def solve(self, known: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        weight, roamed = self.weight, np.clip((self.areas - MOVED) / (ROAMED - MOVED), 0, 1)
        shading = prior = roamed * self._shading(self.values) if known is None else known
        exposure, gain = np.zeros((len(weight), TERMS)), np.zeros((len(weight), 1))
        effort = CELL_ROUNDS if known is None else CELL_ROUNDS // 2  # the shading settles last
        rounds = np.clip(effort // weight.size, FEWEST_ROUNDS, MOST_ROUNDS)
        for turn in range(rounds):
            light = shading[self.setting] + exposure @ _TERMS
            if turn % 8 == 0 and self.crossing.any():
                gain = self._gains(self.values - light, gain)
            rest = _less_scene(self.values, gain, light, self.weight, self.place, self.place_weight)
            if turn == rounds // 3:  # fish, glints and parallax get less of a say
                misfit = np.square(rest - light)
                usual = np.average(misfit, weights=weight) + 1e-30
                self._weigh(weight / (1 + misfit / (6 * usual)))
            if self.areas > MOVED and known is None:
                shading = self._shading(rest - exposure @ _TERMS)
                shading += SHADING_RIDGE * (1 - 0.9 * roamed) * (prior - shading)
            pull = (self.shared_weight * (rest - shading[self.setting])) @ _TERMS.T
            exposure = np.einsum("fij,fj->fi", self.covariance, pull)
        # What is no larger than its own error would only add noise to frames that were even.
        variance = DOUBT * np.average(np.square(rest - light), weights=self.weight)
        seen = self.weight.any(axis=1)
        errors = variance * np.median(self.covariance[seen].diagonal(0, 1, 2), axis=0)
        exposure *= _significance(np.square(exposure[seen]).mean(axis=0), errors)
        errors = variance / np.maximum(self.cell_weight.max(axis=1), 1e-30)
        shading = shading * _significance(shading.var(axis=1), errors)[:, None]
        if self.crossing.any():  # the part of a jump that the exposures had taken is gone with them
            gain = self._gains(self.values - shading[self.setting] - exposure @ _TERMS, gain)
        return _filled(shading, self.cell_weight), exposure, gain[:, 0]

    def _seen_by_others(self, label: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Which cells lie at a place that frames of more than one label show."""
        labels = np.broadcast_to(label[:, None], weight.shape)
        viewer = np.zeros(self.place.max() + 1, int)
        viewer[self.place[weight > 0]] = labels[weight > 0]
        others = weight * (labels != viewer[self.place])
        return np.bincount(self.place.ravel(), others.ravel())[self.place] > 0

    def _gains(self, values: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """Bring the stretches together where they cross, however little of them that is."""
        frames, cells = np.nonzero(self.crossing)
        values, weight = values[frames, cells], self.crossing[frames, cells]
        place, owner = self.place[frames, cells], self.stretch[frames]
        gains = np.zeros(self.stretch.max() + 1)
        gains[self.stretch] = gain[:, 0]
        for _ in range(8):
            rest = values - _means(place, values - gains[owner], weight, 0)[place]
            gains = _means(owner, rest, weight, len(gains))
        return gains[self.stretch, None]

    def _weigh(self, weight: np.ndarray) -> None:
        self.weight, self.cell_weight = weight, self.members @ weight
        self.shared_weight = weight * self.shared
        self.place_weight = np.bincount(self.place.ravel(), weight.ravel())
        products = (_TERMS[:, None] * _TERMS).reshape(TERMS**2, -1)
        normal = (self.shared_weight @ products.T).reshape(-1, TERMS, TERMS)
        ridge = np.diag(RIDGE * np.square(_TERMS).mean(axis=1) * weight.sum(axis=1).max())
        self.covariance = np.linalg.inv(normal + ridge)

    def _shading(self, values: np.ndarray) -> np.ndarray:
        """The mean of each setting's frames (settings, cells), about its own mean."""
        totals = self.members @ (self.weight * values)
        mean = totals.sum(axis=1) / np.maximum(self.cell_weight.sum(axis=1), 1e-30)
        shading = (totals - mean[:, None] * self.cell_weight) / np.maximum(self.cell_weight, 1e-30)
        return shading * (self.members.sum(axis=1, keepdims=True) >= FEWEST_FRAMES)


@compiled
def _less_scene(
    values: np.ndarray,
    gain: np.ndarray,
    light: np.ndarray,
    weight: np.ndarray,
    place: np.ndarray,
    place_weight: np.ndarray,
) -> np.ndarray:
    """The values less their gain, and less the mean of all that is seen at their place, unlit."""
    scene, rest = np.zeros(len(place_weight)), np.empty(values.shape)
    for frame in range(len(values)):
        for cell in range(SIDE**2):
            unlit = values[frame, cell] - gain[frame, 0] - light[frame, cell]
            scene[np.uint64(place[frame, cell])] += weight[frame, cell] * unlit
    for index in range(len(scene)):
        scene[index] /= max(place_weight[index], 1e-30)
    for frame in range(len(values)):
        for cell in range(SIDE**2):
            seen = scene[np.uint64(place[frame, cell])]
            rest[frame, cell] = values[frame, cell] - gain[frame, 0] - seen
    return rest


def _means(label: np.ndarray, values: np.ndarray, weight: np.ndarray, least: int) -> np.ndarray:
    """The weighted mean for each of at least so many labels; 0 for one that has no values."""
    totals, weights = (np.bincount(label, each, least) for each in (weight * values, weight))
    return totals / np.maximum(weights, 1e-30)


def _significance(power: np.ndarray, error: np.ndarray) -> np.ndarray:
    return np.maximum(power - error, 0) / np.maximum(power, 1e-30)


def _filled(shading: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Cells that were never valid take after those near them, which they are interpolated with."""
    cells = np.indices((SIDE, SIDE)).reshape(2, -1)
    nearness = (np.square(cells[:, :, None] - cells[:, None]).sum(axis=0) + 0.1) ** -4
    guess = (shading * (weight > 0)) @ nearness / np.maximum((weight > 0) @ nearness, 1e-300)
    return np.where(weight > 0, shading, guess)
