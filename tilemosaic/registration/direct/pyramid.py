"""What is matched: a frame's detail at a few pixel sizes, free of all that is fixed to the sensor.

Illumination, stripes and the frame's edge stay in place while the scene moves, so each of them
would vote for "no motion".
"""

from functools import lru_cache

import numpy as np

from tilemosaic.compiled import compiled, compiled_brief
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.weighing import weigh
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.sensor import Raster, Sensor
from tilemosaic.photometry.light import Light
from tilemosaic.photometry.stripes import ranges_and_beams
from tilemosaic.registration.direct.shadows import lit_part
from tilemosaic.warp.samples import Weighted, reduce
from tilemosaic.warp.skew import deskewed

Pyramid = tuple[Weighted, ...]  # coarse to fine

FINEST_SONAR_PIXELS = 16_000  # finer than this, a single sonar frame is mostly speckle
FINEST_CAMERA_PIXELS = 60_000
COARSEST_PIXELS = 1_200
LEVEL_RATIO = 3
DETAIL_RADIUS = 5  # in a level's pixels; anything wider counts as illumination
PATCH = 4  # samples; contrast is measured over three of these a side
CLIP = 3.0  # in standard deviations; a few glints must not decide a match
FLATTEST = 0.02  # the least share of the gradients' energy in their weakest direction
NO_GROUPS = np.empty((0, 0), np.int32)


def pixel_sizes(sensor: Sensor) -> tuple[float, ...]:
    """The levels for a sensor, coarse to fine, in units of its plane."""
    area = sensor.shape[0] * sensor.shape[1] * np.prod(sensor.spacing)
    if isinstance(sensor, Raster):
        area *= sensor.valid.mean()
    pixel = np.sqrt(area / (FINEST_SONAR_PIXELS if sensor.acoustic else FINEST_CAMERA_PIXELS))
    # Whole blocks of a picture's pixels merge exactly.
    sizes = [float(max(round(pixel), 1) if isinstance(sensor, Raster) else pixel)]
    while area / (sizes[0] * LEVEL_RATIO) ** 2 > COARSEST_PIXELS / 2:
        sizes.insert(0, sizes[0] * LEVEL_RATIO)
    return tuple(sizes)


def is_small(sensor: Sensor) -> bool:
    """Whether a camera's frames can afford to be matched on pixels half the size of their own."""
    return not sensor.acoustic and 3 * sensor.shape[0] * sensor.shape[1] < FINEST_CAMERA_PIXELS


def pyramid(frame: Frame, sizes: tuple[float, ...]) -> Pyramid:
    """With weights that fade towards the frame's edge."""
    return _levels(weigh(frame, Light.even(frame.sensor), Blend()), frame.sensor, sizes)


def lit_pyramid(frame: Frame, sizes: tuple[float, ...], velocity: np.ndarray) -> Pyramid:
    """Without shadows and skew, and with even weights, under which no detail is displaced."""
    merged, sensor = merged_samples(frame, sizes[-1], velocity)
    merged.samples[0] *= lit_part(merged.samples)[..., None]
    return _levels(merged, sensor, sizes)


def merged_samples(frame: Frame, size: float, velocity: np.ndarray) -> tuple[Weighted, Sensor]:
    """A frame without skew, in samples of about that size; and the sensor that describes them."""
    whole = weigh(frame, Light.even(frame.sensor), Blend("mean"))
    whole = whole._replace(samples=deskewed(whole.samples, frame.sensor, velocity))
    rows, columns, smaller, *_ = level_of(frame.sensor, size)
    return reduce(whole, frame.sensor, rows, columns), smaller


def _levels(merged: Weighted, sensor: Sensor, sizes: tuple[float, ...]) -> Pyramid:
    levels = []
    for size in reversed(sizes):
        rows, columns, smaller, radii, groups = level_of(sensor, size)
        merged, sensor = reduce(merged, sensor, rows, columns), smaller
        levels.append(merged._replace(samples=_detail(merged.samples, radii[0], radii[1], *groups)))
    return tuple(reversed(levels))


@compiled_brief
def structure_in(samples: np.ndarray) -> float:
    """The correlation of neighbouring samples: the least share of the detail that is not noise.

    NaN if the detail varies in one direction at most, as bare stripes do, and so fixes no position.
    """
    xx = xy = yy = power = 0.0
    for row in range(1, samples.shape[1] - 2):
        here, below = samples[0, row], samples[0, row + 1]
        for column in range(1 + row % 3, samples.shape[2] - 2, 3):
            weight = min(here[column, 1], here[column + 1, 1], below[column, 1])
            x, y = here[column + 1, 0] - here[column, 0], below[column, 0] - here[column, 0]
            xx, xy, yy = xx + weight * x * x, xy + weight * x * y, yy + weight * y * y
            power += weight * here[column, 0] ** 2
    return 1 - max(xx, yy) / (2 * power) if xx * yy - xy**2 > FLATTEST * (xx + yy) ** 2 else np.nan


