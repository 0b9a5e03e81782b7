"""Each reader against the bare library call that gives the same samples, in CPU time.

python -m benchmarks.readers [NAME...]
"""

import sys
import tempfile
import time
import zipfile
import zlib
from pathlib import Path

import av
import cv2
import numpy as np
import tifffile
import xarray
import zarr
from av.filter import Graph
from av.video.reformatter import VideoReformatter
from rosbags.highlevel import AnyReader

from tilemosaic.readers.cache import DECODED
from tilemosaic.readers.opening import open_frames
from tilemosaic.readers.sonar.gemini.zero_runs import expand

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.readers import ros, writers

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


def deinterlaced(path):
    converter, graph = VideoReformatter(), Graph()
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        source = graph.add_buffer(template=stream)
        graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
        for number, frame in enumerate(container.decode(stream)):
            graph.push(frame)
            if number:
                yield converter.reformat(graph.pull(), format="gray").to_ndarray()


def zipped_records(path, sizes, unpack):
    with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[1]) as stream:
        yield from (unpack(stream.read(size)) for size in sizes)


def messages(path):
    with AnyReader([path]) as bag:
        yield from (bag.deserialize(data, topic.msgtype) for topic, _, data in bag.messages())


def sonar_cases(root):
    stack = np.tile(np.maximum(writers.noise(4, 700, 512) // 4, 20) - 20, (50, 1, 1)) * 2
    for name, compress in ("Gemini .glf", False), ("Gemini .glf, compressed", True):
        images = [
            writers.glf_image(each, writers.START, compress=compress) for each in stack[:4]
        ] * 50
        path = writers.saved(root / f"{compress}.glf", writers.glf(images))
        sizes = [len(writers.glf_data([image])) - 2 for image in images]
        unpack = (lambda data: zlib.decompress(data[51:])) if compress else bytes
        yield name, path, lambda p=path, s=sizes, u=unpack: zipped_records(p, s, u)
    image = writers.ecd_image(stack[0], writers.START)
    path, size = (
        writers.saved(root / "a.ecd", writers.ecd([image] * 200)),
        len(writers.ecd([image])) - 28,
    )
    coded = slice(150 + 8 * 512, len(image) - 6)
    yield (
        "Gemini .ecd",
        path,
        lambda: (expand(r[coded], 700 * 512) for r in records(path, 26, size)),
    )
    drivers = ros.SONARS | {"Image": lambda samples: ros.picture(samples, "mono8")}
    for name in "projected", "ensta", "Image":
        bag = ros.write(root / f"{name}.bag", {"/a": [drivers[name](stack[0])] * 400})
        yield (
            f"ROS bag, {drivers[name](stack[0])[0].split('/')[-1]}",
            bag,
            lambda p=bag: messages(p),
        )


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
    yield from sonar_cases(root)
    for name, stack, flag in (
        ("PNG", grey, cv2.IMREAD_GRAYSCALE),
        ("JPEG", colour, cv2.IMREAD_COLOR_RGB),
    ):
        path = writers.folder(root / name, stack, f".{name}")
        yield name, path, lambda p=path, f=flag: (cv2.imread(file, f) for file in p.iterdir())
    for name, stack, form in ("H.264, grey", grey, "gray"), ("H.264, colour", colour, "rgb24"):
        path = writers.video(root / f"{form}.mp4", list(stack) * 8, preset="veryfast")
        yield name, path, lambda p=path, f=form: decoded(p, f)
    woven = grey[:-1].copy()
    woven[:, 1::2] = grey[1:, 1::2]
    tape = writers.video(root / "a.ts", list(woven) * 3, preset="veryfast", flags="+ildct+ilme")
    yield "H.264, interlaced", tape, lambda: deinterlaced(tape)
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


def main(root, names):
    cv2.setNumThreads(1)
    print("| Input | Microseconds a frame | Times the bare call |\n|---|---|---|")
    for name, path, bare in cases(root):
        if names and not name.startswith(names):
            continue
        frames = open_frames(path)
        ours, theirs = seconds(frames.__iter__, bare)
        print(f"| {name} | {ours / len(frames) * 1e6:.0f} | {ours / theirs:.2f} |")
    if names:
        return
    clip = list(writers.flight(300, 240, 320, step=2))
    short, long = (
        writers.video(root / f"{n}.mp4", clip * n, preset="veryfast", g="60") for n in (5, 50)
    )
    times = seconds(lambda: in_runs(short), lambda: in_runs(long))
    print(f"\nA video ten times as long costs {times[1] / times[0]:.1f} times as much.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), tuple(sys.argv[1:]))
