import html
import io
import re

import numpy as np
import pypdf
import pytest

import tilemosaic
from tests.output.conftest import MARKUP
from tests.output.stores import CRS, PIXEL, box_of, frame_table, layout_of, make_store, noise
from tilemosaic.geometry.grid import Window
from tilemosaic.output.cutout import Cutout
from tilemosaic.output.painting import Painter
from tilemosaic.output.report import report
from tilemosaic.output.report.coverage import Coverage
from tilemosaic.output.report.doubts import doubts
from tilemosaic.output.report.figures import track_marks
from tilemosaic.output.report.plates import Plate, panels_for
from tilemosaic.output.report.tables import left_out
from tilemosaic.output.sheets import sheets_of
from tilemosaic.output.track import NO_FRAMES, Track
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


def words_of(store, path):
    report(store, path)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", path.read_text("utf-8"))).split())


def test_it_leads_with_the_verdict_and_shows_the_evidence(checked, tmp_path):
    text = words_of(checked, tmp_path / "r.html")
    order = (
        "is doubtful",
        "<i>Two disagree.",
        "Not checked: speed",
        "The mosaic.",
        "Local agreement",
    )
    places = [
        text.index(words) for words in (*order, "Relief", "0.31 0.4 disagrees --forbid-link 0:2")
    ]
    assert places == sorted(places)
    assert "Surveyed 2025-06-15 15:06. At 52.350" in text


def test_it_names_the_poses_and_the_version(sonar, tmp_path):
    text = words_of(sonar.store, tmp_path / "r.html")
    assert "poses.csv" in text and f"Made by tilemosaic {tilemosaic.__version__}" in text


def test_frames_left_out_have_their_file_s_numbers_and_times():
    boxes = [[np.nan] * 4 if 60 <= row <= 62 else box for row, box in enumerate(BOXES)]
    table = frame_table(boxes, source=["a"] * 50 + ["b"] * 50, index=np.arange(100) % 50)
    track = Track(table, metric=True, inputs=[])
    (row,) = left_out(track)
    assert (row.source, row.indices, row.frames) == ("b", "10 to 12", "60 to 62")
    assert row.times == "2025-06-15 15:06:46.00 to 2025-06-15 15:06:46.20"
    (mark,) = (mark for mark in track_marks(track, []) if mark.kind == "lost")
    assert (mark.text, mark.point.tolist()) == ("60 to 62", [61, 2])


def test_pieces_that_only_a_log_joins_are_counted_and_no_crs_is_no_georeference(tmp_path):
    table = frame_table([(1, -1, 2, 0)] * 4, links=[(0, 1), (2, 3)])
    store = make_store(tmp_path / "m.zarr", layout_of((64, 64), crs=None), {}, table)
    text = words_of(store, tmp_path / "r.html")
    assert "2 pieces that no match joins" in text and "no: in the log's coordinates" in text


def test_the_thin_share_counts_frames_and_not_their_weights(camera):
    track, weight = Track.of(camera.store), camera.store.dataset().weight[::7, ::7].load()
    rows, columns = np.nonzero(weight.values)
    spots = np.column_stack([weight.x[columns], weight.y[rows]])
    places = np.array([track.projection(row).to_samples(spots) for row in range(8)])
    counts = ((places > -0.5) & (places < (127.5, 95.5))).all(axis=-1).sum(axis=0)
    coverage = Coverage.of(sheets_of(camera.store, "mosaic")[0], track)
    assert coverage.thin == pytest.approx(np.mean(counts < 2), abs=0.03)
    assert coverage.frames == np.median(counts)


def test_a_long_line_is_turned_and_cut_into_strips(tmp_path):
    rows, columns = np.indices((1024, 1024))
    line = np.where(abs(rows - columns) < 24, noise((1024, 1024)), np.nan)
    store = make_store(tmp_path / "m.zarr", layout_of((1024, 1024), tile=512), {(0, 0): line})
    whole = Cutout.whole(sheets_of(store, "mosaic"))
    panels = panels_for(Coverage.of(whole.sheets[0], Track(NO_FRAMES, True, [])).rim, whole)
    plate = Plate(panels, whole, Painter(0, 200), 1000)
    assert len(panels) == 6 and plate.north == pytest.approx(-45, abs=1)
    opacity = panels[2].picture(whole, plate.painter, 1000)[..., -1]
    assert len(opacity) > 32 and (opacity > 0).mean() > 0.9
    assert plate.scale_bar()[0] == 1


def test_the_page_fits_a_phone_and_a4_and_the_track_its_panel(tmp_path, page):
    layout = layout_of((1024, 256))
    box = box_of(layout, Window(0, 0, 1024, 256))
    position = [(510_002, 5_799_975 - row, 1) for row in range(3)]  # short of all that was seen
    source = ["/a/long/path/" + "x" * 80] * 3
    table = frame_table([box, box, [np.nan] * 4], position=position, source=source)
    report(
        make_store(tmp_path / "m.zarr", layout, {(0, 0): noise((1024, 256))}, table),
        tmp_path / "r.html",
    )
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto((tmp_path / "r.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    line, panel = (
        page.locator(f"#track {part}").last.bounding_box() for part in ("polyline", ".panel")
    )
    assert panel["y"] <= line["y"] <= line["y"] + line["height"] <= panel["y"] + panel["height"] + 2
    first = pypdf.PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages[0]
    assert "The mosaic." in first.extract_text()
