"""Tilemosaic beside the alternatives: time, CPU time, peak memory and quality."""

from functools import partial

import numpy as np
import xarray as xr

from benchmarks import surveys
from benchmarks.measure import FOLDER, STORE, Cost, cost_of, fresh_run, paired
from tilemosaic.simulate import fit_to_truth, signal_to_error, track_error

RESULT = FOLDER / "result.npz"
# The slow peers get only the small survey; on the large one each would take minutes to hours.
FUSERS = {
    40: ["tilemosaic", "opencv", "drizzle", "reproject", "multiview_stitcher"],
    2000: ["tilemosaic", "opencv"],
}


def quality(survey, mosaic, x, y, transform):
    to_truth = fit_to_truth(survey, transform)
    score = signal_to_error(survey, mosaic, x, y, to_truth=to_truth)
    return f"{score:5.1f} dB, track {1000 * track_error(survey, transform):6.1f} mm"


def whole_sonar_job(name, known):
    survey, path = surveys.sonar(name)
    options = ["--poses", path.with_suffix(".csv"), "--refine", "none"] * known
    ours, theirs = paired(
        partial(fresh_run, path, "--resolution", 0.01, *options),
        partial(cost_of, "-m", "benchmarks.script", path, RESULT, *["--known-poses"] * known),
    )
    ds, transform = xr.open_zarr(STORE), xr.open_zarr(STORE, group="frames")["transform"].values
    picture = ds.mosaic.values, ds.x.values, ds.y.values
    print(f"Sonar, {len(transform)} frames,", "known poses, unrefined" if known else "defaults")
    print(f"  tilemosaic    {ours}  {quality(survey, *picture, transform)}")
    print(f"  OpenCV script {theirs}  {quality(survey, **np.load(RESULT))}")
    print(f"  {theirs.wall / ours.wall:.2f} times as fast")


def call(name, path):
    megabytes = cost_of("-m", "benchmarks.contenders", name, path, RESULT).megabytes
    result = dict(np.load(RESULT))
    return Cost(float(result.pop("wall")), float(result.pop("cpu")), megabytes), result


def main():
    fresh_run(surveys.sonar("small")[1])  # fills the compiler's cache
    for name in "small", "large":
        for known in False, True:
            whole_sonar_job(name, known)
    for count, names in FUSERS.items():
        survey, path = surveys.camera(count)
        print(f"Fusing {count} pictures of 512 x 512 at scale 2")
        for name in names:
            cost, result = call(f"fuse_{name}", path)
            score = signal_to_error(survey, **result)
            print(f"  {name:<19}{cost} {count / cost.cpu:6.1f} frames a CPU s {score:5.1f} dB")
    print("Registering pictures of 512 x 512")
    for name, count in ("tilemosaic", 100), ("tilemosaic", 400), ("opencv_stitcher", 100):
        survey, path = surveys.camera(count)
        cost, result = call(f"register_{name}", path)
        transform = np.pad(
            result["transform"], [(0, 2000 - count), (0, 0), (0, 0)], constant_values=np.nan
        )
        placed = np.isfinite(transform[:, 0, 0]).sum()
        error = track_error(survey, transform, zoom=True) if placed else np.nan
        rate = f"{count / cost.wall:6.1f} frames a second"
        print(f"  {name:<16}{count:4}{cost} {rate}, {placed} placed, track {error:.2f} px")


if __name__ == "__main__":
    main()
