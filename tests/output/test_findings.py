import csv
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import tilemosaic
from tests.output.browsing import get, on_screen, opened, polled, post
from tests.output.conftest import MARKUP
from tests.output.stores import layout_of, make_store, noise
from tests.pipeline.servers import s3_server
from tests.surveys import small_sonar
from tests.surveys import tilemosaic as command
from tilemosaic import simulate
from tilemosaic.errors import InputError
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.output.findings.listing import findings
from tilemosaic.output.findings.notebook import Notebook
from tilemosaic.output.track import Track
from tilemosaic.store.store import Store

ROCK, RADIUS, HEIGHT, ALTITUDE = np.array([0.1, 4.0]), 0.25, 0.3, 1.5
ON_EARTH = similarity(510_000, 5_800_000)
MOVED = similarity(510_003, 5_799_998, 0.5)  # as a corrected log would place the survey
SPOT = [[510_000.5, 5_799_999.5]]


@dataclass(frozen=True, kw_only=True)
class OneRock(simulate.Seabed):
    """A flat bed with a bright, flat-topped rock."""

    flat = False

    def lattice(self, least, most):
        heights, corner = super().lattice(least, most)
        y, x = np.indices(heights.shape) * simulate.seabed.RELIEF_GRAIN
        near = np.hypot(x + corner[0] - ROCK[0], y + corner[1] - ROCK[1]) < RADIUS
        return heights + np.float32(HEIGHT) * near, corner

    def sample(self, x, y, *, blur=0.0):
        return np.where(np.hypot(x - ROCK[0], y - ROCK[1]) < RADIUS, 0.9, 0.5).astype(np.float32)


@dataclass
class Site:
    recording: Path
    track: np.ndarray
    path: Path

    def run(self, place=ON_EARTH, recording=None, frames=":", **options):
        poses = (place @ self.track)[slice(*(int(n) if n else None for n in frames.split(":")))]
        usual = {"resolution": 0.02, "crs": simulate.CRS, "refine": "none", "overwrite": True}
        inputs = recording or self.recording
        tilemosaic.run(inputs, self.path, poses=poses, frames=frames, **usual | options)
        return Store.open(self.path)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    track = similarity(0.0, np.linspace(-0.5, 0.5, 6))
    sensor = simulate.aris_sensor(beams=64, samples=300)
    survey = simulate.sonar_survey(track, sensor=sensor, scene=OneRock(), speckle=0.3)
    return simulate.write_aris(survey, tmp_path_factory.mktemp("rock") / "rock.aris"), track


@pytest.fixture
def site(recorded, tmp_path):
    return Site(*recorded, tmp_path / "m.zarr")


@pytest.fixture
def store(tmp_path):
    return make_store(tmp_path / "m.zarr", layout_of((64, 64)), {(0, 0): noise((64, 64))})


def notebook(store):
    return Notebook(store, Track.of(store))


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


SHADOW_ENDS = """(image) => {
    const { naturalWidth: width, naturalHeight: height } = image;
    const canvas = new OffscreenCanvas(width, height).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const across = parseFloat(document.querySelector("#large .ring").style.left) / 100;
    const { data } = canvas.getImageData(across * width, 0, 1, height);
    const dark = [...Array(height).keys()].filter((y) => data[4 * y + 3] && data[4 * y] < 40);
    return [dark.at(-1) + 1, dark[0]].map((y) => [across, y / height]);
}"""


def test_a_target_is_marked_measured_and_found_again_after_a_rerun(site, started, page, tmp_path):
    server = started(site.run())
    opened(page, server.url)
    x, y = project(ON_EARTH, ROCK[None])[0]
    ends = [on_screen(page, x + side * RADIUS, y) for side in (-1, 1)]
    page.click("#line")
    page.mouse.click(*ends[0])
    page.mouse.dblclick(*ends[1])
    expect(page.locator("#finding-name")).to_be_focused()
    page.keyboard.type(MARKUP)
    page.fill("#finding-note", "</p><script>alert(1)</script>")
    page.click("#shadow")
    picture = page.locator("#large img")
    page.wait_for_selector("#large .picture[style]")
    box = picture.bounding_box()
    for across, down in picture.evaluate(SHADOW_ENDS):
        page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])
    expect(page.locator("#large-words")).to_contain_text("m high")

    page.goto("about:blank")
    server.shutdown()
    server.server_close()
    store = site.run(MOVED, resolution=0.03)
    opened(page, started(store, server.port).url)
    expect(page.locator("#map .label")).to_have_text(f"1. {MARKUP}")

    listed = command("findings", site.path, "-o", tmp_path / "f.csv")
    (row,) = rows_of(tmp_path / "f.csv")
    assert MARKUP in listed.stdout and row["name"] == f"'{MARKUP}"
    place = {axis: float(row[axis]) for axis in "xy"}
    assert list(place.values()) == pytest.approx(project(MOVED, ROCK[None])[0], abs=0.02)
    assert float(row["length"]) == pytest.approx(2 * RADIUS, abs=0.03)
    assert float(row["height"]) == pytest.approx(HEIGHT, rel=0.15)

    tilemosaic.report(store, tmp_path / "r.html")
    page.unroute("**")
    page.goto((tmp_path / "r.html").as_uri())
    text = page.inner_text(".target")
    assert MARKUP in text and "<script>" in text and f"E {place['x']:.2f}" in text
    assert "m high" in text and page.locator(".target img").count() == 2


