"""The ways in which real disks and servers differ from a quiet local folder, by stand-ins."""

import ast
import errno
import os
from pathlib import Path

import fsspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as strategies

import tilemosaic
from tests.store.stacks import POSES, QUICK, stack
from tilemosaic import InputError
from tilemosaic.store import lease
from tilemosaic.store.receipts import Receipt
from tilemosaic.store.storage import disk, storage_at


def run(store, **options):
    return tilemosaic.run(stack(), store, poses=POSES, **QUICK, **options)


@settings(max_examples=40)
@given(
    strategies.arrays(
        strategies.scalar_dtypes() | strategies.unicode_string_dtypes(),
        strategies.array_shapes(min_dims=0, min_side=0),
    )
)
def test_a_receipt_is_read_without_pythons_parser(array):
    receipt = Receipt(storage_at("memory://receipts"), "stage", "name")
    records = np.zeros(2, [("a", "f4", (2,)), ("b", "?")])
    arrays = {"plain": array, "turned": array.T, "records": records}
    receipt.write(arrays)
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(ast, "literal_eval")
        loaded = receipt.load()
    for name, values in arrays.items():
        np.testing.assert_array_equal(loaded[name], values, strict=True)


def test_a_rename_is_tried_again_while_a_file_is_held_open(tmp_path, monkeypatch):
    replace, refused = Path.replace, set()

    def scanned(self, target):
        if self not in refused:
            refused.add(self)
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(self, target)

    monkeypatch.setattr(disk, "PAUSES", [0])
    monkeypatch.setattr(Path, "replace", scanned)
    assert run(tmp_path / "m").attrs["complete"] and refused


def test_no_folder_that_workers_fill_is_looked_for_before_it_exists(tmp_path, monkeypatch):
    walk, not_found = os.walk, set()

    def remembering(top, **options):
        if not Path(top).exists():
            not_found.add(Path(top).relative_to(tmp_path / "m").as_posix())
        return walk(top, **options)

    monkeypatch.setattr(os, "walk", remembering)
    run(tmp_path / "m")
    later = {path for path in not_found if (tmp_path / "m" / path).exists()}
    assert later <= {".", "work/leases"}


def test_a_lease_that_lands_but_is_answered_with_an_error_is_held(tmp_path, monkeypatch):
    system = type(fsspec.filesystem("memory"))
    pipe = system.pipe_file

    def flaky(self, path, value, mode="overwrite", **options):
        pipe(self, path, value, mode=mode, **options)
        if mode == "create":  # the client's own second try finds the first one's object
            raise FileExistsError(path)

    monkeypatch.setattr(system, "pipe_file", flaky)
    storage = storage_at(f"memory://{tmp_path.name}")
    with lease.leased(storage) as held:
        assert held.is_held and lease.is_being_written(storage)
        assert not storage.create(held.key, b"another run's")
    assert not lease.is_being_written(storage)


def test_a_folder_marker_does_not_occupy_an_address(tmp_path, monkeypatch):
    system = type(fsspec.filesystem("memory"))
    find = system.find
    monkeypatch.setattr(system, "find", lambda self, path: [*find(self, path), f"{path}/", path])
    assert run(f"memory://{tmp_path.name}").attrs["complete"]


def test_a_link_leads_to_the_store(tmp_path):
    (tmp_path / "m").symlink_to(tmp_path / "big disk")
    with pytest.raises(InputError, match="needs"):
        run(tmp_path / "m", memory="1MB")
    assert run(tmp_path / "m").attrs["complete"] and (tmp_path / "big disk/zarr.json").exists()


@pytest.mark.parametrize("target", ["unmounted/m", "m"])
def test_a_link_that_leads_nowhere_is_named(tmp_path, target):
    (tmp_path / "m").symlink_to(tmp_path / target)
    with pytest.raises(InputError, match=r"link that leads nowhere|symbolic links"):
        run(tmp_path / "m")


@pytest.mark.parametrize("number", [errno.ENOENT, errno.EACCES, errno.ENOSPC])
def test_a_callbacks_error_is_not_blamed_on_the_store(tmp_path, number):
    def progress(*_):
        raise OSError(number, "the user's own")

    with pytest.raises(OSError, match="the user's own"):
        run(tmp_path / "m", progress=progress)
