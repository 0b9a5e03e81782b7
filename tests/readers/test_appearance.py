import cv2
import numpy as np
import pytest

from tests.readers.writers import flight, scene, video
from tilemosaic.readers.masking.masks import erode
from tilemosaic.readers.masking.preview import mask_previews
from tilemosaic.readers.opening import open_frames

SHAPE = 240, 320


def wedge(apex, opening, near, far, direction=0):
    y, x = np.indices(SHAPE)
    offset = (apex[1] - y + 1j * (x - apex[0])) * np.exp(-1j * np.radians(direction))
    return (
        (abs(np.angle(offset, deg=True)) < opening / 2) & (abs(offset) > near) & (abs(offset) < far)
    )


def speckled(stack):
    return (stack * np.random.default_rng(0).rayleigh(0.5, stack.shape)).clip(1, 255).astype("u1")


def writing(*places):
    ink = np.zeros(SHAPE, np.uint8)
    for place in places:
        cv2.putText(ink, "12.5 m", place, cv2.FONT_HERSHEY_SIMPLEX, 0.5, 255, 1)
    return ink > 128


def noisy(stack, sigma=3):
    return (
        (stack + np.random.default_rng(0).normal(0, sigma, stack.shape)).clip(0, 255).astype("u1")
    )


@pytest.mark.parametrize(
    ("apex", "opening", "near", "far", "direction", "background"),
    [
        ((160, 290), 30, 70, 280, 0, 0),
        ((160, 200), 130, 0, 170, 0, 255),
        ((160, 10), 60, 20, 220, 180, 60),
        ((10, 120), 45, 20, 290, 90, 0),
        ((160, 235), 120, 10, 225, 0, 0),  # its corners are cut off
    ],
)
@pytest.mark.parametrize("count", [1, 8])
def test_fans_are_found(apex, opening, near, far, direction, background, count):
    fan = wedge(apex, opening, near, far, direction)
    stack = np.where(fan, speckled(flight(count, *SHAPE)), background).astype("u1")
    (sensor,) = open_frames(stack).sensors
    assert sensor.acoustic
    assert sensor.fan.apex == pytest.approx(apex, abs=4)
    assert np.cos(sensor.fan.direction - np.radians(direction)) > 0.999
    assert not (sensor.valid & ~fan).any()
    assert sensor.valid[fan].mean() > 0.85


@pytest.mark.parametrize("compressed", [False, True])
def test_a_screen_recording_is_cut_down_to_its_fan(tmp_path, compressed):
    fan, labels = wedge((190, 230), 60, 20, 220), writing((160, 90), (240, 200), (5, 40))
    screen = np.where(fan, speckled(flight(24, *SHAPE)), 0)[..., None] * np.array([1, 0.7, 0.2])
    screen[:, :, :64], screen[:, labels] = (90, 90, 120), 255
    screen = screen.astype("u1")
    frames = open_frames(
        video(tmp_path / "a.mp4", screen, preset="veryfast") if compressed else screen
    )
    (sensor,) = frames.sensors
    assert (sensor.acoustic, sensor.bands, frames[0].samples.shape) == (True, 1, SHAPE)
    assert not (sensor.valid & (labels | ~fan)).any()
    assert sensor.valid[fan].mean() > 0.75


def test_labels_and_bars_of_a_moving_camera_are_masked():
    stack, labels = noisy(flight(16, *SHAPE)), writing((60, 30), (200, 220))
    stack[:, labels], stack[:, :, :20], stack[:, :, -20:] = 255, 0, 0
    (sensor,) = open_frames(stack).sensors
    assert not sensor.acoustic
    assert not sensor.valid[labels].any()
    assert not sensor.valid[:, [*range(20), *range(-20, 0)]].any()
    assert sensor.valid[45:200, 20:-20].all()


