import numpy as np
import pytest

from tests.readers.writers import CUES, noise, saved, subtitles, video
from tilemosaic.readers.opening import open_frames


@pytest.fixture
def clip(tmp_path):
    return video(tmp_path / "DJI_0001.MKV", noise(5, 8, 8), "ffv1", "gray")


@pytest.mark.parametrize("dialect", CUES)
def test_each_drones_subtitles_give_positions(clip, dialect):
    saved(clip.with_suffix(".SRT"), subtitles([CUES[dialect]] * 5).encode())
    frames = open_frames(clip)
    assert frames.table["latitude"] == pytest.approx(-33.5 + np.arange(5) * 1e-5, abs=1e-9)
    assert frames.table["longitude"] == pytest.approx(-70.26, abs=1e-9)
    height = np.nan if dialect == "misspelt" else 40.2  # its altitude is above the sea
    assert frames.table["altitude"] == pytest.approx(height, nan_ok=True)
    assert "DJI_0001.SRT" in frames.notes[0]


@pytest.mark.parametrize("dialect", ["named", "survey"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_slow_cues_are_interpolated_also_through_north(clip, dialect, encoding):
    text = subtitles([CUES[dialect]] * 2, milliseconds=160).replace("\n", "\r\n")
    table = open_frames([clip, saved(clip.with_suffix(".srt"), text.encode(encoding))]).table
    assert table["heading"].tolist() == [358, 359, 0, 1, 2]
    assert table["pitch"] == pytest.approx(-89.9)
    assert table["latitude"] == pytest.approx(-33.5 + np.arange(5) * 0.25e-5, abs=1e-9)


def test_other_subtitles_give_a_note(clip):
    saved(clip.with_suffix(".srt"), subtitles(["Now we see the wreck."]).encode())
    frames = open_frames(clip)
    assert np.isnan(frames.table["latitude"]).all()
    assert "holds no position" in frames.notes[0]
