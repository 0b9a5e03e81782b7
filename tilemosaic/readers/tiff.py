"""TIFF files of one page or many."""

import logging
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from tilemosaic.readers.arrays import RawStack
from tilemosaic.readers.exif import Exposure, upright
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, Source, decoding
from tilemosaic.readers.reader import check_size
from tilemosaic.readers.stills import Page, read_tags
from tilemosaic.readers.treatment import as_samples, without_alpha

SUFFIXES = ".tif", ".tiff"
SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
WHITE_IS_ZERO, PALETTE = 0, 3  # photometric interpretations

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # damage is counted instead


@dataclass(frozen=True, slots=True)
class Tiff:
    file: File
    fingerprint: str

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        with decoding():
            tiff, pages, lock = _open(self.file)
            with lock:
                page = tiff.pages[pages[index]]
            if max(page.databytecounts) > self.file.size:
                raise DamagedFrameError
            return _samples(page, page.asarray(lock=lock, maxworkers=1, squeeze=False))


def is_stack(file: File) -> bool:
    """Whether this is a TIFF file of several frames."""
    try:
        with decoding():
            tiff, numbers, _ = _open(file) if file.starts_with(*SIGNATURES) else (None, [], None)
            return bool(numbers) and max(len(numbers), _imagej_count(tiff)) > 1
    except DamagedFrameError:
        return False


def probe(file: File) -> tuple[Source, list[Page]]:
    with decoding():
        tiff, numbers, lock = _open(file)
        with lock:
            pages = [_describe(file, tiff.pages[number]) for number in numbers]
        if len(pages) > 1:
            return Tiff(file, file.fingerprint()), pages
        first, count = tiff.pages[numbers[0]], _imagej_count(tiff)
        if count > 1 and first.is_contiguous:  # above 4 GB, ImageJ describes the first page only
            dtype = first.dtype.newbyteorder(tiff.byteorder)
            stack = RawStack(file, first.dataoffsets[0], first.shape, dtype, file.fingerprint())
            return stack, pages * min(count, -((stack.first - file.size) // stack.size))
        if "ExifTag" in first.tags or "GPSTag" in first.tags:
            pages = [pages[0]._replace(exposure=_exposure(file, pages[0].shape))]
        return Tiff(file, file.fingerprint(64, 4096)), pages


@lru_cache(maxsize=8)
def _open(file: File) -> tuple[Any, list[int], Any]:
    """The file, the pages that are frames rather than thumbnails, and a lock on its position."""
    import tifffile

    tiff: Any = tifffile.TiffFile(file.open(), size=file.size)
    numbers = [number for number, page in enumerate(tiff.pages) if not page.subfiletype & 0b101]
    return tiff, numbers, threading.RLock()


def _imagej_count(tiff: Any) -> int:
    return int((tiff.imagej_metadata or {}).get("images", 1))


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _describe(file: File, page: Any) -> Page:
    shape = page.imagelength, page.imagewidth
    check_size(file.name, *shape)
    check_size(file.name, page.tilelength or 1, page.tilewidth or 1)
    if page.samplesperpixel > 4 or page.imagedepth > 1 or page.dtype.kind not in "buif":
        raise DamagedFrameError
    bands = 3 if page.samplesperpixel >= 3 or page.photometric == PALETTE else 1
    return Page(shape[::-1] if _orientation(page) >= 5 else shape, bands, str(page.bitspersample))


def _exposure(file: File, shape: tuple[int, int]) -> Exposure:
    def tags() -> Image.Exif:
        exif = Image.Exif()
        exif.load_from_fp(file.open())
        return exif

    return read_tags(tags, shape)[1]


def _samples(page: Any, array: np.ndarray) -> np.ndarray:
    """From (separate bands, depth, y, x, interleaved bands)."""
    picture = np.moveaxis(array[:, 0], 0, -1).reshape(*array.shape[2:4], -1)
    if page.photometric == PALETTE:
        colours = page.colormap.T
        picture = (colours >> 8 if colours.max() > 255 else colours).astype("u1")[picture[..., 0]]
    elif page.photometric == WHITE_IS_ZERO and picture.dtype.kind in "bu":
        picture = ~picture
    return as_samples(upright(without_alpha(picture), _orientation(page)))
