"""The pose graph, against graphs with known truth."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.registration.graphs import TIES, gap, lawn_mower, measured, with_wrong
from tilemosaic.geometry.matrices import GENERATORS, project, similarity
from tilemosaic.registration.graph.fits import fit
from tilemosaic.registration.graph.forest import contested_bridges, spanning
from tilemosaic.registration.graph.packing import boxes_on_map, laid_apart
from tilemosaic.registration.graph.solve import solve
from tilemosaic.registration.links import Links

quick = settings(max_examples=15, deadline=None, derandomize=True)
seeds = st.integers(0, 1000)


def gap_after_fit(found, truth):
    """The gap once the best similarity has been taken out."""
    points = (project(matrices, TIES).reshape(-1, 2) for matrices in (found, truth))
    return gap(fit(*points, "similarity") @ found, truth)


@pytest.mark.parametrize("model", GENERATORS)
def test_fits_recover_every_model(model):
    truth = lawn_mower(2, 3, model)[0]
    assert np.allclose(project(fit(TIES, project(truth, TIES), model), TIES), project(truth, TIES))


@quick
@given(st.sampled_from(list(GENERATORS)), seeds)
def test_wrong_links_are_outvoted_and_the_map_is_square_on(model, seed):
    truth, pairs = lawn_mower(4, 8, model, seed)
    nodes, links = measured(truth, pairs, seed=seed)
    solution = solve(nodes, with_wrong(links, 6, seed), model)
    assert np.array_equal(np.flatnonzero(solution.kept), np.arange(len(links)))
    assert gap_after_fit(solution.matrices, truth) < (0.15 if len(GENERATORS[model]) > 4 else 0.02)


@quick
@given(seeds)
def test_a_confident_wrong_link_between_two_tracks_loses_to_several_right_ones(seed):
    truth, pairs = lawn_mower(2, 20, seed=seed)
    along, across = pairs[:38], pairs[38:58:4]  # no triangles
    nodes, links = measured(truth, np.concatenate([along, across]), seed=seed)
    ties = np.stack([project(similarity(1, 2, 0.5), TIES), TIES])
    wrong = Links(np.array([[3, 30], [12, 35]]), np.array([ties, ties[::-1]]), np.full(2, 1e-3))
    solution = solve(nodes, Links.joined([links, wrong]), "rigid")
    assert np.array_equal(np.flatnonzero(~solution.kept), [43, 44])
    assert gap_after_fit(solution.matrices, truth) < 0.05


def test_one_link_closes_a_long_loop_that_has_drifted():
    turn = np.linspace(0, 2 * np.pi, 800, endpoint=False)
    truth = similarity(250 * np.cos(turn), 250 * np.sin(turn), turn)
    nodes, links = measured(truth, np.column_stack([np.arange(800), np.arange(1, 801) % 800]))
    chain, loop = (solve(nodes, each, "rigid") for each in (links.take(np.arange(799)), links))
    assert gap(chain.matrices[-1], np.linalg.inv(truth[0]) @ truth[-1]) > 1
    assert gap(loop.matrices[-1], np.linalg.inv(truth[0]) @ truth[-1]) < 0.02
    assert loop.kept.all()


def test_a_chain_of_kilometres_is_exact_when_its_links_are():
    truth, pairs = lawn_mower(1, 4000)
    solution = solve(*measured(truth, pairs, noise=0), "rigid")
    assert gap(truth[0] @ solution.matrices, truth) < 1e-3


def test_links_that_understate_their_error_are_all_kept():
    nodes, links = measured(*lawn_mower(3, 8), noise=0.05)
    assert solve(nodes, replace(links, error=links.error / 30), "rigid").kept.all()


@pytest.mark.parametrize("model", ["rigid", "homography"])
def test_fixed_nodes_stay_exactly_where_they_are_even_mirrored_and_far_away(model):
    truth, pairs = lawn_mower(3, 6, model)
    far = similarity(5e5, 4.6e6, 1.0) @ np.diag([1, -1, 1]) @ truth
    fixed = np.where((np.arange(18) >= 12)[:, None, None], far, np.nan)
    solution = solve(*measured(truth, pairs), model, fixed=fixed)
    assert np.array_equal(solution.matrices[12:], far[12:])
    assert gap(solution.matrices, far) < 0.05


def test_each_component_lies_in_the_plane_of_its_first_node():
    truth = lawn_mower(1, 6)[0]
    nodes, links = measured(truth, np.array([[4, 2], [0, 1], [2, 3]]))
    solution = solve(nodes, links, "rigid")
    assert solution.component.tolist() == [0, 0, 1, 1, 1, 2]
    assert np.allclose(solution.matrices[[0, 2, 5]], np.eye(3))
    assert solve(nodes, Links.joined([]), "affine").component.tolist() == list(range(6))


@quick
@given(seeds)
def test_contested_bridges_count_the_pairs_that_would_mend_the_loss_of_a_bridge(seed):
    rng = np.random.default_rng(seed)
    pairs, others = np.split(np.array([rng.choice(12, 2, replace=False) for _ in range(20)]), [13])

    def joined(pairs):
        return np.equal(*spanning(12, pairs, np.zeros(12, bool))[1][others.T]).sum()

    cut_off = [joined(pairs) - joined(np.delete(pairs, row, axis=0)) for row in range(len(pairs))]
    assert contested_bridges(12, pairs, others).tolist() == cut_off


@quick
@given(seeds)
def test_segments_are_laid_apart_compactly(seed):
    sizes = np.random.default_rng(seed).uniform(1, 5, (30, 2))
    boxes, still = np.hstack([-sizes, sizes]), np.tile(np.eye(3), (30, 1, 1))
    laid = boxes_on_map(laid_apart(still, boxes, np.arange(30), np.empty((0, 4))), boxes)
    meet = (laid[:, None, :2] < laid[:, 2:]).all(axis=2)
    assert np.array_equal(meet & meet.T, np.eye(30, dtype=bool))
    assert np.ptp(laid.reshape(-1, 2), axis=0).prod() < 3 * (2 * sizes).prod(axis=1).sum()


@pytest.mark.parametrize(("tilt", "most"), [((0, 0), 0.5), ((0.06, 0), 2.5), ((0, 0.06), 2.5)])
def test_a_strip_of_homographies_keeps_its_shape_from_a_level_or_an_oblique_camera(tilt, most):
    level, pairs = lawn_mower(1, 100)
    truth = level @ np.array([[1, 0, 0], [0, 1, 0], [*tilt, 1]])
    solution = solve(*measured(truth, pairs), "homography")
    assert solution.misfit.max() < 2
    assert gap_after_fit(solution.matrices, truth) < most  # of a length of 200
