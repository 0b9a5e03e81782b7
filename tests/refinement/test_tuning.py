"""What tuning measures, against what was put in."""

from collections.abc import Sequence

import numpy as np
import pytest

from tests.refinement.stacks import WINDOW, Stack, frames_of, picture, view
from tilemosaic.geometry.matrices import similarity
from tilemosaic.refinement.blocks import cell_shares
from tilemosaic.refinement.icm import discrete
from tilemosaic.refinement.parameters import Parameters
from tilemosaic.refinement.refine import divide
from tilemosaic.refinement.tuning.attraction import potts_beta
from tilemosaic.refinement.tuning.evidence import MOST_VIEWS, gather_evidence


@pytest.mark.parametrize(("scale", "count"), [(1, 2), (1, 50), (2, 3), (3, 30)])
def test_the_noise_is_measured(scale, count):
    noisy, clean = (
        Stack(frames_of(picture("camera"), scale=scale, count=count, noise=n)) for n in (20, 0)
    )
    middle = WINDOW.padded(-WINDOW.height // 3).within(WINDOW)
    found = (
        noisy.parameters().variance * cell_shares(noisy.sums())[1].repeat(8, 0).repeat(8, 1)[middle]
    )
    true = np.square(divide(noisy.sums()) - divide(clean.sums()))[0][middle]
    assert np.sqrt(found.mean()) == pytest.approx(np.sqrt(true.mean()), rel=0.12)


def test_evenly_spread_frames_cancel_their_aliases_and_random_ones_do_not():
    frame = picture("camera")[::3, ::3]
    even = [view(frame, similarity(x, y, zoom=3)) for y in range(3) for x in range(3)]
    assert Stack(even).parameters().aliasing < 0.01
    random = Stack(frames_of(picture("camera"), scale=3, count=9, noise=1)).parameters()
    assert random.aliasing == 1
    assert random.stillness < 0.05


@pytest.mark.parametrize(("shift", "distance"), [(0, 0), (0.5, 0.5)])
def test_the_bell_is_where_the_samples_fall(shift, distance):
    bell = Stack([view(picture("camera"), similarity(shift, shift))]).parameters().bell
    assert bell @ np.linspace(0, 1, len(bell)) == pytest.approx(distance, abs=1e-6)


def test_only_a_few_of_many_views_are_read():
    stack, read = Stack(frames_of(picture("camera"), scale=2, count=4, noise=5)), []

    class Endless(Sequence):
        def __len__(self):
            return 20_000

        def __getitem__(self, index):
            read.append(index)
            return stack.views[len(read) % 4]

    gather_evidence([(WINDOW, Endless())], stack.blend, stack.sensor)
    assert len(read) == MOST_VIEWS
    assert min(read) < 1000 and max(read) > 19_000


def test_a_sample_that_shows_nothing_leaves_the_mosaic_unrefined():
    views = frames_of(picture("camera"), scale=2, count=2, noise=5)
    assert Stack(views, WINDOW._replace(top=4096)).parameters().method == "none"


def test_pseudo_likelihood_recovers_the_beta_of_a_potts_field():
    rng, beta = np.random.default_rng(0), 1.1
    labels = rng.integers(256, size=(50, 50))
    for _, top, left in np.ndindex(12, 2, 2):  # Gibbs sampling, a parity at a time
        squares = np.lib.stride_tricks.sliding_window_view(labels, (3, 3))[top::2, left::2]
        around = np.delete(squares.reshape(24, 24, 9), 4, axis=2)
        votes = (around[..., None] == np.arange(256)).sum(axis=2)
        drawn = np.argmax(beta * votes + rng.gumbel(size=votes.shape), axis=2)
        labels[1 + top : -1 : 2, 1 + left : -1 : 2] = drawn
    assert potts_beta(labels.astype(float)) == pytest.approx(beta, abs=0.15)


def test_the_adaptive_function_keeps_what_plain_icm_flattens():
    dots = np.full((1, 16, 16), 100, np.float32)
    dots[0, 4, 4], dots[0, 10, 10] = 102, 130
    plain, adaptive = (
        discrete(dots, np.ones((16, 16), np.float32), Parameters(variance=25, beta=3, gamma=gamma))
        for gamma in (np.inf, 3 * 5.0**2)
    )
    assert (plain == 100).all()
    assert (adaptive[0, 4, 4], adaptive[0, 10, 10]) == (100, 130)
