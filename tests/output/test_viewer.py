import io
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.output.browsing import PAINTED, get, on_screen, opened, polled, slide
from tests.output.conftest import MARKUP
from tests.output.stores import (
    PIXEL,
    fill_sums,
    frame_table,
    laid_out,
    layout_of,
    make_store,
    noise,
)
from tests.pipeline.servers import wait_until
from tilemosaic.errors import InputError
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project
from tilemosaic.output.raw_frames import frame_picture, sightings_of
from tilemosaic.output.track import Track
from tilemosaic.output.viewer.server import serve
from tilemosaic.readers.frames import Frames
from tilemosaic.store.lease import leased
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store


def test_an_inspector_zooms_measures_and_reaches_a_raw_frame(sonar, started, page):
    page.goto(started(sonar.store).url)
    expect(page.locator("#map .leaflet-tile-loaded").first).to_be_visible()
    assert page.inner_text("h1") == f"{MARKUP}.zarr"
    assert page.evaluate(PAINTED) > 10_000

    before = page.locator("#scale").inner_html()
    page.click(".leaflet-control-zoom-in")
    page.wait_for_function("(old) => document.querySelector('#scale').innerHTML != old", arg=before)
    with page.expect_response("**/tile/std_error/**"):
        page.select_option("#layer", "std_error")
    expect(page.locator("#colours")).to_have_value("plasma")
    page.click("#show-track")
    expect(page.locator("#map path")).to_have_count(1)

    dataset = sonar.store.dataset()
    x, y = float(dataset.x.mean()), float(dataset.y.mean())
    page.click("#ruler")
    for point in [on_screen(page, x - 0.6, y - 0.8), on_screen(page, x + 0.6, y + 0.8)]:
        page.mouse.click(*point)
    length, unit = page.inner_text(".distance").split()
    assert (float(length), unit) == (pytest.approx(2, abs=0.02), "m")

    page.click("#ruler")
    page.mouse.move(*on_screen(page, x, y))
    page.mouse.down()
    page.mouse.move(1100, 200, steps=3)  # where the panel will open
    page.wait_for_timeout(100)  # or the map glides on
    page.mouse.up()
    page.mouse.click(1100, 200)
    expect(page.locator("#frame")).to_be_visible()
    assert page.inner_text("#seen").endswith("frames saw this spot")
    assert page.inner_text("#source").startswith(str(sonar.recording))
    assert page.locator("img").count() == 1
    page.wait_for_function(
        """() => [...document.querySelectorAll("#map path")].at(-1).getBoundingClientRect().right
            < document.querySelector("#inspector").offsetLeft"""
    )

    page.click("#enlarge")
    expect(page.locator("#large .ring")).to_be_visible()
    assert page.get_attribute("#large .ring", "style") == page.get_attribute("#mark", "style")


def test_the_page_follows_a_run_from_its_start_to_its_end(tmp_path, started, page):
    store, layout = Store(Disk(tmp_path / "m 1.zarr")), layout_of((256, 512))
    store.create()
    store.write_note("progress", {"stage": "tracking", "done": 1, "total": 4})
    page.clock.install()
    page.goto(started(store).url)
    expect(page.locator("#status")).to_contain_text(f"tilemosaic resume '{store.address}'")
    expect(page.locator("#status")).to_contain_text(re.compile("has stopped.*--inputs", re.S))

    with leased(store.storage):
        laid_out(tmp_path / "m 1.zarr", layout)
        polled(page, "document.querySelector('.leaflet-tile')")
        expect(page.locator("#status")).to_have_text("Running: tracking, 1 of 4")
        slide(page, "high", 0.5)
        for done in (1, 2):
            fill_sums(store, layout.grid.tile_at(0, done - 1)[:2], noise((256, 256)))
            store.write_note("progress", {"stage": "accumulate", "done": done, "total": 2})
            polled(page, f"({PAINTED})() == {done * 256**2}")
    expect(page.locator("#layer")).to_have_value("fused")
    assert float(page.inner_text("#high-value")) == pytest.approx(200, abs=2)

    store.update(complete=True)
    polled(page, "document.querySelector('#status').hidden")
    expect(page.locator("#layer")).to_have_value("mosaic")


