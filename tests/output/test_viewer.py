import json
import threading
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.output.conftest import MARKUP
from tests.output.stores import fill_sums, laid_out, layout_of, make_store, noise
from tilemosaic.errors import InputError
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.matrices import project
from tilemosaic.output.raw_frames import frame_picture, sightings_of
from tilemosaic.output.track import Track
from tilemosaic.output.viewer.server import serve
from tilemosaic.readers.frames import Frames
from tilemosaic.store.storage import Disk
from tilemosaic.store.store import Store

PAINTED = """() => [...document.querySelectorAll("#map canvas")]
    .flatMap((tile) => tile.getContext("2d").getImageData(0, 0, 512, 512).data)
    .reduce((sum, bytes) => sum + bytes.filter((byte, i) => i % 4 == 3 && byte).length, 0)"""


@pytest.fixture
def started():
    with ExitStack() as stack:

        def start(store):
            server = stack.enter_context(serve(store))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server

        yield start


def get(server, path, **headers):
    with closing(HTTPConnection(*server.server_address)) as connection:
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        return reply.status, reply.read()


def on_screen(page, x, y):
    """Where a map position is, from the coordinates that the page shows for two other points."""
    shown, points = [], np.array([(500, 200), (800, 600)])
    for point in points.tolist():
        page.mouse.move(*point)
        words = page.inner_text("#position").split()
        shown.append(np.array([words[1], words[4]], float))
    return (
        points[0] + ((x, y) - shown[0]) * (points[1] - points[0]) / (shown[1] - shown[0])
    ).tolist()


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
    page.mouse.click(*on_screen(page, x, y))
    expect(page.locator("#frame")).to_be_visible()
    assert page.inner_text("#seen").endswith("frames saw this spot")
    assert page.inner_text("#source").startswith(str(sonar.recording))
    assert page.locator("img").count() == 1


def test_the_page_follows_a_run_from_its_start_to_its_end(tmp_path, started, page):
    store, layout = Store(Disk(tmp_path / "m.zarr")), layout_of((256, 512))
    store.create()
    store.write_note("progress", {"stage": "tracking", "done": 1, "total": 4})
    page.goto(started(store).url)
    expect(page.locator("#status")).to_contain_text("The run has stopped: tracking, 1 of 4")

    laid_out(tmp_path / "m.zarr", layout)
    for done in (1, 2):
        fill_sums(store, layout.grid.tile_at(0, done - 1)[:2], noise((256, 256)))
        store.write_note("progress", {"stage": "accumulate", "done": done, "total": 2})
        page.wait_for_function(f"() => ({PAINTED})() == {done * 256**2}", polling=100)
    expect(page.locator("#layer")).to_have_value("fused")

    store.update(complete=True)
    expect(page.locator("#status")).to_be_hidden()
    expect(page.locator("#layer")).to_have_value("mosaic")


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
    assert "gone.aris" in json.loads(get(server, "/spot/510000.5/5799999.5")[1])["problem"]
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
