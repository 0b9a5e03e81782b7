"""`export` and `report` on what the calls return."""

import numpy as np
import pytest
import rasterio

import tilemosaic
from tilemosaic import simulate
from tilemosaic.geometry.matrices import similarity
from tilemosaic.output.sources import opened


def assert_exported(dataset, path):
    tilemosaic.export(dataset, path, eight_bit=False)
    with rasterio.open(path) as file:
        np.testing.assert_array_equal(file.read().squeeze(), dataset.mosaic)
        assert file.xy(0, 0) == pytest.approx((dataset.x[0].item(), dataset.y[0].item()), abs=1e-6)
        return file.crs


def test_a_store_s_dataset_is_read_in_place_unless_it_was_changed(sonar, tmp_path):
    dataset = sonar.store.dataset()
    with opened(dataset) as (store, _):
        assert store.address == sonar.store.address
    assert_exported(dataset.assign(mosaic=dataset.mosaic * 2), tmp_path / "twice.tif")
    window = dataset.isel(x=slice(101, 700), y=slice(203, 500))
    assert assert_exported(window, tmp_path / "window.tif") == simulate.CRS
    tilemosaic.report(window, tmp_path / "window.html")
    assert "599 × 297 pixels" in (tmp_path / "window.html").read_text("utf-8")  # noqa: RUF001


@pytest.mark.parametrize("metric", [False, True])
def test_a_lazy_result_is_exported_and_reported(tmp_path, metric):
    survey = simulate.camera_survey(frames=3, lines=1, shape=(48, 64), colour=True)
    place = (
        similarity(510_000, 5_800_000, zoom=0.013) @ np.diag([1, -1, 1]) if metric else np.eye(3)
    )
    sums = tilemosaic.accumulate(survey.frames, place @ survey.transform)
    dataset = tilemosaic.refine(sums, refine="none")
    assert_exported(dataset, tmp_path / "m.tif")
    tilemosaic.report(dataset, tmp_path / "m.html")
    assert "could not be checked" in (tmp_path / "m.html").read_text("utf-8")
    for wrong, message in (sums, "refine"), (dataset.mosaic, "whole Dataset"):
        with pytest.raises(tilemosaic.InputError, match=message):
            tilemosaic.export(wrong, tmp_path / "wrong.tif")
