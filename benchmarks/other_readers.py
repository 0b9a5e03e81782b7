"""Independent open readers on the files that the tests write, for formats with no real file.

pip install pytritech oculus-python oncvideo "pandas<3"    # in an environment of its own
python -m benchmarks.other_readers
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from tilemosaic.readers.opening import open_frames

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.readers import writers
from tests.readers.writers import START, noise, saved


def far_edges(sensor):
    return sensor.start + sensor.step * (np.arange(sensor.shape[0]) + 0.5)


def gemini(root):
    from pytritech.glf import GLF
    from pytritech.util.range import calculate_range

    for version, compress, level in product((2, 3), (False, True), (0, 6)):
        options = {"version": version, "compress": compress}
        stack = noise(3, 300, 256)
        images = [writers.glf_image(each, START + n, **options) for n, each in enumerate(stack)]
        path = saved(root / "a.glf", writers.glf(images, level=level))
        frames = open_frames(path)
        with GLF(str(path)) as log:
            for frame, time, image in zip(frames, frames.table["time"], log.images, strict=True):
                samples, (beams, rows) = log.extract_image(image)
                assert_array_equal(frame.samples, np.ndarray((rows, beams), "u1", samples))
                assert_allclose(far_edges(frame.sensor)[-1], calculate_range(image))
                assert_allclose(frame.sensor.bearings, np.negative(image.bearing_table))
                assert time == image.db_tx_time.timestamp()  # it assumes Britain; this is winter
        yield options


def oculus(root):
    """It reads only 8 bits, in messages of version 2."""
    from bps_oculus.io import process_v1, process_v2

    np.NAN = np.nan  # noqa: NPY201, as it was written for NumPy 1
    logs = (writers.old_log, process_v1), (writers.sqlite_log, process_v2)
    for (log, process), gains in product(logs, (None, np.arange(1, 201))):
        messages = [writers.ping(each, version=2, gains=gains) for each in noise(3, 200, 256)]
        path = saved(root / f"{log.__name__}.oculus", log(messages, others=False))
        frames = open_frames(path)
        theirs = list(process(path))
        for frame, time, (item, _, image, _) in zip(
            frames, frames.table["time"], theirs, strict=True
        ):
            gain = 1 if gains is None else np.sqrt(image.gain_table)[:, None]
            assert_allclose(frame.samples, image.polar_image / gain, rtol=1e-6)
            assert_allclose(far_edges(frame.sensor), image.ranging_table)
            assert_allclose(frame.sensor.bearings, image.bearing_table)
            assert time == item.timestamp
        yield gains


def didson(root):
    """It reads version 3 only, and gives no bearings."""
    from oncvideo.didson_file import _read_ddf_info, read_ddf

    for flags, high, length in product(range(3), (0, 1), range(4)):
        stack = noise(3, 512, 96 if high and flags < 2 else 48)
        data = writers.didson(stack, version=3, flags=flags, high=high, codes=(6, length))
        path = saved(root / "a.ddf", data)
        frames, (times, samples) = open_frames(path), read_ddf(str(path))
        assert_array_equal(writers.samples_of(frames), samples.transpose(0, 2, 1)[..., ::-1])
        assert_array_equal(frames.table["time"] // 1, [each.timestamp() // 1 for each in times])
        start, span = map(float, _read_ddf_info(str(path)).split(",")[-2:])
        (sensor,) = frames.sensors
        assert_allclose(sensor.start - sensor.step / 2, start, rtol=0.003)  # 0.419 or 0.42 a step
        assert_allclose(512 * sensor.step, span)
        yield flags


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for check in gemini, oculus, didson:
            print(f"{check.__name__}: {len(list(check(Path(folder))))} files agree")
