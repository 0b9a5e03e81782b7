import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from tilemosaic.geometry.footprints import Footprints
from tilemosaic.geometry.grid import ALIGNMENT, Grid, Lattice, Window
from tilemosaic.geometry.matrices import jacobian, project, similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.sensor import Polar, Raster

seeds = st.integers(0, 2**31)


def fan(degrees=30, altitude=0.0):
    bearings = tuple(np.radians(np.linspace(-degrees / 2, degrees / 2, 48)))
    return Polar(shape=(100, 48), start=2, step=0.05, bearings=bearings, altitude=altitude)


def test_a_sonar_sample_lies_at_its_ground_range_and_to_starboard():
    x, y = fan(altitude=3).to_plane(47, 60)  # 5 m of slant range
    assert np.hypot(x, y) == pytest.approx(4)
    assert np.degrees(np.arcsin(x / 5)) == pytest.approx(15)


def test_the_water_column_is_not_valid():
    assert fan(altitude=3.01).valid[:, 24].argmax() == 21


@given(st.floats(10, 170), st.floats(0, 5), st.integers(1, 4), st.integers(1, 4))
def test_the_outline_holds_every_valid_sample_which_maps_back(degrees, altitude, rows, columns):
    disc = np.hypot(*(np.indices((40, 60)) - 20)) < degrees / 5 + 4
    for whole in fan(degrees, altitude), Raster(shape=disc.shape).masked(disc):
        sensor = whole.reduced(rows, columns)
        samples = np.argwhere(sensor.valid)[:, ::-1]
        points = sensor.to_plane(*samples.T)
        assert shapely.Polygon(sensor.outline).buffer(1e-9).covers(shapely.multipoints(points))
        np.testing.assert_allclose(sensor.to_samples(points), samples, atol=1e-6)


@given(seeds)
def test_the_jacobian_is_the_slope_of_the_projection(seed):
    matrix = np.eye(3) + np.random.default_rng(seed).normal(0, 0.05, (3, 3))
    point = np.array([[0.5, -0.3]])
    slope = (project(matrix, point + 1e-7 * np.eye(2)) - project(matrix, point)).T / 1e-7
    np.testing.assert_allclose(jacobian(matrix, point)[0], slope, atol=1e-5)


@given(seeds)
def test_footprints_touch_just_the_tiles_that_their_polygons_meet(seed):
    rng = np.random.default_rng(seed)
    poses = similarity(*rng.uniform(-200, 200, (2, 6)), rng.uniform(0, 7, 6), 30)
    poses[2] = np.nan
    footprints = Footprints([fan(90)], np.zeros(6, int), rng.uniform(0, 3, 6), poses)
    [(placed, corners)] = footprints.polygons()
    grid = Grid(Window.around(corners), 64, Lattice(1, False))
    expected = {}
    for tile in grid.tiles_in(grid.window):
        square = shapely.box(*np.subtract((tile.left, tile.top, tile.right, tile.bottom), 0.5))
        if (meets := shapely.intersects(square, shapely.polygons(corners))).any():
            expected[tile] = placed[meets].tolist()
    assert {tile: found.tolist() for tile, found in footprints.by_tile(grid).items()} == expected


@given(st.integers(-50, 50), st.integers(-50, 50))
def test_a_grown_grid_keeps_its_tiles(down, across):
    grid = Grid(Window(16, -48, 208, 112), 64, Lattice(0.5, True))
    more = Window(down * ALIGNMENT, across * ALIGNMENT, 32, 32)
    grown = grid.grown(more)
    assert set(grid.tiles_in(grid.window)) <= set(grown.tiles_in(grown.window))
    assert grown.window.overlap(more) == more


def test_y_falls_with_the_row_in_metres_and_rises_in_pixels():
    window = Window(0, 0, 2, 2)
    assert Lattice(0.5, metric=True).centres(window)[1].tolist() == [-0.25, -0.75]
    assert Lattice(0.5, metric=False).centres(window)[1].tolist() == [-0.25, 0.25]


def test_poses_are_given_as_scikit_image_transforms():
    poses = Poses.of(np.array([similarity(3, 4, 0.5), np.full((3, 3), np.nan)]), metric=True)
    placed, unplaced = poses.as_transforms()
    np.testing.assert_allclose(placed([(0, 0)]), [(3, 4)])
    assert (
        unplaced is None and repr(poses) == "<Poses: 1 of 2 frames placed in 1 segment, in metres>"
    )
