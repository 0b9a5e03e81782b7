"""Inputs of the sizes that users bring: large photographs, a wide sonar, and video.

python -m benchmarks.sizes [photographs] [sonar] [video]

Each is set beside the CPU time of decoding it once.
"""

import sys
import time

import av
import cv2
import numpy as np

import tilemosaic
from benchmarks.measure import FOLDER, fresh_run
from benchmarks.scaling import megabytes_stored
from tilemosaic import simulate
from tilemosaic.geometry.sensor import Polar


def enlarged(survey, size):
    """Simulating every pixel would take minutes, so finer noise is laid over enlarged frames."""
    rng = np.random.default_rng(0)
    grain = rng.normal(0, 2, (size[1] + 64, size[0] + 64, 3)).astype(np.int8)
    for frame in survey.frames:
        top, left = rng.integers(64, size=2)
        picture = cv2.resize(frame.samples, size, interpolation=cv2.INTER_CUBIC)
        noise = grain[top : top + size[1], left : left + size[0]]
        yield cv2.add(picture, noise, dtype=cv2.CV_8U)


def photographs(folder):
    """40 of 12 megapixels."""
    if not folder.exists():
        folder.mkdir(parents=True)
        options = {"lines": 4, "overlap": (0.7, 0.5), "metres_per_pixel": 0.01, "noise": 1}
        survey = simulate.camera_survey(40, shape=(750, 1000), colour=True, **options)
        for index, picture in enumerate(enlarged(survey, (4000, 3000))):
            cv2.imwrite(str(folder / f"{index:02}.jpg"), picture[..., ::-1])
    return [folder]


def sonar(folder):
    """A minute of 633 x 512 and 130 degrees at 15 Hz, over relief, as PNG files."""
    sines = np.linspace(-1, 1, 512) * np.sin(np.radians(65))
    if not folder.exists():
        folder.mkdir(parents=True)
        sensor = Polar(shape=(633, 512), start=0, step=0.0158, bearings=tuple(np.arcsin(sines)))
        track, scene = simulate.meander(900, step=0.035), simulate.Seabed(relief=0.15)
        survey = simulate.sonar_survey(track, sensor=sensor, scene=scene, roll=1, heave=0.03)
        simulate.write_pictures(survey, folder / "frames")
        bearings = np.degrees(np.arcsin(sines)).round(4).tolist()
        (folder / "sensor.toml").write_text(
            f"[polar]\nnear = 0.0\nfar = 9.986\nbearings = {bearings}\n[time]\nrate = 15\n"
        )
    return [folder / "frames", "--sensor", folder / "sensor.toml"]


def video(folder):
    """Ten seconds of 1080p colour at 25 Hz."""
    if not folder.exists():
        folder.mkdir(parents=True)
        options = {"lines": 1, "overlap": (0.99, 0.4), "turn": 0.5, "noise": 1}
        survey = simulate.camera_survey(250, shape=(270, 480), colour=True, **options)
        with av.open(str(folder / "clip.mp4"), "w") as clip:
            stream = clip.add_stream(
                "h264", 25, width=1920, height=1080, options={"preset": "ultrafast"}
            )
            for picture in enlarged(survey, (1920, 1080)):
                clip.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            clip.mux(stream.encode())
    return [folder / "clip.mp4"]


def decoding(path):
    frames = tilemosaic.open_frames(path)
    started = time.process_time()
    for _ in frames:
        pass
    return time.process_time() - started


if __name__ == "__main__":
    for make in photographs, sonar, video:
        if make.__name__ in (sys.argv[1:] or [make.__name__]):
            arguments = make(FOLDER / make.__name__)
            cost, bare = fresh_run(*arguments), decoding(arguments[0])
            print(make.__doc__)
            print(f"  {cost}, {cost.cpu / bare:.0f} decodings, {megabytes_stored():.0f} MB stored")
