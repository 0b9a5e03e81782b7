"""The raw frames behind a spot of the mosaic, and where in each the spot lies."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Polar, Sensor
from tilemosaic.output.painting import Painter, limits_of
from tilemosaic.output.sheets import visible_bands
from tilemosaic.output.track import Track

MOST_FRAMES = 600  # of more than this over one spot, an even selection is taken
LONGEST_SIDE = 1600


@dataclass(frozen=True, eq=False)
class Sighting:
    """A spot of the map in one frame."""

    row: int  # of the frame table
    view: np.ndarray  # x and y in the frame's `slant_view`
    mark: np.ndarray  # in its picture, as fractions of the width and the height

    @property
    def off_centre(self) -> float:
        return float(np.hypot(*(self.mark - 0.5)))


def sightings_of(track: Track, point: np.ndarray) -> list[Sighting]:
    """In frame order. `InputError` if the inputs are not at hand."""
    rows = track.near(*point)
    found = (_sighting(track, row, point) for row in rows[:: len(rows) // MOST_FRAMES + 1].tolist())
    return list(filter(None, found))


def best_sighting(track: Track, point: np.ndarray) -> Sighting | None:
    """Of the frame that has the spot nearest to its middle, if there is one at hand."""
    seen = sightings_of(track, point) if track.has_frames else []
    return min(seen, key=lambda sighting: sighting.off_centre, default=None)


def slant_view(sensor: Sensor) -> Sensor:
    """The sensor whose plane is the frame as it is shown: a picture, or a fan in slant range."""
    return replace(sensor, altitude=0.0) if isinstance(sensor, Polar) else sensor


def from_fractions(sensor: Sensor, fractions: np.ndarray) -> np.ndarray:
    """From fractions (..., 2) of the width and height of a frame's picture, to its slant view."""
    corner, extent = _bounds(sensor)
    return corner + fractions * extent


def frame_picture(track: Track, row: int, side: int = LONGEST_SIDE) -> np.ndarray:
    """A frame, painted with only its contrast set."""
    frame = track.frames[row]
    values = np.moveaxis(np.atleast_3d(np.asarray(frame.samples, np.float32)), -1, 0)
    values = visible_bands(values)
    photograph = frame.samples.dtype == np.uint8 and not frame.sensor.acoustic
    painter = Painter(*(0, 255) if photograph else limits_of(values[:, ::2, ::2]))
    if frame.sensor.y_up:
        values = _fan(values[0], frame.sensor, side)[None]
    elif (zoom := side / max(values.shape)) < 1:
        values = np.array([cv2.resize(b, None, None, zoom, zoom, cv2.INTER_AREA) for b in values])
    return painter.paint(values)


def _sighting(track: Track, row: int, point: np.ndarray) -> Sighting | None:
    projection = track.projection(row)
    sensor, place = projection.sensor, projection.to_samples(point[None])[0]
    if not ((place >= -0.5) & (place + 0.5 < sensor.shape[::-1])).all():
        return None
    column, line = (place + 0.5).astype(int)
    if not sensor.valid[line, column]:
        return None
    view, (corner, extent) = slant_view(sensor).to_plane(*place), _bounds(sensor)
    return Sighting(row, view, (view - corner) / extent)


def _bounds(sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    """The top left corner of a frame's picture, and its extent, in the slant view."""
    if not sensor.y_up:
        return np.full(2, -0.5), np.array(sensor.shape[::-1], float)
    outline = slant_view(sensor).outline
    (left, near), (right, far) = outline.min(axis=0), outline.max(axis=0)
    return np.array([left, far]), np.array([right - left, near - far])


def _fan(values: np.ndarray, sensor: Sensor, side: int) -> np.ndarray:
    extent = abs(_bounds(sensor)[1])
    size = np.ceil(extent / extent.max() * np.clip(sensor.shape[0], side // 2, side)).astype(int)
    fractions = np.dstack(np.meshgrid(*((np.arange(count) + 0.5) / count for count in size)))
    places = slant_view(sensor).to_samples(from_fractions(sensor, fractions)).astype(np.float32)
    fan = cv2.remap(values, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    fan[((places < -0.5) | (places + 0.5 > sensor.shape[::-1])).any(axis=-1)] = np.nan
    return fan
