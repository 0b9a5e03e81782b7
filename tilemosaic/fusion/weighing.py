"""The blend rules: from a raw frame to levelled values with weights.

`map` is equation 18 of Kim et al. (2008) in its row-sum form: a sample v under the illumination L
counts as v / L with the weight L^2, or L under speckle. `msnr` is their equation 19, and `mean` the
plain average.
"""

from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.fusion.blend import Blend
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.sensor import Polar, Sensor
from tilemosaic.photometry.homomorphic import illumination
from tilemosaic.photometry.light import Light, Shading, exposure_terms
from tilemosaic.warp.samples import Weighted, clear_rim
from tilemosaic.warp.scanline import ONE, ZERO, lens_of

FEATHER = 0.12  # the share of a frame's width over which its weight fades out
LEAST_FEATHER = 0.01
THREE = np.float32(3)
PRIOR = np.float32(1e-4)  # the paper's v0 / V0: samples lit far below its root tend to the mean
DIM_COUNTS, DIM_SLOPE = 40.0, 13.0  # a decibel sample this far under the brightest weighs 1/4


def weigh(
    frame: Frame, light: Light, blend: Blend, weight: float = 1.0, part: Window | None = None
) -> Weighted:
    """A frame's levelled values, less `blend.level`, with their weights.

    A `part` of a picture gets the same bits as it has in the whole, but the lens is the whole's.
    """
    sensor, whole = frame.sensor, Window(0, 0, *frame.sensor.shape)
    light = light if blend.levels else Light.even(sensor)
    if part is None:
        shading, base, rows, first = _weights(light.shading, sensor, blend.falloff)
    else:
        shading, base = _shaded(light.shading, sensor, part)
        rows, first = _even_rows(part.shape)
    inside = (part or whole).within(whole)
    if not blend.levels:
        base = sensor.valid[inside].astype(np.float32)
        if blend.rule == "msnr":
            base *= np.maximum(illumination(frame)[inside], 1e-6)
        rows, first = _even_rows(base.shape)
    mirrored = frame.samples.strides[1] < 0  # as a sonar's beams are stored; it saves a copy
    values = np.ascontiguousarray(frame.samples[inside][:, :: -1 if mirrored else 1])
    values = values.reshape(*base.shape, sensor.bands)
    values.flags.writeable = False  # one compiled version then serves every reader
    samples = np.empty((sensor.bands, base.shape[0] + 2, base.shape[1] + 2, 2), np.float32)
    down, across = (
        _course(light.exposure, np.ascontiguousarray(terms[:, own]), sensor.decibels)
        for terms, own in zip(_separable_terms(sensor.shape), inside, strict=True)
    )
    level, trust = np.float32(blend.level), np.float32(light.trust * weight)
    _level(
        values,
        mirrored,
        shading,
        down,
        across,
        sensor.decibels,
        base,
        rows,
        first,
        trust,
        level,
        samples,
    )
    return Weighted(samples, *lens_of(sensor))


@lru_cache(maxsize=4)
def _weights(shading: Shading, sensor: Sensor, falloff: float) -> tuple[np.ndarray, ...]:
    return *_fixed_parts(shading, _at_surface(sensor)), *_row_weights(sensor, falloff)


def _at_surface(sensor: Sensor) -> Sensor:
    """The sensor without its altitude, which may differ in every frame."""
    return replace(sensor, altitude=0.0) if isinstance(sensor, Polar) else sensor


