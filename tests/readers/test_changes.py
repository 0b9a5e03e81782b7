"""Inputs that are edited, cut short or taken away after they were opened."""

import os
import shutil

import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr

from tests.readers import writers
from tests.readers.writers import noise, saved
from tilemosaic.errors import InputError
from tilemosaic.readers.cache import DECODED
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.stamps import edited, stamps

STACK = noise(24, 120, 96)
PINGS = [writers.ping(samples) for samples in STACK]
WRITERS = {
    "a.aris": lambda path: saved(path, writers.aris(STACK)),
    "a.oculus": lambda path: saved(path, writers.old_log(PINGS, compress=True)),
    "db.oculus": lambda path: saved(path, writers.sqlite_log(PINGS)),
    "a.npy": lambda path: np.save(path, STACK),
    "a.tif": lambda path: tifffile.imwrite(path, STACK),
    "a.avi": lambda path: writers.video(path, STACK, "ffv1", "gray"),
    "a.nc": lambda path: xr.DataArray(STACK, name="a").to_netcdf(path, engine="h5netcdf"),
    "a3.nc": lambda path: xr.DataArray(STACK / 2, name="a").to_netcdf(path, engine="scipy"),
    "a.zarr": lambda path: zarr.create_array(path, data=STACK, chunks=(1, 120, 96)),
    "pictures": lambda path: writers.folder(path, STACK),
}
if os.name == "nt":
    del WRITERS["a3.nc"]  # Windows lets nothing change a file that is mapped into memory


def files_of(path):
    inside = [each for each in path.rglob("*") if each.is_file() and each.suffix != ".json"]
    return sorted(inside) or [path]


def opened(tmp_path, name):
    WRITERS[name](tmp_path / name)
    frames = open_frames(tmp_path / name)
    DECODED.clear()
    return frames


@pytest.mark.parametrize("name", WRITERS)
def test_an_input_that_is_cut_short_is_an_error_and_not_damage(tmp_path, name):
    frames = opened(tmp_path, name)
    for file in files_of(tmp_path / name):
        os.truncate(file, file.stat().st_size // 2)
    assert edited(frames)
    with pytest.raises(InputError, match="while it was being read"):
        list(frames)


@pytest.mark.parametrize("name", WRITERS)
def test_an_input_that_is_gone_is_an_error_and_not_damage(tmp_path, name):
    frames = opened(tmp_path, name)
    (tmp_path / name).rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="no such file"):
        list(frames)


@pytest.mark.parametrize("name", WRITERS)
def test_a_copy_has_the_same_fingerprints_and_reading_changes_nothing(tmp_path, name):
    frames = opened(tmp_path, name)
    list(frames)
    assert not edited(frames)
    assert stamps(open_frames(tmp_path / name)) == stamps(frames)
    copy = shutil.copytree if (tmp_path / name).is_dir() else shutil.copy
    copied = open_frames(copy(tmp_path / name, tmp_path / f"copy of {name}"))
    assert copied.recording_fingerprints() == frames.recording_fingerprints()


def test_an_edit_that_the_fingerprint_misses_changes_the_stamp(tmp_path):
    path = writers.folder(tmp_path / "a", noise(2, 200, 200))
    before = open_frames(path)
    data = (path / "1.png").read_bytes()
    os.utime(saved(path / "1.png", data[:9000] + bytes(9) + data[9009:]), (1e9, 1e9))
    after = open_frames(path)
    assert after.recording_fingerprints() == before.recording_fingerprints()
    assert stamps(after) != stamps(before)
    assert edited(before) == [str(path / "1.png")]


def test_only_sampled_inputs_have_a_stamp(tmp_path):
    np.save(tmp_path / "a.npy", STACK)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    found = stamps(open_frames([tmp_path / "a.npy", STACK, mapped]))
    assert list(map(bool, found)) == [False, False, True]
