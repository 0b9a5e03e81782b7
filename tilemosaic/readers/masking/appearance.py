"""What a few of its frames show of a picture sensor: its bands, its fan and its valid pixels."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import cv2
import numpy as np

from tilemosaic.geometry.sensor import Fan, Raster
from tilemosaic.readers.frames import DamagedFrameError, Frames
from tilemosaic.readers.masking.fans import find_fan
from tilemosaic.readers.masking.masks import erode
from tilemosaic.readers.masking.overlays import find_overlays, inside_bars
from tilemosaic.readers.reader import sample_indices
from tilemosaic.readers.treatment import grey

FRAMES, PHOTOGRAPHS = 16, 3  # how many are looked at
MAX_PIXELS = 2_200_000  # larger frames are looked at in every second or third pixel


@dataclass(frozen=True, eq=False)
class Look:
    """A few frames from across a recording."""

    stack: np.ndarray  # 8-bit grey (frame, y, x), of every `stride`-th pixel
    stride: int
    seen: np.ndarray  # (y, x) like the stack: where some frame has data
    colours: np.ndarray  # 8-bit (frame, y, x, band), of every `sparse`-th pixel
    sparse: int
    dtype: np.dtype

    def has_one_band(self, sensor: Raster) -> bool:
        """Whether the frames are grey, or a sonar's levels in false colour."""
        return self.is_grey(sensor.valid) or (sensor.acoustic and self._is_ramp(sensor.valid))

    def is_grey(self, valid: np.ndarray) -> bool:
        """Whether the bands are equal, but for the rounding of a codec."""
        tint = np.ptp(self._colours(valid), axis=1)
        return bool(len(tint) and tint.mean() <= 1 and np.quantile(tint, 0.9995) <= 6)

    def _colours(self, valid: np.ndarray) -> np.ndarray:
        return np.concatenate(self.colours[:, valid[:: self.sparse, :: self.sparse]])

    def _is_ramp(self, valid: np.ndarray) -> bool:
        """Whether the mean of the bands tells the colour. In a rainbow palette it does not."""
        colours = self._colours(valid).astype(float)
        level = colours.mean(axis=1) // 16
        scatter = [
            abs(c - np.median(c, axis=0)) for c in (colours[level == at] for at in set(level))
        ]
        return bool(scatter and np.quantile(np.concatenate(scatter).max(axis=1), 0.95) <= 40)


def look_at(frames: Frames) -> Look | None:
    """Frames of one picture sensor; None if those tried are all damaged."""
    sensor = frames.sensors[0]
    stride = int(np.ceil(np.sqrt(sensor.shape[0] * sensor.shape[1] / MAX_PIXELS)))
    sparse = int(np.ceil(np.sqrt(sensor.shape[0] * sensor.shape[1] / 4000)))
    count = PHOTOGRAPHS if getattr(sensor, "focal_length", None) else FRAMES
    stack, colours, seen, dtype = [], [], np.False_, None
    for samples in _samples(frames, count):
        stack.append(grey(np.ascontiguousarray(samples[::stride, ::stride])))
        colours.append(np.atleast_3d(samples[::sparse, ::sparse]).copy())
        seen, dtype = seen | np.isfinite(stack[-1]), samples.dtype
    if dtype is None:
        return None
    *levels, palette = _eight_bits([*stack, np.stack(colours)])
    return Look(np.stack(levels), stride, np.asarray(seen), palette, sparse, dtype)


def recognise(sensor: Raster, look: Look, *, find_fans: bool) -> tuple[Raster, dict[str, float]]:
    """The sensor with its fan, if it has one, and masked to what shows the scene.

    With it comes the share of the picture that was masked for each cause.
    """
    stack, stride, valid = look.stack, look.stride, sensor.valid
    scene = valid[::stride, ::stride] & look.seen
    causes = {}
    if find_fans and (found := _fan_within(stack * look.seen, scene)):
        (x, y), direction = found[0].apex, found[0].direction
        fan = Fan(apex=(x * stride, y * stride), direction=direction)
        sensor = replace(sensor, acoustic=True, fan=fan)
        causes["the surround of a sonar's fan"] = scene & ~found[1]
    elif sensor.fan is None:
        causes["bars at the edges"] = scene & ~inside_bars(stack)
    scene = scene & ~np.any([*causes.values()], axis=0)
    overlays = find_overlays(stack, scene, acoustic=sensor.acoustic)
    causes |= {"a fixed surround": overlays.surround, "labels and lines": overlays.labels}
    scene &= ~(overlays.surround | overlays.labels)
    if stride > 1:
        scene = cv2.resize(erode(scene, 1).view(np.uint8), None, None, stride, stride, 0) > 0
    shares = {cause: float(mask.mean()) for cause, mask in causes.items() if mask.any()}
    return sensor.masked(valid & scene[: sensor.shape[0], : sensor.shape[1]]), shares


def _fan_within(stack: np.ndarray, allowed: np.ndarray) -> tuple[Fan, np.ndarray] | None:
    """The fan in the box around `allowed`, or else one that the box cuts through.

    The frames are cut and not blanked, since the user's own outline must not pass for a fan's.
    """
    left, top, width, height = cv2.boundingRect(allowed.view(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    whole = find_fan(stack)
    if allowed[box].size in (0, allowed.size) or (whole and whole[1][allowed].mean() > 0.3):
        return whole
    if not (found := find_fan(np.ascontiguousarray(stack[:, *box]))):
        return whole if whole and whole[1][allowed].any() else None
    (x, y), valid = found[0].apex, np.zeros_like(allowed)
    valid[box] = found[1]
    return replace(found[0], apex=(x + left, y + top)), valid


def _samples(frames: Frames, count: int) -> Iterator[np.ndarray]:
    """Spread over the recording; for video, key frames, since others need those before them."""
    keys = np.isin(frames.table["index"], getattr(frames.sources[0], "keys", []))
    rows = frames.table[keys] if keys.sum() >= count else frames.table
    for source, index in rows[["source", "index"]][sample_indices(len(rows), count)].tolist():
        with suppress(DamagedFrameError):
            samples = frames.sources[source].read(index)
            if samples.shape[:2] == frames.sensors[0].shape:
                yield samples


def _eight_bits(pictures: list[np.ndarray]) -> list[np.ndarray]:
    """Stretch other types over 0 to 255, by the range of the last picture; no data is 0."""
    if all(picture.dtype == np.uint8 for picture in pictures):
        return pictures
    values = pictures[-1][np.isfinite(pictures[-1])].astype(float)
    low, high = np.quantile(values, [0, 0.999]) if len(values) else (0, 1)
    gain = 255 / (high - low) if high > low else 1
    return [
        np.nan_to_num(np.rint((picture - low) * gain)).clip(0, 255).astype(np.uint8)
        for picture in pictures
    ]
