"""Decoding a video's frames by number, exactly, without decoding from the start each time."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import Any

import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.cache import pack, unpack
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError

# Playlists and scripts are left out: they would have FFmpeg open other files and addresses.
CONTAINERS = (
    "mov,avi,matroska,mpegts,mpeg,mpegvideo,asf,flv,mxf,ogg,nut,dv,gif,h264,hevc,m4v,mjpeg,"
    "yuv4mpegpipe"
)
LOOK_BACK = 8  # frames
IDLE_CURSORS = 6  # kept open in a process, each where some thread left off


class Feed:
    """A file for FFmpeg, which may retry a failed read for ever. So a failure ends the file."""

    def __init__(self, file: File) -> None:
        self.stream, self.name = file.open(), file.name
        self.seek, self.tell = self.stream.seek, self.stream.tell
        self.failure: InputError | None = None

    def read(self, size: int) -> bytes:
        try:
            return b"" if self.failure else self.stream.read(size)
        except InputError as error:
            self.failure = error
            return b""

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Raise the failure at the end, in place of whatever FFmpeg made of it."""
        try:
            yield
        finally:
            if self.failure:
                raise self.failure


@contextmanager
def opened(file: File) -> Iterator[tuple[Any, Any]]:
    container, stream = _open(feed := Feed(file))
    with feed.watched(), container:
        yield container, stream


def list_packets(file: File, most: int | None = None) -> tuple[bytes, np.ndarray]:
    """The index that `decode_up_to` needs, and each frame's seconds from the start of the stream.

    The index has four columns, with a row for each packet in the order of the file: a mark by
    which it is known again after a seek, the stamp to seek to, whether decoding can start at it,
    and the number of the frame that it shows, or -1.
    """
    with opened(file) as (container, stream):
        packets = islice(_demux(container, stream), most)
        facts = ((p.pts, p.dts, p.pos, p.is_keyframe, p.is_discard) for p in packets)
        pts, dts, place, key, discard = np.fromiter(facts, np.dtype((float, 5))).T
        reorders, tick = stream.codec_context.has_b_frames, float(stream.time_base)
        interval = 1 / float(stream.guessed_rate or 25)
        jumps = container.format.name in ("mpegts", "mpeg") and (np.diff(dts) < 0).any()
    if not len(pts):
        raise DamagedFrameError("it holds no frames")
    stamped = np.isfinite(pts).all() and len(np.unique(pts)) == len(pts) and not jumps
    if reorders and not (stamped and (np.diff(pts) < 0).any()):
        order = _decoded_order(file, most)  # AVI and bare streams do not record it
    else:
        order = np.argsort(pts) if stamped else np.arange(len(pts))
        order = order[discard[order] == 0]
    shown = np.full(len(pts), -1)
    shown[order] = np.arange(len(order))
    times = np.sort(pts[order]) * tick if stamped else np.arange(len(order)) * interval
    marks = np.nan_to_num(place, nan=-1)
    stamps = np.nan_to_num(np.fmin(pts, dts))
    return pack(marks, stamps, key, shown), times - times[:1]


def decode_up_to(file: File, index: bytes, number: int) -> list[tuple[int, Any]]:
    """A numbered frame as PyAV gives it, unless it is lost, with any that are worth keeping."""
    cursor = _borrow(file, index, number)
    with cursor.feed.watched():
        frames = cursor.advance(number)
    with _lock:
        _idle.append(cursor)
        del _idle[:-IDLE_CURSORS]
    return [(shown, frame) for shown, frame in frames if not frame.is_corrupt]


def first_frame(container: Any, stream: Any) -> Any:
    for _, frame in _decode(stream, enumerate(_demux(container, stream))):
        return frame
    raise DamagedFrameError("none of its frames can be decoded")


def key_frames(index: bytes) -> np.ndarray:
    """The numbers of the frames that can be decoded alone."""
    _, _, key, shown = unpack(index)
    return shown[(key > 0) & (shown >= 0)]


