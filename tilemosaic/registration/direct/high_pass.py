"""The filters that leave of a frame only what moves with the scene."""

import numpy as np

from tilemosaic.compiled import compiled

PATCH = 4  # samples; contrast is measured over three of these a side
CLIP = 3.0  # in standard deviations; a few glints must not decide a match


@compiled
def high_passed(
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
            west, right = divmod(np.uint32(column + PATCH // 2), np.uint32(PATCH))
            slope = line[west + 1] - line[west]
            values[row, column] *= line[west] + np.float32(right / PATCH) * slope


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
