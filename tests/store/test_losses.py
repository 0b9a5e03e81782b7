"""tilemosaic deletes only what it wrote, and a finished mosaic only when another is whole."""

import errno
import shutil

import numpy as np
import pytest
import xarray as xr

import tilemosaic
from tests.store.stacks import POSES, QUICK, files_in, saved, stack, stop_at
from tests.surveys import Tally, assert_same_store
from tilemosaic import InputError
from tilemosaic.cli import facts
from tilemosaic.geometry.matrices import similarity
from tilemosaic.store import lease
from tilemosaic.store.damage import missing_chunks, verify
from tilemosaic.store.storage import Disk, disk
from tilemosaic.store.store import Store

LITTER = [".DS_Store", "._0", "desktop.ini", ".nfs0001"]
BESIDE = similarity(-100, -100) @ POSES


@pytest.fixture
def recording(tmp_path):
    return saved(tmp_path / "a.npy", stack())


@pytest.fixture
def store(tmp_path, recording):
    tilemosaic.run(recording, tmp_path / "m", poses=POSES, **QUICK)
    return tmp_path / "m"


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
def test_whatever_else_lies_in_a_store_stays(store, recording):
    xr.Dataset({"depth": ("n", [1.5])}).to_zarr(store, group="mine", mode="a")
    copy = xr.open_zarr(store)[["mosaic"]].rename(mosaic="copy").assign_attrs(surveyor="mine")
    copy.load().to_zarr(store, mode="a")
    tilemosaic.run(recording, store / "inner", poses=POSES, **QUICK)
    for folder in "", "mosaic/c/0", "frames", "work/receipts/refine", "work/findings", "day2":
        (store / folder).mkdir(exist_ok=True)
        for name in *LITTER, "notes.partial":
            (store / folder / name).write_text("mine")
    more = saved(store / "day2/b.npy", stack(1))
    before = files_in(store)
    theirs = {k: v for k, v in before.items() if v == b"mine" or k.startswith(("inner", "mine"))}

    tilemosaic.run(recording, store, poses=POSES, **QUICK | {"tile": 64})
    tilemosaic.add(store, more, poses=BESIDE)
    tilemosaic.run(more, store, poses=POSES, scale=2, overwrite=True, **QUICK)
    assert theirs.items() <= files_in(store).items() and (store / "copy/c/0/0").exists()
    assert xr.open_zarr(store, group="mine").depth.values.tolist() == [1.5]
    assert xr.open_zarr(store).attrs["surveyor"] == "mine" and verify(Store.open(store)) == []


def test_a_group_of_the_users_is_not_replaced_by_one_of_the_same_name(store):
    (store / "surface").mkdir()
    (store / "surface/zarr.json").write_text("{}")
    with pytest.raises(InputError, match="`surface` that tilemosaic did not write"):
        Store.open(store).check_room_for({"surface/zarr.json": b"ours"})
    assert Store.open(store).surface() is None


def test_a_refused_run_leaves_its_folder_as_it_was(recording, tmp_path):
    (tmp_path / "m/empty").mkdir(parents=True)
    for name in LITTER:
        (tmp_path / "m" / name).touch()
    before = sorted((tmp_path / "m").rglob("*"))
    with pytest.raises(InputError, match="needs"):
        tilemosaic.run(recording, tmp_path / "m", poses=POSES, memory="1MB")
    assert sorted((tmp_path / "m").rglob("*")) == before
    (tmp_path / "m/frames").symlink_to(tmp_path / "m/empty")
    with pytest.raises(InputError, match="never replaced"):
        tilemosaic.run(recording, tmp_path / "m", poses=POSES)
    (tmp_path / "m/frames").unlink()
    assert tilemosaic.run(recording, tmp_path / "m", poses=POSES, **QUICK).attrs["complete"]


@pytest.mark.parametrize("stage", ["sampling", "accumulate"])
def test_an_add_does_not_carry_out_an_overwrite_that_was_stopped(store, recording, stage):
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.run(stack(1), store, poses=POSES, overwrite=True, progress=stop_at(stage))
    added = tilemosaic.add(store, stack(2), poses=BESIDE)
    assert [entry["paths"] for entry in added.attrs["inputs"]] == [[str(recording)], []]


@pytest.mark.parametrize("stage", ["accumulate", "refine", "overviews"])
def test_the_old_mosaic_stays_until_the_new_one_is_whole(store, recording, tmp_path, stage):
    options, tally = QUICK | {"poses": POSES, "scale": 2}, Tally()
    shutil.copytree(store, tmp_path / "old")
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.run(recording, store, progress=stop_at(stage), **options)
    assert_same_store(store, tmp_path / "old")
    told = facts.about(str(store), sensor=None, verify=True)
    assert (told["asked_next"], told["damaged"]) == ({"scale": 2}, [])
    tilemosaic.resume(store, progress=tally)
    tilemosaic.run(recording, tmp_path / "new", **options)
    assert_same_store(store, tmp_path / "new")
    assert "accumulate" not in tally and not (store / "work/draft").exists()


def test_without_room_for_both_the_new_mosaic_is_built_in_place(store, recording, monkeypatch):
    monkeypatch.setattr(Disk, "free_bytes", lambda self: 1000)
    options = QUICK | {"poses": POSES, "blend": "msnr"}
    with pytest.raises(KeyboardInterrupt):
        tilemosaic.run(recording, store, progress=stop_at("refine"), **options)
    assert not Store.open(store).complete and not (store / "work/draft").exists()
    assert tilemosaic.resume(store).attrs["settings"]["blend"] == "msnr"


def test_a_disk_without_hard_links_gets_copies(store, recording, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(disk.Path, "hardlink_to", refuse)
    before = xr.open_zarr(store).weight.sum().values
    assert tilemosaic.add(store, stack(1), poses=BESIDE).weight.sum() == pytest.approx(2 * before)


def test_a_run_that_wakes_in_the_middle_of_a_write_changes_nothing(
    recording, tmp_path, monkeypatch
):
    monkeypatch.setattr(lease, "PATIENCE", 0)
    store, put, finished = tmp_path / "m", Disk.put, {}

    def suspended(self, items, **options):
        if not finished and any(key.startswith("mosaic/c") for key in items):
            finished["begun"] = True
            tilemosaic.run(stack(1), store, poses=POSES, overwrite=True, **QUICK)
            finished["files"] = files_in(store)
        put(self, items, **options)

    monkeypatch.setattr(Disk, "put", suspended)
    with pytest.raises(InputError, match="taken the store over"):
        tilemosaic.run(recording, store, poses=POSES, **QUICK)
    assert files_in(store) == finished["files"]


def test_missing_chunks_are_found_even_without_their_receipts(store):
    assert missing_chunks(Store.open(store)) == []
    whole = xr.open_zarr(store).mosaic.values
    (store / "mosaic/c/0/1").unlink()
    assert missing_chunks(Store.open(store)) == ["mosaic/c/0/1"]
    shutil.rmtree(store / "work/receipts/refine")
    assert verify(Store.open(store)) == ["mosaic/c"]
    np.testing.assert_array_equal(tilemosaic.resume(store).mosaic, whole)