def test_findings_follow_their_frames_through_add_selection_and_overwrite(site, tmp_path):
    corners = np.array([(-0.3, 3.5), (0.3, 3.5), (9.0, 4.0)])  # no frame saw the last
    store = site.run(frames="2:")
    notebook(store).mark("area", project(ON_EARTH, corners))
    other = tmp_path / "other.aris"
    simulate.write_aris(small_sonar(site.track, seed=3), other)
    tilemosaic.add(site.path, other, poses=ON_EARTH @ similarity(-6, 6) @ site.track)
    np.testing.assert_array_equal(findings(store)[0].points, project(ON_EARTH, corners))

    renamed = shutil.copy(site.recording, tmp_path / "renamed.aris")
    (found,) = findings(site.run(MOVED, renamed, frames=":4", range="3:6"))
    np.testing.assert_allclose(found.points, project(MOVED, corners), atol=2e-3, rtol=0)

    (found,) = findings(site.run(recording=other))
    assert found.anchor == "coordinates"
    np.testing.assert_allclose(found.points, project(ON_EARTH, corners), atol=1e-6, rtol=0)
    findings(site.run(np.eye(3), other, crs=None), tmp_path / "lost.csv")
    assert [(row["anchor"], row["x"]) for row in rows_of(tmp_path / "lost.csv")] == [("lost", "")]


def test_a_finding_stays_on_its_sample_when_the_altitude_is_corrected(site):
    spot = project(ON_EARTH, ROCK[None])
    store = site.run(frames=":1")
    notebook(store).mark("point", spot)
    sample = Track.of(store).projection(0).to_samples(spot)
    (found,) = findings(site.run(frames=":1", altitude=2.2))
    assert abs(found.points - spot).max() > 0.2
    np.testing.assert_allclose(Track.of(store).projection(0).to_samples(found.points), sample)


def test_sizes_and_geojson(store, tmp_path):
    rectangle = project(
        similarity(510_000, 5_799_990, 0.3), np.array([(0, 0), (4, 0), (4, 1), (0, 1)])
    )
    notebook(store).mark("area", rectangle, "Plate")
    (found,) = findings(store, tmp_path / "f.geojson")
    assert found.sizes == pytest.approx({"length": 4, "width": 1, "area": 4})
    (feature,) = json.loads((tmp_path / "f.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"][0][0] == pytest.approx([3.1468, 52.3501], abs=1e-3)
    assert feature["properties"]["name"] == "Plate"


def test_writers_at_once_lose_nothing(store):
    key = notebook(store).mark("point", np.array(SPOT), "a")
    jobs = [lambda book: book.mark("point", np.array(SPOT))] * 8
    jobs += [
        lambda book: book.reword(key, "name", "a", "b"),
        lambda book: book.reword(key, "note", "", "c"),
    ]
    books = [notebook(store) for _ in jobs]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job, book: job(book), jobs, books))
    first, *others = findings(store)
    assert (first.name, first.note, len(others)) == ("b", "c", 8)
    with pytest.raises(InputError, match="Another page has changed this name to “b”"):
        books[0].reword(key, "name", "a", "stale")

    store.storage.put({f"work/findings/{key}.4.json": b'{"name": "to'})  # a writer was killed
    assert findings(store)[0].name == "b"
    books[0].remove(key)
    assert len(findings(store)) == 8


def test_an_open_page_sees_another_s_findings_and_keeps_its_own_typing(store, started, page):
    server = started(store)
    key = json.loads(post(server, {"action": "mark", "kind": "point", "points": SPOT})[1])["id"]
    page.clock.install()
    opened(page, server.url)
    page.click("#findings button")
    page.fill("#finding-note", "mine")
    for part, old in ("name", "Point 1"), ("note", ""):
        post(server, {"action": part, "id": key, "old": old, "new": "theirs"})
    polled(page, "document.querySelector('#finding-name').value == 'theirs'")
    page.locator("#finding-note").blur()
    expect(page.locator("#saved")).to_contain_text("Another page has changed this note")
    assert (page.input_value("#finding-note"), findings(store)[0].note) == ("mine", "theirs")
    page.click("text=Save >> nth=0")
    expect(page.locator("#saved")).to_have_text("Saved.")
    assert findings(store)[0].note == "mine"
    page.errors[:] = [error for error in page.errors if "409" not in error]


def test_only_the_viewer_s_own_page_writes_and_only_sound_findings(store, started):
    server, change = started(store), {"action": "mark", "kind": "point", "points": SPOT}
    foreign = f"example.invalid:{server.port}"
    for origin in None, "null", "http://127.0.0.1:1", f"http://{foreign}":
        assert post(server, change, Origin=origin)[0] == 403
    assert post(server, change, Origin=f"http://{foreign}", Host=foreign)[0] == 403
    wrong = [{"points": [[1, float("nan")]]}, {"points": [[1], "a"]}, {"kind": "area"}, {"kind": 1}]
    assert {post(server, change | each)[0] for each in wrong} == {409}
    assert post(server, {"action": "remove", "id": "../../zarr"})[0] == 409
    assert findings(store) == []


def test_a_store_in_s3_takes_findings_and_is_viewed_reported_and_exported(
    site, started, tmp_path, monkeypatch
):
    site.run()
    with s3_server(tmp_path) as (s3, variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        s3.put(str(site.path), "surveys/m.zarr", recursive=True)
        try:
            server = started(address := "s3://surveys/m.zarr")
            points = project(ON_EARTH, ROCK[None]).tolist()
            assert post(server, {"action": "mark", "kind": "point", "points": points})[0] == 200
            assert len(get(server, "/tile/mosaic/0/0/0")[1]) == 4 * 512**2
            assert findings(address)[0].points.tolist() == points
            tilemosaic.report(address, tmp_path / "r.html")
            tilemosaic.export(address, tmp_path / "m.kmz")
        finally:
            s3.clear_instance_cache()
    assert "Point 1" in (tmp_path / "r.html").read_text("utf-8")
