import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

from tests.readers.writers import START, folder, noise, samples_of, saved, scene
from tilemosaic.errors import InputError
from tilemosaic.readers.opening import open_frames


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [
        (".png", "u1"),
        (".png", "u2"),
        (".bmp", "u1"),
        (".tif", "u1"),
        (".tif", "u2"),
        (".tif", "f4"),
    ],
)
@pytest.mark.parametrize("bands", [(), (3,)])
def test_a_folder_comes_back_exactly_in_natural_order(tmp_path, suffix, dtype, bands):
    stack = noise(12, 10, 14, *bands, dtype="u1" if dtype == "u1" else "u2").astype(dtype)
    read = samples_of(open_frames(folder(tmp_path / "plongée 1", stack, suffix)))
    assert read.dtype == dtype
    assert np.array_equal(read, stack)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_palettes(tmp_path, suffix):
    picture = Image.fromarray(noise(10, 14, 3)).quantize(16)
    picture.save(tmp_path / f"a{suffix}")
    assert np.array_equal(open_frames(tmp_path)[0].samples, picture.convert("RGB"))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bands", [2, 4])
def test_transparent_pixels_are_no_data(tmp_path, suffix, bands):
    picture = noise(10, 14, bands)
    picture[2:4, 3:6, -1] = 0
    Image.fromarray(picture).save(tmp_path / f"a{suffix}")
    frame = open_frames(tmp_path)[0]
    expected = np.where(picture[..., -1:], picture[..., :-1], np.nan).squeeze()
    assert np.array_equal(frame.samples, expected, equal_nan=True)
    assert np.array_equal(frame.sensor.valid, picture[..., -1] > 0)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(tmp_path, suffix, orientation):
    picture = Image.fromarray(scene(24, 32))
    picture.getexif()[274] = orientation
    picture.save(tmp_path / f"a{suffix}", exif=picture.getexif(), quality=100)
    expected = np.array(ImageOps.exif_transpose(picture), int)
    assert abs(open_frames(tmp_path)[0].samples - expected).max() <= 2


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_exif_gives_time_position_and_focal_length_but_no_altitude(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x8769] = {36867: "2023:11:15 00:13:20", 37521: "25", 36881: "+02:00", 41989: 36}
    exif[0x8825] = {1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 36.0), 6: 120.0, 17: 45.0}
    Image.fromarray(scene(40, 60)).save(tmp_path / f"a{suffix}", exif=exif.tobytes())
    frames = open_frames(tmp_path)
    row = frames.table[["time", "latitude", "longitude", "heading"]][0].item()
    assert row == pytest.approx((START + 0.25, -33.5, -70.26, 45), abs=1e-6)
    assert np.isnan(frames.table["altitude"][0])
    assert frames.sensors[0].focal_length == 60


def photographs(path, tags, suffix=".jpg", **options):
    """One for each pair of a camera's and a receiver's tags."""
    for index, (camera, gps) in enumerate(tags):
        exif = Image.Exif()
        exif[0x8769], exif[0x8825] = camera, gps
        Image.fromarray(scene(16, 24)).save(
            path / f"{index}{suffix}", exif=exif.tobytes(), **options
        )
    return open_frames(path)


FIX = {1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 36.0)}


@pytest.mark.parametrize("missing", [(1,), (3,), (1, 3)])
def test_a_position_without_its_hemisphere_is_not_used(tmp_path, missing):
    frames = photographs(tmp_path, [({}, {tag: FIX[tag] for tag in FIX if tag not in missing})])
    assert np.isnan(frames.table[["latitude", "longitude"]][0].item()).all()
    assert "no hemisphere" in frames.notes[0]


def test_a_void_fix_is_none(tmp_path):
    frames = photographs(tmp_path, [({}, FIX | {9: "V"}), ({}, FIX | {9: "A"})])
    assert frames.table["latitude"].tolist() == pytest.approx([np.nan, -33.5], nan_ok=True)


