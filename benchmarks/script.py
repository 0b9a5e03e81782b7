"""The fastest alternative that we know: a tight OpenCV script, in memory, on one thread.

python -m benchmarks.script SURVEY.aris RESULT.npz [--known-poses]

Each sonar frame is related to the one before by phase correlation, first for the turn in polar
coordinates and then for the shift; the frames are then averaged at 1 cm.
"""

import struct
import sys
from pathlib import Path

import cv2
import numpy as np

PIXEL, MATCHING_PIXEL = 0.01, 0.02


def average(pictures, weight, matrices):
    """Pictures are weighted already; the matrices lead from their pixels to the mosaic's."""
    corners = np.array([(0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1)]) * (*weight.shape[::-1], 1)
    spots = matrices[:, :2] @ corners.T
    lows, highs = np.floor(spots.min(axis=2)).astype(int), np.ceil(spots.max(axis=2)).astype(int)
    corner = lows.min(axis=0)
    total, cover = np.zeros((2, *(highs.max(axis=0) - corner)[::-1]), np.float32)
    for picture, matrix, low, high in zip(pictures, matrices, lows, highs, strict=True):
        local, size = matrix[:2] - np.outer(low, (0, 0, 1)), (high - low).tolist()
        x, y = low - corner
        total[y : y + size[1], x : x + size[0]] += cv2.warpAffine(picture, local, size)
        cover[y : y + size[1], x : x + size[0]] += cv2.warpAffine(weight, local, size)
    with np.errstate(invalid="ignore"):
        return total / cover, corner


class Sonar:
    def __init__(self, path):
        self.bearings = np.load(path.with_suffix(".bearings.npy"))
        data = np.memmap(path, np.uint8, "r", 1024)
        self.altitude, period, speed, samples, delay = (
            struct.unpack_from(kind, data, offset)[0]
            for kind, offset in (("f", 132), ("I", 452), ("f", 464), ("I", 468), ("I", 476))
        )
        self.start, self.step = delay * speed / 2e6, period * speed / 2e6
        records = data.reshape(-1, 1024 + samples * len(self.bearings))
        self.frames = records[:, 1024:].reshape(len(records), samples, -1)

    def renderer(self, pixel):
        """A function that draws a frame as a fan, and the matrix from its pixels to metres."""
        far, beams = self.start + self.step * self.frames.shape[1], len(self.bearings)
        left, near = (
            far * np.sin(self.bearings[0]),
            0.95 * (self.start**2 - self.altitude**2) ** 0.5,
        )
        x, y = np.meshgrid(np.arange(left, -left, pixel), np.arange(near, far, pixel))
        columns = np.interp(np.arctan2(x, y), self.bearings, np.arange(beams)[::-1], -2, -2)
        rows = (np.sqrt(x * x + y * y + self.altitude**2) - self.start) / self.step
        maps = np.float32(columns), np.float32(rows)
        to_metres = np.array([[pixel, 0, left], [0, pixel, near], [0, 0, 1]])
        return lambda frame: cv2.remap(np.float32(frame), *maps, cv2.INTER_LINEAR), to_metres

    def chain(self):
        render, to_metres = self.renderer(MATCHING_PIXEL)
        inside = cv2.erode(
            np.float32(render(np.ones_like(self.frames[0])) > 0.99), np.ones((17, 17))
        )
        fade, fixed = cv2.blur(inside, (15, 15)), self.frames[::8].mean(axis=0, dtype=np.float32)
        hann = cv2.createHanningWindow(fixed.shape[::-1], cv2.CV_32F)
        beam = np.diff(self.bearings)[len(self.bearings) // 4 : -len(self.bearings) // 4].mean()
        poses, before = [np.eye(3)], None
        for frame in self.frames:
            detail = frame - fixed
            detail -= cv2.blur(detail, (15, 61))
            now = detail * hann, render(detail) * fade
            if before:
                angle = -shift(before[0], now[0])[0] * beam
                step = np.vstack([cv2.getRotationMatrix2D((0, 0), np.degrees(angle), 1), (0, 0, 1)])
                turn = np.linalg.solve(to_metres, step @ to_metres)[:2]
                turned = cv2.warpAffine(now[1], turn, fade.shape[::-1])
                step[:2, 2] = shift(before[1], turned) * MATCHING_PIXEL
                poses.append(poses[-1] @ step)
            before = now
        return np.array(poses)


def shift(fixed, moving):
    """The x, y that lays `moving` on `fixed`. The peak is smoothed, or speckle would decide it."""
    size = [cv2.getOptimalDFTSize(count) for count in fixed.shape]
    one, other = (
        cv2.dft(
            np.pad(each, [(0, size[0] - len(each)), (0, size[1] - each.shape[1])]),
            flags=cv2.DFT_COMPLEX_OUTPUT,
        )
        for each in (fixed, moving)
    )
    product = cv2.mulSpectrums(one, other, 0, conjB=True)
    product /= cv2.magnitude(product[..., 0], product[..., 1])[..., None] + 1e-9
    surface = np.fft.fftshift(cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT))
    surface = cv2.GaussianBlur(surface, (0, 0), 3)
    x, y = np.clip(cv2.minMaxLoc(surface)[3], 1, np.array(size[::-1]) - 2)
    lines = np.array([surface[y, x - 1 : x + 2], surface[y - 1 : y + 2, x]])
    fraction = (lines @ (-0.5, 0, 0.5)) / (lines @ (-1, 2, -1))
    return fraction - np.array(size[::-1]) // 2 + np.array([x, y])


def main(recording, result, *options):
    cv2.setNumThreads(1)
    sonar = Sonar(Path(recording))
    poses = np.load(Path(recording).with_suffix(".poses.npy")) if options else sonar.chain()
    render, to_metres = sonar.renderer(PIXEL)
    matrices = np.diag([1 / PIXEL, 1 / PIXEL, 1]) @ poses @ to_metres
    weight = render(np.ones_like(sonar.frames[0]))
    mosaic, corner = average(map(render, sonar.frames), weight, matrices)
    x, y = (
        (first + np.arange(count)) * PIXEL
        for first, count in zip(corner, mosaic.shape[::-1], strict=True)
    )
    np.savez(result, mosaic=mosaic, x=x, y=y, transform=poses)


if __name__ == "__main__":
    main(*sys.argv[1:])
