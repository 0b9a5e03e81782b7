"""Video files, through PyAV."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np

from tilemosaic.geometry.sensor import Raster
from tilemosaic.readers.cache import DECODED, unpack
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, Frames, decoding, opening
from tilemosaic.readers.reader import ReadRequest, check_size, counted, sample_indices
from tilemosaic.readers.telemetry.subtitles import columns_beside
from tilemosaic.readers.video.fields import at_full_height, field_filter, first_field
from tilemosaic.readers.video.packets import (
    decode_up_to,
    first_frame,
    key_frames,
    list_packets,
    opened,
)

SUFFIXES = (
    ".3gp .asf .avi .dv .flv .gif .h264 .h265 .hevc .m2ts .m4v .mjpeg .mjpg .mkv .mov .mp4 .mpeg "
    ".mpg .mts .mxf .nut .ogv .ts .vob .webm .wmv .y4m"
)
PIXEL_FORMATS = {  # by bands, and whether there are more than 8 bits
    (1, False): "gray",
    (1, True): "gray16le",
    (3, False): "rgb24",
    (3, True): "rgb48le",
}
GLANCE_BYTES = 1 << 27  # a larger file is summarised from its header alone
PAIRS = 4  # of frames, in which interlacing is looked for

_thread = threading.local()  # a converter or a filter is costly to set up, and cannot be shared


@dataclass(frozen=True, kw_only=True)
class Video:
    file: File
    index: bytes  # of `list_packets`
    size: tuple[int, int]  # width and height in square pixels, before turning
    turns: int  # quarter turns anticlockwise that make it upright
    bands: int
    deep: bool
    field: int | None = None  # the one to read, if the video is interlaced
    fingerprint: str = ""

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def keys(self) -> np.ndarray:
        return key_frames(self.index)

    def in_grey(self) -> Self:
        """The same frames, without the detour through colour."""
        return replace(self, bands=1)

    def read(self, index: int) -> np.ndarray:
        samples = DECODED.get((self.file, self.bands, self.field, index))
        if samples is None:
            with decoding():
                for number, frame in decode_up_to(self.file, self.index, index):
                    converted = self.converted(frame)
                    DECODED[self.file, self.bands, self.field, number] = converted
                    samples = converted if number == index else samples
        if samples is None:
            raise DamagedFrameError
        return samples

    def converted(self, frame: Any) -> np.ndarray:
        if not hasattr(_thread, "converter"):
            from av.video.reformatter import VideoReformatter

            _thread.converter = VideoReformatter()
        (width, height), form = self.size, PIXEL_FORMATS[self.bands, self.deep]
        if self.field is None:
            converted = _thread.converter.reformat(frame, width, height, form)
            samples = converted.to_ndarray()
        else:
            rows = (height + 1 - self.field) // 2
            converted = _thread.converter.reformat(_field_of(frame, self.field), width, rows, form)
            samples = at_full_height(converted.to_ndarray(), self.field, height)
        samples = np.rot90(samples, self.turns)
        # A decoder never gives back the memory of frames that were held on to.
        samples = samples.copy() if converted is frame else np.ascontiguousarray(samples)
        samples.flags.writeable = False
        return samples


def _field_of(frame: Any, field: int) -> Any:
    kind = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, field
    if getattr(_thread, "kind", None) != kind:
        _thread.kind, _thread.graph = kind, field_filter(frame, field)
    _thread.graph.push(frame)
    return _thread.graph.pull()


def recognises(file: File) -> bool:
    if file.is_folder:
        return False
    head = file.read(0, 12)
    signed = head[4:8] == b"ftyp" or head[8:] == b"AVI " or head[:4] == b"\x1aE\xdf\xa3"
    return signed or file.suffix in SUFFIXES.split()


def read(file: File, request: ReadRequest) -> Frames:
    remedy = (
        "Copy it again. An MP4 or MOV whose recording was interrupted has no index, and must be "
        "repaired first."
    )
    with opening(file.name, "it cannot be opened as a video", remedy):
        return _read(file, request)


def _read(file: File, request: ReadRequest) -> Frames:
    with opened(file) as (container, stream):
        check_size(file.name, stream.codec_context.height, stream.codec_context.width)
        frame = first_frame(container, stream)
        source, flagged = _source(file, frame, stream), bool(frame.interlaced_frame)
        began, stated = _creation_time(container), stream.frames
        seconds, rate = (container.duration or 0) / 1e6, float(stream.guessed_rate or 25)
    notes, total = [], None
    if request.glance and file.size > GLANCE_BYTES:
        index, times = list_packets(file, 32)
        total = stated or round(seconds * rate)
        times[-1] = max(seconds - 1 / rate, times[-1])
        notes.append(f"{file.basename}: the frame count is the one that its header implies.")
    else:
        index, times = list_packets(file)
        if (lost := stated - len(unpack(index)[0])) > 0 and times[-1] < (stated - 1.5) / rate:
            notes.append(f"{file.basename}: it is cut off, and lacks {counted(lost, 'frame')}.")
    source = replace(source, index=index, fingerprint="" if request.glance else file.fingerprint())
    source = replace(source, field=first_field(list(_pairs(source, len(times))), flagged=flagged))
    if source.field is not None:
        notes.append(f"{file.basename}: it is interlaced, so each frame is its first field.")
    columns, remarks = columns_beside(file, times)
    width, height = source.size
    shape = (width, height) if source.turns % 2 else (height, width)
    sensor = Raster(shape=shape, bands=source.bands)
    return Frames.of(
        [source],
        [sensor],
        len(times),
        format="video",
        notes=notes + remarks,
        total=total,
        time=began + times,
        **columns,
    )


def _pairs(source: Video, count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Grey frames in a row, as stored, from across the video. Key frames are the quickest had."""
    stored = replace(source, turns=0, bands=1, deep=False)
    keys = np.union1d(0, source.keys)
    keys = keys[keys < count - 1]
    firsts = keys if len(keys) >= PAIRS else np.arange(min(count - 1, 25 * PAIRS))
    for first in firsts[sample_indices(len(firsts), PAIRS)].tolist():
        with suppress(DamagedFrameError), decoding():
            before, after = (decode_up_to(source.file, source.index, first + n) for n in (0, 1))
            yield stored.converted(before[-1][1]), stored.converted(after[-1][1])


def _source(file: File, frame: Any, stream: Any) -> Video:
    """How to read the frames, going by the first."""
    components = [part for part in frame.format.components if not part.is_alpha]
    stretch = float(stream.sample_aspect_ratio or 1)
    return Video(
        file=file,
        index=b"",
        size=(round(frame.width * (stretch if 0.25 <= stretch <= 4 else 1)), frame.height),
        turns=round(frame.rotation / 90) % 4,
        bands=3 if len(components) > 1 or frame.format.has_palette else 1,
        deep=components[0].bits > 8,
    )


def _creation_time(container: Any) -> float:
    """Seconds since 1970; 0 if the file does not say."""
    try:
        moment = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return 0.0
    return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(), 0)