def test_a_running_counter_is_masked_with_its_label():
    stack, ink = flight(16, *SHAPE), np.zeros((16, *SHAPE), np.uint8)
    for index, page in enumerate(ink):
        cv2.putText(page, f"PING {index * 617:04}", (40, 60), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    (sensor,) = open_frames(np.maximum(stack, ink)).sensors
    assert (ink[:, sensor.valid] > 128).sum() < 0.02 * (ink > 128).sum()
    assert sensor.valid[80:].all()


def test_a_porthole_is_masked_but_is_no_fan():
    port = wedge((160, 120), 361, -1, 115)
    (sensor,) = open_frames(flight(16, *SHAPE) * port).sensors
    assert not sensor.acoustic
    assert not (sensor.valid & ~port).any()
    assert sensor.valid[port].mean() > 0.9


def test_seams_between_beams_and_a_saturated_echo_stay_in_a_fan():
    fan, (y, x) = wedge((160, 290), 50, 70, 280), np.indices(SHAPE)
    stack = speckled(flight(16, *SHAPE)) + 900 * np.exp(-((x - 150) ** 2 + (y - 70) ** 2) / 40)
    stack[:, 170:, ::14] *= 0.5
    (sensor,) = open_frames((stack.clip(1, 255) * fan).astype("u1")).sensors
    assert sensor.valid[erode(fan, 4)].mean() > 0.99


@pytest.mark.parametrize("colour", [0, 255])
def test_a_fan_full_of_labels_is_still_seen_to_move(colour):
    fan = wedge((160, 290), 40, 70, 280)
    labels = writing(*((x, y) for x in (90, 165) for y in range(30, 230, 20)))
    stack = np.where(labels, colour, speckled(flight(16, *SHAPE))) * fan
    (sensor,) = open_frames(stack.astype("u1")).sensors
    assert sensor.valid[labels & fan].mean() < 0.1
    assert sensor.valid[fan].mean() > 0.25


def test_what_was_masked_is_told_and_shown():
    stack, labels = noisy(flight(16, *SHAPE)), writing((60, 30))
    assert not open_frames(stack).notes
    assert not mask_previews(open_frames(stack))
    stack[:, labels], stack[:, :, :32] = 255, 0
    frames = open_frames(stack)
    assert "bars at the edges (10.0%), labels and lines (" in frames.notes[0]
    (preview,) = mask_previews(frames)
    assert np.array_equal(np.ptp(preview.picture, axis=2) == 0, frames.sensors[0].valid)
    assert not open_frames(stack, sensor={"mask": "none"}).notes


@pytest.mark.parametrize("crop", ["0:40:320:240", "30:30:999:999", "0:0:200:150", None])
def test_a_corner_is_no_apex(crop):
    stack = (flight(8, *SHAPE)[..., None] * (1, 0.7, 0.4)).astype("u1")
    if crop is None:
        stack[:, :40], stack[:, :, :50] = 0, 0
    (sensor,) = open_frames(stack, crop=crop).sensors
    assert (sensor.acoustic, sensor.bands) == (False, 3)


@pytest.mark.parametrize("crop", ["0:100:320:200", "140:60:180:160"])
def test_a_cropped_fan_keeps_its_apex(crop):
    stack = speckled(flight(8, *SHAPE)) * wedge((160, 290), 30, 70, 280)
    (sensor,) = open_frames(stack, crop=crop).sensors
    assert sensor.fan.apex == pytest.approx((160, 290), abs=4)


def ordinary_scenes():
    still = np.stack([scene(*SHAPE)] * 12).astype(float)
    y, x = np.indices(SHAPE)
    page = np.where(writing((30, 60), (100, 150)), 20.0, 300)
    yield "still camera", noisy(still)
    yield "identical frames", still.astype("u1")
    yield "clipped highlights in heavy noise", noisy(still + 300 * writing((99, 99)), 15)
    yield "burnt-out sky", noisy(still + np.clip(90 - y, 0, None) * 8)
    yield (
        "dark corners",
        noisy(flight(12, *SHAPE) * np.clip(2 - np.hypot(x - 160, y - 120) / 80, 0, 1), 1),
    )
    yield "trembling page", noisy(np.stack([np.roll(page, n % 3, n % 2) for n in range(12)]))
    yield (
        "passing moon",
        np.stack([(np.hypot(x - 40 - 20 * n, y - 120) < 40) * still[0] for n in range(12)]).astype(
            "u1"
        ),
    )
    yield "still triangle", noisy(still * ((abs(x - 160) < (y - 20) * 0.9) & (y < 180)), 1)
    yield "blank", np.zeros((12, *SHAPE), "u1")


@pytest.mark.parametrize(
    "stack", [pytest.param(stack, id=name) for name, stack in ordinary_scenes()]
)
def test_ordinary_pictures_lose_nothing(stack):
    (sensor,) = open_frames(stack).sensors
    assert not sensor.acoustic
    assert sensor.valid.all()


@pytest.mark.parametrize(
    ("path", "apex"),
    [
        ("aris3000_tank/floor_38", (249.5, 940.6)),
        ("aris3000_tank/valve_55", (218.3, 823.3)),
        ("aracati2017_sparse/frames", (776.0, 854.9)),
    ],
)
def test_real_fans(shared, path, apex):
    (sensor,) = open_frames(shared / "data/sonar" / path).sensors
    assert sensor.fan.apex == pytest.approx(apex, abs=3)


@pytest.mark.parametrize("path", ["aris3000_tank/chain_68", "wide_fan/frames"])
def test_real_fans_keep_their_seabed(shared, path):
    frames = open_frames(shared / "data/sonar" / path)
    run = np.stack([frame.samples[:, ::-1] for frame in frames[3:11]])
    for opened in frames, open_frames(run):
        assert opened.sensors[0].valid[erode(opened[0].samples > 0, 8)].mean() > 0.99


def test_a_real_screen_export(shared):
    frame = open_frames(shared / "data/sonar/didson_fixed/pike1.avi")[0]
    assert (frame.sensor.acoustic, frame.sensor.bands) == (True, 1)
    assert not frame.sensor.valid[:, :130].any()  # where the range labels stand


def test_real_stills_lose_only_their_white_edge(shared):
    (sensor,) = open_frames(shared / "data/optical/skerki28/frames").sensors
    assert np.array_equal(sensor.valid, np.pad(np.ones((383, 575), bool), (0, 1)))
