import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import pytest

from tests.readers.writers import flight, noise, samples_of, saved, scene, video
from tilemosaic.errors import InputError
from tilemosaic.readers.cache import DECODED
from tilemosaic.readers.opening import describe, open_frames
from tilemosaic.readers.video import packets
from tilemosaic.readers.video import streams as video_reader

FLIGHT = flight(90, 48, 64, step=2)
OPEN_GOP = {"x264-params": "open-gop=1:keyint=10:scenecut=0:b-adapt=0:bframes=3"}


def in_sequence(path, form="gray"):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format=form) for frame in container.decode(video=0)])


@pytest.fixture
def decoded(monkeypatch):
    """Counts frames as they are decoded, with nothing cached."""
    seen, decode = [], packets._decode

    def counting(*arguments):
        for pair in decode(*arguments):
            seen.append(pair[0])
            yield pair

    monkeypatch.setattr(packets, "_decode", counting)
    monkeypatch.setattr(DECODED, "n", 0)
    DECODED.clear()
    return seen


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        *((f"a.{suffix}", "libx264", OPEN_GOP) for suffix in ("mp4", "mkv", "ts", "avi", "h264")),
        ("a.mov", "libx264", {"g": "10"}),
        ("a.flv", "libx264", {"g": "10"}),
        ("a.mp4", "libx265", {"x265-params": "keyint=10:log-level=none:pools=none"}),
        ("a.avi", "mpeg4", {"g": "10", "bf": "2"}),
        ("a.mpg", "mpeg2video", {"g": "10", "bf": "2"}),
        ("a.webm", "libvpx", {"g": "10"}),
        ("a.wmv", "wmv2", {"g": "10"}),
    ],
)
def test_any_order_gives_the_frames_of_a_plain_decode(tmp_path, decoded, name, codec, options):
    path = video(tmp_path / name, FLIGHT, codec, **options)
    frames, expected = pickle.loads(pickle.dumps(open_frames(path))), in_sequence(path)
    order = np.random.default_rng(0).permutation(len(FLIGHT))
    decoded.clear()
    assert len(frames) == len(FLIGHT)
    assert np.array_equal(samples_of(frames.take(order)), expected[order])
    assert len(decoded) < 12 * len(FLIGHT)
    assert np.allclose(frames.table["time"], np.arange(len(FLIGHT)) / 25)
    assert not frames.notes


def test_interleaved_runs_decode_each_frame_once(tmp_path, decoded):
    frames = open_frames(video(tmp_path / "a.mp4", FLIGHT, g="30", sc_threshold="0"))
    decoded.clear()
    samples_of(frames.take(np.arange(90).reshape(3, 30).T.ravel()))
    assert len(decoded) < 100


def test_threads_share_a_video(tmp_path, monkeypatch):
    monkeypatch.setattr(DECODED, "n", 50_000)
    path = video(tmp_path / "a.mkv", FLIGHT, **OPEN_GOP)
    frames, expected = open_frames(path), in_sequence(path)
    starts = [0, 40, 10, 65, 5, 40, 70, 20]
    with ThreadPoolExecutor(4) as pool:
        runs = pool.map(lambda start: samples_of(frames[start : start + 20]), starts)
    assert all(np.array_equal(r, expected[s : s + 20]) for s, r in zip(starts, runs, strict=True))


def test_a_phone_held_upright(tmp_path):
    data = video(tmp_path / "a.mp4", FLIGHT[:2]).read_bytes()
    level, clockwise = (struct.pack(">5i", a, b, 0, -b, a) for a, b in ((65536, 0), (0, 65536)))
    frames = open_frames(saved(tmp_path / "b.mp4", clockwise.join(data.rsplit(level, 1))))
    assert np.array_equal(frames[0].samples, np.rot90(in_sequence(tmp_path / "a.mp4")[0], -1))


def test_uneven_time_stamps_are_kept(tmp_path):
    stamps = [0, 1, 2, 10, 11, 40]
    frames = open_frames(video(tmp_path / "a.mkv", FLIGHT[:6], stamps=stamps))
    assert frames.table["time"] == pytest.approx(np.array(stamps) / 25)


