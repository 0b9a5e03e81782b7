"""How frames are weighed against each other: what holds for the whole mosaic."""

from dataclasses import dataclass
from typing import Literal

from tilemosaic.geometry.sensor import Sensor
from tilemosaic.warp.resample import BELL, NARROW

Rule = Literal["map", "best", "msnr", "mean"]


@dataclass(frozen=True)
class Blend:
    """Lengths are in pixels, and values in the frames' units. The defaults are a plain average."""

    rule: Rule = "map"
    level: float = 0.0  # a typical value; sums are taken about it, so that squares stay exact
    noise: float = 0.0  # of one sample; it stands in where a pixel's samples show no scatter
    bell: tuple[float, float, float] = BELL  # the shape of a sample's footprint
    grain: tuple[float, float] = (1.0, 1.0)  # rows and columns in one resolution cell of a sonar
    falloff: float = 1.0  # the power of the range by which a sonar's weights fall
    reach: float = 1.0  # from the middle of a typical frame to its corner

    # Two frames from viewpoints d apart share `lasting * exp(-d / decorrelation)` of their noise.
    lasting: float = 0.0
    decorrelation: float = 1.0

    patch: int = 4  # the side of the squares in which views are compared; it divides 16
    scatter: float = 0.0  # of a patch's mean from view to view; 0 leaves the views unjudged
    best_view: float = 0.0  # from 0 to 1: how far one view is to dominate everywhere
    reject: bool = True  # what most views contradict loses its say
    fill_shadows: bool = False  # lit ground wins over a shadow, even if most views have the shadow

    @property
    def levels(self) -> bool:
        """Whether the frames' light is taken out, and their weights fade at the edge."""
        return self.rule in ("map", "best")

    @property
    def margin(self) -> int:
        """How far outside a window a frame can lie, and still have a say in it."""
        return 16 * self.patch if self.scatter else 0


def bell_for(sensor: Sensor, zoom: float, depth: float) -> tuple[float, float, float]:
    """For `zoom` pixels along a sample, and `depth` frames over a typical pixel.

    The usual bell wipes out detail near one cycle a sample, which only a deep stack of a camera's
    frames holds.
    """
    return NARROW if not sensor.acoustic and zoom >= 1.5 and depth >= 0.75 * zoom**2 else BELL
