"""Tiny surveys with given poses, which take a fraction of a second to mosaic."""

import os

import numpy as np

from tilemosaic.geometry.matrices import similarity

POSES = similarity([0, 20, 40])
QUICK = {"blend": "mean", "refine": "none", "tile": 32, "workers": 1}


def stack(seed=0):
    return np.random.default_rng(seed).integers(1, 255, (3, 32, 32), np.uint8)


def saved(path, frames):
    """Each time with a later date, however coarse the disk's clock is."""
    date = path.stat().st_mtime + 10 if path.exists() else 1e9
    np.save(path, frames)
    os.utime(path, (date, date))
    return path


def files_in(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def stop_at(stage):
    def progress(now, done, total):
        if now == stage and done:
            raise KeyboardInterrupt

    return progress
