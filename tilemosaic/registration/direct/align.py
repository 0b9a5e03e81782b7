"""Dense alignment of a frame to a map, by Gauss-Newton steps on their difference.

The frame is drawn onto the map's pixels with the fusion kernel. Each block of pixels then gives one
measurement of the shift there, from the first-order Taylor expansion of the map (Martins and
Mascarenhas, equations 9 to 11), and the motion model is fitted to these measurements.
"""

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.geometry.grid import ALIGNMENT
from tilemosaic.warp.resample import TENT, splat
from tilemosaic.warp.samples import Weighted
from tilemosaic.warp.scanline import bounds, place_outline

BLOCK = 8
MARGIN = 3  # pixels by which a frame may move and stay wholly in view
SETTLED = 0.05  # pixels; a smaller step ends the search
DAMPING = 1e-4
LEAST_TRUST = 0.02
CLEAR = 0.45  # share of the variance explained; beyond it relief, and not noise, limits a match
TINY = np.float32(1e-20)
# Sums over a block, of the weight times: products of the map's gradient (x, y), the residual (r),
# the frame (f) and the map (m); the weight alone; and its square.
XX, XY, YY, XR, YR, FF, MM, FM, WEIGHT, WEIGHT2, SUMS = range(11)


@compiled
def align(
    frame: Weighted, start: np.ndarray, sums: np.ndarray, generators: np.ndarray, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Improve `start`, the matrix from the frame's plane to the pixels of a map's `sums`.

    Returns the matrix, and of the overlap: the correlation, the effective count of pixels, the
    standard error of the shift, and the mean x and y and the moments xx, xy, yy of its detail.
    """
    x_low, y_low, x_high, y_high = bounds(place_outline(frame.outline, start))
    top, left = max(int(y_low) - MARGIN, 0), max(int(x_low) - MARGIN, 0)
    height = min(int(y_high) + MARGIN, sums.shape[1]) - top
    width = min(int(x_high) + MARGIN, sums.shape[2]) - left
    pose, report = start.copy(), np.zeros(8)
    if height < 3 or width < 3:
        return pose, report
    shape = -(-height // BLOCK) * BLOCK, -(-width // ALIGNMENT) * ALIGNMENT
    reference = with_gradients(sums[:, top : top + height, left : left + width], shape)
    x, y, radius = left + (shape[1] - 1) / 2, top + (shape[0] - 1) / 2, max(shape) / 2
    for _ in range(steps):
        drawn = np.zeros((2, shape[0], shape[1]), np.float32)
        splat(frame, pose, top, left, TENT, drawn)
        blocks = _block_sums(drawn, reference)
        _describe(blocks, top, left, report)
        change = _solve(blocks, generators, radius)
        if not _apply(change, x, y, radius, pose) > SETTLED:
            break
    return pose, report


@compiled
def with_gradients(sums: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The map's value, its gradient along x and y, and the least weight that went into these."""
    _, height, width = sums.shape
    planes = np.zeros((4, shape[0], shape[1]), np.float32)
    weight = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            weight[y, x] = sums[0, y, x]
            planes[0, y, x] = sums[1, y, x] / max(sums[0, y, x], TINY)
    half = np.float32(0.5)
    for y in range(1, height - 1):
        above, here, below = planes[0, y - 1], planes[0, y], planes[0, y + 1]
        along_x, along_y, least = planes[1, y], planes[2, y], planes[3, y]
        for x in range(width - 2):
            along_x[x + 1] = half * (here[x + 2] - here[x])
        for x in range(width):
            along_y[x] = half * (below[x] - above[x])
        above, here, below = weight[y - 1], weight[y], weight[y + 1]
        for x in range(width - 2):
            least[x + 1] = min(here[x], here[x + 1], here[x + 2], above[x + 1], below[x + 1])
    return planes


@compiled
def _block_sums(drawn: np.ndarray, reference: np.ndarray) -> np.ndarray:
    _, height, width = drawn.shape
    blocks = np.zeros((height // BLOCK, width // BLOCK, SUMS))
    # Columns are summed in a buffer of fixed size first, because only that loop vectorises.
    run = 64
    lanes = np.empty(SUMS * run, np.float32)
    for row in range(height // BLOCK):
        for x in range(0, width, run):
            count = min(run, width - x)
            for i in range(SUMS * run):
                lanes[i] = 0
            for y in range(row * BLOCK, (row + 1) * BLOCK):
                own, total = drawn[0, y, x:], drawn[1, y, x:]
                value, least = reference[0, y, x:], reference[3, y, x:]
                along_x, along_y = reference[1, y, x:], reference[2, y, x:]
                for i in range(count):
                    f, m, gx, gy = total[i] / max(own[i], TINY), value[i], along_x[i], along_y[i]
                    w = own[i] * least[i] / max(own[i] + least[i], TINY)  # the variances add
                    lanes[XX * run + i] += w * gx * gx
                    lanes[XY * run + i] += w * gx * gy
                    lanes[YY * run + i] += w * gy * gy
                    lanes[XR * run + i] += w * gx * (f - m)
                    lanes[YR * run + i] += w * gy * (f - m)
                    lanes[FF * run + i] += w * f * f
                    lanes[MM * run + i] += w * m * m
                    lanes[FM * run + i] += w * f * m
                    lanes[WEIGHT * run + i] += w
                    lanes[WEIGHT2 * run + i] += w * w
            for block in range(count // BLOCK):
                for which in range(SUMS):
                    pooled = np.float32(0)
                    for i in range(BLOCK):
                        pooled += lanes[np.uint64(which * run + block * BLOCK + i)]
                    blocks[row, x // BLOCK + block, which] = pooled
    return blocks


@compiled
def _describe(blocks: np.ndarray, top: int, left: int, report: np.ndarray) -> None:
    total, moments = np.zeros(SUMS), np.zeros(5)
    for row in range(blocks.shape[0]):
        for column in range(blocks.shape[1]):
            for which in range(SUMS):
                total[which] += blocks[row, column, which]
            x, y = left + (column + 0.5) * BLOCK - 0.5, top + (row + 0.5) * BLOCK - 0.5
            detail = blocks[row, column, XX] + blocks[row, column, YY]
            for which, term in enumerate((x, y, x * x, x * y, y * y)):
                moments[which] += detail * term
    detail = total[XX] + total[YY] + 1e-60
    pixels = total[WEIGHT] ** 2 / (total[WEIGHT2] + 1e-60)
    residual = max(total[FF] + total[MM] - 2 * total[FM], 0)
    weakest = (total[XX] * total[YY] - total[XY] ** 2) / detail
    report[0] = total[FM] / np.sqrt(total[FF] * total[MM] + 1e-60)
    report[1], report[2] = pixels, np.sqrt(residual / (pixels * weakest + 1e-60))
    for which in range(5):
        report[3 + which] = moments[which] / detail


@compiled
def _solve(blocks: np.ndarray, generators: np.ndarray, radius: float) -> np.ndarray:
    """The change of the matrix's eight entries, for positions counted in radii from the centre."""
    rows, columns, _ = blocks.shape
    count = len(generators)
    system, u, v = np.zeros((count, count + 1)), np.empty(count), np.empty(count)
    for row in range(rows):
        for column in range(columns):
            block = blocks[row, column]
            trust = _trust(blocks, row, column) if block[WEIGHT] > 0 else 0.0
            x = (column - (columns - 1) / 2) * BLOCK / radius
            y = (row - (rows - 1) / 2) * BLOCK / radius
            for i in range(count if block[WEIGHT] > 0 else 0):
                g = generators[i]
                bend = g[6] * x + g[7] * y
                u[i] = g[0] * x + g[1] * y + g[2] - bend * x
                v[i] = g[3] * x + g[4] * y + g[5] - bend * y
                pull_x = trust * (block[XX] * u[i] + block[XY] * v[i])
                pull_y = trust * (block[XY] * u[i] + block[YY] * v[i])
                system[i, count] += trust * (block[XR] * u[i] + block[YR] * v[i])
                for j in range(i + 1):
                    system[j, i] += pull_x * u[j] + pull_y * v[j]
    # Elimination on the upper triangle; LAPACK would cost more to compile than all of this.
    damping = DAMPING * (system[0, 0] + system[1, 1]) + 1e-60
    for i in range(count):
        system[i, i] += damping
        for j in range(i + 1, count):
            for k in range(j, count + 1):
                system[j, k] -= system[i, j] * system[i, k] / system[i, i]
    change = np.zeros(8)
    for i in range(count - 1, -1, -1):
        amount = system[i, count] / system[i, i]
        for j in range(i):
            system[j, count] -= system[j, i] * amount
        for entry in range(8):
            change[entry] += amount * generators[i, entry] / radius
    if count == 3:  # a turn, and not its tangent, so that a rigid pose stays rigid
        change[0] = change[4] = np.sqrt(max(1 - change[3] ** 2, 0)) - 1
    return change


@compiled
def _trust(blocks: np.ndarray, row: int, column: int) -> float:
    """The signal-to-noise ratio around a block. Fish, silt and bare speckle get little say."""
    ff = mm = fm = 0.0
    for y in range(max(row - 1, 0), min(row + 2, blocks.shape[0])):
        for x in range(max(column - 1, 0), min(column + 2, blocks.shape[1])):
            ff, mm, fm = ff + blocks[y, x, FF], mm + blocks[y, x, MM], fm + blocks[y, x, FM]
    explained = min(max(fm, 0) ** 2 / (ff * mm + 1e-60), CLEAR)
    return LEAST_TRUST + explained / (1 - explained)


@compiled
def _apply(change: np.ndarray, x: float, y: float, radius: float, pose: np.ndarray) -> float:
    """Change a pose about the centre (x, y), unless that is wild; returns the step in pixels."""
    size = 0.0
    for entry in change:
        size += entry * entry
    if not size < 0.3**2:
        return 0.0
    for column in range(3):
        w = pose[2, column]
        u, v = (pose[0, column] - x * w) / radius, (pose[1, column] - y * w) / radius
        pose[2, column] = w + change[6] * u + change[7] * v
        new_u = u + change[0] * u + change[1] * v + change[2] * w
        new_v = v + change[3] * u + change[4] * v + change[5] * w
        pose[0, column] = new_u * radius + x * pose[2, column]
        pose[1, column] = new_v * radius + y * pose[2, column]
    return np.sqrt(size) * radius
