"""The Python calls as a Python user expects them."""

import doctest
import inspect
import json
import ntpath
import os
import pickle
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from skimage.transform import AffineTransform, EuclideanTransform, PolynomialTransform
from threadpoolctl import threadpool_info

import tilemosaic
from tests.store.stacks import POSES, QUICK, stack, stop_at
from tests.surveys import assert_same_store, frames_of
from tilemosaic import InputError
from tilemosaic.api import stored
from tilemosaic.cli import commands
from tilemosaic.pipeline.execution import process, runners
from tilemosaic.pipeline.jobs import moved

PUBLIC = [getattr(tilemosaic, name) for name in tilemosaic.__all__]


@pytest.mark.parametrize("module", sorted({each.__module__ for each in PUBLIC}))
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not doctest.testmod(sys.modules[module]).failed


@pytest.mark.parametrize("call", list(filter(inspect.isfunction, PUBLIC)))
def test_every_call_is_typed_and_has_an_example(call):
    assert "Any" not in str(inspect.signature(call)) and "**" not in str(inspect.signature(call))
    assert "Parameters\n" in call.__doc__ and ">>> " in call.__doc__


@pytest.mark.parametrize("name", ["run", "resume", "add"])
def test_the_command_line_has_the_same_options(name):
    ours, typed = (set(inspect.signature(getattr(m, name)).parameters) for m in (stored, commands))
    assert ours ^ typed <= {"store", "output", "more_inputs", "earlier", "client", "progress"}


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_any_window_can_be_saved_and_is_no_store(tmp_path):
    colour = np.stack([stack(seed) for seed in range(3)], axis=-1)
    ds = tilemosaic.run(colour, tmp_path / "m", poses=POSES, **QUICK)
    assert type(ds) is xr.Dataset and ds.attrs["summary"]["placed"] == 3
    assert json.loads(json.dumps(ds.attrs))["settings"] == ds.attrs["settings"]
    window = pickle.loads(pickle.dumps(ds)).isel(x=slice(5, 70), y=slice(3, None))
    window.to_netcdf(tmp_path / "w.nc")
    window.to_zarr(tmp_path / "w")
    window.mosaic[1].to_zarr(tmp_path / "green")
    with xr.open_dataset(tmp_path / "w.nc") as netcdf:
        xr.testing.assert_equal(netcdf, window)
        assert json.loads(netcdf.attrs["settings"]) == ds.attrs["settings"]
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "w"), window)
    with pytest.raises(InputError, match="never replaced"):
        tilemosaic.run(colour, tmp_path / "w", overwrite=True)


def test_pythons_own_values_reach_the_store_and_resume(recording, survey, tmp_path):
    table = pd.read_csv(survey.write_navigation(tmp_path / "nav.csv", every=2)).round(3)
    table.to_csv(log := tmp_path / "nav.csv", index=False)
    (sensor := tmp_path / "sonar.toml").write_text("[mounting]\nforward = 1")
    options = {"frames": ":12", "crs": "EPSG:32631", "refine": "none", "resolution": 0.1}
    tilemosaic.run(recording, tmp_path / "files", nav=log, sensor=sensor, range="3:8", **options)
    options |= {"nav": table, "range": (3, 8)}
    options |= {"sensor": {"mounting": {"forward": 1}}, "progress": stop_at("tracking")}
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.run(recording, tmp_path / "m", **options)
    tilemosaic.resume(tmp_path / "m")
    assert_same_store(tmp_path / "m", tmp_path / "files")


def test_scikit_images_transforms_are_poses(tmp_path):
    poses = [EuclideanTransform(rotation=0.2), None, AffineTransform(shear=0.1, translation=(9, 0))]
    tilemosaic.run(stack(), tmp_path / "m", poses=poses, **QUICK)
    expected = [poses[0].params, np.full((3, 3), np.nan), poses[2].params]
    np.testing.assert_array_equal(frames_of(tmp_path / "m")["transform"], expected)
    with pytest.raises(InputError, match="poses"):
        tilemosaic.run(stack(), tmp_path / "n", poses=[PolynomialTransform()] * 3)


def test_an_excluded_frame_has_its_reason(tmp_path):
    tilemosaic.run(stack(), tmp_path / "m", poses=POSES, exclude=1, **QUICK)
    assert frames_of(tmp_path / "m").reason.values.tolist() == ["", "excluded", ""]


@pytest.mark.parametrize("on_worker", [False, True])
def test_a_call_leaves_the_process_as_it_found_it(tmp_path, monkeypatch, on_worker):
    thresholds = []
    monkeypatch.setattr(process, "_set_thresholds", lambda *a, **k: thresholds.append(a))
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    threads, pools = cv2.getNumThreads(), threadpool_info()
    cv2.setNumThreads(3)
    if on_worker:
        monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
        runners._on_worker(lambda: pools.append(cv2.getNumThreads()))
        assert pools.pop() == 1 and thresholds[-1] == (65536, process.GLIBC_DEFAULT)
    else:
        tilemosaic.run(stack(), tmp_path / "m", poses=POSES, **QUICK)
        assert not thresholds
    assert cv2.getNumThreads() == 3 and all(pool in threadpool_info() for pool in pools)
    cv2.setNumThreads(threads)


@pytest.mark.parametrize(
    ("membership", "files", "environment"),
    [
        ("0::/", {"memory.max": 2**28}, {}),
        ("0::/job/step", {"job/memory.max": 2**28, "job/step/memory.max": "max"}, {}),
        ("5:cpu:/\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": 2**28}, {}),
        ("0::/", {}, {"SLURM_MEM_PER_NODE": "256"}),
        ("0::/", {}, {"SLURM_MEM_PER_CPU": "64", "SLURM_CPUS_ON_NODE": "4"}),
    ],
)
def test_a_containers_or_a_jobs_memory_limit_counts(
    tmp_path, monkeypatch, membership, files, environment
):
    for name, content in (files | {"cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(process, "CGROUPS", tmp_path)
    monkeypatch.setattr(process, "MEMBERSHIP", tmp_path / "cgroup")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert process.machine_memory() == 2**28


def test_a_lost_input_on_another_drive_is_reported_as_lost(monkeypatch):
    monkeypatch.setattr(os.path, "relpath", ntpath.relpath)
    assert moved._followed("D:\\a.aris", [("C:\\old", "C:\\new")]) == "D:\\a.aris"