@lru_cache(maxsize=64)
def level_of(
    sensor: Sensor, size: float
) -> tuple[int, int, Sensor, tuple[int, ...], tuple[np.ndarray, np.ndarray]]:
    """The rows and columns to merge, the sensor after it, its radii, and its ranges and beams."""
    rows, columns = (
        max(min(round(size / step), count // 4), 1)
        for step, count in zip(sensor.spacing, sensor.shape, strict=True)
    )
    smaller = sensor.reduced(rows, columns)
    radii = tuple(max(round(DETAIL_RADIUS * size / step), 2) for step in smaller.spacing)
    return rows, columns, smaller, radii, ranges_and_beams(smaller) or (NO_GROUPS, NO_GROUPS)


@compiled
def _detail(
    samples: np.ndarray, down: int, across: int, ranges: np.ndarray, beams: np.ndarray
) -> np.ndarray:
    """One band: the samples less their local mean, and less the means of their range and beam."""
    bands, rows, columns, _ = samples.shape
    values, seen = np.zeros((rows, columns), np.float32), np.empty((rows, columns), np.float32)
    flat, known, first = values.reshape(-1), seen.reshape(-1), samples[0].reshape(-1)
    for band in range(bands):
        source = samples[band].reshape(-1)
        for i in range(len(flat)):
            flat[i] += source[2 * i]
    for i in range(len(flat)):
        known[i] = first[2 * i + 1] > 0
    _remove_group_means(values, seen, beams)
    _remove_local_mean(values, seen, down, across)
    _remove_group_means(values, seen, ranges)
    _even_contrast(values, seen)
    power = weight = 1e-30
    for i in range(0, len(flat), 5):
        power, weight = power + flat[i] * flat[i] * first[2 * i + 1], weight + first[2 * i + 1]
    softness, detail = np.float32(weight / (power * CLIP**2)), np.empty(len(first), np.float32)
    for i in range(len(flat)):
        detail[2 * i] = flat[i] / np.sqrt(np.float32(1) + softness * flat[i] * flat[i])
        detail[2 * i + 1] = first[2 * i + 1]
    return detail.reshape(1, rows, columns, 2)


@compiled
def _even_contrast(values: np.ndarray, seen: np.ndarray) -> None:
    """Dim what has more contrast than most of the frame, so that motion is a vote by area.

    A diver or a school of fish would otherwise outvote the fainter ground around it.
    """
    rows, columns = values.shape
    sums = np.zeros((2, rows // PATCH + 3, columns // PATCH + 3), np.float32)
    for row in range(rows):
        for column in range(row % 2, columns, 2):
            sums[0, row // PATCH + 1, column // PATCH + 1] += values[row, column] ** 2
            sums[1, row // PATCH + 1, column // PATCH + 1] += seen[row, column]
    power, logs, count = np.zeros_like(sums[0]), 0.0, 0
    for y in range(1, len(power) - 1):
        for x in range(1, power.shape[1] - 1):
            near = sums[:, y - 1 : y + 2, x - 1 : x + 2]
            power[y, x] = near[0].sum() / max(near[1].sum(), 1)
            if sums[1, y, x] and power[y, x] > 0:
                logs, count = logs + np.log(power[y, x]), count + 1
    typical = np.float32(np.exp(logs / max(count, 1)))
    gain, line = np.sqrt(typical / np.maximum(power, typical)), np.empty_like(power[0])
    for row in range(rows):
        y, down = (row + PATCH // 2) // PATCH, np.float32((row + PATCH // 2) % PATCH / PATCH)
        for x in range(len(line)):
            line[x] = gain[y, x] + down * (gain[y + 1, x] - gain[y, x])
        for column in range(columns):
            x, right = divmod(np.uint32(column + PATCH // 2), np.uint32(PATCH))
            values[row, column] *= line[x] + np.float32(right / PATCH) * (line[x + 1] - line[x])


@compiled
def _remove_local_mean(values: np.ndarray, seen: np.ndarray, down: int, across: int) -> None:
    """A box mean of the valid samples: running sums down the columns, then sums along a row."""
    rows, columns = values.shape
    raw, running = values.copy(), np.zeros((2, columns + 2 * across))
    total, count = running[0, across:], running[1, across:]
    for row in range(-down, rows):
        for edge, sign in (row + down, 1), (row - down - 1, -1):
            for column in range(columns if 0 <= edge < rows else 0):
                total[column] += sign * raw[np.uint64(edge), column]
                count[column] += sign * seen[np.uint64(edge), column]
        if row < 0:
            continue
        box_total = box_count = 0.0
        for column in range(2 * across):
            box_total, box_count = box_total + running[0, column], box_count + running[1, column]
        for column in range(columns):
            box_total, box_count = (
                box_total + total[column + across],
                box_count + count[column + across],
            )
            values[row, column] -= seen[row, column] * box_total / max(box_count, 1)
            box_total, box_count = box_total - running[0, column], box_count - running[1, column]


@compiled
def _remove_group_means(values: np.ndarray, seen: np.ndarray, groups: np.ndarray) -> None:
    rows, columns = groups.shape
    # Four sets of sums, so that neighbours in one group do not wait for each other.
    sums, means = np.zeros((rows + columns, 4, 2), np.float32), np.empty(rows + columns, np.float32)
    for row in range(rows):
        for column in range(columns):
            group = np.uint32(groups[row, column])
            sums[group, column & 3, 0] += values[row + 1, column + 1]
            sums[group, column & 3, 1] += seen[row + 1, column + 1]
    for index in range(len(sums)):
        total = count = 0.0
        for part in range(4):
            total, count = total + sums[index, part, 0], count + sums[index, part, 1]
        means[index] = total / max(count, 1)
    for row in range(rows):
        for column in range(columns):
            values[row + 1, column + 1] -= (
                seen[row + 1, column + 1] * means[np.uint32(groups[row, column])]
            )