@lru_cache(maxsize=16)
def _separable_terms(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """A frame's own light is a course down the rows, and one across them."""
    down, across = ((np.arange(count, dtype=np.float32) + 0.5) * 2 / count - 1 for count in shape)
    centre = np.zeros(1, np.float32)
    rows, columns = exposure_terms(down, centre), exposure_terms(centre, across)
    return rows, columns - exposure_terms(centre, centre)


@lru_cache(maxsize=4)
def _fixed_parts(shading: Shading, sensor: Sensor) -> tuple[np.ndarray, np.ndarray]:
    return _shaded(shading, sensor, Window(0, 0, *sensor.shape))


def _shaded(shading: Shading, sensor: Sensor, part: Window) -> tuple[np.ndarray, np.ndarray]:
    """The shading (bands, rows, columns), and the weights that are the same in every frame."""
    field = shading.draw(sensor, part)
    lit = field.mean(axis=0)
    if sensor.decibels:
        brightest = np.percentile(lit[sensor.valid], 90) if sensor.valid.any() else 0
        lit = (1 + np.exp((brightest - DIM_COUNTS - lit) / DIM_SLOPE)) ** -2
    elif not sensor.acoustic:
        lit *= lit
    return field, (lit * feather(sensor, part)).astype(np.float32, copy=False)


def feather(sensor: Sensor, part: Window | None = None) -> np.ndarray:
    """Weights that fade towards the edge of the valid samples, so that no edge shows in the map."""
    whole = Window(0, 0, *sensor.shape)
    rows, columns = (part or whole).within(whole)
    if (masked := _masked_feather(sensor)) is not None:
        return masked[rows, columns]
    down, across = (_fade(np.minimum(np.arange(n), np.arange(n)[::-1]), n) for n in sensor.shape)
    return np.outer(down[rows], across[columns])


@lru_cache(maxsize=4)
def _masked_feather(sensor: Sensor) -> np.ndarray | None:
    if (valid := sensor.valid).all():
        return None
    depth = cv2.distanceTransform(np.pad(valid, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    return _fade(depth - 1, 2 * depth.max()) * valid


def _fade(depth: np.ndarray, width: float) -> np.ndarray:
    share = np.clip((depth + 0.5) / max(FEATHER * width, 1), 0, 1)
    return np.maximum(share**2 * (3 - 2 * share), LEAST_FEATHER).astype(np.float32)


def _even_rows(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    return np.ones(shape[0], np.float32), np.full(shape[1], -np.inf, np.float32)


def _row_weights(sensor: Sensor, falloff: float) -> tuple[np.ndarray, np.ndarray]:
    """A sonar's rows count for less with range; and each beam fades in from a row."""
    count = sensor.shape[0]
    if not isinstance(sensor, Polar):
        return _even_rows(sensor.shape)
    slant = sensor.start + sensor.step * np.arange(count)
    density = (slant[count // 2] / np.maximum(slant, slant[-1] / 4)) ** falloff
    first = sensor.first_rows - (0 if sensor.altitude else np.inf)
    return density.astype(np.float32), first.astype(np.float32)


@compiled_brief
def _course(exposure: np.ndarray, terms: np.ndarray, additive: bool) -> np.ndarray:
    course = np.empty((len(exposure), terms.shape[1]), np.float32)
    for band in range(len(exposure)):
        for i in range(terms.shape[1]):
            offset = np.float32(0)
            for term in range(len(terms)):
                offset += exposure[band, term] * terms[term, i]
            course[band, i] = offset if additive else np.exp(offset)
    return course


@compiled
def _level(
    values: np.ndarray,
    mirrored: bool,
    shading: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    additive: bool,
    base: np.ndarray,
    rows: np.ndarray,
    first: np.ndarray,
    trust: np.float32,
    level: np.float32,
    samples: np.ndarray,
) -> None:
    """A sonar's rows are short, so nothing is sliced for each, and indices are unsigned."""
    height, width, bands = values.shape
    raw, out = values.reshape(-1), samples.reshape(-1)
    line, known = np.empty(width, np.float32), np.empty(width, np.float32)
    fading = np.float32(1 / max(FEATHER * height, 1))
    for row in range(np.uint64(height)):
        start, row_weight = np.int64(row) * width * bands, rows[row] * trust
        for column in range(width):
            share = min(max((np.float32(row) - first[column]) * fading, ZERO), ONE)
            known[column] = base[row, column] * row_weight * share * share * (THREE - share - share)
        for i in range(width * bands if raw.itemsize > 2 else 0):
            if not np.isfinite(raw[np.uint64(start + i)]):
                known[width - 1 - i // bands if mirrored else i // bands] = 0
        for band in range(bands):
            _take_line(raw, start + band, bands, mirrored, line)
            lit, at = down[band, row], 2 * (width + 2) * (band * (height + 2) + np.int64(row) + 1)
            for column in range(width):
                fixed, own = shading[band, row, column], across[band, column]
                gain = fixed * own * lit
                scaled = (line[column] - level * gain) * gain / max(gain * gain, PRIOR)
                line[column] = line[column] - (fixed + own + lit) - level if additive else scaled
            for column in range(width):
                out[np.uint64(at + 2 * column + 2)] = line[column] if known[column] > 0 else ZERO
                out[np.uint64(at + 2 * column + 3)] = known[column]
    clear_rim(samples)


@compiled
def _take_line(raw: np.ndarray, start: int, bands: int, mirrored: bool, line: np.ndarray) -> None:
    """Only a stride that the compiler knows lets a loop vectorise."""
    last = len(line) - 1
    if bands > 1:
        for column in range(len(line)):
            line[column] = raw[np.uint64(start + (last - column if mirrored else column) * bands)]
    elif mirrored:
        for column in range(len(line)):
            line[column] = raw[np.uint64(start + last - column)]
    else:
        for column in range(len(line)):
            line[column] = raw[np.uint64(start + column)]
