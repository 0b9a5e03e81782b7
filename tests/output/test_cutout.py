import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.output.stores import block_means, layout_of, make_store, noise
from tilemosaic.geometry.grid import Window
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.painting import limits_of
from tilemosaic.output.sheets import Thumbnails, sheets_of

VALUES = noise((96, 144))
VALUES[:, 20:70, 30:100] = np.nan


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("cutout") / "m.zarr"
    return make_store(path, layout_of((96, 144), tile=32), {(0, 0): VALUES})


def assembled(cutout):
    values = np.full((cutout.bands, *cutout.shape), np.nan)
    for block, part in cutout.blocks():
        values[:, *block.within(cutout.window)] = part
    return values


@settings(max_examples=40)
@given(st.integers(1, 4), st.integers(1, 12), st.integers(-9, 60), st.integers(-9, 90))
def test_a_pixel_is_the_mean_of_the_data_under_it(store, parts, factor, top, left):
    """The oracle cuts each pixel into equal parts, and averages whole numbers of those."""
    window = Window(top, left, 3 * factor, 5 * factor)
    cutout = Cutout.whole(sheets_of(store, "fused")).cropped(window).coarser(factor / parts)
    padded = np.pad(VALUES, [(0, 0), (60, 60), (60, 60)], constant_values=np.nan)
    inside = padded[:, *window.within(Window(-60, -60, 0, 0))]
    expected = block_means(inside.repeat(parts, axis=1).repeat(parts, axis=2), factor)
    np.testing.assert_allclose(assembled(cutout), expected, rtol=1e-5)


def test_overviews_serve_only_pixels_at_least_as_large_as_theirs(store):
    whole = Cutout.whole(sheets_of(store, "mosaic"))
    assert whole.coarser(1.99).sheet.layer.path == "mosaic"
    assert whole.coarser(2).sheet.layer.path == "overviews/1/mosaic"
    np.testing.assert_allclose(assembled(whole.coarser(2)), block_means(VALUES, 2), rtol=1e-6)


def test_thumbnails_lie_where_their_source_does(store):
    (sheet,) = sheets_of(store, "fused")
    cutout = Cutout.whole((sheet, Thumbnails.of(sheet, {}))).coarser(16)
    assert cutout.sheet is not sheet
    np.testing.assert_allclose(assembled(cutout), block_means(VALUES, 16), rtol=1e-5)


@pytest.mark.parametrize("name", ["weight", "weighted_sum"])
def test_sums_have_no_data_where_nothing_was_seen(store, name):
    values = assembled(Cutout.whole(sheets_of(store, name)))
    np.testing.assert_array_equal(np.isnan(values), np.isnan(VALUES))


@pytest.mark.parametrize("values", [[], [np.nan], [0.0], [-3e9] * 9, [0.0] * 999 + [5.0]])
def test_a_flat_or_empty_picture_still_has_a_stretch(values):
    low, high = limits_of(np.array(values))
    assert low < high
    assert all(low <= value <= high for value in values if np.isfinite(value))
