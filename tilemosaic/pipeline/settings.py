"""The options that shape a mosaic, under the names that the command line gives them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args, get_type_hints

from tilemosaic.errors import InputError

ModelChoice = Literal["auto", "translation", "rigid", "similarity", "affine", "homography"]
RegisterChoice = Literal["auto", "direct", "features"]
SurfaceChoice = Literal["auto", "flat", "relief"]
BlendChoice = Literal["map", "best", "msnr", "mean"]
RefineChoice = Literal["deblur", "denoise", "discrete", "none"]
FramePairs = tuple[tuple[int, int], ...]  # of frame numbers
TILE_STEP, LARGEST_TILE = 16, 4096
WIDEST_PSF = 8.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Plain values, checked at once. None leaves a choice to the data."""

    resolution: float | None = None  # the side of a pixel, in metres
    scale: float | None = None  # mosaic pixels for each frame pixel
    crs: str | None = None
    model: ModelChoice = "auto"
    register: RegisterChoice = "auto"
    surface: SurfaceChoice = "auto"
    look: float | None = None  # keep frames that look this way: degrees clockwise from up the map
    blend: BlendChoice = "map"
    refine: RefineChoice = "deblur"
    psf: float | None = None  # standard deviation of the sensor's blur, in samples
    tile: int = 512
    forbid_link: FramePairs = ()  # frames whose match is not to be used
    add_link: FramePairs = ()  # and frames that are to be matched

    def __post_init__(self) -> None:
        # NumPy's numbers and pyproj's systems become plain values, which a store can record.
        plain = {"resolution": float, "scale": float, "psf": float, "look": float, "crs": str}
        for name, kind in (plain | {"tile": int}).items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, kind(getattr(self, name)))
        for name in ("forbid_link", "add_link"):
            object.__setattr__(self, name, frame_pairs(name, getattr(self, name)))
        for name in ("model", "register", "surface", "blend", "refine"):
            choices = get_args(get_type_hints(Settings)[name])
            if getattr(self, name) not in choices:
                raise InputError(
                    f"--{name} {getattr(self, name)} is not known. Choose {', '.join(choices)}."
                )
        for name in ("resolution", "scale", "psf"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name} is {value}; give a number above 0.")
        if self.resolution and self.scale:
            raise InputError("--resolution and --scale both set the pixel size; give only one.")
        if self.psf and self.psf > WIDEST_PSF:
            raise InputError(f"--psf is {self.psf}; give at most {WIDEST_PSF:g} samples.")
        if self.look is not None and not abs(self.look) <= 360:
            raise InputError(f"--look is {self.look}; give degrees from 0 to 360.")
        if self.tile % TILE_STEP or not 2 * TILE_STEP <= self.tile <= LARGEST_TILE:
            raise InputError(
                f"--tile is {self.tile}; give a multiple of {TILE_STEP} from {2 * TILE_STEP} to "
                f"{LARGEST_TILE}, such as 512."
            )


def frame_pairs(option: str, given: str | Iterable[str | Iterable[int]] | None) -> FramePairs:
    """From pairs of numbers, or from texts such as "3:40,7:52"."""
    items = [given] if isinstance(given, str) else [] if given is None else given
    texts = (
        each
        if isinstance(each, str) or not isinstance(each, Iterable)
        else ":".join(map(str, each))
        for each in items
    )
    pairs = set()
    for text in (pair for each in texts for pair in str(each).split(",")):
        if not (match := re.fullmatch(r"\s*([0-9]{1,18})\s*:\s*([0-9]{1,18})\s*", text)):
            raise InputError(
                f"--{option.replace('_', '-')} {text} cannot be used. Write two frame numbers as "
                "A:B, such as 120:860; in Python, a list of pairs."
            )
        first, second = sorted(map(int, match.groups()))
        pairs.add((first, second))
    return tuple(sorted(pairs))
