"""Finding a frame on a submap when no good guess is at hand: correlation at many turns, by FFT."""

import cv2
import numpy as np

from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import Model, project, similarity
from tilemosaic.registration.direct.pyramid import Pyramid
from tilemosaic.registration.direct.submap import Fit, Level, Submap
from tilemosaic.warp.resample import TENT, splat
from tilemosaic.warp.samples import Weighted

TURN_STEP = 2.0  # pixels that a frame's rim moves from one turn to the next
LEAST_OVERLAP = 0.15  # of the smaller of the two
CANDIDATES = 3
APART = 3.0  # pixels between two candidates
UNCUT = 0.7  # the share of a spectrum that whitening leaves as it is

Peak = tuple[float, np.ndarray]  # a score and a pose


def search(
    submap: Submap,
    frame: Pyramid,
    guess: np.ndarray,
    model: Model,
    *,
    turn: float,
    reach: float = np.inf,
) -> Fit:
    """The best fit within `turn` radians and `reach` plane units of the guess."""
    return max(candidates(submap, frame, guess, model, turn=turn, reach=reach), key=Fit.merit)


def candidates(
    submap: Submap, frame: Pyramid, guess: np.ndarray, model: Model, *, turn: float, reach: float
) -> list[Fit]:
    """Fits from the highest peaks of correlation, each at another place."""
    depth = min(len(frame), len(submap.levels))
    depth -= depth > 1 and submap.repeats  # the stains that tell tiles apart are fine detail
    level, detail = submap.levels[-depth].cropped(), frame[-depth]
    turn = 0 if model == "translation" else turn
    plain, whitened = _peaks(level, detail, guess, turn, reach)
    chosen: list[np.ndarray] = []
    for peaks, most in (plain, CANDIDATES - 1), (whitened, CANDIDATES + 1):
        for _, pose in sorted(peaks, key=lambda peak: -peak[0]):
            corners = project(np.array([pose, *chosen]), detail.outline)
            gaps = abs(corners[1:] - corners[0]).max(axis=(1, 2))
            if len(chosen) < most and (gaps > APART * level.size).all():
                chosen.append(pose)
    return [submap.fit(frame, pose, model) for pose in chosen]


def _peaks(
    level: Level, detail: Weighted, guess: np.ndarray, turn: float, reach: float
) -> tuple[list[Peak], list[Peak]]:
    """The best shift at each turn: by plain correlation, and with the spectrum's peaks cut down.

    A pattern that repeats lies in a few such peaks, so without them its stains decide.
    """
    start = level.from_plane @ guess
    outline = project(start, detail.outline)
    centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
    radius = np.hypot(*(outline - centre).T).max()
    count = int(np.ceil(turn * 0.7 * radius / TURN_STEP))
    about_centre = similarity(*centre) @ similarity(angle=np.linspace(-turn, turn, 2 * count + 1))
    poses = about_centre @ similarity(*-centre) @ start
    window = Window.around(project(poses, detail.outline))
    # Shifts that wrap around overlap by too little to count, so the padding can be short.
    shape = tuple(
        cv2.getOptimalDFTSize(max(a, b) + min(a, b) * 3 // 4)
        for a, b in zip(window.shape, level.sums.shape[1:], strict=True)
    )
    down, across = (
        (np.arange(size) + (size - ours + theirs) // 2) % size - (size - ours + theirs) // 2 - first
        for size, ours, theirs, first in zip(
            shape, level.sums.shape[1:], window.shape, window[:2], strict=True
        )
    )
    within_reach = np.add.outer(down**2, across**2) <= (reach / level.size) ** 2
    fixed_values, fixed_seen, fixed_area = _spectra(level.sums, shape)
    peaks: tuple[list[Peak], list[Peak]] = [], []
    for pose in poses:
        drawn = np.zeros((2, *window.shape), np.float32)
        splat(detail, pose, window.top, window.left, TENT, drawn)
        values, seen, area = _spectra(drawn, shape)
        overlap = _inverse(cv2.mulSpectrums(fixed_seen, seen, 0, conjB=True))
        allowed = within_reach & (overlap > LEAST_OVERLAP * min(area, fixed_area))
        share = np.where(allowed, 1 / np.sqrt(np.maximum(overlap, 1)), np.nan)
        cross = cv2.mulSpectrums(fixed_values, values, 0, conjB=True)
        size = cv2.magnitude(cross[..., 0], cross[..., 1])
        limit = np.quantile(size[::3, ::3], UNCUT) + 1e-20
        for found, spectrum in zip(
            peaks, (cross, cross / np.maximum(size / limit, 1)[..., None]), strict=True
        ):
            score = np.nan_to_num(_inverse(spectrum) * share, nan=-np.inf)
            row, column = np.unravel_index(score.argmax(), shape)
            moved = level.to_plane @ similarity(across[column], down[row]) @ pose
            found.append((score[row, column], moved))
    return peaks


def _spectra(sums: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, float]:
    """Of the values, scaled to a variance of 1, and of where they are seen; and the seen area."""
    seen = np.minimum(sums[0] / max(0.2 * sums[0].max(), 1e-20), 1)
    values = sums[1] / np.maximum(sums[0], 1e-20) * seen
    padded = np.zeros((2, *shape), np.float32)
    power, area = float(np.square(values).sum()), float(np.square(seen).sum())
    padded[:, : sums.shape[1], : sums.shape[2]] = (
        values * (area / max(power, 1e-30)) ** 0.5,
        seen**2,
    )
    values, seen = (cv2.dft(plane, flags=cv2.DFT_COMPLEX_OUTPUT) for plane in padded)
    return values, seen, area


def _inverse(spectrum: np.ndarray) -> np.ndarray:
    return cv2.idft(spectrum, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
