"""The pictures in `sensor_msgs` messages."""

import re
from typing import Any

import cv2
import numpy as np

from tilemosaic.errors import InputError
from tilemosaic.readers.images.stills import decode
from tilemosaic.readers.reader import check_size
from tilemosaic.readers.treatment import as_samples, without_alpha

TYPES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
BAYER = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
YUV = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}


def read_samples(name: str, message: Any) -> np.ndarray:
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