@pytest.mark.parametrize(
    ("clock", "gps_seconds", "date", "expected"),
    [
        ("2023:11:15 00:13:2{}", [19, 24, 27], "2023:11:14", [0.25, 4.25, 8.25]),  # a zone
        ("2023:11:15 00:13:2{}", [19, 24, 27], "", [0.25, 4.25, 8.25]),
        ("2023:11:14 22:14:2{}", [20, 24, 28], "2023:11:14", [0, 4, 8]),  # a minute fast
        ("2023:11:15 00:13:2{}", [9, 9, 9], "2023:11:14", [0.25, 4.25, 8.25]),  # an old fix
        ("", [20, 22, 24], "2023:11:14", [0, 2, 4]),
    ],
)
def test_gps_time_sets_the_cameras_clock(tmp_path, clock, gps_seconds, date, expected):
    tags = [
        (
            {36867: clock.format(4 * n), 37521: "25"},
            FIX | {7: (22.0, 13.0, float(second)), 29: date},
        )
        for n, second in enumerate(gps_seconds)
    ]
    times = photographs(tmp_path, tags).table["time"] - START
    assert times == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("form", [' drone-dji:{0}="{1}"', "<drone-dji:{0}>{1}</drone-dji:{0}>"])
@pytest.mark.parametrize(
    ("gimbal", "expected"),
    [
        (("-30.50", "-89.90", "+0.00"), (329.5, -89.9, 0)),
        (("-155.90", "-90.00", "+180.00"), (24.1, -90, 0)),
        (("+0.00", "+0.00", "+0.00"), (12, np.nan, np.nan)),
    ],
)
def test_a_drones_xmp_gives_its_gimbal_and_height(tmp_path, form, gimbal, expected):
    names = (f"Gimbal{angle}Degree" for angle in ("Yaw", "Pitch", "Roll"))
    values = dict(zip(names, gimbal, strict=True)) | {"FlightYawDegree": "+12.0"}
    values |= {"RelativeAltitude": "+40.20", "AbsoluteAltitude": "+512.00"}
    xmp = "".join(form.format(*pair) for pair in values.items()).encode()
    row = photographs(tmp_path, [({}, FIX)], xmp=xmp).table[0]
    found = row[["heading", "pitch", "roll", "altitude", "depth", "latitude"]].item()
    assert found == pytest.approx((*expected, 40.2, -40.2, -33.5), abs=1e-4, nan_ok=True)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("by_glob", [False, True])
def test_an_export_among_the_pictures_is_no_frame(tmp_path, suffix, by_glob):
    path = folder(tmp_path / "a", noise(3, 10, 14))
    before = open_frames(path).recording_fingerprints()
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[305] = "tilemosaic"
    text.add_text("Software", "tilemosaic")
    marker = {"pnginfo": text} if suffix == ".png" else {"exif": exif}
    Image.fromarray(noise(20, 20)).save(export := path / f"0 mosaic{suffix}", **marker)
    frames = open_frames(sorted(path.iterdir()) if by_glob else path)
    assert (frames.total, frames.recording_fingerprints()) == (3, before)
    assert "skipped 1 exported mosaic" in frames.notes[0]
    assert len(open_frames(export)) == 1


def test_the_focal_length_follows_a_reduced_picture(shared):
    (sensor,) = open_frames(shared / "data/optical/seneca_drone/frames").sensors
    assert sensor.focal_length == pytest.approx(624, abs=1)


def test_grey_saved_as_colour_is_grey(tmp_path):
    stack = noise(3, 10, 14)
    frames = open_frames(folder(tmp_path / "a", np.stack([stack] * 3, axis=-1)))
    assert np.array_equal(samples_of(frames), stack)


