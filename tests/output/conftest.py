import shutil
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import tilemosaic
from tests.output.stores import box_of, frame_table, layout_of, make_store, noise
from tests.readers import writers
from tilemosaic import simulate
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.surface import Surface
from tilemosaic.output.viewer.server import serve
from tilemosaic.store.store import Store

MARKUP = "=<img src=x onerror=alert(1)>&amp; é"  # a legal file name, a formula and markup


@dataclass
class Mosaic:
    transform: np.ndarray
    store: Store
    recording: Path


@pytest.fixture(scope="session")
def sonar(tmp_path_factory):
    """A georeferenced sonar mosaic from true poses, but for the last three frames'."""
    folder = tmp_path_factory.mktemp("sonar")
    track, recording = simulate.lawn_mower(lines=2, length=4, step=0.2), folder / f"{MARKUP}.aris"
    samples = np.random.default_rng(0).integers(40, 200, (len(track), 200, 48), np.uint8)
    recording.write_bytes(writers.aris(samples, delay=2700, period=30, altitude=1.5))
    on_earth = (similarity(510_000, 5_800_000) @ track)[:-3].reshape(-1, 9)[:, :6]
    table, poses = np.column_stack([range(len(on_earth)), on_earth]), folder / "poses.csv"
    np.savetxt(poses, table, "%.15g", ",", header="frame,m00,m01,m02,m10,m11,m12", comments="")
    path = folder / f"{MARKUP}.zarr"
    tilemosaic.run(recording, path, poses=poses, crs=simulate.CRS, resolution=0.01, refine="none")
    return Mosaic(track, Store.open(path), recording)


@pytest.fixture(scope="session")
def camera(tmp_path_factory):
    """A colour mosaic in a map of pixels."""
    folder = tmp_path_factory.mktemp("camera")
    survey = simulate.camera_survey(frames=8, lines=2, shape=(96, 128), colour=True)
    pictures = simulate.write_pictures(survey, folder / "frames")
    poses = survey.write_poses(folder / "poses.csv")
    tilemosaic.run(pictures, folder / "camera.zarr", poses=poses, scale=2, refine="none")
    return Mosaic(survey.transform, Store.open(folder / "camera.zarr"), pictures)


@pytest.fixture(scope="session")
def checked(tmp_path_factory):
    """A doubtful mosaic over a slope that rises to the east by 0.1, with all the evidence."""
    layout = layout_of((128, 256))
    boxes = [box_of(layout, Window(0, left, 128, 128)) for left in (0, 64, 128)]
    first = np.array([1_020_000, 11_599_990])  # knots of half a metre
    knots = first + np.argwhere(np.ones((14, 14))) - 1
    surface = Surface.of(0.5, knots, 0.05 * (knots - first)[:, 0], np.ones(len(knots), bool))
    groups = {
        "agreement": {
            "centre": (("patch", "xy"), np.array([(510_001.0, 5_799_999), (510_003, 5_799_999)])),
            "side": (("patch",), np.ones(2)),
            "result": (("patch",), np.array([1, -1])),
        },
        "pairs": {
            "frames": (("pair", "end"), np.array([(0, 2), (1, 2)])),
            "kind": (("pair",), np.array(["link", "overlap"], object)),
            "residual": (("pair",), np.array([0.31, np.nan])),
            "shift": (("pair",), np.array([0.4, 0.2])),
            "result": (("pair",), np.array([-1, 0])),
        },
    }
    checks = [
        {"name": "passes", "result": "failed", "words": "<i>Two disagree.", "frames": [[1, 2]]},
        {"name": "speed", "result": "unchecked", "words": "There is no log."},
    ]
    path, patches = tmp_path_factory.mktemp("checked") / "m.zarr", {(0, 0): noise((128, 200))}
    evidence = {"groups": groups, "surface": surface, "verdict": "doubtful", "checks": checks}
    return make_store(path, layout, patches, frame_table(boxes), **evidence)


@pytest.fixture
def started():
    with ExitStack() as stack:

        def start(store, port=0):
            server = stack.enter_context(serve(store, port=port))
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture(scope="module")  # while Playwright runs, no other test could start an event loop
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not on the PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def page(browser):
    """A page that may report no error, and reach nothing but the place it was opened from."""
    page, errors, homes = browser.new_page(viewport={"width": 1280, "height": 800}), [], []

    def vet(route):
        url = route.request.url
        homes.append(url)
        if url.startswith(homes[0].rpartition("/")[0]):
            route.continue_()
        else:
            errors.append(f"a request for {url}")
            route.abort()

    page.route("**", vet)
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.errors = errors  # a test that provokes some takes them out
    page.on("pageerror", lambda error: errors.append(str(error)))
    yield page
    page.close()
    assert errors == []