@pytest.mark.parametrize(
    ("stack", "pixels"), [(noise(3, 16, 24, 3), "bgr0"), (noise(3, 16, 24, dtype="u2"), "gray16le")]
)
def test_colour_and_depth_survive(tmp_path, stack, pixels):
    frames = open_frames(video(tmp_path / "a.mkv", stack, "ffv1", pixels))
    assert np.array_equal(samples_of(frames), stack)


def test_a_cut_video_gives_the_frames_before_the_cut(tmp_path):
    whole = video(tmp_path / "a.avi", FLIGHT, "mpeg4")
    frames = open_frames(saved(tmp_path / "b.avi", whole.read_bytes()[:-3000]))
    assert 20 < len(frames) < 90
    assert np.array_equal(samples_of(frames[:20]), in_sequence(whole)[:20])
    assert f"lacks {90 - len(frames)} frames" in frames.notes[0]


def test_a_damaged_frame_does_not_shift_the_others(tmp_path):
    whole = video(tmp_path / "a.avi", FLIGHT[:9], "mjpeg", "yuvj420p")
    with av.open(str(whole)) as container:
        packet = bytes(list(container.demux())[4])
    broken = saved(tmp_path / "b.avi", whole.read_bytes().replace(packet, bytes(len(packet))))
    frames = open_frames(broken)
    assert [frame.damaged for frame in frames] == [index == 4 for index in range(9)]
    assert np.array_equal(samples_of(frames[5:]), in_sequence(whole)[5:])


def interlaced(first, count=6, rows=48):
    """Pictures of a moving camera, and the same with the other field taken half a frame later."""
    ground = cv2.GaussianBlur(np.dstack([scene(90, 140, seed) for seed in range(3)]), None, 1)
    moments = np.stack([ground[n : n + rows, 5 * n : 5 * n + 64] for n in range(2 * count)])
    woven = moments[::2].copy()
    woven[:, 1 - first :: 2] = moments[1::2, 1 - first :: 2]
    return moments[::2], woven


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("rows", [48, 47])
def test_interlaced_video_without_a_flag_is_read_as_its_first_fields(tmp_path, first, rows):
    whole, woven = interlaced(first, rows=rows)
    frames = open_frames(video(tmp_path / "a.mkv", woven, "ffv1", "bgr0"))
    assert np.array_equal(samples_of(frames)[:, first::2], whole[:, first::2])
    assert abs(samples_of(frames) - whole.astype(int)).mean() < 1
    assert "interlaced" in frames.notes[0]


@pytest.mark.parametrize("woven", [False, True])
def test_video_that_is_flagged_as_interlaced_is_so_unless_it_shows_otherwise(tmp_path, woven):
    pictures = interlaced(0)
    options = {"flags": "+ildct+ilme", "qp": "5"}
    frames = open_frames(video(tmp_path / "a.ts", pictures[woven], pixels="yuv422p", **options))
    assert abs(samples_of(frames) - pictures[0].astype(int)).mean() < 5
    assert bool(frames.notes) == woven


def test_a_playlist_is_not_followed(tmp_path):
    video(tmp_path / "a.mp4", FLIGHT[:3])
    with pytest.raises(InputError, match="cannot be opened as a video"):
        open_frames(saved(tmp_path / "b.mp4", b"ffconcat version 1.0\nfile a.mp4\n"))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_large_video_is_described_from_its_header(tmp_path, monkeypatch, name):
    monkeypatch.setattr(video_reader, "GLANCE_BYTES", 0)
    summary = describe(video(tmp_path / name, FLIGHT))
    assert (summary.frames, summary.duration) == (90, pytest.approx(89 / 25))


def test_a_real_palette_video_in_any_order(shared, decoded):
    path = shared / "data/sonar/didson_fixed/pike1.avi"
    order = [25, 3, 17, 16, 0]
    expected = in_sequence(path, "rgb24")[order].mean(axis=-1)
    assert abs(samples_of(open_frames(path).take(order)) - expected).max() < 1
