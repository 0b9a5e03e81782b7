"""ROS 1 and ROS 2 bags with an image topic, through rosbags."""

import atexit
import re
import threading
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.geometry.sensor import Raster
from tilemosaic.readers.cache import DECODED, pack, unpack
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, Frames, decoding, opening
from tilemosaic.readers.images.stills import decode
from tilemosaic.readers.reader import ReadRequest, check_size
from tilemosaic.readers.treatment import as_samples, without_alpha

IMAGE_TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
RUN_BYTES = 1 << 23  # messages are fetched in runs, since a bag unpacks a whole chunk for any one
BAYER = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
YUV = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}

_bags: dict[File, Any] = {}
_lock = threading.RLock()  # a bag is read through one position in its file


@dataclass(frozen=True)
class Topic:
    file: File
    topic: str
    stamps: bytes  # packed: the nanosecond at which each message was recorded
    run: int  # messages fetched at a time
    fingerprint: str

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        first = index - index % self.run
        with self.file.unless_changed(), decoding():
            run = DECODED.get((self.file, self.topic, first)) or self._fetch(first)
            return _samples(self.name, run.messages[index - first])

    def _fetch(self, first: int) -> "Run":
        stamps = unpack(self.stamps)[0]
        run = stamps[first : first + self.run].tolist()
        earlier = first - int(np.searchsorted(stamps, run[0]))  # that share the first one's stamp
        with _lock:
            messages = list(_messages(self.file, self.topic, run[0], run[-1] + 1))
        messages = [message for _, message in messages[earlier:]]
        size = sum(len(getattr(message, "data", ())) for message in messages)
        DECODED[self.file, self.topic, first] = fetched = Run(messages, size)
        return fetched


class Run(NamedTuple):
    messages: list[Any]
    nbytes: int


def recognises(file: File) -> bool:
    if file.holds("metadata.yaml"):
        return any(child.suffix in (".db3", ".mcap", ".zstd") for child in file.children())
    return file.starts_with(b"#ROSBAG", b"\x89MCAP") or file.suffix == ".db3"


def read(file: File, request: ReadRequest) -> Frames:
    if file.is_remote:
        raise InputError(f"{file.name}: a ROS bag must be on a disk. Copy it to one.")
    remedy = "If its recording was interrupted, mend it with rosbag reindex or ros2 bag reindex."
    try:
        with _lock, opening(file.name, "the bag cannot be read", remedy):
            return _read(file.with_contents(), request)
    except ImportError:
        raise InputError(f"{file.name}: to read ROS bags, install tilemosaic[ros].") from None


def _read(file: File, request: ReadRequest) -> Frames:
    bag = _open(file)
    images = [n for n, t in bag.topics.items() if t.msgtype in IMAGE_TYPES and t.msgcount]
    topic = request.choose(file, "image topic", images)
    stamps, times, checksum, samples = [], [], 0, None
    for stamp, message in islice(_messages(file, topic), 16 if request.glance else None):
        stamps.append(stamp)
        times.append(_taken(message) or stamp / 1e9)
        if message is not None:
            checksum = zlib.crc32(message.data, checksum)
            if samples is None:
                with suppress(DamagedFrameError), decoding():
                    samples, size = _samples(file.name, message), len(message.data)
    if samples is None:
        raise DamagedFrameError(f"no picture of {topic} can be decoded")
    total = bag.topics[topic].msgcount if request.glance else len(stamps)
    if total > len(stamps):
        times[-1] = times[0] + (bag.end_time - stamps[0]) / 1e9
    fingerprint = f"{topic} {total} {stamps[0]} {checksum:08x}"
    source = Topic(file, topic, pack(stamps), min(max(RUN_BYTES // size, 1), 64), fingerprint)
    sensor = Raster(shape=samples.shape[:2], bands=3 if samples.ndim == 3 else 1)
    return Frames.of([source], [sensor], len(stamps), format="ROS bag", total=total, time=times)


def _open(file: File) -> Any:
    """The bag, opened once for the process. Call this with the lock held."""
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    if file not in _bags:
        _close(keep=3)
        bag = AnyReader([Path(file.name)], default_typestore=get_typestore(Stores.LATEST))
        bag.open()
        _bags[file] = bag
    return _bags[file]


@atexit.register
def _close(keep: int = 0) -> None:
    while len(_bags) > keep:
        _bags.pop(next(iter(_bags))).close()


def _messages(
    file: File, topic: str, start: int | None = None, stop: int | None = None
) -> Iterator[tuple[int, Any]]:
    """Each message's stamp, and the message, or None if it is damaged."""
    bag = _open(file)
    for connection, stamp, data in bag.messages(bag.topics[topic].connections, start, stop):
        message = None
        with suppress(DamagedFrameError), decoding():
            message = bag.deserialize(data, connection.msgtype)
        yield stamp, message


def _taken(message: Any) -> float:
    """The camera's own time, if its driver set one."""
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9 if message else 0


def _samples(name: str, message: Any) -> np.ndarray:
    if not hasattr(message, "encoding"):
        return as_samples(decode(message.data))
    encoding = message.encoding.lower()
    dtype, bands = _layout(name, encoding)
    dtype = dtype.newbyteorder(">" if message.is_bigendian else "<")
    check_size(name, message.height, message.width)
    rows = message.data.reshape(message.height, -1)[:, : message.width * bands * dtype.itemsize]
    picture = as_samples(rows.view(dtype).reshape(message.height, message.width, bands))
    if encoding in YUV:
        return cv2.cvtColor(picture, getattr(cv2, f"COLOR_YUV2RGB_{YUV[encoding]}"))
    if encoding.startswith("bayer"):
        return cv2.cvtColor(picture, BAYER[encoding[6:10]])
    picture = as_samples(without_alpha(picture))
    return picture if picture.ndim == 2 or encoding.startswith("rgb") else picture[..., ::-1]


def _layout(name: str, encoding: str) -> tuple[np.dtype, int]:
    """The type of a sample, and the samples in a pixel."""
    if encoding in YUV:
        return np.dtype("u1"), 2
    if match := re.fullmatch(r"(mono|bayer_[rgb]{4}|rgba?|bgra?)(8|16)", encoding):
        bands = 1 if match[1].startswith(("mono", "bayer")) else len(match[1])
        return np.dtype(f"u{int(match[2]) // 8}"), bands
    if match := re.fullmatch(r"(8|16|32|64)([usf])c([134])", encoding):
        return np.dtype(f"{match[2].replace('s', 'i')}{int(match[1]) // 8}"), int(match[3])
    raise InputError(
        f"{name}: its pictures have the encoding {encoding!r:.40}, which cannot be read. "
        "Convert the topic to mono8, mono16 or rgb8."
    )
