"""Exports for people, and for globes."""

import io
import zipfile
from xml.etree import ElementTree

import numpy as np
import pypdf
import pyproj
import pytest
import rasterio
from PIL import Image

import tilemosaic
from tests.output.stores import CRS, layout_of, make_store, noise
from tilemosaic.output.earth import true_north
from tilemosaic.output.export import export
from tilemosaic.output.findings.notebook import Notebook
from tilemosaic.output.painting import limits_of
from tilemosaic.output.track import Track
from tilemosaic.readers.opening import open_frames

NAME = "$x^$ <b>&"
TARGET = (510_012.01, 5_799_997.99)  # the middle of the pixel in row 100 and column 600
TURNED = "+proj=tmerc +lon_0=3 +ellps=WGS84"  # so far from its meridian, north is 6 degrees off


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    values = np.zeros((1, 128, 704), np.float32)
    values[0, 98:103, 598:603] = 100
    path = tmp_path_factory.mktemp("figure") / "quay.zarr"
    store = make_store(path, layout_of((128, 704), crs=TURNED), {(0, 0): values})
    Notebook(store, Track.of(store)).mark("line", np.add(TARGET, [(0, 0), (-3, 0)]), NAME, NAME)
    return store


def middle_of(grey):
    return np.average(np.argwhere(grey), axis=0, weights=grey[grey > 0])[::-1] + 0.5


def test_a_pdf_has_its_title_scale_north_grid_and_findings(store, tmp_path):
    assert export(store, tmp_path / "f.pdf", title=f"Quay {NAME}") == []
    (page,) = pypdf.PdfReader(tmp_path / "f.pdf").pages
    text = page.extract_text()
    for words in f"Quay {NAME}", f"1. {NAME}: 3 m long", "2 m", "N\n", "510004", "on A4":
        assert words in text
    assert len(page.images) >= 1


def test_north_is_true_north():
    x, y = true_north(np.array(TARGET), TURNED)
    place = pyproj.Proj(TURNED)(*TARGET, inverse=True)
    convergence = pyproj.Proj(TURNED).get_factors(*place).meridian_convergence
    assert np.degrees(np.arctan2(-x, y)) == pytest.approx(convergence, abs=0.01)


def test_a_kmz_puts_the_target_in_place_at_every_level(store, tmp_path):
    export(store, tmp_path / "m.kmz", stretch=(0, 100))
    to_map = pyproj.Transformer.from_crs("OGC:CRS84", TURNED, always_xy=True).transform
    with zipfile.ZipFile(tmp_path / "m.kmz") as archive:
        document, misses = ElementTree.fromstring(archive.read(archive.namelist()[0])), []
        for overlay in document.iterfind(".//{*}GroundOverlay"):
            picture = Image.open(io.BytesIO(archive.read(overlay.findtext(".//{*}href"))))
            if (grey := np.array(picture)[..., 0]).any():
                north, south, east, west = (float(e.text) for e in overlay.find("{*}LatLonBox"))
                across, down = middle_of(grey) / picture.size
                place = to_map(west + across * (east - west), north + down * (south - north))
                misses.append(np.hypot(*np.subtract(place, TARGET)))
    assert len(misses) == 2 and max(misses) < 0.02
    assert document.findtext(".//{*}Placemark/{*}description").endswith("&lt;b&gt;&amp;")


@pytest.mark.parametrize("name", ["m.png", "m.jpg"])
def test_a_gis_places_a_picture_by_its_world_file(tmp_path, name):
    store = make_store(tmp_path / "m.zarr", layout_of((64, 96)), {(0, 0): noise((64, 96))})
    export(store, tmp_path / name, resolution=0.04)
    with rasterio.open(tmp_path / name) as file:
        assert file.crs.to_string() == CRS
        assert file.bounds == pytest.approx((510_000, 5_799_998.72, 510_001.92, 58e5), abs=1e-6)
    (note,) = export(store, tmp_path / name, world_file=False, overwrite=True)
    assert "is not this picture's" in note
    export(store, tmp_path / "bare" / name, world_file=False)
    assert [path.name for path in (tmp_path / "bare").iterdir()] == [name]


def test_exports_saved_among_the_frames_are_no_frames_and_replace_none(camera):
    names, count = ["m.png", "m.jpg", "m.tif"], len(camera.transform)
    try:
        for name in names * 2:
            export(camera.store, camera.recording / name, overwrite=True)
        export(camera.store, camera.recording / "figure.png", figure=True)
        assert len(open_frames(camera.recording)) == count
        assert sorted(np.shape(Image.open(camera.recording / "figure.png").copy())) == [
            4,
            2481,
            3507,
        ]
        for path in camera.recording / "000003.png", camera.recording.with_name("poses.csv"):
            with pytest.raises(tilemosaic.InputError, match="made from this"):
                export(camera.store, path, overwrite=True)
    finally:
        for name in *names, "figure.png":
            (camera.recording / name).unlink(missing_ok=True)


def test_a_few_bright_piles_leave_the_seabed_visible():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(12, 2, 98_000), rng.uniform(100, 255, 2000)])
    low, high = limits_of(values)
    assert (12 - low) / (high - low) > 0.25
    assert limits_of(values[:98_000]) == pytest.approx((6.5, 17.5), abs=0.1)
