import subprocess
import sys

import cv2
import numpy as np
import pytest
import xarray as xr

import tilemosaic
from tests.surveys import Tally, assert_same_store, frames_of, small_sonar
from tilemosaic.geometry.matrices import similarity
from tilemosaic.pipeline.stages import accumulate as fusing
from tilemosaic.simulate import (
    camera_survey,
    fit_to_truth,
    hover,
    lawn_mower,
    meander,
    signal_to_error,
)


def score(survey, ds, transform, **options):
    to_truth = fit_to_truth(survey, transform, **options)
    return signal_to_error(survey, ds.mosaic.values, ds.x.values, ds.y.values, to_truth=to_truth)


def test_the_store_opens_in_plain_xarray_without_a_warning(reference):
    program = f"""
import sys, warnings, xarray as xr
warnings.simplefilter("error")
ds, tree = xr.open_zarr({str(reference)!r}), xr.open_datatree({str(reference)!r}, engine="zarr")
assert ds.attrs["complete"] and ds.mosaic.dims == ("y", "x") and ds.mosaic.dtype == "float32"
assert ds.x.dtype == "float64" and ds.y[0] > ds.y[1] and ds.x.attrs["units"] == "m"
assert (ds[["mosaic", "std_error"]].to_dataarray().notnull() == (ds.weight > 0)).all()
assert tree["frames"]["transform"].shape == (160, 3, 3)
assert set(tree["frames"]["reason"].values) == {{""}}
assert tree["overviews/2"]["mosaic"].dims == ("y2", "x2") and "tilemosaic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_mosaic_shows_the_scene_better_than_a_plain_average(
    survey, recording, reference, tmp_path
):
    transform = frames_of(reference)["transform"].values
    plain = tilemosaic.run(recording, tmp_path / "m", poses=transform, blend="mean", refine="none")
    assert score(survey, xr.open_zarr(reference), transform) > score(survey, plain, transform) + 2
    np.testing.assert_array_equal(
        plain.mosaic, plain.weighted_sum / plain.weight.where(plain.weight > 0)
    )


def test_each_overview_is_the_mean_of_what_was_seen_below(reference):
    tree = xr.open_datatree(reference, engine="zarr")
    below = xr.open_zarr(reference).mosaic.load().rename(y="y0", x="x0")
    for level in range(1, 4):
        expected = below.coarsen(dict.fromkeys(below.dims, 2)).mean()
        below = tree[f"overviews/{level}"]["mosaic"].load()
        np.testing.assert_allclose(below, expected, rtol=1e-5)
        np.testing.assert_allclose(below[f"y{level}"], expected[f"y{level - 1}"])


@pytest.mark.parametrize("options", [{"tile": 256, "workers": 1}, {"tile": 1024, "workers": 3}])
def test_neither_tiles_nor_workers_have_a_say(recording, reference, tmp_path, options):
    ours, theirs = tilemosaic.run(recording, tmp_path / "m", **options), xr.open_zarr(reference)
    xr.testing.assert_equal(ours.drop_vars("mosaic"), theirs.drop_vars("mosaic"))
    xr.testing.assert_allclose(ours.mosaic, theirs.mosaic, atol=0.01)


def test_tiles_have_no_say_where_the_track_turns(tmp_path):
    survey = small_sonar(lawn_mower(lines=2, length=3, step=0.2))
    options = {"poses": survey.poses, "resolution": 0.01}
    small, large = (
        tilemosaic.run(survey.frames, tmp_path / f"{n}", tile=n, **options) for n in (96, 2048)
    )
    xr.testing.assert_allclose(small, large, atol=0.01)


@pytest.mark.parametrize(("dtype", "gain"), [(np.uint8, 1), (np.uint16, 200), (np.float32, 1e-3)])
def test_colour_frames_keep_their_units(tmp_path, dtype, gain):
    survey = camera_survey(12, lines=2, shape=(96, 128), colour=True)
    stack = (np.array([frame.samples for frame in survey.frames], float) * gain).astype(dtype)
    ds = tilemosaic.run(stack, tmp_path / "m", poses=survey.transform)
    assert ds.mosaic.dims == ("band", "y", "x") and ds.y[0] < ds.y[1]
    np.testing.assert_allclose(ds.mosaic.mean(["y", "x"]), stack.mean(axis=(0, 1, 2)), rtol=0.04)


def test_a_single_frame_is_a_mosaic(tmp_path):
    frame = camera_survey(1, lines=1).frames[0].samples
    ds = tilemosaic.run(frame[None], tmp_path / "m", refine="none")
    np.testing.assert_allclose(ds.mosaic, frame, atol=0.01)


def test_work_and_disk_follow_the_track_and_not_its_box(tmp_path):
    stack, tally = np.full((20, 32, 32), 7, np.uint8), Tally()
    steps = np.arange(20) * 10_240.0
    ds = tilemosaic.run(stack, tmp_path / "m", poses=similarity(steps, steps), progress=tally)
    assert ds.mosaic.size > 3e10
    assert tally["accumulate"] == len(list((tmp_path / "m/mosaic/c").glob("*/*"))) == 20
    window = xr.open_zarr(tmp_path / "m", chunks=None).mosaic.sel(
        x=slice(10240, 10271), y=slice(10240, 10271)
    )
    np.testing.assert_allclose(window, np.full((32, 32), 7), rtol=1e-4)


def test_a_hovering_sensors_tile_is_shared_out(tmp_path, monkeypatch):
    survey, tally = small_sonar(hover(60)), Tally()
    options = {"poses": survey.poses, "refine": "none", "resolution": 0.03}
    whole = tilemosaic.run(survey.frames, tmp_path / "whole", **options)
    monkeypatch.setattr(fusing, "DEEPEST", 20)
    shared = tilemosaic.run(survey.frames, tmp_path / "shared", progress=tally, **options)
    assert tally["partial sums"] >= 6
    xr.testing.assert_allclose(shared.mosaic, whole.mosaic, rtol=1e-5)
    xr.testing.assert_allclose(shared, whole, rtol=2**-6)  # the others are kept to 8 bits
    assert not list((tmp_path / "shared").glob("work/receipts/partial*/*"))


def test_one_look_direction_can_be_chosen(tmp_path):
    survey = small_sonar(lawn_mower(lines=2, length=3, step=0.2))
    tilemosaic.run(survey.frames, tmp_path / "m", poses=survey.poses, look=90, resolution=0.03)
    frames, east = frames_of(tmp_path / "m"), survey.transform[:, 0, 1] > 0.5
    assert (frames.segment == np.where(east, 0, -1)).all() and 0 < east.mean() < 1
    assert set(frames.reason.values[~east]) == {"looks another way"}


def test_object_storage_gives_the_same_store(recording, reference):
    tilemosaic.run(recording, "memory://bucket/mosaic.zarr")
    assert_same_store("memory://bucket/mosaic.zarr", reference)


def test_a_white_frame_leaves_no_mark(tmp_path):
    survey = camera_survey(12, lines=1, shape=(96, 128))
    stack = np.array([frame.samples for frame in survey.frames])
    others = np.arange(12) != 5
    clean = tilemosaic.run(stack[others], tmp_path / "clean", poses=survey.transform[others])
    stack[5] = 255
    spoilt = tilemosaic.run(stack, tmp_path / "m", poses=survey.transform)
    assert np.nanmedian(abs(spoilt.mosaic - clean.mosaic)) < 1


@pytest.mark.parametrize("scale", [0.5, 0.25])
def test_a_reduced_mosaic_is_not_sharpened_beyond_its_scene(tmp_path, scale):
    scene = camera_survey(1, lines=1, shape=(400, 480), noise=0, shading=0).frames[0].samples
    stack = np.array([scene[30 * i :][:320, 41 * i :][:, :380] for i in range(3)])
    truth = cv2.resize(np.float32(scene), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    options, part = (
        {"poses": similarity([0, 41, 82], [0, 30, 60]), "scale": scale},
        np.s_[16:72, 24:88],
    )
    plain, sharp = (
        np.std(
            tilemosaic.run(stack, tmp_path / "m", refine=r, **options).mosaic[part].values
            - truth[part]
        )
        for r in ("none", "deblur")
    )
    assert sharp < 1.05 * plain


def test_given_poses_get_the_altitude_that_the_motion_shows(tmp_path):
    survey = small_sonar(meander(120, step=0.05), altitude=1.4, hide_altitude=True)
    tilemosaic.run(survey.frames, tmp_path / "m", poses=survey.transform, refine="none")
    assert frames_of(tmp_path / "m").altitude.values == pytest.approx(1.4, abs=0.08)


def test_options_from_python_are_checked(tmp_path):
    stack = np.random.default_rng(0).random((1, 32, 32))
    assert (
        tilemosaic.run(stack, tmp_path / "m", scale=np.float32(2), tile=np.int64(64)).sizes["x"]
        == 64
    )
    with pytest.raises(TypeError, match="'resolutoin'"):
        tilemosaic.run(stack, tmp_path / "n", resolutoin=1)
    with pytest.raises(tilemosaic.InputError, match="pixels across"):
        tilemosaic.run(stack, tmp_path / "n", scale=1e-4)
    with pytest.raises(tilemosaic.InputError, match="Scale the frames down"):
        tilemosaic.run(stack * 1e20, tmp_path / "n")


def test_options_that_poses_override_are_named(tmp_path):
    stack = np.random.default_rng(0).integers(0, 255, (2, 32, 32), np.uint8)
    ds = tilemosaic.run(stack, tmp_path / "m", poses=similarity([0, 9]), model="rigid")
    assert "--model" in ds.attrs["notes"][0]
