import json

import ngff_zarr
import numpy as np
import pytest
import rasterio
import rioxarray
import tifffile
import xarray as xr
import zarr
from PIL import Image
from rio_cogeo import cog_validate

from tests.output.stores import CRS, PIXEL, box_of, frame_table, layout_of, make_store, noise
from tilemosaic.errors import InputError
from tilemosaic.geometry.grid import Window
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.export import export
from tilemosaic.output.formats import geotiff
from tilemosaic.output.sheets import sheets_of
from tilemosaic.store.layer import Layer

pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul")  # raised within rioxarray

SHAPE = (1040, 9008)  # neither side halves evenly all the way down the pyramid
TARGET = (510_170.013, 5_799_985.377)  # near the far corner, where an overview's error is largest


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A smooth target on a black patch, far from a patch of noise."""
    layout = layout_of(SHAPE)
    x, y = layout.grid.lattice.centres(layout.grid.window)
    distance = np.hypot(x[8192:] - TARGET[0], y[512:, None] - TARGET[1])
    patches = {(0, 0): noise((200, 300)), (512, 8192): 100 * np.exp(-(distance[None] ** 2))}
    return make_store(tmp_path_factory.mktemp("site") / "site.zarr", layout, patches)


def whole(store, name="mosaic"):
    return store.layers()[name].read(store.layout.grid.window)


def miss(values, x, y):
    """How far the target's centre is from where it should be, in pixels."""
    mass = np.nan_to_num(values) * (x > TARGET[0] - 20)
    found = (
        mass.sum(axis=0) @ x / mass.sum(dtype=float),
        mass.sum(axis=1) @ y / mass.sum(dtype=float),
    )
    return np.hypot(*np.subtract(found, TARGET)) / (x[1] - x[0])


def miss_in(array):
    return miss(
        array.squeeze().values.astype(float), *(array[a].values for a in array.dims[:-3:-1])
    )


