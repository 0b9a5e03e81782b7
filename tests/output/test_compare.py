"""Two days' mosaics of a known scene. The second has other noise, light and errors of position."""

import csv
import shutil

import cv2
import numpy as np
import pytest
import rasterio
import xarray as xr
from playwright.sync_api import expect

from tests.output.browsing import opened
from tests.output.stores import PIXEL, box_of, frame_table, layout_of, make_store
from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.output.comparison.compare import compare
from tilemosaic.output.export import export
from tilemosaic.output.report import report
from tilemosaic.store.layer import Layer

SHAPE = (384, 704)
DISCS = [
    (512, 200, 12, 25),
    (150, 120, 8, -25),
]  # column, row, radius, change; one on a tile's edge
SONAR = {"acoustic": True, "decibels": True, "sample_type": "uint8"}
ROWS, COLUMNS = np.indices(SHAPE).astype(np.float32)


def scene(seed=0):
    rng = np.random.default_rng(seed)
    scales = (cv2.GaussianBlur(rng.normal(size=SHAPE), (0, 0), s) * s for s in (1.5, 4, 10))
    return (110 + 18 * sum(scales)).astype(np.float32)


def changed():
    steps = (step * (np.hypot(COLUMNS - x, ROWS - y) < radius) for x, y, radius, step in DISCS)
    return scene() + sum(steps).astype(np.float32)


def seen_again(values, matrix, shape=SHAPE):
    """`matrix` leads from the new pixels to the old, but for a smooth error of a few pixels."""
    rows, columns = np.indices(shape)
    wavy = np.dstack([columns + 3 * np.sin(rows / 70), rows + 4 * np.sin(columns / 90)])
    places = project(matrix, wavy).astype(np.float32)
    moved = cv2.remap(values, places, None, cv2.INTER_CUBIC, borderValue=np.nan)
    return 0.7 * moved + 30 + 6 * columns / shape[1]


def stored(path, values, seed, layout=None, corners=((0, 0),), **attributes):
    noisy = (values + np.random.default_rng(seed).normal(0, 2, values.shape)).astype(np.float32)
    layout = layout or layout_of(values.shape)
    table = frame_table([box_of(layout, Window(0, 0, 256, 256))], georeferenced=[bool(layout.crs)])
    patches = dict.fromkeys(corners, noisy[None])
    return make_store(path, layout, patches, table, error=2, **SONAR | attributes)


def patches_of(path):
    found = xr.open_zarr(path, group="changes").to_dataframe()
    return found.assign(column=(found.x - 51e4) / PIXEL - 0.5, row=(58e5 - found.y) / PIXEL - 0.5)


def assert_discs_found(path):
    found = patches_of(path).sort_values("area", ascending=False)
    np.testing.assert_allclose(found[["column", "row"]], np.array(DISCS)[:, :2], atol=2)
    np.testing.assert_allclose(found.area, np.pi * (PIXEL * np.array(DISCS)[:, 2]) ** 2, rtol=0.3)
    assert np.sign(found.change).tolist() == [1, -1]


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("before") / "before.zarr", scene(), 1)


@pytest.fixture(scope="module")
def result(before, tmp_path_factory):
    """The second day has two discs, a shadow and a hole, and its log is a metre off."""
    folder, values = tmp_path_factory.mktemp("compared"), changed()
    values[280:310, 300:400], values[60:100, 380:420] = 40, np.nan
    after = stored(folder / "after.zarr", seen_again(values, similarity(40, -25, 0.03)), 2)
    compare(before, after, folder / "change.zarr")
    return folder / "change.zarr"


def test_changes_are_found_and_shadows_and_holes_are_none(result, before):
    assert_discs_found(result)
    tree = xr.open_datatree(result, engine="zarr")
    np.testing.assert_array_equal(tree["before"], before.dataset().mosaic)
    np.testing.assert_array_equal(tree["x"], before.dataset().x)
    assert tree["change"][285:305, 310:390].isnull().all() and tree["after"][295, 350] < 60
    assert tree["significance"][70:90, 390:410].isnull().all()
    assert abs(tree["change"][140:260, 200:450]).mean() < 3.2  # the noise alone leaves 2.6
    assert abs(tree["significance"][140:260, 200:450]).max() < 5


