"""Each way to fuse or to register a stack of pictures, behind one signature.

python -m benchmarks.contenders NAME STACK.npy RESULT.npz

The result holds the CPU time of the call alone, after a small one that loads the libraries. A fuser
works at scale 2, and gives its mosaic and the lattice position of its first pixel.
"""

import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import STORE
from benchmarks.script import average

TO_LATTICE = np.array([[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]])
SCORED = np.s_[300:900, 400:1400]  # the part of a mosaic that is kept for scoring


def canvas(stack, poses):
    """The matrices to the mosaic's pixels, and the mosaic's corner and shape."""
    corners = np.array([(0, 0, 1), (1, 0, 1), (0, 1, 1), (1, 1, 1)]) * (*stack.shape[:0:-1], 1)
    spots = (TO_LATTICE @ poses)[:, :2] @ corners.T
    lows, highs = (
        np.floor(spots.min(axis=2)).astype(int) - 2,
        np.ceil(spots.max(axis=2)).astype(int),
    )
    corner = lows.min(axis=0)
    matrices = TO_LATTICE @ poses
    matrices[:, :2, 2] -= corner
    return matrices, corner, tuple((highs.max(axis=0) - corner)[::-1].tolist())


def fuse_tilemosaic(stack, poses):
    import tilemosaic

    shutil.rmtree(STORE, ignore_errors=True)
    ds = tilemosaic.run(stack, STORE, poses=poses, scale=2, refine="none")
    return ds.mosaic, (TO_LATTICE @ (ds.x.values[0], ds.y.values[0], 1))[:2]


def fuse_opencv(stack, poses):
    tent = np.float32(np.outer(*(1 - abs(np.linspace(-0.99, 0.99, n)) for n in stack.shape[1:])))
    return average((frame * tent for frame in stack), tent, TO_LATTICE @ poses)


def fuse_drizzle(stack, poses):
    from drizzle.resample import Drizzle

    matrices, corner, shape = canvas(stack, poses)
    drizzle = Drizzle(out_shape=shape, disable_ctx=True)
    pixels = np.moveaxis(np.indices(stack.shape[1:])[::-1], 0, -1).astype(float)
    for frame, matrix in zip(stack, matrices, strict=True):
        pixmap = cv2.transform(pixels, matrix[:2])
        drizzle.add_image(np.float32(frame), exptime=1, pixmap=pixmap, pixel_scale_ratio=0.5)
    return drizzle.out_img, corner


def fuse_reproject(stack, poses):
    from astropy.wcs import WCS
    from reproject import reproject_interp
    from reproject.mosaicking import reproject_and_coadd

    def world(matrix):
        wcs = WCS(naxis=2)
        wcs.wcs.crpix, wcs.wcs.crval, wcs.wcs.pc = (1, 1), matrix[:2, 2], matrix[:2, :2]
        return wcs

    matrices, corner, shape = canvas(stack, poses)
    inputs = [(np.float32(frame), world(m)) for frame, m in zip(stack, matrices, strict=True)]
    mosaic, _ = reproject_and_coadd(
        inputs, world(np.eye(3)), shape, reproject_function=reproject_interp
    )
    return mosaic, corner


def fuse_multiview_stitcher(stack, poses):
    from multiview_stitcher import fusion, spatial_image_utils

    matrices, corner, shape = canvas(stack, poses)
    swap = np.eye(3)[[1, 0, 2]]
    images = [
        spatial_image_utils.get_sim_from_array(
            np.float32(frame), dims=["y", "x"], affine=swap @ matrix @ swap, transform_key="known"
        )
        for frame, matrix in zip(stack, matrices, strict=True)
    ]
    fused = fusion.fuse(
        images,
        transform_key="known",
        output_spacing={"y": 1, "x": 1},
        output_origin={"y": 0, "x": 0},
        output_shape=dict(zip("yx", shape, strict=True)),
        output_chunksize=1024,
    )
    return np.squeeze(fused.data.compute()), corner


def register_tilemosaic(stack, _):
    import tilemosaic

    poses = tilemosaic.register(stack)
    return np.where((poses.segment == 0)[:, None, None], poses.transform, np.nan)


def register_opencv_stitcher(stack, _):
    cv2.setNumThreads(-1)
    stitcher, transform = (
        cv2.Stitcher.create(cv2.Stitcher_SCANS),
        np.full((len(stack), 3, 3), np.nan),
    )
    if stitcher.estimateTransform([cv2.cvtColor(f, cv2.COLOR_GRAY2BGR) for f in stack]) == 0:
        transform[list(stitcher.component())] = [
            np.linalg.inv(each.R) for each in stitcher.cameras()
        ]
    return transform


def main(name, path, result):
    cv2.setNumThreads(1)
    contender, stack = globals()[name], np.load(path)
    poses = np.load(Path(path).with_suffix(".poses.npy"))
    contender(stack[:4], poses[:4])
    cpu, wall = time.process_time(), time.perf_counter()
    found = contender(stack, poses)
    times = {"cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}
    if name.startswith("register"):
        np.savez(result, transform=found, **times)
    else:
        mosaic, corner = found
        x, y = (
            (np.arange(part.start, part.stop) + first - 0.5) / 2
            for part, first in zip(SCORED[::-1], corner, strict=True)
        )
        np.savez(result, mosaic=np.asarray(mosaic[SCORED]), x=x, y=y, **times)


if __name__ == "__main__":
    main(*sys.argv[1:])
