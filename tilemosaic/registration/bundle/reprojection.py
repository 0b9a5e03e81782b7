"""The reprojection error of tie points and its derivatives, compiled.

A point's one unknown is its inverse depth along its host's ray (Civera, Davison and Montiel,
2008), which stays well behaved where the cameras hardly move. One more residual draws each
point towards z = 0: its height over its depth, times `flatness`. Both losses are Cauchy's.
"""

import numpy as np

from tilemosaic.compiled import compiled
from tilemosaic.registration.bundle.cameras import LENS, POSE

CAMERA = POSE + LENS
UNSEEN = 1e3  # the error, in standard deviations, of a point behind its target
OFF_GROUND = 0.15  # a point's height over its depth, at which the ground has half its pull
FURTHEST = 30.0  # a point's greatest depth, in heights of its host


@compiled
def _bend(lens: np.ndarray, x: float, y: float) -> tuple[float, float, float, float, float]:
    """The squared radius, the lens's factor there, and the symmetric derivative of the pixel."""
    r2 = x * x + y * y
    factor, rate = 1 + r2 * (lens[3] + lens[4] * r2), 2 * (lens[3] + 2 * lens[4] * r2)
    f = lens[0]
    return r2, factor, f * (factor + rate * x * x), f * rate * x * y, f * (factor + rate * y * y)


@compiled
def _observe(
    turn: np.ndarray, lens: np.ndarray, vx: float, vy: float, vz: float,
    seen: np.ndarray, whitening: np.ndarray, out: np.ndarray,
) -> tuple[float, float]:  # fmt: skip
    """Fill the two rows of `out` with the whitened error of direction v and its derivative by v.

    Returns the direction in the camera, at z 1.
    """
    depth = turn[0, 2] * vx + turn[1, 2] * vy + turn[2, 2] * vz
    if depth < 0.02:
        out[:] = 0
        out[0, 0] = UNSEEN
        return 0.0, 0.0
    near = 1 / depth
    x = (turn[0, 0] * vx + turn[1, 0] * vy + turn[2, 0] * vz) * near
    y = (turn[0, 1] * vx + turn[1, 1] * vy + turn[2, 1] * vz) * near
    _, factor, xx, xy, yy = _bend(lens, x, y)
    miss_x = lens[1] + lens[0] * factor * x - seen[0]
    miss_y = lens[2] + lens[0] * factor * y - seen[1]
    for row in range(2):
        a, b = whitening[row, 0], whitening[row, 1]
        by_x, by_y = (a * xx + b * xy) * near, (a * xy + b * yy) * near
        by_z = -(by_x * x + by_y * y)
        out[row, 0] = a * miss_x + b * miss_y
        for axis in range(3):
            out[row, 1 + axis] = by_x * turn[axis, 0] + by_y * turn[axis, 1] + by_z * turn[axis, 2]
    return x, y