def test_sizes_bands_and_depths_may_differ(tmp_path):
    pictures = [noise(10, 14), noise(12, 9, 3), noise(10, 14, dtype="u2")]
    frames = open_frames(folder(tmp_path / "a", pictures))
    assert [frame.samples.shape for frame in frames] == [(10, 14, 3), (12, 9, 3), (10, 14, 3)]
    assert np.array_equal(frames[0].samples[..., 1], pictures[0].astype(int) * 257)
    assert np.array_equal(frames[2].samples[..., 1], pictures[2])
    assert len(frames.notes) == 2


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.7])
@pytest.mark.parametrize("by_glob", [False, True])
def test_broken_pictures_and_strays_are_counted(tmp_path, suffix, kept, by_glob):
    path = folder(tmp_path / "a", noise(4, 40, 50), suffix)
    broken = path / f"1{suffix}"
    broken.write_bytes(broken.read_bytes()[: int(kept * broken.stat().st_size)])
    for stray in "Thumbs.db", f"._0{suffix}", "notes.txt":
        saved(path / stray, b"\0\5\x16\7")
    frames = open_frames(sorted(path.iterdir()) if by_glob else path)
    assert [frame.damaged for frame in frames] == [False, True, False, False]
    assert "skipped 3 other files" in frames.notes[0]
    assert not frames.table["recording"].any()


def test_a_photograph_cut_after_its_thumbnail_is_damaged(tmp_path):
    thumbnail, photograph = (cv2.imencode(".jpg", noise(n, n))[1].tobytes() for n in (8, 64))
    segment = b"\xff\xe5" + struct.pack(">H", len(thumbnail) + 2) + thumbnail
    whole = photograph[:2] + segment + photograph[2:]
    for name, data in ("0.jpg", whole + b"trailer \xff\xda"), ("1.jpg", whole[:-1000]):
        saved(tmp_path / name, data)
    assert [frame.damaged for frame in open_frames(tmp_path)] == [False, True]


def test_a_shells_order_is_kept_but_pointed_out(tmp_path):
    frames = open_frames(sorted(folder(tmp_path / "a", noise(11, 8, 8)).iterdir()))
    assert frames.sources[2].name.endswith("10.png")
    assert "10 before 9" in frames.notes[0]


@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw"}, {"bigtiff": True}, {"imagej": True}]
)
def test_each_multi_page_tiff_is_a_recording(tmp_path, options):
    stack = noise(10, 8, 12, dtype="u2")
    for name, part in ("a.tif", stack[:5]), ("b.tif", stack[5:]):
        tifffile.imwrite(tmp_path / name, part, **options)
    frames = open_frames([tmp_path / "a.tif", tmp_path / "b.tif"])
    assert np.array_equal(samples_of(frames), stack)
    assert frames.table["recording"].tolist() == [0] * 5 + [1] * 5


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_cut_tiff_stack_gives_its_whole_pages(tmp_path, compression):
    stack, path = noise(8, 40, 50), tmp_path / "a.tif"
    tifffile.imwrite(path, stack, compression=compression)
    frames = open_frames(saved(path, path.read_bytes()[:11000]))
    assert np.array_equal(samples_of(frames[:4]), stack[:4])
    assert frames[-1].damaged


def test_a_ring_of_tiff_pages_is_read_once(tmp_path):
    stack, path = noise(5, 8, 12), tmp_path / "a.tif"
    tifffile.imwrite(path, stack)
    with tifffile.TiffFile(path) as tiff:
        link, data = tiff.pages.next_page_offset, path.read_bytes()
    saved(path, data[:link] + data[4:8] + data[link + 4 :])
    assert np.array_equal(samples_of(open_frames(path)), stack)


def test_an_imagej_stack_with_one_directory(tmp_path):
    stack = noise(5, 8, 12)
    tifffile.imwrite(
        tmp_path / "a.tif", stack, imagej=True, truncate=True, metadata={"axes": "TYX"}
    )
    assert np.array_equal(samples_of(open_frames(tmp_path / "a.tif")), stack)


