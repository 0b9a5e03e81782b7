"""ROS 1 and ROS 2 bags with a sonar's or a camera's topic."""

import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tilemosaic.geometry.sensor import Raster, Sensor
from tilemosaic.readers.cache import DECODED, pack, unpack
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, Frames, decoding
from tilemosaic.readers.reader import ReadRequest, counted
from tilemosaic.readers.ros import pictures, sonars
from tilemosaic.readers.ros.messages import (
    Message,
    Run,
    examining,
    fullest_first,
    messages,
    undecoded,
)
from tilemosaic.readers.ros.navigation import Instruments
from tilemosaic.readers.sonar.windows import RangeWindow, polar_sensors
from tilemosaic.readers.telemetry.columns import columns_at

RUN_BYTES = 1 << 23  # messages are fetched in runs, since a bag unpacks a whole chunk for any one
GLANCED = 16  # frames that are read for a summary


@dataclass(frozen=True, kw_only=True)
class Topic:
    file: File
    topic: str
    is_sonar: bool
    gamma: int  # to which an Oculus's pings are brought; 0 for others
    stamps: bytes  # packed: the nanosecond at which each message was recorded, and if it is sound
    run: int  # messages fetched at a time
    fingerprint: str
    hashed: ClassVar[int] = 0  # the fingerprint takes in the samples, but no other message

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        first = index - index % self.run
        if not unpack(self.stamps)[1, index]:
            raise DamagedFrameError
        with self.file.unless_changed(), decoding():
            run = DECODED.get((self.file, self.topic, first)) or self._fetch(first)
            content = run.decode(run.messages[index - first])
            if self.is_sonar:
                return sonars.read_samples(self.name, content, self.gamma)
            return pictures.read_samples(self.name, content)

    def _fetch(self, first: int) -> Run:
        stamps = unpack(self.stamps)[0]
        start, last = stamps[first : first + self.run][[0, -1]].tolist()
        run = undecoded(self.file, self.topic, start, last + 1)
        del run.messages[: first - np.searchsorted(stamps, start)]  # that share the first's stamp
        DECODED[self.file, self.topic, first] = run
        return run


@dataclass
class Listing:
    """What is kept of a topic's messages as they go by."""

    name: str
    is_sonar: bool
    stamps: list[int] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    windows: list[RangeWindow | None] = field(default_factory=list)
    fans: dict[tuple[float, ...], tuple[float, ...]] = field(default_factory=dict)  # kept once
    checksum: int = 0
    first: Any = None  # the first message that can be decoded
    shape: tuple[int, ...] = ()  # of a camera's pictures

    def add(self, message: Message) -> None:
        self.stamps.append(message.stamp)
        self.times.append(message.time)
        self.windows.append(None)
        if (content := message.content) is None:
            return
        self.checksum = zlib.crc32(sonars.payload(content).data, self.checksum)
        with suppress(DamagedFrameError), decoding():
            if self.is_sonar:
                window = sonars.read_window(self.name, content)
                fan = self.fans.setdefault(window.bearings, window.bearings)
                self.windows[-1] = window._replace(bearings=fan)
            elif self.first is None:
                self.shape = pictures.read_samples(self.name, content).shape
            self.first = self.first or content

    def sensors(self, request: ReadRequest) -> tuple[list[Any], np.ndarray | int]:
        if self.is_sonar:
            return polar_sensors(self.windows, request)
        rows, columns, bands = (*self.shape, 1)[:3]
        sensor: Sensor = Raster(shape=(rows, columns), bands=bands)
        return [sensor], 0


def recognises(file: File) -> bool:
    if file.holds("metadata.yaml"):
        return any(child.suffix in (".db3", ".mcap", ".zstd") for child in file.children())
    return file.starts_with(b"#ROSBAG", b"\x89MCAP") or file.suffix == ".db3"


def read(file: File, request: ReadRequest) -> Frames:
    file = file if file.is_remote else file.with_contents()
    with examining(file) as bag:
        acoustic, optical = fullest_first(bag, sonars.TYPES), fullest_first(bag, pictures.TYPES)
        optical.sort(key=lambda name: "depth" in name)  # a range camera's are no pictures
        topic, notes = request.prefer(file, "image topic", acoustic + optical)
        listing, instruments = Listing(file.name, topic in acoustic), Instruments(file, bag)
        for message in messages(bag, instruments.topics | {topic: 0}):
            (listing if message.topic == topic else instruments).add(message)
            if request.glance and len(listing.stamps) == GLANCED:
                break
        if listing.first is None:
            raise DamagedFrameError(f"no message of {topic} can be decoded")
        total = bag.topics[topic].msgcount if request.glance else len(listing.stamps)
        end = bag.end_time
    stamps, times = listing.stamps, np.array(listing.times)
    sound = [bool(window) or not listing.is_sonar for window in listing.windows]
    if not all(sound):
        notes.append(f"{file.basename}: {counted(sound.count(False), 'ping')} damaged.")
    log = instruments.log(lag=float(np.median(np.divide(stamps, 1e9) - times)))
    columns = columns_at(log, times) if log else {}
    if total > len(stamps):
        times[-1] = times[0] + (end - stamps[0]) / 1e9
    source = Topic(
        file=file,
        topic=topic,
        is_sonar=listing.is_sonar,
        gamma=sonars.read_gamma(listing.first),
        stamps=pack(stamps, sound),
        run=min(max(RUN_BYTES // (len(sonars.payload(listing.first)) + 1), 1), 64),
        fingerprint=f"{topic} {total} {stamps[0]} {listing.checksum:08x}",
    )
    sensors, kinds = listing.sensors(request)
    return Frames.of(
        [source],
        sensors,
        len(stamps),
        format="ROS bag",
        notes=notes + instruments.notes,
        total=total,
        sensor=kinds,
        time=times,
        **columns,
    )
