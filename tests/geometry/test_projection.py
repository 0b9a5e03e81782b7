from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy.spatial.transform import Rotation

from tilemosaic.geometry.grid import Lattice, Window
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.projection import Projection, Viewpoint
from tilemosaic.geometry.sensor import Fan, Intrinsics, Polar, Raster
from tilemosaic.geometry.surface import Surface
from tilemosaic.warp.heights import Heights
from tilemosaic.warp.resample import TENT, draw
from tilemosaic.warp.samples import weighted
from tilemosaic.warp.scanline import warp_of

SONAR = Polar(
    shape=(200, 64), start=0.5, step=0.03, bearings=tuple(np.linspace(-1, 1, 64)), altitude=1.5
)
FAN = Raster(shape=(200, 300), fan=Fan(apex=(150, 230), direction=0.1), acoustic=True)
CAMERA = Raster(shape=(120, 160))


def hills():
    knots = np.stack(np.mgrid[-40:40, -40:40], axis=-1).reshape(-1, 2)
    height = 0.1 * np.sin(knots[:, 0] / 3) + 0.01 * knots[:, 1]
    return Surface.of(0.25, knots, height, np.ones(len(knots), bool))


def over_hills(sensor):
    flat, intrinsics, pitch = np.eye(3), Intrinsics(), -20
    if sensor is FAN:
        flat, intrinsics = np.linalg.inv(FAN.fan.to_picture(40)), Intrinsics(40)
    elif sensor is CAMERA:
        flat = np.linalg.inv(similarity(80, 60, zoom=87) @ np.diag([1, -1, 1]))
        intrinsics, pitch = Intrinsics(130, 79.5, 59.5, -0.1, 0.01), -85
    rotation = Rotation.from_euler("YX", [3, pitch], degrees=True).as_matrix()
    viewpoint = Viewpoint(np.array([0, 0, 1.5]), rotation, intrinsics)
    return Projection(sensor, flat, viewpoint, hills(), overhang=1.0)


def test_a_beam_is_a_cone():
    x, y = SONAR.to_plane(63, 150)
    assert x == pytest.approx(5 * np.sin(1))
    assert np.linalg.norm([x, y, 1.5]) == pytest.approx(5)
    np.testing.assert_allclose(SONAR.to_samples(np.array([x, y])), (63, 150))
    assert SONAR.valid[40, 32] and not SONAR.valid[40, 0]  # the outer beams land further out


@pytest.mark.parametrize("altitude", [0, 1.5, 4])
def test_the_outline_holds_every_sample_that_reaches_the_surface(altitude):
    sensor = replace(SONAR, altitude=altitude)
    rows, columns = np.nonzero(sensor.valid)
    outline = shapely.Polygon(sensor.outline)
    assert outline.buffer(1e-9).contains(shapely.multipoints(sensor.to_plane(columns, rows)))
    assert outline.convex_hull.area == pytest.approx(outline.area)


def test_pitch_does_not_move_a_sonars_samples():
    points = np.array([(1.0, 4.0), (-2.0, 3.0)])
    for pitch in 0, -30:
        rotation = Rotation.from_euler("X", pitch, degrees=True).as_matrix()
        viewpoint = Viewpoint(np.array([0, 0, 1.5]), rotation, Intrinsics())
        found = Projection(SONAR, np.eye(3), viewpoint).to_samples(points)
        np.testing.assert_allclose(found, SONAR.to_samples(points))


@pytest.mark.parametrize("sensor", [SONAR, FAN, CAMERA])
def test_samples_lead_to_the_map_and_back(sensor):
    projection = over_hills(sensor).moved(similarity(5, 7, zoom=50))
    samples = np.array([(0.3, 0.6), (0.5, 0.55), (0.7, 0.65)]) * sensor.shape[::-1]
    back = projection.to_samples(projection.from_samples(samples))
    np.testing.assert_allclose(back, samples, atol=0.01)


@pytest.mark.parametrize("sensor", [SONAR, FAN, CAMERA])
def test_the_kernel_draws_by_the_projection_in_any_window(sensor):
    projection = over_hills(sensor).moved(Lattice(0.02, True).from_map)
    ramps = np.indices(sensor.shape, np.float32)[::-1]
    samples = weighted(ramps, np.ones(sensor.shape), sensor).samples

    def drawn(window):
        sums, heights = np.zeros((3, *window.shape), "f4"), Heights().under(window, projection)
        draw(samples, warp_of(projection), window.top, window.left, TENT, heights, sums)
        return sums

    whole, part = Window(-256, -128, 320, 256), Window(-64, 0, 64, 64)
    sums = drawn(whole)
    np.testing.assert_array_equal(drawn(part), sums[:, *part.within(whole)])
    rows, columns = np.nonzero(sums[0] > 0.9999)
    expected = projection.to_samples(np.column_stack([columns + whole.left, rows + whole.top]))
    assert len(rows) > 5000
    np.testing.assert_allclose(sums[1:, rows, columns].T, expected, atol=0.03)


def test_a_surface_is_known_only_near_its_knots():
    surface = hills()
    part = surface.within(np.array([0.1, 0.1]), np.array([0.9, 0.6]))
    points = project(similarity(0.1, 0.1), np.array([(0, 0), (0.8, 0.5), (0.3, 0.2)]))
    assert len(part.knots) == 5 * 4
    np.testing.assert_array_equal(part.at(points), surface.at(points))
    assert np.isnan(part.at(np.array([2.0, 2.0])))
