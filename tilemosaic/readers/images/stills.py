"""One picture file: PNG, JPEG, BMP, WebP or PNM."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import imagecodecs
import numpy as np
from PIL import Image
from PIL.ExifTags import Base

from tilemosaic.errors import InputError
from tilemosaic.readers.files import File
from tilemosaic.readers.frames import DamagedFrameError, decoding
from tilemosaic.readers.images.exif import Exposure, read_exposure, upright
from tilemosaic.readers.reader import check_size
from tilemosaic.readers.treatment import as_samples, without_alpha

FORMATS = "PNG", "JPEG", "BMP", "PPM", "WEBP"
GREY_MODES = "1", "L", "LA", "I", "I;16", "F"
PNG = b"\x89PNG"
PIECE = 4096  # bytes in each piece of a picture that is hashed

logging.getLogger("imagecodecs").addHandler(logging.NullHandler())  # damage is counted instead


class Page(NamedTuple):
    """What the header of one picture says."""

    shape: tuple[int, int]
    bands: int
    depth: str  # pictures of different depths get sensors of their own
    exposure: Exposure = Exposure()
    software: str = ""  # that wrote it

    @property
    def is_export(self) -> bool:
        """Whether it is a mosaic of ours, and so no frame."""
        return self.software.startswith("tilemosaic")


@dataclass(frozen=True, slots=True)
class Still:
    file: File
    fingerprint: str
    bands: int = 0  # 0 if even the header is damaged
    orientation: int = 1
    hashed: int = 0  # bytes that the fingerprint takes in

    @property
    def name(self) -> str:
        return self.file.name

    def read(self, index: int) -> np.ndarray:
        if not self.bands:
            raise DamagedFrameError
        picture = decode(np.frombuffer(self.file.read(0, self.file.size), np.uint8))
        if picture.ndim == 3 and self.bands == 1:
            picture = picture[..., 0]
        elif picture.ndim == 2 and self.bands == 3:
            picture = np.dstack([picture] * 3)
        return as_samples(upright(picture, self.orientation))


def decode(data: np.ndarray) -> np.ndarray:
    """The bytes of a picture file as grey or RGB, in the orientation in which it is stored."""
    with decoding():
        if data[:4].tobytes() == PNG:  # OpenCV would let libpng write its warnings to the terminal
            return without_alpha(imagecodecs.png_decode(data.tobytes()))
        picture = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if picture is None:
        raise DamagedFrameError
    if picture.ndim == 2:
        return picture
    code = cv2.COLOR_BGR2RGB if picture.shape[2] == 3 else cv2.COLOR_BGRA2RGBA
    return without_alpha(cv2.cvtColor(picture, code, dst=picture))


def probe(file: File) -> tuple[Still, list[Page]]:
    """A picture's source and header, without decoding it. Call it inside `quiet_headers`."""
    with decoding():
        try:
            image = Image.open(file.open(), formats=FORMATS)
        except Image.DecompressionBombError as error:
            raise InputError(
                f"{file.name}: it claims more than {2 * (Image.MAX_IMAGE_PIXELS or 0) // 10**6} "
                "million pixels. If the file is not damaged, reduce the picture."
            ) from error
    check_size(file.name, image.height, image.width)
    shape, orientation, exposure, software = (image.height, image.width), 1, Exposure(), ""
    if {"exif", "xmp"} & set(image.info):  # else Pillow would decode a PNG in search of tags
        tags = image.getexif if "exif" in image.info else Image.Exif
        orientation, exposure, software = read_tags(tags, shape, image.info.get("xmp", b""))
    bands = 1 if image.mode in GREY_MODES else 3
    # Saving a compressed picture anew changes its length or its last bytes.
    pieces = 64 if image.format in ("BMP", "PPM") else 3
    still = Still(file, file.fingerprint(pieces, PIECE), bands, orientation, pieces * PIECE)
    depth = "16" if image.tile and ";16" in str(image.tile[0].args) else "8"
    software = str(image.info.get("Software", software))
    page = Page(shape[::-1] if orientation >= 5 else shape, bands, depth, exposure, software)
    return still, [page]


def read_tags(
    get_exif: Callable[[], Image.Exif], shape: tuple[int, int], xmp: bytes | str
) -> tuple[int, Exposure, str]:
    """The orientation, the exposure and the software. Damaged tags do not spoil the picture."""
    try:
        with decoding():
            exif = get_exif()
            orientation = exif.get(Base.Orientation, 1)
            known = isinstance(orientation, int) and 1 <= orientation <= 8
            software = str(exif.get(Base.Software, ""))
            return orientation if known else 1, read_exposure(exif, xmp, shape), software
    except DamagedFrameError:
        return 1, Exposure(), ""


@contextmanager
def quiet_headers() -> Iterator[None]:
    """Pillow warns of odd tags and large pictures, and neither is the user's concern."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")
        yield