def test_an_absurd_picture_is_refused(tmp_path):
    data = bytearray(cv2.imencode(".png", noise(8, 8))[1])
    data[16:24] = struct.pack(">II", 60000, 60000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(InputError, match=r"a\.png: it claims"):
        open_frames(saved(tmp_path / "a.png", data))


def test_a_damaged_picture_does_not_bring_its_claimed_size(tmp_path):
    path = folder(tmp_path / "a", noise(3, 8, 8), ".bmp")
    data = (path / "0.bmp").read_bytes()
    saved(path / "0.bmp", data[:18] + struct.pack("<II", 9000, 9000) + data[26:])
    frames = open_frames(path)
    assert [sensor.shape for sensor in frames.sensors] == [(8, 8)]
    assert [frame.damaged for frame in frames] == [True, False, False]


def test_a_folder_without_pictures_says_what_it_holds(tmp_path):
    (tmp_path / "frames").mkdir()
    with pytest.raises(InputError, match=r"no PNG.*only frames"):
        open_frames(tmp_path)


def test_a_faulty_colour_profile_is_passed_over_in_silence(tmp_path, capfd):
    picture = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    Image.fromarray(picture).save(tmp_path / "a.png", icc_profile=b"junk" * 80)
    np.testing.assert_array_equal(open_frames(tmp_path / "a.png")[0].samples, picture)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("bands", [2, 4, 5, 9])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_a_tiff_keeps_every_band_that_is_not_alpha(tmp_path, bands, planes):
    picture = noise(10, 14, bands + 1, dtype="u2")
    picture[2:4, :, bands - 1] = picture[7, :, bands] = 0
    for name, alpha in ("plain.tif", 0), ("alpha.tif", 1):
        stored = picture[..., : bands + alpha]
        tifffile.imwrite(
            tmp_path / name,
            stored if planes == "contig" else np.moveaxis(stored, 2, 0),
            photometric="minisblack",
            planarconfig=planes,
            extrasamples=[0] * (bands - 1) + [2] * alpha,
        )
    alpha, plain = open_frames(tmp_path)
    assert plain.sensor.bands == alpha.sensor.bands == bands
    assert np.array_equal(plain.samples, picture[..., :-1])
    expected = np.where(picture[..., -1:], picture[..., :-1], np.nan)
    assert np.array_equal(alpha.samples, expected, equal_nan=True)


def test_other_numbers_of_bands_are_not_mixed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(10, 14, 5), planarconfig="contig", photometric=1)
    tifffile.imwrite(tmp_path / "b.tif", noise(10, 14, 3))
    with pytest.raises(InputError, match=r"a\.tif holds pictures of 5 bands, but .*b\.tif"):
        open_frames(tmp_path)


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("f4", "-9999"), ("f4", "-3.4028235e+38"), ("i2", "-32768"), ("u2", "0")]
)
def test_the_nodata_value_of_a_tiff_is_no_data(tmp_path, dtype, nodata):
    picture = noise(10, 14).astype(dtype)
    picture[3, 4:8] = float(nodata)
    tifffile.imwrite(tmp_path / "a.tif", picture, extratags=[(42113, "s", 0, nodata)])
    samples = open_frames(tmp_path)[0].samples
    assert np.array_equal(samples, np.where(picture > 0, picture, np.nan), equal_nan=True)


def test_a_colour_with_one_band_at_the_nodata_value_is_data(tmp_path):
    picture = noise(10, 14, 3)
    picture[3, 4], picture[5, 5, 2] = 0, 0
    tifffile.imwrite(tmp_path / "a.tif", picture, extratags=[(42113, "s", 0, "0")])
    assert np.argwhere(np.isnan(open_frames(tmp_path)[0].samples[..., 2])).tolist() == [[3, 4]]


def test_the_mask_page_of_a_tiff_marks_no_data(tmp_path):
    valid = noise(10, 14, seed=1) > 30
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(noise(10, 14), metadata=None)
        tiff.write(valid, subfiletype=4, photometric="mask", metadata=None)
    (frame,) = open_frames(tmp_path)
    assert np.array_equal(np.isfinite(frame.samples), valid)
