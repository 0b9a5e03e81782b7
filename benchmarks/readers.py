"""Each reader against the bare library call that gives the same samples, in CPU time.

python -m benchmarks.readers
"""

import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
import tifffile
import xarray
import zarr
from av.video.reformatter import VideoReformatter

from tilemosaic.readers.cache import DECODED
from tilemosaic.readers.opening import open_frames

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.readers import writers

REPEATS = 3


def seconds(*jobs):
    """The least CPU time of each job, taken in turns."""
    times = np.zeros((REPEATS, len(jobs)))
    for repeat, job in np.ndindex(times.shape):
        DECODED.clear()
        start = time.process_time()
        for _ in jobs[job]():
            pass
        times[repeat, job] = time.process_time() - start
    return times.min(axis=0)


def records(path, first, size):
    with path.open("rb") as stream:
        stream.seek(first)
        while len(record := np.fromfile(stream, np.uint8, size)):
            yield record


def decoded(path, form):
    converter = VideoReformatter()
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for frame in container.decode(video=0):
            yield converter.reformat(frame, format=form).to_ndarray()


def pages(path):
    with tifffile.TiffFile(path) as tiff:
        yield from (page.asarray(maxworkers=1) for page in tiff.pages)


def variable(path):
    with xarray.open_dataset(path, cache=False) as dataset:
        yield from (frame.values for frame in dataset["v"].variable)


def cases(root):
    """A name, an input, and the bare way to read it."""
    grey = writers.flight(100, 480, 640, step=3)
    colour = np.stack([grey, grey // 2, 255 - grey], axis=-1)
    polar = writers.noise(400, 512, 96)
    ping = writers.ping(writers.noise(700, 256))
    for name, data, first, size in [
        ("ARIS", writers.aris(polar), 1024, 1024 + polar[0].size),
        ("DIDSON", writers.didson(np.tile(polar[:10], (40, 1, 1))), 1024, 1024 + polar[0].size),
        ("Oculus", ping * 200, 0, len(ping)),
    ]:
        path = writers.saved(root / name, data)
        yield name, path, lambda p=path, a=first, n=size: records(p, a, n)
    for name, stack, flag in (
        ("PNG", grey, cv2.IMREAD_GRAYSCALE),
        ("JPEG", colour, cv2.IMREAD_COLOR_RGB),
    ):
        path = writers.folder(root / name, stack, f".{name}")
        yield name, path, lambda p=path, f=flag: (cv2.imread(file, f) for file in p.iterdir())
    for name, stack, form in ("H.264, grey", grey, "gray"), ("H.264, colour", colour, "rgb24"):
        path = writers.video(root / f"{form}.mp4", list(stack) * 8, preset="veryfast")
        yield name, path, lambda p=path, f=form: decoded(p, f)
    tifffile.imwrite(root / "a.tif", grey, compression="zlib")
    yield "TIFF stack", root / "a.tif", lambda: pages(root / "a.tif")
    np.save(root / "a.npy", grey)
    yield ".npy", root / "a.npy", lambda: records(root / "a.npy", 128, grey[0].size)
    array = zarr.create_array(root / "a.zarr", data=grey, chunks=(1, 480, 640))
    yield "Zarr", root / "a.zarr", lambda: (array[index] for index in range(len(grey)))
    xarray.Dataset({"v": (("t", "y", "x"), grey)}).to_netcdf(root / "a.nc", engine="h5netcdf")
    yield "NetCDF", root / "a.nc", lambda: variable(root / "a.nc")


def in_runs(path):
    """Open a video and read it as tiles do: in short runs, in no order, with little cached."""
    frames = open_frames(path)
    for start in np.random.default_rng(0).permutation(range(0, len(frames), 50)):
        DECODED.clear()
        yield from frames[start : start + 50]


def main(root):
    cv2.setNumThreads(1)
    print("| Input | Microseconds a frame | Times the bare call |\n|---|---|---|")
    for name, path, bare in cases(root):
        frames = open_frames(path)
        ours, theirs = seconds(frames.__iter__, bare)
        print(f"| {name} | {ours / len(frames) * 1e6:.0f} | {ours / theirs:.2f} |")
    clip = list(writers.flight(300, 240, 320, step=2))
    short, long = (
        writers.video(root / f"{n}.mp4", clip * n, preset="veryfast", g="60") for n in (5, 50)
    )
    times = seconds(lambda: in_runs(short), lambda: in_runs(long))
    print(f"\nA video ten times as long costs {times[1] / times[0]:.1f} times as much.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
