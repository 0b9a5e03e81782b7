"""The survey that `tilemosaic demo` mosaics."""

from pathlib import Path

import numpy as np

from tilemosaic.geometry.matrices import similarity
from tilemosaic.simulate.aris import write_aris
from tilemosaic.simulate.seabed import Seabed
from tilemosaic.simulate.sonar import sonar_survey
from tilemosaic.simulate.survey import Survey
from tilemosaic.simulate.tracks import lawn_mower, pan


def wreck_survey() -> Survey:
    """Five sonar lines over the wreck, on a rolling bed, from a vehicle that sways among fish.

    The first frame looks north, so the mosaic is north up.
    """
    lines = similarity(y=-1.5) @ lawn_mower(lines=5, length=10.0, spacing=1.5)
    turning_in = lines[0] @ similarity(angle=np.pi / 2) @ pan(31, degrees=90)[:-1]
    return sonar_survey(
        np.concatenate([turning_in, lines]),
        scene=Seabed(relief=0.08, outcrops=0.06),
        roll=1.0,
        pitch=1.0,
        heave=0.03,
        speckle_length=0.15,
        fish=1,
    )


def demo_survey(folder: Path) -> Path:
    """Write `wreck_survey` as survey.aris in a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    return write_aris(wreck_survey(), folder / "survey.aris")
