"""What refinement must not depend on: the tiling, the units, and the trip through JSON."""

import json
from dataclasses import asdict, replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.refinement.stacks import WINDOW, Stack, frames_of, picture, view
from tilemosaic.geometry.grid import ALIGNMENT, Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.refinement.refine import Parameters

METHODS = "deblur", "denoise", "discrete"
WHOLE = Window(-160, -96, 288, 288)


@cache
def ragged(method, name):
    """A stack with a hole and ragged edges across the lattice's origin, and its whole picture."""
    views = frames_of(picture(name), scale=2, count=6, noise=12, shift=30)
    for each in views:
        each.frame.samples[20:60, 30:70] = np.nan
    stack = Stack(
        [each._replace(projection=each.projection.moved(similarity(-48, -112))) for each in views],
        WHOLE,
    )
    parameters = stack.parameters(method)
    return stack, parameters, stack.tile(WHOLE, parameters)


@pytest.mark.parametrize("name", ["camera", "astronaut"])
@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=12)
@given(st.tuples(*[st.integers(0, 13)] * 2, *[st.integers(1, 5)] * 2))
def test_a_tile_with_its_halo_equals_the_whole(method, name, steps):
    stack, parameters, whole = ragged(method, name)
    top, left, height, width = (ALIGNMENT * step for step in steps)
    tile = Window(WHOLE.top + top, WHOLE.left + left, height, width)
    part = stack.tile(tile, parameters)
    tolerance = 1e-3 if method == "deblur" else 0
    np.testing.assert_allclose(part, whole[:, *tile.within(WHOLE)], rtol=0, atol=tolerance)


@pytest.mark.parametrize("side", [128, 256])
def test_large_blocks_tile_too(side):
    stack, parameters, _ = ragged("deblur", "camera")
    parameters, tile = replace(parameters, side=side), Window(-48, 16, 32, 48)
    whole = stack.tile(WHOLE, parameters)[:, *tile.within(WHOLE)]
    np.testing.assert_allclose(stack.tile(tile, parameters), whole, rtol=0, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_exactly_the_seen_pixels_have_values(method):
    stack, _, whole = ragged(method, "camera")
    assert whole.dtype == np.float32
    np.testing.assert_array_equal(np.isfinite(whole[0]), stack.sums().weight > 0)


@pytest.mark.parametrize("method", ["deblur", "denoise"])
@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (1 / 255, -3), (200, 1e4), (1e9, 0)])
def test_units_do_not_matter(method, gain, offset):
    views = frames_of(picture("camera"), scale=2, count=5, noise=15)
    scaled = [
        view(np.float32(gain * each.frame.samples + offset), each.projection.pose) for each in views
    ]
    back = (Stack(scaled).refined(method) - offset) / gain
    np.testing.assert_allclose(back, Stack(views).refined(method), atol=0.05)


@pytest.mark.parametrize("method", [*METHODS, "none"])
def test_parameters_are_repeatable_and_survive_json(method):
    stack = Stack(frames_of(picture("camera"), scale=2, count=3, noise=5))
    parameters = stack.parameters(method)
    assert Parameters(**json.loads(json.dumps(asdict(parameters), allow_nan=False))) == parameters
    assert stack.parameters(method) == parameters
    assert parameters.halo % ALIGNMENT == 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0, 77])
@pytest.mark.parametrize("count", [1, 3])
def test_a_blank_scene_stays_blank(method, value, count):
    blank = np.full((40, 40), value, np.uint8)
    refined = Stack([view(blank, similarity(k, 9, k / 9, 2.5)) for k in range(count)]).refined(
        method
    )
    np.testing.assert_allclose(refined[np.isfinite(refined)], value, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(2, 60), st.integers(2, 60)),
    zoom=st.sampled_from([0.3, 1, 1.3, 7, 40]),
    count=st.integers(1, 4),
    psf=st.sampled_from([None, None, 0.0, 0.6, 30.0]),
)
def test_odd_geometry_gives_values_of_the_frames_size(method, shape, zoom, count, psf):
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 255, (count, *shape), np.uint8)
    stack = Stack([view(f, similarity(*rng.uniform(9, 19, 2), 0.3, zoom)) for f in frames])
    refined, seen = stack.refined(method, psf=psf)[0], stack.sums().weight > 0
    np.testing.assert_array_equal(np.isfinite(refined), seen)
    assert (abs(refined[seen] - 128) < (300 if psf is None else 3000)).all()


def test_an_empty_window_is_all_nan():
    stack, parameters, _ = ragged("deblur", "camera")
    far = WINDOW._replace(top=4096)
    for method in METHODS:
        assert np.isnan(stack.tile(far, replace(parameters, method=method))).all()
