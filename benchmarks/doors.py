"""The same work through each way in: the command line, the lazy calls and the live mosaic."""

import os
import time
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import tilemosaic
from benchmarks import surveys
from benchmarks.measure import cost_of, fresh_run, paired

LAZY = """
import sys, tilemosaic
frames = tilemosaic.open_frames(sys.argv[1])
tilemosaic.refine(tilemosaic.accumulate(frames, tilemosaic.register(frames))).compute()
"""


def main():
    for name in "small", "large":
        survey, path = surveys.sonar(name)
        command, lazy = paired(partial(fresh_run, path), partial(cost_of, "-c", LAZY, path))
        print(f"{len(survey.frames)} frames\n  command line {command}")
        print(f"  lazy calls   {lazy} {lazy.wall / command.wall:.2f} times as long")

    print("--help", *paired(partial(cost_of, "-m", "tilemosaic", "--help"), repeats=5))
    with TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        first, later = (fresh_run(path, env=env) for _ in range(2))
    print(f"The very first run takes {first.wall - later.wall:.1f} s more than a later one")

    live, times = tilemosaic.LiveMosaic(), []
    for frame in tilemosaic.open_frames(surveys.sonar("line 20000")[1])[:10_100]:
        started = time.perf_counter()
        live.add(frame)
        times.append(1000 * (time.perf_counter() - started))
    early, late = np.mean(times[10:210]), np.mean(times[-200:])
    print(f"LiveMosaic: {early:.2f} ms a frame at the start, {late:.2f} ms at the ten-thousandth")


if __name__ == "__main__":
    main()