class Cursor:
    """An open decoder, and how far it has come."""

    def __init__(self, file: File, index: bytes) -> None:
        self.file, self.feed, self.next = file, Feed(file), 0  # the frame that is due
        self.marks, self.stamps, key, self.shown = unpack(index)
        # Each start is a packet, and the first frame that is sound when decoding begins there.
        self.starts = np.union1d(0, np.flatnonzero((key > 0) & (self.shown >= 0)))
        self.firsts = np.maximum.accumulate(np.r_[0, self.shown[self.starts[1:]]])
        self._rewind()

    def cost(self, number: int) -> float:
        """How many frames lie between here and `number`."""
        return number - self.next if number >= self.next else np.inf

    def advance(self, number: int) -> Iterable[tuple[int, Any]]:
        """Decode up to a frame. After a step back, the next may well be another: give a few."""
        last: deque[tuple[int, Any]] = deque(maxlen=LOOK_BACK if number < self.next else 1)
        start = int(self.firsts.searchsorted(number, side="right")) - 1
        if number < self.next or self.firsts[start] > self.next + 4:
            self._seek(start)
        for packet, frame in self.frames:
            shown = int(self.shown[packet]) if 0 <= packet < len(self.shown) else -1
            if shown >= self.next:
                last.append((shown, frame))
                self.next = shown + 1
                if shown >= number:
                    return last
        self.next = len(self.shown)
        return last

    def _rewind(self) -> None:
        self.feed.seek(0)
        self.container, self.stream = _open(self.feed)
        self.frames = _decode(self.stream, enumerate(_demux(self.container, self.stream)))
        self.next = 0

    def _seek(self, start: int) -> None:
        """Containers may land before or after where they are sent, so see where this one did."""
        if self.next == 0:  # a palette or a codec's settings may come with the first packet only
            next(self.frames, None)
        target = int(self.starts[start])
        for attempt in (start - back for back in (0, 1, 4) if start - back > 0):
            if packets := self._packets_from(int(self.starts[attempt]), target):
                break
        else:
            self._rewind()
            packets = enumerate(_demux(self.container, self.stream))
        wanted = ((number, packet) for number, packet in packets if number >= target)
        self.frames, self.next = _decode(self.stream, wanted), int(self.firsts[start])

    def _packets_from(self, packet: int, target: int) -> Iterator[tuple[int, Any]] | None:
        """Numbered packets from `target` on, if a seek to `packet` leads to it."""
        import av

        mark = self.marks[target]
        if mark < 0 or self.marks[target - 1] == mark:
            return None
        with suppress(av.FFmpegError):
            self.container.seek(int(self.stamps[packet]), stream=self.stream)
            packets = _demux(self.container, self.stream)
            for found in packets:
                if found.pos == mark and found.is_keyframe:
                    return enumerate(chain([found], packets), target)
                if (found.pos or 0) > mark:
                    break
        return None


_idle: list[Cursor] = []
_lock = threading.Lock()


def _borrow(file: File, index: bytes, number: int) -> Cursor:
    """The idle cursor just before a frame; else a new one, so that others keep their places."""
    with _lock:
        own = [cursor for cursor in _idle if cursor.file == file]
        best = min(own, key=lambda cursor: cursor.cost(number), default=None)
        if best and (best.cost(number) < np.inf or len(own) == IDLE_CURSORS):
            _idle.remove(best)
            return best
    return Cursor(file, index)


def _open(feed: Feed) -> tuple[Any, Any]:
    import av

    options = {"format_whitelist": CONTAINERS}
    try:
        # Before version 19, PyAV refuses a file whose tags are not UTF-8 unless told otherwise.
        lenient: dict[str, Any] = (
            {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
        )
        with feed.watched():
            container = av.open(feed, "r", container_options=options, **lenient)
    except av.FFmpegError as error:
        raise DamagedFrameError(error.strerror) from None
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None:
        raise DamagedFrameError("it holds no video of a known kind")
    stream.codec_context.thread_count = 1  # the workers are already side by side
    return container, stream


def _demux(container: Any, stream: Any) -> Iterator[Any]:
    """A stream's packets, as far as the file can be read."""
    import av

    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def _decode(stream: Any, packets: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    """Frames in the order shown, each with the number of its packet, which rides as its stamp."""
    import av

    for number, packet in chain(packets, [(0, None)]):
        if packet is not None:
            packet.pts = number
        with suppress(av.FFmpegError):
            frames = stream.codec_context.decode(packet)
            yield from ((frame.pts, frame) for frame in frames if frame.pts is not None)


def _decoded_order(file: File, most: int | None) -> np.ndarray:
    with opened(file) as (container, stream):
        frames = _decode(stream, enumerate(islice(_demux(container, stream), most)))
        return np.array(list(dict.fromkeys(number for number, _ in frames)), int)
