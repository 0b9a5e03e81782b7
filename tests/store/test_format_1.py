"""Stores that the first release wrote. Every later one must open them, and build on them."""

import json
import shutil
import tarfile
import threading
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import tifffile
import xarray as xr

import tilemosaic
from tests.store.stacks import files_in
from tests.surveys import assert_same_store
from tilemosaic.cli import facts
from tilemosaic.geometry.poses import Reason
from tilemosaic.output.viewer.server import serve
from tilemosaic.simulate import CRS
from tilemosaic.store import lease
from tilemosaic.store.store import Store

PLACED = {"navigation": 24, "added": 24, "colour": 3}


@pytest.fixture
def old(tmp_path, monkeypatch):
    """The stores with their inputs, in the working folder."""
    with tarfile.open(Path(__file__).with_name("format_1") / "stores.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lease, "PATIENCE", 0)  # the killed run was on another machine
    return tmp_path


@pytest.mark.parametrize("name", PLACED)
def test_a_finished_store_opens_everywhere_with_its_pixels(old, name):
    store = old / f"{name}.zarr"
    before, mosaic = files_in(store), xr.open_datatree(store, engine="zarr")["mosaic"].values
    told = facts.about(str(store), sensor=None, verify=True)
    assert (told["placed"], told["damaged"], told["verdict"]) == (PLACED[name], [], "unchecked")
    assert "unfinished" not in facts.as_text(told)

    tilemosaic.export(store, old / "m.tif")
    exported = tifffile.imread(old / "m.tif")
    assert np.isfinite(mosaic).sum() > 500
    np.testing.assert_array_equal(
        *(np.sort(each[np.isfinite(each)]) for each in (exported, mosaic))
    )
    for kind in "png", "csv":
        tilemosaic.export(store, old / f"m.{kind}")
    tilemosaic.report(store, old / "m.html")
    assert name in (old / "m.html").read_text(encoding="utf-8")
    with serve(store) as server:
        threading.Thread(target=server.handle_request).start()
        with build_opener(ProxyHandler({})).open(f"{server.url}state") as reply:
            assert json.load(reply)["complete"]
    assert files_in(store) == before


def test_reasons_survive_their_rewording(old, monkeypatch):
    tilemosaic.run("pictures", "new.zarr", poses="poses.csv", refine="none")
    monkeypatch.setattr(Reason, "text", property(lambda reason: "other words"))
    for name in "colour.zarr", "new.zarr":
        assert Store.open(name).poses().reason.tolist() == [0, 0, 0, Reason.NO_POSE]


@pytest.mark.parametrize("name", ["killed", "colour"])
def test_a_resume_computes_again_what_is_made_differently_now(old, name):
    (partial := old / f"{name}.zarr/weight/c/0/0.0123abcd.partial").write_bytes(b"half")
    resumed = tilemosaic.resume(f"{name}.zarr")
    assert "Another version" in resumed.attrs["notes"][0]
    assert resumed.attrs["tilemosaic_version"] == tilemosaic.__version__
    tilemosaic.run("pictures", "fresh.zarr", poses="poses.csv", tile=32)
    assert_same_store(f"{name}.zarr", "fresh.zarr")
    assert not partial.exists()


def test_the_same_command_takes_up_an_old_store_as_resume_does(old):
    shutil.copytree("navigation.zarr", "resumed.zarr")
    placing = {"nav": "nav.csv", "nav_offset": 0, "crs": CRS, "sensor": "sonar.toml"}
    tilemosaic.run("survey.aris", "navigation.zarr", resolution=0.12, tile=32, **placing)
    tilemosaic.resume("resumed.zarr")
    assert_same_store("navigation.zarr", "resumed.zarr")


def test_old_stores_can_be_added_to(old):
    assert tilemosaic.resume("added.zarr").attrs["summary"]["frames"] == 24
    frames = np.random.default_rng(0).integers(0, 255, (1, 40, 48, 3), np.uint8)
    added = tilemosaic.add("colour.zarr", frames, poses=[[[1, 0, -90], [0, 1, 0], [0, 0, 1]]])
    assert added.attrs["summary"]["placed"] == 4 and "Another version" in added.attrs["notes"][0]
