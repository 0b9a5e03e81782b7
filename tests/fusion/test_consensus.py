"""What the vote among the views keeps, and what it leaves out."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.fusion.test_accumulation import view
from tilemosaic.fusion.accumulation import accumulate
from tilemosaic.fusion.blend import Blend
from tilemosaic.fusion.consensus import consensus_of
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import similarity

WINDOW = Window(0, 0, 128, 192)
THING = np.s_[52:76, 84:108]


def ground(bands=1):
    noise = np.random.default_rng(0).normal(0, 60, (128, 192, bands))
    return np.atleast_3d(100 + cv2.GaussianBlur(noise, (0, 0), 2)).astype(np.float32)


def voted(views, window=WINDOW, **options):
    blend = Blend(**{"level": 100, "scatter": 1, "reach": 100} | options)
    bands = views[0].frame.sensor.bands
    consensus = consensus_of(window, views, blend, bands)
    return accumulate(window, views, blend, bands, consensus).finish(blend)


def picture(frames, lefts=None, **options):
    lefts = lefts or [0] * len(frames)
    views = [view(frame.squeeze(), similarity(x)) for frame, x in zip(frames, lefts, strict=True)]
    sums = voted(views, **options)
    return np.moveaxis(sums.weighted_sum / sums.weight, 0, -1)


@pytest.mark.parametrize("bands", [1, 3, 5])
@pytest.mark.parametrize(("clear", "hidden"), [(2, 1), (3, 2), (3, 5), (20, 10)])
def test_what_passes_by_leaves_no_trail(bands, clear, hidden):
    truth = ground(bands)
    frames = [truth.copy() for _ in range(clear + hidden)]
    for index, frame in enumerate(frames[clear:]):
        frame[THING][..., -1] = 160 + 15 * index
    assert abs(picture(frames) - truth).max() < 1


@pytest.mark.parametrize(
    ("lit", "fill", "dark"), [(3, True, False), (0, True, True), (3, False, True)]
)
def test_a_shadow_gives_way_to_lit_ground_unless_shadows_are_kept(lit, fill, dark):
    truth = ground()
    frames = [truth.copy() for _ in range(9)]
    for frame in frames[lit:]:
        frame[THING] = 20
    found = picture(frames, scatter=8, fill_shadows=fill)[THING][6:-6, 6:-6]
    assert abs(found - (20 if dark else truth[THING][6:-6, 6:-6])).max() < 2


def test_one_bright_passer_by_does_not_pass_for_lit_ground():
    frames = [ground() for _ in range(4)]
    frames[0][THING] = 220
    assert abs(picture(frames, scatter=8, fill_shadows=True) - ground()).max() < 2


@pytest.mark.parametrize("best_view", [0, 1])
def test_a_roof_on_the_seam_comes_whole_from_one_view(best_view):
    """The two frames' middles are equally far from column 92, which cuts the roof."""
    scenes = [ground(), ground()]
    for scene, value in zip(scenes, (160, 220), strict=True):
        scene[THING] = value
    roof = picture([scenes[0][:, :152], scenes[1][:, 32:]], [0, 32], best_view=best_view)[THING]
    inside = roof[6:-6, 6:-6]
    assert min(abs(inside - 160).max(), abs(inside - 220).max()) < 3


@settings(max_examples=10)
@given(st.integers(0, 2**31), st.sampled_from([0, 0.5, 1]), st.sampled_from([4, 8, 16]))
def test_a_judged_pixel_gets_the_same_bits_in_any_tile(seed, best_view, patch):
    rng = np.random.default_rng(seed)
    poses = similarity(*rng.uniform(-90, 90, (2, 9)) + 4.6e8, rng.uniform(0, 7, 9), 2)
    views = [view(rng.uniform(0, 255, (80, 64)).astype(np.uint8), pose) for pose in poses]
    whole = Window(460_000_000 - 160, 460_000_000 - 160, 320, 320)
    tile = Window(whole.top + 112, whole.left + 144, 64, 48)
    options = {"scatter": 6, "best_view": best_view, "patch": patch, "fill_shadows": seed % 2 == 0}
    large, small = (voted(views, window, **options) for window in (whole, tile))
    for name in "weight", "weighted_sum", "std_error":
        part = getattr(large, name)[..., *tile.within(whole)]
        np.testing.assert_array_equal(part, getattr(small, name))
