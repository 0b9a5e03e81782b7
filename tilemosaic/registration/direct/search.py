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
    depth = min(len(frame), len(submap.levels))
    level, detail = submap.levels[-depth].cropped(), frame[-depth]
    turn = 0 if model == "translation" else turn
    peaks = sorted(_peaks(level, detail, guess, turn, reach), key=lambda peak: -peak[0])
    fits = [submap.fit(frame, pose, model) for _, pose in peaks[:CANDIDATES]]
    return max(fits, key=lambda fit: fit.correlation * fit.pixels**0.25)


def _peaks(
    level: Level, detail: Weighted, guess: np.ndarray, turn: float, reach: float
) -> list[tuple[float, np.ndarray]]:
    """The score and the pose of the best shift at each turn."""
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
    peaks = []
    for pose in poses:
        drawn = np.zeros((2, *window.shape), np.float32)
        splat(detail, pose, window.top, window.left, TENT, drawn)
        values, seen, area = _spectra(drawn, shape)
        product, overlap = _correlate(fixed_values, values), _correlate(fixed_seen, seen)
        allowed = within_reach & (overlap > LEAST_OVERLAP * min(area, fixed_area))
        score = np.where(allowed, product / np.sqrt(np.maximum(overlap, 1)), -np.inf)
        row, column = np.unravel_index(score.argmax(), shape)
        moved = level.to_plane @ similarity(across[column], down[row]) @ pose
        peaks.append((score[row, column], moved))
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
    return cv2.dft(padded[0]), cv2.dft(padded[1]), area


def _correlate(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    product = cv2.mulSpectrums(fixed, moving, 0, conjB=True)
    return cv2.idft(product, flags=cv2.DFT_SCALE | cv2.DFT_REAL_OUTPUT)
