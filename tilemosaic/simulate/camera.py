"""A downward-looking camera flown over the seabed."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.sensor import Raster
from tilemosaic.simulate.seabed import Seabed
from tilemosaic.simulate.survey import Simulated, Survey, frames_of
from tilemosaic.simulate.tracks import sway

_BLACK, _WHITE = 10.0, 240.0


def camera_survey(
    frames: int = 36,
    *,
    lines: int = 3,
    shape: tuple[int, int] = (192, 256),
    overlap: tuple[float, float] = (0.8, 0.4),
    turn: float = 5.0,
    track: np.ndarray | None = None,
    colour: bool = False,
    scene: Seabed | None = None,
    metres_per_pixel: float = 0.02,
    blur: float = 0.7,
    noise: float = 4.0,
    shading: float = 1.0,
    seed: int = 0,
) -> Survey:
    """8-bit pictures of `shape` (rows, columns), on a map in pixels with y down.

    The camera flies `lines` along the pictures' x axis, to and fro without turning round, with
    `overlap` (forward, side), each frame turned by up to `turn` degrees; or it follows `track`,
    with forward up the picture. `blur` is a Gaussian's standard deviation in pixels and `noise`
    one in counts; `shading` scales the vignetting and the drift of the exposure.
    """
    scene = scene or Seabed(seed=seed, colour=colour)
    if track is None:
        centres = _to_and_fro(frames, lines, np.subtract(1, overlap) * shape[::-1], turn, seed)
    else:
        to_metres = np.diag([metres_per_pixel, -metres_per_pixel, 1])
        centres = np.linalg.inv(to_metres) @ track @ to_metres
    transform = centres @ similarity((1 - shape[1]) / 2, (1 - shape[0]) / 2)
    exposure = 1 + 0.06 * shading * sway(len(transform), period=25, seed=(seed, 4))
    source = SimulatedCamera(
        scene, shape, transform, metres_per_pixel, blur, noise, 0.3 * shading, exposure, seed
    )
    unknown = np.full(len(transform), np.nan)
    pictures = frames_of(source, Raster(shape=shape, bands=3 if scene.colour else 1), unknown)
    unit = metres_per_pixel, -metres_per_pixel
    return Survey(pictures, transform, unknown, scene, unit, (_BLACK, _WHITE))


def write_pictures(survey: Survey, folder: Path) -> Path:
    """Write the frames into a folder, as PNG files named by their numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(survey.frames):
        samples = frame.samples[..., ::-1] if frame.sensor.bands == 3 else frame.samples
        cv2.imencode(".png", samples)[1].tofile(folder / f"{number:06}.png")
    return folder


@dataclass(frozen=True, eq=False)
class SimulatedCamera(Simulated):
    scene: Seabed
    shape: tuple[int, int]
    transform: np.ndarray
    metres_per_pixel: float
    blur: float
    noise: float
    vignetting: float  # the share of the light that is lost in the corners
    exposure: np.ndarray
    seed: int

    def read(self, index: int) -> np.ndarray:
        rows, columns = self.shape
        x, y = np.arange(columns), np.arange(rows)[:, None]
        east, south = (
            m[0] * x + (m[1] * y + m[2]) for m in self.transform[index, :2] * self.metres_per_pixel
        )
        seen = self.scene.sample(east, -south, blur=self.blur * self.metres_per_pixel)
        across, down = (np.linspace(-1, 1, n, dtype=np.float32) ** 2 / 2 for n in (columns, rows))
        light = 1 + self.vignetting * (1 / 3 - across - down[:, None])
        light *= self.exposure[index]
        picture = (_BLACK + (_WHITE - _BLACK) * seen) * (
            light[..., None] if seen.ndim == 3 else light
        )
        noise = np.random.default_rng((self.seed, index)).standard_normal(seen.shape, np.float32)
        return cv2.addWeighted(picture, 1, noise, self.noise, 0, dtype=cv2.CV_8U)


def _to_and_fro(frames: int, lines: int, steps: np.ndarray, turn: float, seed: int) -> np.ndarray:
    """Poses of the pictures' centres, on lines that are centred on the origin."""
    per_line = -(-frames // lines)
    line, place = np.divmod(np.arange(frames), per_line)
    place = np.where(line % 2, per_line - 1 - place, place)
    jitter = np.random.default_rng(seed).uniform(-1, 1, (2, frames))
    x = (place - (per_line - 1) / 2) * steps[0] + jitter[0]
    y = (line - (lines - 1) / 2) * steps[1] + jitter[1]
    swing = sway(frames, period=20, seed=(seed, 3))
    return similarity(x, y, np.radians(turn) * swing / abs(swing).max())