def test_values_contrast_keys_and_failed_tiles(tmp_path, started, page):
    values = noise((1024, 2048))
    store = make_store(tmp_path / "m.zarr", layout_of((1024, 2048)), {(0, 0): values})
    page.clock.install()
    opened(page, started(store).url)

    def pointed_at():
        east, north = (float(page.inner_text("#position").split()[word]) for word in (1, 4))
        return values[0, int((58e5 - north) / PIXEL), int((east - 51e4) / PIXEL)]

    page.mouse.move(701, 403)  # the view is of an overview, whose pixels are means
    expect(page.locator("#value")).to_have_text(f"Mosaic {pointed_at():.4g}")
    page.route("**/tile/std_error/**", lambda route: route.fulfill(status=409, body="damaged"))
    page.select_option("#layer", "std_error")
    expect(page.locator("#value")).to_have_text(f"Standard error {pointed_at() / 10:.4g}")
    expect(page.locator("#problem")).to_have_text("damaged")
    assert page.evaluate(PAINTED) == 0
    page.unroute("**/tile/std_error/**")
    polled(page, f"({PAINTED})() > 0 && document.querySelector('#problem').hidden")
    page.errors[:] = [error for error in page.errors if "409" not in error]

    first = page.inner_text("#low-value")
    slide(page, "low", 1e3)
    assert (
        float(first) < float(page.inner_text("#low-value")) < float(page.inner_text("#high-value"))
    )
    page.click("#reset")
    expect(page.locator("#low-value")).to_have_text(first)

    page.keyboard.press("Tab")
    expect(page.locator("#fit")).to_be_focused()
    page.evaluate(
        "addEventListener('keydown', (key) => (window.swallowed ||= key.defaultPrevented))"
    )
    for key in "ArrowLeft", "Control+c":
        page.keyboard.press(key)
    assert page.evaluate("window.swallowed") is False


def test_pixels_are_square_and_the_view_outlasts_an_add(tmp_path, started, page):
    board = 100 + 50 * (np.indices((1, 64, 1024)).sum(axis=0) % 2).astype(np.float32)
    layout = layout_of((64, 1024))
    store = make_store(tmp_path / "m.zarr", layout, {(0, 0): board})
    page.clock.install()
    opened(page, started(store).url)
    page.mouse.move(*on_screen(page, 51e4 + 512 * PIXEL, 58e5 - 32 * PIXEL))  # two tiles meet here
    page.mouse.wheel(0, -3000)
    expect(page.locator("#map.enlarged:not(:has(.leaflet-zoom-anim))")).to_be_visible()

    def greys():
        shot = page.screenshot(clip={"x": 600, "y": 330, "width": 400, "height": 120})
        return np.unique(Image.open(io.BytesIO(shot)).convert("L")).tolist()

    # A blur would have every grey between the board's two, and a seam a darker one.
    wait_until(lambda: len(found := greys()) <= 4 and 50 < np.ptp(found) < 70, 10)

    page.evaluate("window.kept = true")
    before, facts = on_screen(page, 510_010, 5_799_999.5), page.inner_text("#facts")
    grown = layout.grid.grown(layout.grid.tile_at(-1, -2))
    make_store(tmp_path / "m.zarr", replace(layout, grid=grown), {(256, 512): board})
    polled(page, f"document.querySelector('#facts').innerText != {json.dumps(facts)}")
    assert on_screen(page, 510_010, 5_799_999.5) == pytest.approx(before, abs=3)
    assert page.evaluate("window.kept")


def test_the_page_leads_with_the_verdict_and_shows_its_evidence(checked, started, page):
    opened(page, started(checked).url)
    expect(page.locator("#verdict")).to_contain_text(re.compile("doubtful.*<i>Two.*checked: speed"))
    page.click("#show-agreement")
    expect(page.locator("#map path[fill='#ef4444']")).to_have_count(1)
    with page.expect_response("**/tile/relief/**"):
        page.select_option("#layer", "relief")
    page.click("#verdict")
    expect(page.locator("#evidence code")).to_have_text(["--forbid-link 0:2", "--add-link 1:2"])


