"""Ground control places a finished map, and what is wrong in it is outvoted."""

from dataclasses import replace

import numpy as np
import pytest

from tilemosaic import simulate
from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.navigation import Control
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.surface import Surface
from tilemosaic.pipeline.stages.register.aided.control import on_control

CAMERA = simulate.camera_survey(12, lines=2)
TO_SITE = similarity(5e5, 5.8e6, 0.7, 0.02) @ np.diag([1, -1, 1])


def control_of(survey, to_site, count, **changes):
    """Points that are each marked in a frame and in the next, and their true places."""
    frames = np.linspace(0, len(survey.frames) - 2, count).astype(int)
    sensor = survey.frames.sensor(0)
    middle = sensor.to_plane(*np.array(sensor.shape[::-1]) / 2)
    places = project(survey.transform[frames], middle[None])
    marked = np.column_stack([frames, frames + 1]).ravel()
    in_plane = project(np.linalg.inv(survey.transform[marked]), places.repeat(2, axis=0))[:, 0]
    control = Control(
        name="points.csv",
        crs="EPSG:32631",
        points=tuple(f"p{index}" for index in range(count)),
        position=np.column_stack([project(to_site, places[:, 0]), np.full(count, np.nan)]),
        check=np.zeros(count, bool),
        mark_point=np.arange(count).repeat(2),
        mark_frame=marked,
        mark_pixel=sensor.to_samples(in_plane),
        bar_points=np.empty((0, 2), int),
        bar_length=np.empty(0),
    )
    return replace(control, **changes)


def assert_placed(poses, survey, to_site):
    outline = survey.frames.sensor(0).outline
    true = project(to_site @ survey.transform, outline)
    assert project(poses.transform, outline) == pytest.approx(true, abs=1e-3)


def test_two_points_place_a_map_of_pixels():
    poses = on_control(CAMERA.frames, CAMERA.poses, control_of(CAMERA, TO_SITE, 2))
    assert_placed(poses, CAMERA, TO_SITE)
    assert (poses.metric, poses.crs, poses.georeferenced.all()) == (True, "EPSG:32631", True)


def test_a_sonars_map_is_placed_and_turned_but_keeps_its_ranges():
    survey, to_site = simulate.sonar_survey(simulate.meander(40)), similarity(5e5, 5.8e6, 2.0)
    frames = survey.frames.at_altitude(survey.altitude)
    survey = replace(survey, frames=frames)
    assert_placed(on_control(frames, survey.poses, control_of(survey, to_site, 3)), survey, to_site)
    stretched = control_of(survey, to_site @ similarity(zoom=1.05), 3)
    sizes = np.linalg.det(on_control(frames, survey.poses, stretched).transform)
    assert sizes == pytest.approx(1)


def test_a_wrong_mark_and_a_wrong_point_are_named_and_a_check_point_has_no_say():
    control = control_of(CAMERA, TO_SITE, 7, check=np.arange(7) == 6)
    control.mark_pixel[2] += 60
    control.position[3, 0] += 2
    control.position[6, 1] += 0.03
    poses = on_control(CAMERA.frames, CAMERA.poses, control)
    assert_placed(poses, CAMERA, TO_SITE)
    assert np.flatnonzero(poses.control.mark_outvoted).tolist() == [2]
    assert np.flatnonzero(poses.control.outvoted).tolist() == [3]
    assert poses.control.residual[6, :2] == pytest.approx((0, -0.03), abs=1e-4)
    assert "the mark of p1" in poses.notes[-2]
    assert "p3 lies 2.00 m" in poses.notes[-1]


def test_a_scale_bar_alone_gives_metres():
    control = control_of(CAMERA, TO_SITE, 2, crs=None, bar_points=np.array([[0, 1]]))
    length = np.linalg.norm(np.diff(control.position[:, :2], axis=0), axis=1)
    bar = replace(control, bar_length=length, position=np.nan * control.position)
    poses = on_control(CAMERA.frames, CAMERA.poses, bar)
    assert_placed(poses, CAMERA, np.diag([0.02, -0.02, 1]))
    assert (poses.metric, poses.georeferenced.any()) == (True, False)


def test_one_point_shifts_a_navigated_map_and_cannot_place_another():
    control, transform = (
        control_of(CAMERA, TO_SITE, 1),
        similarity(3, -2) @ TO_SITE @ CAMERA.transform,
    )
    navigated = Poses.of(transform, metric=True, crs="EPSG:32631")
    assert_placed(on_control(CAMERA.frames, navigated, control), CAMERA, TO_SITE)
    with pytest.raises(InputError, match=r"points\.csv: it takes two surveyed points"):
        on_control(CAMERA.frames, CAMERA.poses, control)


def test_the_cameras_and_the_surface_go_along_to_the_surveyed_heights():
    knots = np.indices((80, 80)).reshape(2, -1).T - 20
    surface = Surface.of(16, knots, np.full(len(knots), 10.0), np.ones(len(knots), bool))
    middles = project(CAMERA.transform, np.array([[127.5, 95.5]]))[:, 0]
    right = CAMERA.transform[:, :, 0]
    down, up = np.tile([0, 0, -1.0], (12, 1)), -CAMERA.transform[:, :, 1]
    solid = replace(
        CAMERA.poses,
        position=np.column_stack([middles, np.full(12, 266.0)]),
        rotation=np.stack([right, down, up], axis=2),
        intrinsics=np.tile([256, 127.5, 95.5, 0, 0], (12, 1)),
        surface=surface,
    )
    control = control_of(CAMERA, TO_SITE, 3)
    control.position[:, 2] = -30
    poses = on_control(CAMERA.frames, solid, control)
    view = poses.projection(0, CAMERA.frames.sensor(0))
    assert view.to_samples(control.position[:1, :2]) == pytest.approx(
        control.mark_pixel[:1], abs=0.1
    )
    assert view.heights(control.position[:, :2]) == pytest.approx(-30, abs=1e-3)
