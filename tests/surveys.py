"""Small surveys, and ways to compare stores, that several tests share."""

import subprocess
import sys
from collections import Counter

import numpy as np
import xarray as xr

from tilemosaic.simulate import aris_sensor, sonar_survey

COMMAND = [sys.executable, "-m", "tilemosaic"]


def small_sonar(track, **options):
    return sonar_survey(track, sensor=aris_sensor(beams=64, samples=200), **options)


def tilemosaic(*arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def frames_of(store):
    return xr.open_zarr(str(store), group="frames").load()


def assert_same_store(one, other, *, moved=False):
    """Every array of every group, bit for bit."""
    trees = [
        xr.open_datatree(str(store), engine="zarr", decode_times=False) for store in (one, other)
    ]
    assert trees[0].attrs["complete"] and trees[1].attrs["complete"]
    assert trees[0].groups == trees[1].groups
    for group in trees[0].groups:
        ours, theirs = (tree[group].to_dataset() for tree in trees)
        assert set(ours.variables) == set(theirs.variables)
        for name in set(ours.variables) - ({"source"} if moved else set()):
            np.testing.assert_array_equal(ours[name], theirs[name], f"{group}/{name}")


class Tally(Counter):
    """A `progress` callback that counts the tasks run in each stage."""

    def __call__(self, stage, done, total):
        last = getattr(self, "last", None)
        if last == (stage, done - 1, total) and stage != "checking":
            self[stage] += 1
        self.last = stage, done, total
