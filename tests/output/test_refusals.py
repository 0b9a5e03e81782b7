"""An export appears whole or not at all, and a wrong request is named."""

import shutil

import numpy as np
import pytest
import tifffile

import tilemosaic
from tests.output.stores import layout_of, make_store, noise
from tilemosaic.errors import InputError
from tilemosaic.output.destination import delivered
from tilemosaic.output.export import KINDS, export
from tilemosaic.output.report import report
from tilemosaic.output.viewer.snapshot import Snapshot
from tilemosaic.store.store import Store


@pytest.fixture
def store(tmp_path):
    layout = layout_of((64, 512), crs=None)
    return make_store(tmp_path / "m.ome.zarr", layout, {(0, 0): noise((64, 96))})


def beside(store):
    return {path.name for path in store.storage.root.parent.iterdir()} - {"m.ome.zarr"}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.bmp", {}, r"End it in one of \.tif"),
        ("a.zarr", {}, r"\.ome\.zarr"),
        ("a.png", {"layer": "depth"}, "Choose one of mosaic"),
        ("a.png", {"colour_map": "jet"}, "Choose one of grey"),
        ("a.png", {"stretch": (5, 5)}, "lower value first"),
        ("a.tif", {"window": (3, 0, 2, 1)}, "no rectangle"),
        ("a.tif", {"window": (0, 0, float("nan"), 1)}, "no rectangle"),
        ("a.tif", {"window": (50, 50, 60, 60)}, "which covers 0.96 -0.64 11.2 0.64"),
        ("a.tif", {"window": (9, 0, 10, 1)}, "No frame saw"),
        ("a.tif", {"resolution": 0}, "Choose 0.0025 or more"),
        ("a.tif", {"resolution": 1e-7}, "Choose 0.0025 or more"),
        ("a.nc", {"colour_map": "amber"}, "--colour-map has no meaning for NetCDF"),
        ("a.csv", {"resolution": 1}, "--resolution has no meaning for CSV"),
        ("m.ome.zarr", {"overwrite": True}, "the store itself"),
        ("m.ome.zarr/a.png", {}, "the store itself"),
    ],
)
def test_a_wrong_request_is_refused_and_leaves_nothing(store, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        export(store, tmp_path / name, **options)
    assert not beside(store)
    assert store.complete


def test_an_unfinished_store_is_not_exported(store, tmp_path):
    store.update(complete=False)
    for ending in KINDS:
        with pytest.raises(InputError, match=r"not finished.*tilemosaic resume"):
            export(store, tmp_path / f"a{ending}")


@pytest.mark.parametrize(("write", "name"), [(export, "a.png"), (report, "a.html")])
def test_a_file_is_replaced_only_when_asked(store, tmp_path, write, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(InputError, match="--overwrite"):
        write(store, tmp_path / name)
    assert (tmp_path / name).read_bytes() == b"mine"
    write(store, tmp_path / name, overwrite=True)
    assert (tmp_path / name).stat().st_size > 1000


def test_a_folder_of_other_things_is_never_replaced(store, tmp_path):
    (tmp_path / "a.ome.zarr/photos").mkdir(parents=True)
    with pytest.raises(InputError, match="not an earlier export"):
        export(store, tmp_path / "a.ome.zarr", overwrite=True)
    assert (tmp_path / "a.ome.zarr/photos").exists()


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.nc", "a.ome.zarr"])
def test_a_failed_export_keeps_the_one_before(store, tmp_path, name):
    export(store, tmp_path / name)
    before = (tmp_path / name).stat()
    store.storage.put({"mosaic/c/0/0": b"torn"})
    with pytest.raises(InputError, match="damaged"):
        export(store, tmp_path / name, overwrite=True)
    assert beside(store) == {name}
    assert (tmp_path / name).stat().st_mtime_ns == before.st_mtime_ns


def test_a_place_that_cannot_be_written_is_named(store, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"a\.png: it could not be written"):
        export(store, tmp_path / "file" / "a.png")


def test_the_store_s_own_input_is_never_replaced_under_any_name(tmp_path):
    tifffile.imwrite(tmp_path / "survey.tif", noise((32, 48), bands=2).astype("u1"))
    tilemosaic.run(
        tmp_path / "survey.tif", tmp_path / "m.zarr", poses=[np.eye(3)] * 2, refine="none"
    )
    (tmp_path / "alias.tif").hardlink_to(tmp_path / "survey.tif")
    for name in "survey.tif", "alias.tif":
        with pytest.raises(InputError, match="made from this"):
            export(tmp_path / "m.zarr", tmp_path / name, overwrite=True)


@pytest.mark.parametrize(("write", "name"), [(export, "a.png"), (report, "a.html")])
def test_a_store_with_a_missing_chunk_is_refused(camera, tmp_path, write, name):
    copy = shutil.copytree(camera.store.address, tmp_path / "m.zarr")
    (copy / "mosaic/c/0/0/0").unlink()
    with pytest.raises(InputError, match=r"missing, such as mosaic/c/0/0/0.*tilemosaic resume"):
        write(copy, tmp_path / name)
    assert "mosaic/c/0/0/0" in Snapshot.of(Store.open(copy)).state()["damage"]


@pytest.mark.parametrize("room", [100, 9000, 20_000])
@pytest.mark.parametrize("name", ["a.nc", "a.tif"])
def test_a_full_disk_is_named(store, tmp_path, name, room):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match="could not be written"):
            export(store, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not beside(store)


def test_an_export_is_drafted_with_the_rights_of_any_new_folder(store, tmp_path):
    (tmp_path / "plain").mkdir()
    with delivered(tmp_path / "a.png", store, overwrite=False) as draft:
        draft.touch()
        modes = {folder.stat().st_mode for folder in (*draft.parents[:2], tmp_path / "plain")}
    assert len(modes) == 1
