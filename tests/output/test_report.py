import numpy as np
import pytest

from tests.output.conftest import MARKUP
from tests.output.stores import CRS, PIXEL, frame_table, layout_of, make_store, noise
from tilemosaic.output.report import report
from tilemosaic.output.report.coverage import Coverage
from tilemosaic.output.report.doubts import doubts
from tilemosaic.output.sheets import sheets_of
from tilemosaic.output.track import Track
from tilemosaic.output.wording import ranges_text

BOXES = [(x, 0, x + 4, 4) for x in range(100)]
LOCAL = {"georeferenced": np.zeros(100, bool)}


def test_the_report_stands_alone_and_keeps_names_as_text(sonar, tmp_path, page):
    report(sonar.store, tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("h1") == f"{MARKUP}.zarr"
    frames, text = len(sonar.transform), page.inner_text("body")
    assert f"{sonar.recording}\t{frames - 3} to {frames - 1}" in text
    assert page.evaluate("[...document.images].every((each) => each.naturalWidth > 0)")
    bar, picture = (page.locator(part).first.bounding_box() for part in (".scale i", ".sheet img"))
    metres = (
        bar["width"] / picture["width"] * page.evaluate("document.images[0].naturalWidth") * 0.01
    )
    assert float(page.inner_text(".scale").split()[0]) == pytest.approx(metres, rel=0.01)


def test_an_unfinished_report_says_so_first(tmp_path):
    store = make_store(tmp_path / "m.zarr", layout_of((64, 64)), {})
    store.update(complete=False)
    report(store, tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text("utf-8")
    assert text.index("not finished") < text.index("<h1>")
    assert "found nothing" not in text


def test_coverage_counts_the_pixels_and_the_frames(tmp_path):
    store = make_store(tmp_path / "m.zarr", layout_of((512, 512)), {(250, 3): noise((50, 70))})
    coverage = Coverage.of(sheets_of(store, "mosaic")[0], Track.of(store))
    assert coverage.area == pytest.approx(50 * 70 * PIXEL**2)


@pytest.mark.parametrize(
    ("boxes", "columns", "expected"),
    [
        (BOXES, {}, []),
        (BOXES[:93] + [[np.nan] * 4] * 7, {}, ["7 of 100 frames matched no other frame"]),
        (BOXES, {"quality": [0.8] * 90 + [0.3] * 10}, ["10 of 100 frames match less than half"]),
        (BOXES, {"quality": [0.8] * 95 + [np.nan] * 5}, ["5 of 100 frames were placed without"]),
        (BOXES, LOCAL | {"quality": [np.nan] * 100}, ["is not georeferenced"]),
        (BOXES, LOCAL, ["never crosses itself", "is not georeferenced"]),
        (BOXES, LOCAL | {"segment": np.arange(100) // 25}, ["4 segments", "is not georeferenced"]),
        (
            BOXES,
            {"segment": np.arange(100) // 80, "georeferenced": np.arange(100) < 80},
            ["20 of 100 frames lie in segments that are not georeferenced"],
        ),
    ],
)
def test_each_doubt_is_named_and_no_other(boxes, columns, expected):
    track = Track(frame_table(boxes, **columns), metric=True, inputs=[])
    found = doubts(track, CRS if track.table["georeferenced"].any() else None, 0, checked=False)
    assert len(found) == len(expected)
    assert all(words in each.headline for words, each in zip(expected, found, strict=True))


def test_frame_numbers_are_told_as_ranges():
    assert ranges_text(np.array([3, 7, 8, 9])) == "3, 7 to 9"
    assert ranges_text(np.arange(0, 40, 2)).endswith("12, 14 and 12 more")
