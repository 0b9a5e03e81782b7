"""A sonar over a rough bed: beside the OpenCV script, and as the track grows tenfold."""

from functools import partial

import numpy as np

from benchmarks import surveys
from benchmarks.compare import RESULT
from benchmarks.measure import STORE, cost_of, fresh_run, paired
from tilemosaic.geometry.poses import Poses
from tilemosaic.simulate import ground_error
from tilemosaic.store.store import Store

SHORT, LONG = 500, 5000


def beside_the_script():
    survey, path = surveys.sonar("rough large")
    ours, theirs = paired(
        partial(fresh_run, path, "--resolution", 0.01),
        partial(cost_of, "-m", "benchmarks.script", path, RESULT),
    )
    flat = Poses.of(np.load(RESULT)["transform"], metric=True)
    for name, cost, poses in (
        ("tilemosaic", ours, Store.open(STORE).poses()),
        ("script", theirs, flat),
    ):
        print(
            "{:<12}{} position {:.3f} m, height {:.3f} m".format(
                name, cost, *ground_error(survey, poses)
            )
        )


def growth():
    paths = [surveys.sonar(f"rough line {count}")[1] for count in (SHORT, LONG)]
    short, long = paired(*(partial(fresh_run, path) for path in paths), repeats=1)
    print(f"{SHORT:5} frames {short}\n{LONG:5} frames {long}")
    slower, larger = long.wall / short.wall, long.megabytes / short.megabytes
    print(f"{slower:.1f} times the time, {larger:.2f} times the memory")


if __name__ == "__main__":
    fresh_run(surveys.sonar(f"rough line {SHORT}")[1])  # fills the compiler's cache
    beside_the_script()
    growth()
