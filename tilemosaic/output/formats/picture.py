"""PNG and JPEG."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image

LONGEST_SIDE = 32_000  # browsers and most picture viewers open nothing longer
MOST_PIXELS = 64_000_000


def write_picture(file: Path | BinaryIO, painted: np.ndarray, kind: str) -> None:
    """`kind` is "png" or "jpeg". JPEG has no opacity, and is black where nothing was seen."""
    image = Image.fromarray(painted)
    if kind == "jpeg":
        opaque = Image.new(image.mode.removesuffix("A"), image.size)
        opaque.paste(image, mask=image)
        opaque.save(file, kind, quality=92)
    else:
        image.save(file, kind, compress_level=1)
