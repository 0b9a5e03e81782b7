"""How the cost grows: with the track, with the workers, with the canvas, and with `add`."""

import shutil
import time
from functools import partial
from itertools import product

import numpy as np
import xarray as xr

from benchmarks import surveys
from benchmarks.measure import FOLDER, STORE, cost_of, fresh_run, paired
from tilemosaic.simulate import hover, sonar_survey, write_aris

LONG, SHORT = 20_000, 2_000


def megabytes_stored():
    return sum(path.stat().st_size for path in STORE.rglob("*") if path.is_file()) / 1e6


def length_and_workers():
    short, long = (surveys.sonar(f"line {count}")[1] for count in (SHORT, LONG))
    costs = paired(
        partial(fresh_run, short),
        partial(fresh_run, long, "--workers", 1),
        partial(fresh_run, long),
        repeats=1,
    )
    for title, count, cost in zip(
        ("", ", one worker", ""), (SHORT, LONG, LONG), costs, strict=True
    ):
        print(f"{f'{count} frames{title}':<28}{cost} {count / cost.wall:5.0f} frames a second")
    print(f"The store of {LONG} frames takes {megabytes_stored():.0f} MB")
    shutil.rmtree(STORE)
    print(f"{'on two processes':<28}{cost_of('workflows/local_cluster.py', long, STORE)}")
    fresh_run(long, "--frames", f":{LONG * 9 // 10}")
    added = cost_of("-m", "tilemosaic", "add", STORE, long, "--frames", f"{LONG * 9 // 10}:")
    print(
        f"{'add of the last tenth':<28}{added} {added.wall / costs[2].wall:5.2f} of the whole run"
    )


def write_poses(path, x, y, angle):
    cos, sin = np.full_like(x, np.cos(angle)), np.full_like(x, np.sin(angle))
    rows = np.column_stack([np.arange(len(x)), cos, -sin, x, sin, cos, y])
    np.savetxt(path, rows, "%.9g", ",", header="frame,m00,m01,m02,m10,m11,m12", comments="")
    return path


def canvas():
    """A track of 1,414,000 pixels: across a square of a million, and along an axis."""
    stack, poses, count = FOLDER / "strip.npy", FOLDER / "strip.csv", 7070
    np.save(stack, np.random.default_rng(0).integers(50, 200, (count, 128, 128), np.uint8))
    way = np.arange(count) * 200.0
    # The grid starts at the mosaic's corner, so one frame to the side sets the track's offset.
    tracks = {"diagonal": np.pi / 4, "axis": 0}
    for (title, angle), offset in product(tracks.items(), (64, 192, 320, 448)):
        x, y = way * np.cos(angle), way * np.sin(angle) + offset * (way > 0)
        cost = fresh_run(stack, "--refine", "none", "--poses", write_poses(poses, x, y, angle))
        print(f"{f'{title}, offset {offset}':<28}{cost} {megabytes_stored():6.0f} MB stored")
        for chunks in (None, "auto") if angle else ():
            started = time.perf_counter()
            xr.open_zarr(STORE, chunks=chunks).mosaic[500_000:500_512, 500_000:500_512].load()
            print(f"  a window with chunks={chunks}: {time.perf_counter() - started:.2f} s")


def hovering():
    path = FOLDER / "hover.aris"
    survey = sonar_survey(hover(LONG), sensor=surveys.SONAR)
    if not path.exists():
        write_aris(survey, path)
    options = path, "--poses", survey.write_poses(path.with_suffix(".csv"))
    for workers in 1, 2:
        print(f"{f'hovering, {workers} workers':<28}{fresh_run(*options, '--workers', workers)}")


if __name__ == "__main__":
    length_and_workers()
    canvas()
    hovering()
    shutil.rmtree(STORE)
