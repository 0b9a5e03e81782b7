"""Timing whole processes."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

FOLDER = Path("results/benchmarks")
STORE = FOLDER / "mosaic.zarr"
REPEATS = 3


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # at the peak

    def __str__(self):
        return f"{self.wall:7.2f} s {self.cpu:7.2f} CPU s {self.megabytes:6.0f} MB"


def cost_of(*arguments, env=None):
    """Of `python arguments`. A tiny go-between starts it, so that it inherits no peak memory."""
    starter = (
        "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:], stdout=2); "
        "use = resource.getrusage(resource.RUSAGE_CHILDREN); "
        "print(use.ru_utime + use.ru_stime, use.ru_maxrss / 1024); sys.exit(code)"
    )
    command = [sys.executable, "-S", "-c", starter, sys.executable, *map(str, arguments)]
    os.sync()
    with TemporaryFile("w+") as log:
        started = time.perf_counter()
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=log, env=env)
        wall = time.perf_counter() - started
        if result.returncode:
            log.seek(0)
            raise RuntimeError(log.read())
    return Cost(wall, *map(float, result.stdout.split()))


def fresh_run(*arguments, env=None):
    """`tilemosaic run` into a new `STORE`."""
    shutil.rmtree(STORE, ignore_errors=True)
    return cost_of("-m", "tilemosaic", "run", *arguments, "-o", STORE, env=env)


def paired(*jobs, repeats=REPEATS):
    """The median cost of each job, taken in turns."""
    costs = [[job() for job in jobs] for _ in range(repeats)]
    return [Cost(*row) for row in np.median(costs, axis=0)]