def test_a_colour_survey_s_error_is_one_band_from_zero(camera, started):
    server = started(camera.store)
    limits = json.loads(get(server, "/limits/std_error")[1])
    assert (limits["bands"], limits["low"], limits["colour_map"]) == (1, 0, "plasma")
    assert len(get(server, "/tile/std_error/0/0/0")[1]) == 4 * 512**2


def test_the_track_is_the_sensor_s_whatever_the_perspective():
    """Far from the origin, a little perspective once made half of the pictures pass for sonars."""
    boxes = [(5e5 + x, 4e6, 5e5 + x + 80, 4e6 + 60) for x in range(4)]
    transform = np.array([[[0.1, 0, x], [0, -0.1, y], [0, 0, 1]] for x, _, _, y in boxes])
    transform = transform @ [[[1, 0, 0], [0, 1, 0], [0, (-1) ** n * 1e-5, 1]] for n in range(4)]
    position = np.array([[np.nan] * 3] * 3 + [(5e5, 4e6, 50)])
    track = Track(frame_table(boxes, transform=transform, position=position), True, [])
    assert (track.positions - (5e5, 4e6)).tolist() == [[40, 30], [41, 30], [42, 30], [0, 0]]


@pytest.mark.parametrize("kind", ["sonar", "camera"])
def test_the_mark_in_a_raw_frame_is_on_the_sample_that_saw_the_spot(request, monkeypatch, kind):
    track = Track.of(request.getfixturevalue(kind).store)
    sensor, samples = track.frames.sensor(2), np.zeros_like(track.frames[2].samples)
    samples[70, 8] = 255
    monkeypatch.setattr(Frames, "__getitem__", lambda *_: Frame(samples, sensor))
    spot = project(track.table["transform"][2], sensor.to_plane([8], [70]))[0]
    (seen,) = (each for each in sightings_of(track, spot) if each.row == 2)
    picture = frame_picture(track, 2)[..., 0]
    brightest = np.average(np.argwhere(picture), axis=0, weights=picture[picture > 0]) + 0.5
    np.testing.assert_allclose(np.multiply(seen.mark[::-1], picture.shape), brightest, atol=0.5)
    assert brightest[1] < picture.shape[1] / 2  # a low column is on the left: no mirror


def test_frames_see_exactly_the_spots_that_have_weight(sonar):
    track, weight = Track.of(sonar.store), sonar.store.dataset().weight[::90, ::90].load()
    seen = [
        [bool(sightings_of(track, np.array([x, y]))) for x in weight.x.values]
        for y in weight.y.values
    ]
    assert 0.2 < np.mean(seen) < 0.9
    assert np.mean(seen == (weight.values > 0)) > 0.98


def test_a_tile_holds_the_stored_values(camera, started):
    status, body = get(started(camera.store), "/tile/mosaic/0/0/0")
    values = camera.store.dataset().mosaic.values[:, :512, :512]
    tile = np.frombuffer(body, "<f4").reshape(3, 512, 512)
    assert status == 200
    np.testing.assert_array_equal(tile[:, : values.shape[1], : values.shape[2]], values)


def test_moved_inputs_are_named_and_the_map_still_works(tmp_path, started):
    server = started(make_store(tmp_path / "m.zarr", layout_of((64, 64)), {(0, 0): noise((9, 9))}))
    problem = json.loads(get(server, "/spot/510000.5/5799999.5")[1])["problem"]
    assert "gone.aris" in problem and "--inputs" in problem
    assert get(server, "/frame/0")[0] == 409
    assert get(server, "/track")[0] == get(server, "/tile/mosaic/0/0/0")[0] == 200


def test_the_server_keeps_to_its_own_name_and_its_own_store(camera, started):
    server = started(camera.store)
    assert server.server_address[0] == "127.0.0.1"
    assert get(server, "/state", Host=f"localhost:{server.port}")[0] == 200
    for name in (f"example.invalid:{server.port}", "localhost.example.invalid", ""):
        assert get(server, "/state", Host=name)[0] == 403
    others = ["/zarr.json", "/../server.py", "/frame/8", "/frame/-1", "/tile/work/0/0/0"]
    assert {get(server, path)[0] for path in [*others, "/tile/mosaic/9/0/0"]} == {404}
    with pytest.raises(InputError, match="another --port"):
        serve(camera.store, port=server.port)