@pytest.mark.parametrize(
    "options", [{}, {"eight_bit": True, "stretch": (0, 100)}, {"resolution": 0.035}]
)
def test_a_geotiff_is_valid_and_puts_the_target_in_place_at_every_level(site, tmp_path, options):
    path = tmp_path / "site.tif"
    assert export(site, path, **options) == []
    assert cog_validate(path, strict=True, quiet=True) == (True, [], [])
    with rasterio.open(path) as file:
        assert file.crs.to_string() == CRS
        overviews = len(file.overviews(1))
    assert overviews >= 4
    for level in [{}, *({"overview_level": number} for number in range(overviews))]:
        with rasterio.open(path, **level) as file:
            x = file.transform.c + file.transform.a * (np.arange(file.width) + 0.5)
            y = file.transform.f + file.transform.e * (np.arange(file.height) + 0.5)
            assert miss(file.read(1).astype(float), x, y) < 0.05
    with rioxarray.open_rasterio(path) as array:
        assert miss_in(array[0]) < 0.05


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("bands", [1, 3])
def test_a_geotiff_keeps_every_bit(tmp_path, monkeypatch, bands, big):
    if big:
        monkeypatch.setattr(geotiff, "CLASSIC_LIMIT", 1e6)
    patches = {(500, 30): noise((70, 600), bands)}
    store = make_store(tmp_path / "m.zarr", layout_of((592, 640), bands=bands), patches)
    export(store, tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as file, tifffile.TiffFile(file.name) as tiff:
        np.testing.assert_array_equal(file.read(), whole(store))
        assert np.isnan(file.nodata)
        assert tiff.is_bigtiff == big
    assert cog_validate(tmp_path / "m.tif", strict=True, quiet=True)[0]


@pytest.mark.parametrize("metric", [False, True])
def test_a_local_geotiff_has_the_coordinates_of_the_store(tmp_path, metric):
    layout = layout_of((64, 96), crs=None, metric=metric)
    store = make_store(tmp_path / "m.zarr", layout, {(0, 0): noise((64, 96))})
    (note,) = export(store, tmp_path / "m.tif")
    assert "not georeferenced" in note
    with rioxarray.open_rasterio(tmp_path / "m.tif") as array:
        assert array.rio.crs is None
        np.testing.assert_allclose(array.x, store.dataset().x)
        np.testing.assert_allclose(array.y, store.dataset().y)


def test_a_crs_without_a_code_reaches_the_geotiff(tmp_path):
    crs = "+proj=tmerc +lat_0=52 +lon_0=3.25 +ellps=WGS84 +units=m"
    store = make_store(tmp_path / "m.zarr", layout_of((64, 96), crs=crs), {(0, 0): noise((9, 9))})
    export(store, tmp_path / "m.tif")
    with rasterio.open(tmp_path / "m.tif") as file:
        assert file.crs.to_dict()["lon_0"] == 3.25
    assert "Transverse Mercator" in store.attributes["proj:wkt2"]


def test_the_cost_of_a_vast_mosaic_follows_its_occupied_tiles(tmp_path, monkeypatch):
    patches = {(0, 0): noise((40, 40)), (299_008, 499_968): noise((20, 20))}
    store = make_store(tmp_path / "m.zarr", layout_of((300_000, 500_000)), patches)
    reads, read_tile = [], Layer.read_tile
    monkeypatch.setattr(Layer, "read_tile", lambda *given: reads.append(1) or read_tile(*given))
    export(store, tmp_path / "m.tif")
    assert len(reads) <= 3 * (store.layout.levels + 1)
    assert (tmp_path / "m.tif").stat().st_size < 8e6
    with rasterio.open(tmp_path / "m.tif") as file:
        far = file.read(window=((299_008, 299_028), (499_968, 499_988)))
    np.testing.assert_array_equal(far, patches[299_008, 499_968])
    (note,) = export(store, tmp_path / "m.jpg", resolution=PIXEL * 8)
    assert "scaled down" in note


def test_the_store_puts_the_target_in_place_for_rioxarray(site):
    tree = xr.open_datatree(site.address, engine="zarr")
    assert tree["mosaic"].rio.crs.to_string() == CRS
    assert tree["mosaic"].rio.transform()[:6] == pytest.approx((PIXEL, 0, 510e3, 0, -PIXEL, 58e5))
    for level in tree.attrs["multiscales"]["layout"][:6]:
        array = tree[level["asset"]]
        across, _, x, _, down, y = level["spatial:transform"]
        rows, columns = map(np.arange, level["spatial:shape"])
        values = array.values.astype(float)
        assert miss(values, x + across * (columns + 0.5), y + down * (rows + 0.5)) < 0.05
        assert miss_in(array) < 0.05
    assert tree.attrs["proj:code"] == CRS
    assert tree["overviews/2"].attrs["spatial:dimensions"] == ["y2", "x2"]


def test_netcdf_has_the_values_and_the_crs(site, tmp_path):
    export(site, tmp_path / "m.nc", layer="std_error")
    with xr.open_dataset(tmp_path / "m.nc", engine="h5netcdf") as dataset:
        np.testing.assert_array_equal(dataset.std_error, whole(site, "std_error")[0])
        assert dataset.std_error.rio.crs.to_string() == CRS
        assert miss_in(dataset.std_error) < 0.05


@pytest.mark.parametrize("bands", [1, 3])
def test_ome_zarr_is_valid_and_its_levels_coincide(tmp_path, bands):
    patches = {(16, 500): noise((30, 100), bands)}
    store = make_store(tmp_path / "m.zarr", layout_of((64, 1104), bands=bands), patches)
    path = tmp_path / "m.ome.zarr"
    export(store, path)
    attributes = json.loads((path / "zarr.json").read_text())["attributes"]
    ngff_zarr.validate(attributes, version="0.5", model="image")
    images = ngff_zarr.from_ngff_zarr(path, validate=True).images
    assert [image.scale["x"] for image in images] == [PIXEL, 2 * PIXEL, 4 * PIXEL]
    for image in images:
        corner = [image.translation[axis] - image.scale[axis] / 2 for axis in "xy"]
        assert corner == pytest.approx([510_000, -5_800_000], abs=1e-6)
    np.testing.assert_array_equal(zarr.open_array(path / "0"), whole(store).squeeze())
    export(store, path, layer="weight", overwrite=True)
    assert np.nanmax(zarr.open_array(path / "0")) == 4


def test_a_picture_is_stretched_and_clear_where_nothing_was_seen(site, tmp_path):
    window = np.array(box_of(site.layout, Window(100, 250, 120, 70)))
    export(site, tmp_path / "m.png", window=window, stretch=(10, 200))
    grey, opacity = np.moveaxis(np.array(Image.open(tmp_path / "m.png")), -1, 0)
    values = whole(site)[0, 100:220, 250:320]
    np.testing.assert_array_equal(opacity, 255 * np.isfinite(values))
    np.testing.assert_allclose(grey[:100, :50], (values[:100, :50] - 10) * 255 / 190, atol=0.501)
    export(site, tmp_path / "m.JPG", window=window, colour_map="viridis")
    colours = np.array(Image.open(tmp_path / "m.JPG"))
    assert colours.shape == (120, 70, 3)
    assert colours[112:].max() < 4 < 40 < colours[:96, :48].mean()


@pytest.mark.parametrize("name", ["m.tif", "m.nc"])
def test_segments_laid_apart_stay_out_of_gis_rasters(tmp_path, name):
    layout = layout_of((128, 256))
    windows = [Window(0, 0, 32, 32), Window(96, 96, 32, 32), Window(0, 64, 32, 32)]
    windows.append(Window(0, 200, 32, 32))
    table = frame_table(
        [box_of(layout, window) for window in windows],
        segment=[0, 0, 1, 2],
        georeferenced=[True, True, False, False],
    )
    patches = {window[:2]: np.full((1, 32, 32), 1.0 + n) for n, window in enumerate(windows)}
    (note,) = export(make_store(tmp_path / "m.zarr", layout, patches, table), tmp_path / name)
    assert "left out (2 of them)" in note
    with rasterio.open(tmp_path / name) as file:
        values = file.read(1)
    assert values.shape == (128, 128)
    assert np.bincount(values[np.isfinite(values)].astype(int)).tolist() == [0, 1024, 1024]


def test_a_geotiff_may_be_sixteen_million_pixels_wide(tmp_path):
    wide, patch = 16_000_000, noise((20, 20))
    small = make_store(tmp_path / "m.zarr", layout_of((32, 32)), {(0, 0): patch})
    cutout = Cutout.whole(sheets_of(small, "mosaic"))
    vast = cutout.cropped(Window(20 - wide // 16, 20 - wide, wide // 16, wide))
    geotiff.write_geotiff(tmp_path / "m.tif", vast, CRS, None)
    with rasterio.open(tmp_path / "m.tif") as file:
        corner = file.read(window=((wide // 16 - 20, wide // 16), (wide - 20, wide)))
    np.testing.assert_array_equal(corner, patch)
    assert (tmp_path / "m.tif").stat().st_size < 1e8
    with pytest.raises(InputError, match="more than a GeoTIFF can index"):
        geotiff.write_geotiff(
            tmp_path / "n.tif", vast.cropped(Window(0, 0, 10**8, 10**8)), CRS, None
        )


def test_photographs_keep_their_eight_bits_unless_floats_are_asked_for(camera, tmp_path):
    export(camera.store, tmp_path / "m.tif")
    export(camera.store, tmp_path / "float.tif", eight_bit=False)
    with rasterio.open(tmp_path / "m.tif") as small, rasterio.open(tmp_path / "float.tif") as large:
        values, exact = small.read([1, 2, 3], masked=True), large.read(masked=True)
    assert values.dtype == np.uint8 and (values.mask == exact.mask).all()
    assert abs(values - exact.clip(0, 255)).max() <= 0.501
    assert (tmp_path / "m.tif").stat().st_size < (tmp_path / "float.tif").stat().st_size / 3


@pytest.mark.parametrize("bands", [2, 4, 5])
def test_data_keeps_all_its_bands_and_pictures_show_three_or_one(tmp_path, bands):
    values = noise((32, 48), bands)
    store = make_store(tmp_path / "m.zarr", layout_of((32, 48), bands=bands), {(0, 0): values})
    for name in "m.tif", "m.nc", "m.ome.zarr", "m.png":
        export(store, tmp_path / name)
    with rasterio.open(tmp_path / "m.tif") as file:
        np.testing.assert_array_equal(file.read(), values)
        assert rasterio.enums.ColorInterp.alpha not in file.colorinterp
    assert np.array(Image.open(tmp_path / "m.png")).shape[-1] == (2 if bands == 2 else 4)


def test_heights_and_their_relief_lie_on_the_mosaic_s_pixels(checked, tmp_path):
    for layer in "height", "relief":
        export(checked, tmp_path / f"{layer}.tif", layer=layer)
    with (
        rasterio.open(tmp_path / "height.tif") as file,
        rasterio.open(tmp_path / "relief.tif") as lit,
    ):
        heights, light = file.read(1), lit.read(1)
    slope = np.broadcast_to(0.1 * PIXEL * (np.arange(200) + 0.5), (128, 200))
    np.testing.assert_allclose(heights[:, :200], slope, atol=1e-5)
    assert np.isnan(heights[:, 200:]).all()
    np.testing.assert_allclose(
        light[:, :200], (0.5**0.5 + 0.1) / 1.04**0.5, atol=1e-3
    )  # it faces west


def test_gdal_opens_netcdf_the_right_way_up(tmp_path):
    values = noise((32, 48))
    export(
        make_store(tmp_path / "m.zarr", layout_of((32, 48)), {(0, 0): values}), tmp_path / "m.nc"
    )
    with rasterio.open(tmp_path / "m.nc") as file:
        np.testing.assert_array_equal(file.read(), values)
        assert file.transform[:6] == pytest.approx((PIXEL, 0, 510e3, 0, -PIXEL, 58e5))
        assert not any("GeoTransform" in tag for tag in file.tags())  # GDAL 3.12 would flip it
