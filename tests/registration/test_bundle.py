"""Cameras in three dimensions: the solver on exact ties, and whole surveys against their truth."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import xarray as xr
from scipy.spatial.transform import Rotation
from skimage.transform import SimilarityTransform

import tilemosaic
from tilemosaic import simulate
from tilemosaic.geometry.matrices import project
from tilemosaic.registration.bundle import footprints, levelling, priors
from tilemosaic.registration.bundle.adjustment import Bundle, LensPrior, adjust
from tilemosaic.registration.bundle.cameras import Cameras, Similarity
from tilemosaic.registration.bundle.heights import fit_surface, knots_around
from tilemosaic.registration.bundle.pairs import both_ways
from tilemosaic.registration.bundle.start import looking_down
from tilemosaic.registration.bundle.ties import Ties
from tilemosaic.registration.features.proposals import nearby
from tilemosaic.registration.graph.fits import as_complex

LENS = np.array([[260.0, 160, 120, -0.1, 0.02]])
GUESS = LensPrior(np.array([[330.0, 160, 120, 0, 0]]), np.array([[100, 2, 2, 0.2, 0.05]]))


def flight(count=16, lines=2, tilt=12.0, seed=0):
    """Cameras 1 above the ground, which turn round at the end of each line."""
    rng = np.random.default_rng(seed)
    line, step = np.divmod(np.arange(count), count // lines)
    along = np.where(line % 2, count // lines - 1 - step, step)
    position = np.column_stack([0.5 * line, 0.25 * along, np.ones(count)])
    angles = np.column_stack([180 * line, 0 * line, 180 + tilt + 0 * line])
    turns = Rotation.from_euler("ZYX", angles + rng.normal(0, 2, (count, 3)), degrees=True)
    return Cameras(position, turns.as_matrix(), np.zeros(count, int), LENS)


def ties_of(cameras, noise=0.1, wrong=0.05, seed=0):
    rng = np.random.default_rng(seed)
    pixels = rng.uniform(0, (320, 240), (len(cameras), 80, 2))
    rays = cameras.rays(pixels)
    drop = cameras.position[:, 2:] - rng.normal(0, 0.04, pixels.shape[:2])
    points = cameras.position[:, None] - rays * (drop / rays[..., 2])[..., None]
    pairs = both_ways(nearby(cameras.position[:, :2], 12)[0])
    seen = cameras.take(pairs[:, 1]).pixels(points[pairs[:, 0]])
    seen += rng.normal(0, noise, seen.shape) + 9 * (rng.random(seen.shape) < wrong)
    seen[~((seen > 0) & (seen < (320, 240))).all(axis=2)] = np.nan
    whitening = np.tile(np.eye(2, dtype="f4") / np.float32(0.1), (*seen.shape[:2], 1, 1))
    ties = Ties(pixels, pairs, seen.astype("f4"), whitening, np.ones(len(pairs), bool))
    return ties.take(ties.found.sum(axis=1) > 15)


def solved(ties, **options):
    start = looking_down(ties, np.zeros(len(ties.points), int), GUESS.values)
    level = replace(GUESS, errors=0 * GUESS.errors)
    bundle = adjust(Bundle.of(start, ties, 0.02), level, relief=0.02, width=30)
    return adjust(bundle, GUESS, **options)


def misfit(found, true):
    """The greatest distance between complex points, after the best similarity."""
    return abs(np.polyval(np.polyfit(found, true, 1), found) - true).max()


def test_pixels_and_rays_are_inverses():
    cameras, pixels = flight(), np.random.default_rng(0).uniform(0, 240, (16, 9, 2))
    points = cameras.position[:, None] + 2 * cameras.rays(pixels)
    assert cameras.pixels(points) == pytest.approx(pixels, abs=1e-6)


@pytest.mark.parametrize("tilt", [0, 12, 35])
def test_the_lens_and_the_track_are_found_despite_wrong_ties(tilt):
    true = flight(tilt=tilt)
    found = solved(ties_of(true)).cameras
    assert found.lenses[0, [0, 3]] == pytest.approx(LENS[0, [0, 3]], rel=0.06)
    assert misfit(as_complex(found.position), as_complex(true.position)) < 0.003


def test_a_descent_to_a_fifth_of_the_height_is_solved():
    true = flight(20, lines=1)
    true.position[:, 2] = np.geomspace(1, 0.2, 20)
    true.position[:, 1] = np.cumsum(0.1 * true.position[:, 2])
    heights = solved(ties_of(true)).cameras.position[:, 2]
    assert heights / heights[0] == pytest.approx(true.position[:, 2], abs=0.02)


def test_held_cameras_stay_and_place_the_others():
    true, held = flight(), np.arange(16) < 8
    start = true.stepped(np.random.default_rng(0).normal(0, 0.01, (16, 6)) * ~held[:, None])
    found = adjust(Bundle.of(start, ties_of(true)), LensPrior(LENS, 0 * LENS), held=held).cameras
    assert np.array_equal(found.position[held], true.position[held])
    assert found.position == pytest.approx(true.position, abs=0.002)


def on_fixes(places, bundle):
    every, position = np.arange(len(places)), bundle.cameras.position
    return priors.surveyed(
        bundle, every, position, places, levelling=np.eye(3), least_error=0.002, share=1
    )


def test_good_fixes_straighten_a_weak_line_and_wandering_ones_cannot_bend_a_strong_block():
    line = flight(40, lines=1)
    weak, places = ties_of(line, noise=1.5), as_complex(line.position)
    alone, aided = (
        misfit(as_complex(solved(weak, priors=own, settled=1e-5).cameras.position), places)
        for own in ([], [partial(on_fixes, 1j * places + 50)])
    )
    assert aided < 0.7 * alone
    block = flight()
    places = as_complex(block.position)
    wandering = partial(on_fixes, places + 0.2 * np.exp(0.5j * np.arange(16)))
    found = solved(ties_of(block), priors=[wandering]).cameras
    assert misfit(as_complex(found.position), places) < 0.003


def test_true_readings_leave_no_residual_whatever_their_offsets():
    true = flight()
    true.position[:, 2] += 0.1 * np.sin(np.arange(16))
    bundle = Bundle.of(true, ties_of(true, wrong=0))
    askew = Rotation.from_rotvec([0.3, -0.2, 1.0]).as_matrix()
    rows = [
        priors.attitude(true.rotation[:, 2] @ askew, 1, bundle),
        priors.depth(30 - 2.5 * true.position[:, 2], 1, bundle),
        priors.altitude(2.5 * true.position[:, 2], 1, bundle),
        priors.heading(as_complex(true.rotation[..., 0]) * 1j, 0.02, 1, bundle),
    ]
    assert max(abs(each.residuals).max() for each in rows) < 0.5


def test_a_level_flight_shows_the_vertical_over_a_hillside():
    slope = Rotation.from_rotvec([0.15, -0.1, 0]).as_matrix()
    cameras = flight(40, lines=4).moved(Similarity(1, slope, np.array([0, 0, 1.0])))
    unknown = np.full((40, 3), np.nan)
    evidence = [levelling.by_heights(cameras, unknown[:, 0]), levelling.by_turns(cameras, unknown)]
    assert (levelling.levelling(evidence, np.empty((0, 3))) @ slope)[2, 2] > np.cos(0.015)


def test_heights_ignore_stray_points_and_span_a_gap():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 10, (2, 4000))
    z = np.sin(x / 2) + 0.1 * y + rng.normal(0, 0.01, 4000) + (rng.random(4000) < 0.08)
    points = np.column_stack([x, y, z, 0 * z + 0.01])[np.hypot(x - 5, y - 5) > 0.7]
    surface = fit_surface(points, knots_around(np.array([[0, 0, 10, 10]]), 0.25), 0.25)
    places = rng.uniform(1, 9, (500, 2))
    misses = surface.at(places) - np.sin(places[:, 0] / 2) - 0.1 * places[:, 1]
    assert np.quantile(abs(misses), 0.95) < 0.03


def test_a_view_of_the_horizon_has_a_bounded_footprint():
    cameras, nodes = flight(tilt=75), footprints.nodes_in(np.tile([0, 0, 320, 240], (16, 1)))
    forms = footprints.flat_forms(nodes, footprints.on_ground(cameras, nodes, np.zeros(1)))
    reach = as_complex(project(forms, nodes)) - as_complex(cameras.position)[:, None]
    assert abs(reach).max() < 1.5 * footprints.FURTHEST


@pytest.fixture(scope="module")
def rough():
    scene = simulate.Seabed(seed=1, relief=0.2, wreck=None)
    return simulate.camera_survey(
        24, lines=2, scene=scene, tilt=12, wobble=3, heave=0.1, distortion=-0.08
    )


def errors_of(survey, poses):
    """Of the map, in metres: where the cameras are, and the heights under them."""
    found, true = poses.position * (1, -1, 1), survey.position
    to_truth = SimilarityTransform.from_estimate(found, true)
    under = np.column_stack([found[:, :2], poses.surface.at(poses.position[:, :2])])
    x, y, height = to_truth(under).T
    return abs(to_truth(found) - true).max(), np.std(height - survey.scene.height(x, y))


def test_a_tilted_camera_over_relief_gives_the_true_track_lens_and_heights(rough):
    poses = tilemosaic.register(rough.frames, workers=1)
    assert max(errors_of(rough, poses)) < 0.04
    assert poses.intrinsics[0, [0, 3]] == pytest.approx((256, -0.08), rel=0.06)
    assert np.linalg.det(poses.rotation) == pytest.approx(-1)  # a map of pixels
    again = tilemosaic.register(rough.frames, workers=3)
    assert np.array_equal(again.geometry, poses.geometry, equal_nan=True)
    assert np.array_equal(again.surface.height, poses.surface.height)


def test_a_level_camera_over_flat_ground_stays_flat():
    poses = tilemosaic.register(simulate.camera_survey(12, lines=1).frames)
    assert poses.surface is None
    assert np.isnan(poses.position).all()


def test_added_frames_join_the_surface_and_move_nothing(rough, tmp_path):
    store = tmp_path / "map.zarr"
    for name, frames in ("a", rough.frames[:12]), ("b", rough.frames[12:]):
        np.save(tmp_path / f"{name}.npy", np.array([frame.samples for frame in frames]))

    def groups():
        return [xr.open_zarr(store, group=name).load() for name in ("frames", "surface")]

    tilemosaic.run(tmp_path / "a.npy", store, scale=0.25, refine="none")
    old_frames, old_surface = groups()
    tilemosaic.add(store, tmp_path / "b.npy")
    frames, surface = groups()
    assert np.array_equal(frames.position[:12], old_frames.position)
    same = surface.height.sel(xs=old_surface.xs, ys=old_surface.ys, method="nearest").values
    seen = np.isfinite(old_surface.height.values)
    assert np.array_equal(same[seen], old_surface.height.values[seen])
    assert surface.height.count() > 1.3 * seen.sum()
    assert misfit(frames.position.values[:, :2] @ (1, -1j), as_complex(rough.position)) < 0.08