@compiled
def triangulate(
    position: np.ndarray, rotation: np.ndarray, lenses: np.ndarray, rays: np.ndarray,
    starts: np.ndarray, targets: np.ndarray, seen: np.ndarray, whitening: np.ndarray,
    inverse_depth: np.ndarray, tolerance: float, flatness: float, steps: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
    """The inverse depths after some steps, what the ties know of each, and each tie's error."""
    inverse_depth, information = inverse_depth.copy(), np.zeros_like(inverse_depth)
    errors, out = np.full(seen.shape[:2], np.nan, np.float32), np.empty((2, 4))
    for host in range(len(position)):
        height = position[host, 2]
        for point in range(rays.shape[1]):
            ray, rho = rays[host, point], inverse_depth[host, point]
            for step in range(steps + 1):
                known = pull = 0.0
                for pair in range(starts[host], starts[host + 1]):
                    if np.isnan(seen[pair, point, 0]):
                        continue
                    target = targets[pair]
                    bx = position[host, 0] - position[target, 0]
                    by = position[host, 1] - position[target, 1]
                    bz = position[host, 2] - position[target, 2]
                    _observe(
                        rotation[target], lenses[target],
                        ray[0] + rho * bx, ray[1] + rho * by, ray[2] + rho * bz,
                        seen[pair, point], whitening[pair, point], out,
                    )  # fmt: skip
                    square = out[0, 0] ** 2 + out[1, 0] ** 2
                    errors[pair, point] = np.sqrt(square)
                    weight = 1 / (1 + square / tolerance**2)
                    for row in range(2):
                        slope = out[row, 1] * bx + out[row, 2] * by + out[row, 3] * bz
                        known += weight * slope * slope
                        pull += weight * slope * out[row, 0]
                information[host, point] = known
                if step < steps:
                    rise = height * rho + ray[2]
                    weight = flatness**2 / (1 + (rise / OFF_GROUND) ** 2)
                    rho -= (pull + weight * height * rise) / (known + weight * height**2)
                    rho = max(rho, 1 / (FURTHEST * abs(height)))
            inverse_depth[host, point] = rho
    return inverse_depth, information, errors


@compiled
def linearise(
    position: np.ndarray, rotation: np.ndarray, lenses: np.ndarray, directions: np.ndarray,
    seen: np.ndarray, whitening: np.ndarray, inverse_depth: np.ndarray,
    tolerance: float, flatness: float,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """The normal equations of one host's points. The cameras are the host and then its targets.

    Returns the matrix over the cameras' unknowns, with the gradient as its last row and column;
    and for each point the row whose outer product the Schur complement takes away from it.
    """
    size, last = CAMERA * len(position) + 1, 2 * CAMERA
    coupling = np.zeros((len(directions), size))
    blocks = np.zeros((len(position), last + 1, last + 2))  # the ground's, then each target's
    out, bending, slopes = np.empty((2, 4)), np.empty((3, LENS)), np.zeros(last + 2)
    ray, turn = np.empty(3), rotation[0]
    for point in range(len(directions)):
        if np.isnan(seen[:, point, 0]).all():
            continue
        x, y, rho = directions[point, 0], directions[point, 1], inverse_depth[point]
        r2, factor, xx, xy, yy = _bend(lenses[0], x, y)
        f, determinant = lenses[0, 0], xx * yy - xy * xy
        back_x, back_y = (yy * x - xy * y) / determinant, (xx * y - xy * x) / determinant
        for axis in range(3):  # how the host's lens swings the ray
            ray[axis] = turn[axis, 0] * x + turn[axis, 1] * y + turn[axis, 2]
            radial = -(turn[axis, 0] * back_x + turn[axis, 1] * back_y)
            bending[axis, 0] = radial * factor
            bending[axis, 1] = (turn[axis, 1] * xy - turn[axis, 0] * yy) / determinant
            bending[axis, 2] = (turn[axis, 0] * xy - turn[axis, 1] * xx) / determinant
            bending[axis, 3], bending[axis, 4] = radial * f * r2, radial * f * r2 * r2
        known = 0.0
        for camera in range(len(position)):
            if camera == 0:
                bx, by, bz, rows = 0.0, 0.0, position[0, 2], 1
                weight = 1 / (1 + ((bz * rho + ray[2]) / OFF_GROUND) ** 2)
                out[0, 0], out[0, 1], out[0, 2] = flatness * (bz * rho + ray[2]), 0.0, 0.0
                out[0, 3] = flatness
                slopes[CAMERA:] = 0
            elif np.isnan(seen[camera - 1, point, 0]):
                continue
            else:
                bx = position[0, 0] - position[camera, 0]
                by = position[0, 1] - position[camera, 1]
                bz = position[0, 2] - position[camera, 2]
                x, y = _observe(
                    rotation[camera], lenses[camera],
                    ray[0] + rho * bx, ray[1] + rho * by, ray[2] + rho * bz,
                    seen[camera - 1, point], whitening[camera - 1, point], out,
                )  # fmt: skip
                weight, rows = 1 / (1 + (out[0, 0] ** 2 + out[1, 0] ** 2) / tolerance**2), 2
                r2, factor, _, _, _ = _bend(lenses[camera], x, y)
            for row in range(rows):
                gx, gy, gz = out[row, 1], out[row, 2], out[row, 3]
                _pose_slopes(gx, gy, gz, rho, ray[0], ray[1], ray[2], slopes[:POSE])
                for term in range(LENS):
                    swing = gx * bending[0, term] + gy * bending[1, term] + gz * bending[2, term]
                    slopes[POSE + term] = swing
                if camera:
                    vx, vy, vz = ray[0] + rho * bx, ray[1] + rho * by, ray[2] + rho * bz
                    _pose_slopes(-gx, -gy, -gz, rho, vx, vy, vz, slopes[CAMERA:])
                    a, b = whitening[camera - 1, point, row]
                    radial, at = a * x + b * y, CAMERA + POSE
                    slopes[at], slopes[at + 1], slopes[at + 2] = radial * factor, a, b
                    slopes[at + 3] = radial * lenses[camera, 0] * r2
                    slopes[at + 4] = slopes[at + 3] * r2
                slopes[last] = out[row, 0]
                by_depth = gx * bx + gy * by + gz * bz
                known += weight * by_depth**2
                for i in range(last + 1):
                    part = weight * slopes[i]
                    coupling[point, _column(i, camera, size)] += part * by_depth
                    for j in range(len(slopes)):
                        blocks[camera, i, j] += part * slopes[j]
        coupling[point] *= 1 / np.sqrt(known)
    normal = np.zeros((size, size))
    for camera in range(len(position)):
        for i in range(last + 1):
            for j in range(last + 1):
                normal[_column(i, camera, size), _column(j, camera, size)] += blocks[camera, i, j]
    return normal, coupling


@compiled
def _pose_slopes(
    gx: float, gy: float, gz: float, rho: float, vx: float, vy: float, vz: float, out: np.ndarray
) -> None:
    """How an error with gradient g follows the shift and the turn of the camera that casts v."""
    out[0], out[1], out[2] = rho * gx, rho * gy, rho * gz
    out[3], out[4], out[5] = vy * gz - vz * gy, vz * gx - vx * gz, vx * gy - vy * gx


@compiled
def _column(slope: int, camera: int, size: int) -> int:
    """The place of one of a pair's slopes (host, target, error) among all of a host's."""
    if slope == 2 * CAMERA:
        return size - 1
    return slope if slope < CAMERA else slope + (camera - 1) * CAMERA if camera else 0
