"""TIFF files of one page or many."""

import logging
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from tilemosaic.readers.exif import Exposure, upright
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, decoding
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
    stride: int = 1  # pages from one frame to the next, with thumbnails between

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        with decoding():
            tiff, pages, lock = _open(self.file)
            with lock:
                page = _page(tiff, pages[index])
            return _samples(page, page.asarray(lock=lock, maxworkers=1, squeeze=False))


def is_stack(file: File) -> bool:
    """Whether this is a TIFF file of several frames."""
    try:
        with decoding():
            return file.starts_with(*SIGNATURES) and len(_open(file)[1]) > 1
    except DamagedFrameError:
        return False


def probe(file: File) -> tuple[Tiff, list[Page]]:
    with decoding():
        tiff, numbers, lock = _open(file)
        with lock:
            pages = [_describe(file, _page(tiff, number)) for number in numbers]
        if not pages:
            raise DamagedFrameError
        if len(pages) == 1 and {"ExifTag", "GPSTag"} & set(tiff.pages[0].tags.keys()):
            pages = [pages[0]._replace(exposure=_exposure(file, pages[0].shape))]
    return Tiff(file, file.fingerprint(64, 4096) if len(pages) == 1 else file.fingerprint()), pages


@lru_cache(maxsize=8)
def _open(file: File) -> tuple[Any, list[int], Any]:
    """The file, the pages that are frames rather than thumbnails, and a lock on its position."""
    import tifffile

    tiff: Any = tifffile.TiffFile(file.open(), size=file.size)
    numbers = [number for number, page in enumerate(tiff.pages) if not page.subfiletype & 0b101]
    return tiff, numbers, threading.RLock()


def _page(tiff: Any, number: int) -> Any:
    return tiff.pages.get(number)


def _orientation(page: Any) -> int:
    return int(page.tags.valueof("Orientation", 1))


def _describe(file: File, page: Any) -> Page:
    shape = page.imagelength, page.imagewidth
    check_size(file.name, *shape)
    if page.samplesperpixel > 4 or page.imagedepth > 1 or page.dtype.kind not in "buif":
        raise DamagedFrameError
    bands = 3 if page.samplesperpixel >= 3 or page.photometric == PALETTE else 1
    return Page(shape[::-1] if _orientation(page) >= 5 else shape, bands, str(page.bitspersample))


def _exposure(file: File, shape: tuple[int, int]) -> Exposure:
    return read_tags(lambda: Image.open(file.open(), formats=["TIFF"]).getexif(), shape)[1]


def _samples(page: Any, array: np.ndarray) -> np.ndarray:
    """From (separate bands, depth, y, x, interleaved bands)."""
    picture = np.moveaxis(array[:, 0], 0, -1).reshape(*array.shape[2:4], -1)
    if page.photometric == PALETTE:
        colours = page.colormap.T
        picture = (colours >> 8 if colours.max() > 255 else colours).astype("u1")[picture[..., 0]]
    elif page.photometric == WHITE_IS_ZERO and picture.dtype.kind in "bu":
        picture = ~picture
    return as_samples(upright(without_alpha(picture), _orientation(page)))
