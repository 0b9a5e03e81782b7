from dataclasses import replace

import numpy as np
import pytest

import tilemosaic
from tests.surveys import assert_same_store, small_sonar
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.sensor import Polar
from tilemosaic.registration.direct.drift import Drift
from tilemosaic.simulate import Seabed, ground_error, lawn_mower, rendered_fans
from tilemosaic.simulate.tracks import meander
from tilemosaic.store.store import Store
from tilemosaic.warp.samples import weighted
from tilemosaic.warp.skew import deskewed


@pytest.fixture(scope="module")
def rough():
    track = lawn_mower(lines=3, length=8, spacing=1.0, step=0.12)
    scene = Seabed(seed=3, relief=0.15, wreck=None)
    survey = small_sonar(track, scene=scene, hide_altitude=True, roll=2, heave=0.08, fish=1)
    frames = tilemosaic.open_frames(np.stack([frame.samples for frame in survey.frames]))
    held = replace(frames, sensors=survey.frames.sensors)  # simulated once, for all the tests
    return replace(survey, frames=held)


def test_poses_and_heights_are_found_together(rough):
    poses = tilemosaic.register(rough.frames)
    position, height = ground_error(rough, poses)
    assert (poses.segment == 0).all() and np.isfinite(poses.position).all()
    assert position < 0.04 and height < 0.04
    flat = tilemosaic.register(rough.frames, surface="flat")
    assert flat.surface is None and ground_error(rough, flat)[0] > 2 * position
    np.testing.assert_allclose(np.linalg.det(poses.rotation), 1)


def test_a_level_floor_stays_flat():
    poses = tilemosaic.register(small_sonar(meander(150, step=0.05)).frames)
    assert poses.surface is None and np.isnan(poses.position).all()


def test_a_mosaic_over_relief_is_extended_and_its_frames_stay(rough, tmp_path):
    half, store = len(rough.frames) // 2, tmp_path / "m.zarr"
    first, second = rough.frames[:half], rough.frames[half:]
    options = {"resolution": 0.04, "refine": "none"}
    tilemosaic.run(first, store, **options)
    before = Store.open(store).poses()
    tilemosaic.add(store, second, earlier=first)
    after = Store.open(store).poses()
    np.testing.assert_array_equal(after.geometry[:half], before.geometry)
    seen = before.surface.knots[before.surface.seen]
    np.testing.assert_array_equal(
        after.surface.height[after.surface.index_of(seen)],
        before.surface.height[before.surface.seen],
    )
    position, height = ground_error(rough, after)
    assert (after.segment == 0).all() and position < 0.08 and height < 0.08


def test_an_added_part_links_to_relief_far_from_the_maps_origin(rough, tmp_path):
    first, second, store = rough.frames[:40], rough.frames[40:65], tmp_path / "m.zarr"
    poses, far = tilemosaic.register(first, surface="relief"), np.array([500_000, 4_600_000])
    steps = np.round(far / poses.surface.spacing).astype(int)
    shift = steps * poses.surface.spacing
    moved = replace(
        poses,
        transform=similarity(*shift) @ poses.transform,
        position=poses.position + np.append(shift, 0),
        surface=replace(poses.surface, knots=poses.surface.knots + steps),
    )
    tilemosaic.run(first, store, poses=moved, resolution=0.04, refine="none")
    tilemosaic.add(store, second, earlier=first)
    assert (Store.open(store).poses().segment == 0).all()


def test_relief_gives_the_same_bits_on_any_workers(rough, tmp_path):
    options = {"resolution": 0.04, "refine": "none", "surface": "relief"}
    for workers in 1, 3:
        tilemosaic.run(rough.frames[:50], tmp_path / f"{workers}", workers=workers, **options)
    assert_same_store(tmp_path / "1", tmp_path / "3")


@pytest.mark.parametrize("surface", ["auto", "flat"])
def test_a_rendered_fan_is_drawn_at_its_altitude(surface):
    level = small_sonar(meander(70, step=0.08), scene=Seabed(wreck=None), altitude=1.8)
    fans = rendered_fans(level, metres_per_pixel=0.03)
    poses = tilemosaic.register(fans.frames.at_altitude(1.8), surface=surface)
    assert ground_error(fans, poses)[0] < 0.05
    assert np.median(poses.altitude) == pytest.approx(1.8, abs=0.15)
    assert ground_error(fans, tilemosaic.register(fans.frames, surface="flat"))[0] > 0.15


def test_skew_is_taken_out_of_interleaved_pings():
    bearings = tuple(np.linspace(-0.25, 0.25, 48))
    sensor = Polar(shape=(80, 48), start=3, step=0.02, bearings=bearings, pings=3, ping_period=0.02)
    speed, spin = 0.8, 0.3
    late = (np.arange(48)[::-1] % 3 - 1) * 0.02
    x, y = np.moveaxis(sensor.to_plane(np.arange(48), np.arange(80)[:, None]), -1, 0)
    ground = (x + 1j * y) * np.exp(1j * spin * late) + 1j * speed * late

    def scene(points):
        return np.sin(9 * points.real) + np.sin(11 * points.imag)

    samples = weighted(scene(ground)[None], np.ones(sensor.shape), sensor).samples
    mended = deskewed(samples, sensor, np.array([0, speed, spin]))
    before, after = (
        np.std((s[0, 1:-1, 1:-1, 0] - scene(x + 1j * y))[3:-3, 3:-3]) for s in (samples, mended)
    )
    assert after < 0.15 * before


def test_drift_grows_faster_than_the_way_and_with_turns():
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    line = square + np.arange(101)[:, None, None] * (2, 0)
    straight = Drift.along(line, np.ones(100, bool), 0)
    near, far = straight.between(np.zeros(2, int), np.array([10, 100]))
    assert far > 20 * near
    spinning = line + (np.roll(square, 1, axis=0) - square) * (np.arange(101) % 2)[:, None, None]
    assert Drift.along(spinning, np.ones(100, bool), 0).between(0, 100) > 3 * far
