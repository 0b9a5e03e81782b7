"""Opening bags, through rosbags, and going through their messages."""

import atexit
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from tilemosaic.errors import InputError
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, decoding, opening
from tilemosaic.readers.ros.definitions import DEFINITIONS, definition

_bags: dict[File, Any] = {}
_lock = threading.RLock()  # a bag is read through one position in its file


class Message(NamedTuple):
    topic: str
    stamp: int  # the nanosecond at which it was recorded
    content: Any  # None if it is damaged

    @property
    def time(self) -> float:
        """Seconds since 1970, by the sensor's own stamp if its driver set one."""
        own = self.content and self.content.header.stamp
        return (own and own.sec + own.nanosec / 1e9) or self.stamp / 1e9


class Run(NamedTuple):
    messages: list[bytes]
    decode: Callable[[bytes], Any]
    nbytes: int


@contextmanager
def locked(file: File) -> Iterator[Any]:
    """The bag, which is opened once for the process, for this thread alone."""
    with _lock:
        if file not in _bags:
            from rosbags.highlevel import AnyReader

            _close(keep=3)
            bag = AnyReader([Path(file.name)], default_typestore=_known_types())
            bag.open()
            _bags[file] = bag
        yield _bags[file]


@contextmanager
def examining(file: File) -> Iterator[Any]:
    """Like `locked`, for the first look at a bag: any fault is an `InputError`."""
    if file.is_remote:
        raise InputError(f"{file.name}: a ROS bag must be on a disk. Copy it to one.")
    remedy = "If its recording was interrupted, mend it with rosbag reindex or ros2 bag reindex."
    try:
        with opening(file.name, "the bag cannot be read", remedy), locked(file) as bag:
            yield bag
    except ImportError:
        raise InputError(f"{file.name}: to read ROS bags, install tilemosaic[ros].") from None


def messages(bag: Any, topics: Mapping[str, int]) -> Iterator[Message]:
    """In the order of recording. Each topic is thinned to the given nanoseconds between two."""
    connections = [each for each in bag.connections if each.topic in topics]
    due = dict.fromkeys(topics, 0)
    for connection, stamp, data in bag.messages(connections):
        if stamp >= due[topic := connection.topic]:
            due[topic], content = topics[topic] and stamp + topics[topic], None
            with suppress(DamagedFrameError), decoding():
                content = bag.deserialize(data, connection.msgtype)
            yield Message(topic, stamp, content)


def undecoded(file: File, topic: str, start: int, stop: int) -> Run:
    """The messages of a topic that were recorded from one nanosecond to before another."""
    with locked(file) as bag:
        connections = [each for each in bag.connections if each.topic == topic]
        found = [data for _, _, data in bag.messages(connections, start, stop)]
        decode = bag.typestore.deserialize_cdr if bag.is2 else bag.typestore.deserialize_ros1
    return Run(found, partial(decode, typename=connections[0].msgtype), sum(map(len, found)))


def fullest_first(bag: Any, types: tuple[str, ...]) -> list[str]:
    """The topics whose type ends in one of `types`."""
    topics = {name: t for name, t in bag.topics.items() if (t.msgtype or "").endswith(types)}
    return sorted((n for n in topics if topics[n].msgcount), key=lambda n: (-topics[n].msgcount, n))


@cache
def _known_types() -> Any:
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.LATEST)
    for name in DEFINITIONS:
        store.register(get_types_from_msg(definition(name), name))
    return store


@atexit.register
def _close(keep: int = 0) -> None:
    while len(_bags) > keep:
        _bags.pop(next(iter(_bags))).close()
