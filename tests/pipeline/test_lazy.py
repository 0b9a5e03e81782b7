import pickle
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from distributed import Client

import tilemosaic
from tests.surveys import small_sonar
from tilemosaic.geometry.matrices import similarity
from tilemosaic.simulate import camera_survey, meander, rendered_fans, signal_to_error, track_error


class Counting:
    """A source of one picture, over and over, that notes what is read."""

    name = fingerprint = "counting"

    def __init__(self):
        self.picture, self.seen = (
            np.random.default_rng(0).integers(50, 99, (48, 48), np.uint8),
            set(),
        )

    def read(self, index):
        self.seen.add(index)
        return self.picture


def test_the_four_calls_give_what_run_gives(recording, reference):
    frames = tilemosaic.open_frames(recording)
    lazy = tilemosaic.refine(tilemosaic.accumulate(frames, tilemosaic.register(frames)))
    assert lazy.mosaic.chunks and lazy.weight.chunks
    assert_same_picture(lazy, xr.open_zarr(reference))


def assert_same_picture(one, other):
    for name in "weight", "weighted_sum", "std_error":
        xr.testing.assert_equal(one[name].compute(), other[name].compute())
    xr.testing.assert_allclose(one.mosaic.compute(), other.mosaic.compute(), atol=0.01)


@pytest.fixture(scope="module")
def client():
    options = {"processes": False, "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


@pytest.mark.parametrize(
    ("kind", "fusing", "refining"),
    [
        ("sonar", {"resolution": 0.04, "look": None, "crs": "EPSG:32631"}, {"psf": 0.6}),
        ("sonar", {"resolution": 0.04, "blend": "msnr"}, {"refine": "denoise"}),
        ("colour", {"scale": 1.5, "blend": "best"}, {"refine": "discrete"}),
        ("colour", {"blend": "mean"}, {"refine": "none"}),
    ],
)
def test_stored_lazy_and_cluster_results_are_equal(kind, fusing, refining, client, tmp_path):
    if kind == "sonar":
        survey = small_sonar(meander(40, step=0.15))
        fusing = fusing | {"look": _heading(survey)} if "look" in fusing else fusing
    else:
        survey = camera_survey(6, lines=1, shape=(64, 96), colour=True)
    options = {"poses": survey.poses, "tile": 128} | fusing | refining
    stored = tilemosaic.run(survey.frames, tmp_path / "here", **options)
    sums = tilemosaic.accumulate(survey.frames, survey.poses, tile=64, **fusing)
    lazy = tilemosaic.refine(sums, **refining)
    assert ("spatial_ref" in lazy.coords) == ("crs" in fusing)
    assert_same_picture(lazy.compute(), stored)
    assert_same_picture(lazy.compute(scheduler=client), stored)
    on_cluster = tilemosaic.run(survey.frames, tmp_path / "there", client=client, **options)
    assert_same_picture(on_cluster, stored)


def _heading(survey):
    """One that leaves out some of a survey's frames."""
    return float(np.median(np.degrees(np.arctan2(*survey.transform[:, :2, 1].T)))) + 60


def test_a_window_reads_only_the_frames_near_it():
    source, steps = Counting(), np.arange(6000) * 4.0
    frames = tilemosaic.open_frames(np.broadcast_to(source.picture, (6000, 48, 48)))
    sums = tilemosaic.accumulate(
        replace(frames, sources=(source,)), similarity(steps, steps), tile=128
    )
    ds = tilemosaic.refine(sums)
    assert len(source.seen) < 2100  # the exposures of two blocks for each of four windows
    source.seen.clear()
    assert ds.mosaic.sel(x=slice(12_010, 12_030), y=slice(12_010, 12_030)).notnull().all()
    assert source.seen and all(abs(index - 3000) < 400 for index in source.seen)
    assert ds.mosaic[:10, -10:].isnull().all()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_colour_sums_can_be_computed_pickled_or_saved_first_but_not_cut(tmp_path):
    survey = camera_survey(6, lines=1, shape=(64, 96), colour=True)
    sums = tilemosaic.accumulate(survey.frames, survey.poses, tile=64)
    lazy = tilemosaic.refine(sums)
    xr.testing.assert_equal(pickle.loads(pickle.dumps(lazy)), expected := lazy.compute())
    sums.to_zarr(tmp_path / "sums.zarr")
    sums.to_netcdf(tmp_path / "sums.nc")
    with xr.open_dataset(tmp_path / "sums.nc") as netcdf:
        for kept in sums.compute(), xr.open_zarr(tmp_path / "sums.zarr"), netcdf:
            xr.testing.assert_equal(tilemosaic.refine(kept), expected)
    for changed in sums.isel(x=slice(20)), sums.sortby("y", ascending=False), sums[["weight"]]:
        with pytest.raises(tilemosaic.InputError, match="Take windows afterwards"):
            tilemosaic.refine(changed)


def test_the_live_mosaic_follows_a_sonar():
    survey, live = small_sonar(meander(120), shading=0), tilemosaic.LiveMosaic(resolution=0.02)
    poses = np.array([live.add(frame) for frame in survey.frames])
    assert track_error(survey, poses) < 0.02
    mosaic = live.mosaic()
    assert (
        signal_to_error(
            survey, mosaic.values, mosaic.x.values, mosaic.y.values, to_truth=survey.transform[0]
        )
        > 5
    )


@pytest.mark.parametrize("at", [0, 1, 2])
@pytest.mark.parametrize("brightest", [1, 255])
def test_the_live_mosaic_skips_what_fits_nowhere(at, brightest):
    survey = camera_survey(4, lines=1)
    pictures = [frame.samples for frame in survey.frames]
    stray = np.random.default_rng(0).integers(0, brightest, pictures[0].shape, np.uint8)
    pictures.insert(at := max(at, int(stray.any())), stray)
    live = tilemosaic.LiveMosaic()
    poses = [live.add(picture) for picture in pictures]
    assert poses.pop(at) is None
    assert track_error(survey, np.array(poses)) < 0.5


def test_the_live_mosaic_recognises_bare_rendered_fans():
    fans = rendered_fans(small_sonar(meander(20), shading=0), metres_per_pixel=0.02)
    live = tilemosaic.LiveMosaic()
    poses = np.array([live.add(frame.samples) for frame in fans.frames])
    assert live.sensor.fan
    moved = np.linalg.solve(fans.transform[0], fans.transform[-1])[:2, 2]
    np.testing.assert_allclose(poses[-1, :2, 2], moved, atol=0.15 * np.hypot(*moved))