def test_mosaics_in_other_maps_and_pixels_are_registered_by_what_they_show(before, tmp_path):
    matrix = similarity(352, 192, 2.0, 1.25) @ similarity(-320, -320)
    layout = layout_of((640, 640), crs=None, metric=False)
    after = stored(tmp_path / "a.zarr", seen_again(changed(), matrix, (640, 640)), 3, layout)
    compare(before, after, tmp_path / "c.zarr")
    assert_discs_found(tmp_path / "c.zarr")


def test_a_mosaic_does_not_differ_from_itself_and_the_cost_follows_the_tiles(tmp_path, monkeypatch):
    layout, corners = layout_of((200_000, 300_000)), [(0, 0), (199_168, 299_008)]
    store = stored(tmp_path / "m.zarr", scene()[:256, :256], 1, layout, corners)
    reads, read_tile = [], Layer.read_tile
    monkeypatch.setattr(Layer, "read_tile", lambda *given: reads.append(1) or read_tile(*given))
    assert compare(store, store, tmp_path / "c.zarr").attrs["comparison"]["patches"] == 0
    assert len(reads) < 250


def test_a_small_colour_mosaic_has_its_own_brightness(camera, tmp_path):
    result = compare(camera.store, camera.store, tmp_path / "c.zarr")
    assert result.attrs["comparison"]["gain"] == pytest.approx([1, 1, 1], abs=0.01)
    assert result.attrs["comparison"]["patches"] == 0
    assert float(abs(result.change).mean() / result.before.std()) < 0.05


def test_wrong_requests_are_refused_and_leave_nothing(before, result, tmp_path):
    elsewhere = stored(tmp_path / "e.zarr", scene(5), 2, layout_of(SHAPE, crs=None))
    for second, target, message in [
        (elsewhere, tmp_path / "c.zarr", "no ground in common"),
        (result, tmp_path / "c.zarr", "a comparison itself"),
        (before, elsewhere.address, "never replaced"),
        (before, result, "--overwrite"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(before, second, target, overwrite=message != "--overwrite")
    assert elsewhere.complete and not (tmp_path / "c.zarr").exists()


def test_overwriting_keeps_the_user_s_files_and_no_old_tile(result, tmp_path):
    copy = shutil.copytree(result, tmp_path / "c.zarr")
    (copy / "change/notes.txt").write_text("mine")
    (copy / "change/c/0/1").unlink()
    with pytest.raises(InputError, match="change/c/0/1"):
        export(copy, tmp_path / "c.tif")
    small = stored(tmp_path / "s.zarr", scene()[:128, :128], 1)
    assert compare(small, small, copy, overwrite=True).after.shape == (128, 128)
    assert (copy / "change/notes.txt").exists() and not (copy / "after/c/0/1").exists()


def test_it_exports_and_reports_like_any_store(result, tmp_path):
    for name in "c.tif", "c.csv", "c.geojson", "c.nc":
        export(result, tmp_path / name)
    with rasterio.open(tmp_path / "c.tif") as file:
        np.testing.assert_array_equal(file.read(1), xr.open_zarr(result).change)
    with (tmp_path / "c.csv").open() as file:
        assert [float(row["x"]) for row in csv.DictReader(file)] == patches_of(result).x.tolist()
    report(result, tmp_path / "c.html")
    assert (tmp_path / "c.html").read_text("utf-8").count('class="target"') == 2


def test_the_viewer_swipes_and_steps_through_the_patches(result, started, page):
    opened(page, started(result).url)
    for number, patch in enumerate(patches_of(result).itertuples(), 1):
        page.click("#next")
        expect(page.locator("#patch")).to_contain_text(f"Change {number} of 2")
        page.mouse.move(640, 400)
        assert float(page.inner_text("#position").split()[1]) == pytest.approx(patch.x, abs=0.05)
    for share, date in ("90", "Before"), ("10", "After"):
        page.fill("#swipe input", share)
        page.mouse.move(641, 400 + int(share))
        expect(page.locator("#value")).to_contain_text(date)


def test_a_line_and_a_wide_stretch_are_changes_too(before, tmp_path):
    values = scene()
    values[100:104, 60:260] += 25
    values[150:330, 420:620] -= 20
    compare(before, stored(tmp_path / "a.zarr", values, 2), tmp_path / "c.zarr")
    found = patches_of(tmp_path / "c.zarr").sort_values("area")
    np.testing.assert_allclose(found[["column", "row"]], [(159.5, 101.5), (519.5, 239.5)], atol=4)
    np.testing.assert_allclose(found.area / PIXEL**2, [800, 36_000], rtol=0.05, atol=400)
