import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr

from tests.readers.writers import START, noise, samples_of, saved
from tilemosaic.errors import InputError
from tilemosaic.readers.opening import describe, open_frames

STACK = noise(7, 10, 14)
TIMES = np.datetime64(START, "s") + np.arange(7).astype("m8[s]")
LABELLED = xr.DataArray(STACK, {"time": TIMES}, ("time", "y", "x"), name="echo")


@pytest.mark.parametrize(
    "stack",
    [
        STACK,
        STACK[..., None].astype(">f8"),
        da.from_array(STACK, ((3, 1, 3), 5, 14)),
        LABELLED.transpose("x", "time", "y"),
        LABELLED.chunk(time=2),
        LABELLED.expand_dims(band=3),
        zarr.array(STACK, chunks=(2, 10, 14)),
    ],
    ids=range(7),
)
def test_stacks_in_memory(stack):
    frames = open_frames(stack)
    assert np.array_equal(samples_of(frames), STACK)
    assert np.array_equal(samples_of(pickle.loads(pickle.dumps(frames[5:1:-2]))), STACK[5:1:-2])


def test_masked_and_infinite_values_are_no_data():
    stack = np.ma.masked_equal(np.where(STACK == 9, np.inf, STACK), 7)
    assert np.array_equal(np.isnan(samples_of(open_frames(stack))), np.isin(STACK, [7, 9]))


def test_a_task_shares_the_stack_and_pickles_only_its_frames():
    stack = noise(100, 64, 64)
    part = open_frames(stack).take([3, 90])
    assert np.shares_memory(part[1].samples, stack)
    assert len(pickle.dumps(part)) < 3 * stack[0].nbytes


@pytest.mark.parametrize(
    "array", [STACK[0], noise(10, 14, 3), noise(2, 3, 10, 14), STACK * 1j, STACK[:0]]
)
def test_other_arrays_are_refused(array):
    with pytest.raises(InputError, match="not a stack of frames"):
        open_frames(array)


WRITERS = {
    "a.npy": lambda path: np.save(path, STACK),
    "array.zarr": lambda path: zarr.create_array(path, data=STACK, chunks=(2, 10, 14)),
    "group.zarr": lambda path: zarr.open_group(path).create_array("a", data=STACK),
    "timed.zarr": lambda path: LABELLED.to_zarr(path, consolidated=False),
    "timed2.zarr": lambda path: LABELLED.to_dataset().to_zarr(path, zarr_format=2),
    "timed.nc": lambda path: LABELLED.transpose("y", "x", "time").to_netcdf(
        path, engine="h5netcdf"
    ),
    "timed3.nc": lambda path: LABELLED.astype("i2").to_netcdf(path, engine="scipy"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_stacks_in_files(tmp_path, name):
    WRITERS[name](tmp_path / name)
    frames = pickle.loads(pickle.dumps(open_frames(tmp_path / name)))
    assert np.array_equal(samples_of(frames), STACK)
    assert describe(tmp_path / name).frames == 7
    if name.startswith("timed"):
        assert frames.table["time"].tolist() == list(range(START, START + 7))


def test_two_variables_need_a_choice(tmp_path):
    xr.Dataset({"a": LABELLED, "b": 255 - LABELLED}).to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with pytest.raises(InputError, match="of a, b"):
        open_frames(tmp_path / "a.nc")
    frames = open_frames(tmp_path / "a.nc", sensor=saved(tmp_path / "s.toml", b'stream = "b"'))
    assert np.array_equal(samples_of(frames), 255 - STACK)


def test_a_damaged_chunk_loses_only_its_frames(tmp_path):
    WRITERS["array.zarr"](tmp_path)
    saved(tmp_path / "c/1/0/0", b"junk")
    assert np.flatnonzero([frame.damaged for frame in open_frames(tmp_path)]).tolist() == [2, 3]


@pytest.mark.parametrize("shape", [(3, 20, 30), (3, 20, 30, 3)])
def test_a_list_of_single_frames_is_one_recording(shape):
    stack = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
    frames = open_frames(list(stack))
    assert not frames.table["recording"].any()
    np.testing.assert_array_equal([frame.samples for frame in frames], stack)


@pytest.mark.parametrize("bands", [2, 4, 6])
def test_an_array_keeps_its_bands(tmp_path, bands):
    stack = noise(3, 10, 14, bands)
    np.save(tmp_path / "a.npy", stack)
    for source in stack, da.from_array(stack), tmp_path / "a.npy":
        assert np.array_equal(samples_of(open_frames(source)), stack)


def test_a_last_band_that_is_opaque_or_clear_is_alpha():
    stack = noise(3, 10, 14, 4)
    stack[..., 3] = np.where(stack[..., 3] > 20, 255, 0)
    expected = np.where(stack[..., 3:], stack[..., :3], np.nan)
    frames = pickle.loads(pickle.dumps(open_frames(stack)[:]))
    assert np.array_equal(samples_of(frames), expected, equal_nan=True)
