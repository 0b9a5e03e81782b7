"""A pinhole camera flown over the seabed."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.sensor import Raster
from tilemosaic.simulate.seabed import Seabed
from tilemosaic.simulate.survey import Simulated, Survey, frames_of
from tilemosaic.simulate.tracks import attitude, sway

_BLACK, _WHITE = 10.0, 240.0
_LEAST_DESCENT = 0.15  # of any ray, for each unit along the axis: it bounds the ground in view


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
    focal_length: float | None = None,
    distortion: float = 0.0,
    tilt: float = 0.0,
    wobble: float = 0.0,
    heave: float = 0.0,
    blur: float = 0.7,
    noise: float = 4.0,
    shading: float = 1.0,
    seed: int = 0,
) -> Survey:
    """8-bit pictures, on a map in pixels with y down.

    Parameters
    ----------
    frames, lines : int
        The camera flies along the pictures' x axis, to and fro without turning round.
    shape : (int, int)
        Rows and columns.
    overlap : (float, float)
        Forward and to the side.
    turn : float
        The most, in degrees, that a frame is turned.
    track : ndarray (frames, 3, 3), optional
        To follow instead of the lines, with forward up the picture.
    colour : bool
        Of the default scene, which is flat.
    scene : Seabed, optional
    metres_per_pixel : float
        On the mean seabed, looking straight down. It is also the size of the map's unit.
    focal_length : float, optional
        In pixels; by default the picture's width. It sets the height of the flight.
    distortion : float
        A ray at r focal lengths from the centre is drawn at r (1 + distortion r^2).
        A barrel is negative.
    tilt : float
        Degrees from straight down, towards the top of the picture.
    wobble, heave : float
        Standard deviations of roll and pitch in degrees, and of the height in metres.
    blur, noise : float
        Standard deviations: of a Gaussian in pixels, and in counts.
    shading : float
        Scales the vignetting and the drift of the exposure.
    seed : int

    Returns
    -------
    Survey
        The camera's axes are x to the right, y down the picture and z along the view. `transform`
        is the homography to the mean seabed, without the distortion.
    """
    scene = scene or Seabed(seed=seed, colour=colour)
    to_metres = np.diag([metres_per_pixel, -metres_per_pixel, 1])
    if track is None:
        centres = _to_and_fro(frames, lines, np.subtract(1, overlap) * shape[::-1], turn, seed)
        track = to_metres @ centres @ np.linalg.inv(to_metres)
    count, focal = len(track), focal_length or float(shape[1])
    drift, rolls, pitches, heaves = (
        sway(count, period=period, seed=(seed, key))
        for key, period in [(4, 25), (7, 9), (8, 11), (9, 17)]
    )
    zoom = np.hypot(track[:, 0, 0], track[:, 1, 0])
    position = np.c_[track[:, :2, 2], focal * metres_per_pixel * zoom + heave * heaves]
    rotation = attitude(track, np.radians(tilt + wobble * pitches), np.radians(wobble * rolls))
    rotation = rotation * (1, -1, -1)
    to_rays = similarity(zoom=1 / focal) @ similarity((1 - shape[1]) / 2, (1 - shape[0]) / 2)
    to_ground = similarity(position[:, 0], position[:, 1], zoom=position[:, 2]) * (1, 1, -1)
    transform = np.linalg.inv(to_metres) @ to_ground @ rotation @ to_rays
    source = SimulatedCamera(
        scene=scene,
        shape=shape,
        focal_length=focal,
        distortion=distortion,
        position=position,
        rotation=rotation,
        blur=blur * metres_per_pixel,
        noise=noise,
        vignetting=0.3 * shading,
        exposure=1 + 0.06 * shading * drift,
        seed=seed,
    )
    return Survey(
        frames_of(source, Raster(shape=shape, bands=3 if scene.colour else 1), count),
        transform / transform[:, 2:, 2:],
        np.full(count, np.nan),
        scene,
        (metres_per_pixel, -metres_per_pixel),
        (_BLACK, _WHITE),
        position,
        rotation,
    )


def write_pictures(survey: Survey, folder: Path) -> Path:
    """Write the frames into a folder, as PNG files named by their numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(survey.frames):
        samples = frame.samples[..., ::-1] if frame.sensor.bands == 3 else frame.samples
        cv2.imencode(".png", samples)[1].tofile(folder / f"{number:06}.png")
    return folder


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulatedCamera(Simulated):
    scene: Seabed
    shape: tuple[int, int]
    focal_length: float
    distortion: float
    position: np.ndarray
    rotation: np.ndarray
    blur: float  # metres
    noise: float
    vignetting: float  # the share of the light that is lost in the corners
    exposure: np.ndarray
    seed: int

    def read(self, index: int) -> np.ndarray:
        rows, columns = self.shape
        seen = self.scene.sample(*self._ground(index), blur=self.blur)
        across, down = (np.linspace(-1, 1, n, dtype=np.float32) ** 2 / 2 for n in (columns, rows))
        light = 1 + self.vignetting * (1 / 3 - across - down[:, None])
        light *= self.exposure[index]
        picture = (_BLACK + (_WHITE - _BLACK) * seen) * (
            light[..., None] if seen.ndim == 3 else light
        )
        noise = np.random.default_rng((self.seed, index)).standard_normal(seen.shape, np.float32)
        return cv2.addWeighted(picture, 1, noise, self.noise, 0, dtype=cv2.CV_8U)

    def _ground(self, index: int) -> np.ndarray:
        """East and north of what each pixel sees, as (2, rows, columns)."""
        x, y = _rays(self.shape, self.focal_length, self.distortion)
        east, north, up = (m[0] * x + m[1] * y + m[2] for m in self.rotation[index])
        if up.max() > -_LEAST_DESCENT:
            raise ValueError(f"Frame {index} looks at the horizon. Use less tilt or wobble.")
        slants, position = np.array([east, north]) / -up, self.position[index]
        if self.scene.flat:
            return position[:2, None, None] + slants * position[2]
        from tilemosaic.simulate.rays import trace_rays

        reach = abs(slants).max(axis=(1, 2)) * (position[2] + 5 * self.scene.relief)
        heights, corner = self.scene.lattice(position[:2] - reach, position[:2] + reach)
        return position[:2, None, None] + slants * trace_rays(heights, position - corner, slants)


@lru_cache(maxsize=4)
def _rays(shape: tuple[int, int], focal: float, distortion: float) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of each pixel's ray, where its z is 1."""
    x = (np.arange(shape[1]) - (shape[1] - 1) / 2) / focal
    y = (np.arange(shape[0])[:, None] - (shape[0] - 1) / 2) / focal
    stretch = np.ones((1, 1))
    for _ in range(40 if distortion else 0):
        stretch = 1 / (1 + distortion * (x**2 + y**2) * stretch**2)
    return x * stretch, y * stretch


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
