"""Registration by features, against simulated surveys and real photographs."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tilemosaic
from tests.registration.graphs import lawn_mower, measured
from tilemosaic import simulate
from tilemosaic.errors import InputError
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.poses import Reason
from tilemosaic.geometry.sensor import Raster
from tilemosaic.registration.features.description import describe
from tilemosaic.registration.features.detail import detail_of
from tilemosaic.registration.features.linking import MODELS, Linker, simplest_model
from tilemosaic.registration.features.matching import match, match_consecutive
from tilemosaic.registration.features.proposals import best_of_each, look_alike, sketch
from tilemosaic.registration.graph.fits import lengths

SHAPE = (192, 256)


def features_of(samples):
    return describe(detail_of(Frame(samples, Raster(shape=samples.shape))))


def texture(seed, shape=SHAPE, blur=1.5):
    noise = np.random.default_rng(seed).normal(size=shape).astype(np.float32)
    return 100 + 60 * blur * cv2.GaussianBlur(noise, (0, 0), blur)


def view(scene, to_scene):
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(scene, to_scene, SHAPE[::-1], flags=flags)


def stills(seed=0, frames=12):
    scene = simulate.Seabed(seed=seed, wreck=None)  # the wreck is alike in every scene
    return simulate.camera_survey(frames, overlap=(0.5, 0.4), turn=40, scene=scene, seed=seed)


def samples_of(survey):
    return np.array([frame.samples for frame in survey.frames])


@settings(max_examples=10)
@given(st.floats(-np.pi, np.pi), st.floats(0.8, 1.25), st.floats(-4e-4, 4e-4))
def test_two_views_match_at_any_rotation_zoom_and_tilt(angle, zoom, tilt):
    scene, middle = texture(0, (700, 700)), similarity(-128, -96)
    tilted = np.array([[1, 0, 0], [0, 1, 0], [tilt, 0, 1]])
    first, second = (
        similarity(300, 330) @ middle,
        similarity(400, 360, angle, zoom) @ tilted @ middle,
    )
    dim = view(scene, second) * np.linspace(0.2, 1, SHAPE[1], dtype=np.float32)
    found = match(features_of(view(scene, first)), features_of(dim))
    true = project(np.linalg.inv(first) @ second, found.ties[1])
    assert lengths(project(found.matrix, found.ties[1]) - true).max() < 0.3


@pytest.mark.parametrize(
    ("shape", "blur"), [(SHAPE, 0.5), (SHAPE, 4), ((100, 128), 2), ((50, 60), 2)]
)
def test_unrelated_pictures_never_match_even_from_a_guess(shape, blur):
    features = [features_of(texture(seed, shape, blur)) for seed in range(7)]
    for first, second in zip(features, features[1:] + features[:1], strict=True):
        assert match(first, second, np.eye(3)) is None
        assert match_consecutive(first, second) is None


def test_a_label_that_both_frames_carry_is_no_match():
    first, second = texture(1), texture(2)
    first[:45, :150] = second[:45, :150] = 3 * texture(3)[:45, :150]
    assert match(features_of(first), features_of(second)) is None


@pytest.mark.parametrize("value", [0, 255, np.nan])
@pytest.mark.parametrize("shape", [SHAPE, (8, 8), (1, 300)])
def test_blank_frames_have_no_features(value, shape):
    blank = features_of(np.full(shape, value, np.float32))
    assert match(blank, blank, np.eye(3)) is None
    assert match_consecutive(blank, features_of(texture(0))) is None
    assert not len(look_alike([sketch(blank)] * 3)[0])


def test_retrieval_finds_the_overlapping_frames_and_repeats_itself():
    survey = stills()
    sketches = [sketch(describe(detail_of(frame))) for frame in survey.frames]
    pairs, votes = look_alike(sketches)
    centres = project(survey.transform, np.array([[128.0, 96]]))[:, 0]
    best = best_of_each(pairs, votes, 2, np.arange(12))
    assert set(best.ravel()) == set(range(12))
    assert lengths(centres[best[:, 0]] - centres[best[:, 1]]).max() < 200
    assert np.array_equal(look_alike(sketches)[1], votes)


@pytest.mark.parametrize("model", MODELS)
def test_the_simplest_model_that_fits_is_chosen(model):
    links = measured(*lawn_mower(4, 10, model), noise=0.001)[1]
    assert simplest_model(links) == model


def test_the_pairs_tried_grow_with_the_frames_and_not_with_their_square():
    truth, overlapping = lawn_mower(20, 25)
    nodes, links = measured(truth, np.sort(overlapping, axis=1))
    tried = []

    def matcher(pairs, _):
        tried.extend(pairs)
        return links.take(np.isin(links.pairs @ (1000, 1), pairs @ (1000, 1)))

    linker = Linker(nodes.boxes, matcher)
    linker.link_all(np.empty((0, 2), int), np.empty(0), np.full((500, 2), np.nan))
    assert len(tried) < 5 * 500
    assert (np.ptp(linker.links.pairs, axis=1) > 1).sum() > 200  # found across lines by the layout


def test_shuffled_stills_give_one_segment_and_noise_stays_out():
    survey, order = stills(), np.random.default_rng(0).permutation(14)
    noise = np.random.default_rng(0).integers(256, size=(2, *SHAPE), dtype=np.uint8)
    poses = tilemosaic.register(np.concatenate([samples_of(survey), noise])[order])
    back = np.argsort(order)
    assert poses.segment[back].tolist() == [0] * 12 + [-1] * 2
    assert (poses.reason[back[12:]] == Reason.NO_MATCH).all()
    assert simulate.track_error(survey, poses.transform[back[:12]]) < 0.3


def test_two_scenes_give_two_segments_and_pure_noise_none():
    both = np.concatenate([samples_of(stills(1, 9)), samples_of(stills(2, 6))])
    assert tilemosaic.register(both, register="features").segment.tolist() == [0] * 9 + [1] * 6
    noise = np.random.default_rng(0).integers(256, size=(6, *SHAPE), dtype=np.uint8)
    with pytest.raises(InputError, match="matches another"):
        tilemosaic.register(noise, register="features")


@pytest.mark.parametrize("model", ["auto", "affine"])
def test_the_chain_of_kim_et_al_follows_a_sonar(model):
    survey = simulate.sonar_survey(simulate.meander(30, step=0.05), speckle=0.5)
    poses = tilemosaic.register(survey.frames, register="features", model=model)
    assert (poses.segment == 0).all()
    assert simulate.track_error(survey, poses.transform) < 0.06


def test_a_real_wreck_is_tied_together_in_any_order(shared):
    folder, order = shared / "data/optical/skerki28", np.random.default_rng(7).permutation(28)
    frames = tilemosaic.open_frames(folder / "frames").take(order)
    poses = tilemosaic.register(frames)
    views = [poses.projection(frame, frames.sensor(frame)) for frame in np.argsort(order)]
    ties = np.loadtxt(folder / "ties.csv", delimiter=",", skiprows=1)[::5]
    misses = [
        views[int(tie[0])].to_samples(views[int(tie[3])].from_samples(tie[None, 4:])) - tie[1:3]
        for tie in ties
    ]
    assert (poses.segment == 0).all()
    assert np.median(lengths(np.array(misses))) < 1.2


def tiled_floor(stains, step=70, frames=5):
    """Views `step` pixels apart of tiles 48 pixels wide, whose own stains have some strength."""
    tile = texture(0, (48, 48))
    tile[:3], tile[:, :3] = 220, 220
    floor = np.tile(tile, (4, 20)) + stains * (texture(1, (192, 960), 3) - 100)
    noise = np.random.default_rng(0).normal(0, 2, (frames, *SHAPE))
    views = np.array([floor[:, step * i : step * i + SHAPE[1]] for i in range(frames)])
    return (views + noise).astype(np.float32)


def test_stains_tell_tiles_apart():
    first, second = map(features_of, tiled_floor(0.4)[:2])
    slipped = similarity(70 - 48)
    for guess in None, slipped:
        assert project(match(first, second, guess).matrix, np.zeros((1, 2)))[0] == pytest.approx(
            (70, 0), abs=0.5
        )


def test_identical_tiles_match_only_where_a_guess_singles_out_one_place():
    first, second = map(features_of, tiled_floor(0)[:2])
    assert match(first, second) is None
    assert match(first, second, similarity(70 + 24)) is None
    assert match(first, second, similarity(80, 5)).matrix[0, 2] == pytest.approx(70, abs=0.5)


@pytest.mark.parametrize("place", [4, 9])
def test_a_blank_photograph_costs_neither_of_two_sets(place):
    both = np.concatenate([samples_of(stills(1, 9)), samples_of(stills(2, 6))])
    segment = tilemosaic.register(np.insert(both, place, 0, axis=0)).segment
    assert segment.tolist() == np.insert([0] * 9 + [1] * 6, place, -1).tolist()


def test_a_large_photograph_keeps_its_places_in_the_detail_image():
    picture = np.full((2101, 2803), 60, np.uint8)
    picture[1400:1421, 2000:2021] = 250
    detail = detail_of(Frame(picture, Raster(shape=picture.shape)))
    spot = np.argwhere(detail.image > 200)[:, ::-1].mean(axis=0)
    assert project(detail.to_plane, spot[None])[0] == pytest.approx((2010, 1410), abs=2)
