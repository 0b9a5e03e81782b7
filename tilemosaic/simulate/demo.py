"""The survey that `tilemosaic demo` mosaics."""

from pathlib import Path

from tilemosaic.simulate.aris import write_aris
from tilemosaic.simulate.sonar import sonar_survey
from tilemosaic.simulate.survey import Survey
from tilemosaic.simulate.tracks import lawn_mower


def wreck_survey() -> Survey:
    """Five sonar lines over the wreck."""
    return sonar_survey(lawn_mower(lines=5, length=10.0, spacing=1.5))


def demo_survey(folder: Path) -> Path:
    """Write `wreck_survey` as survey.aris in a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    return write_aris(wreck_survey(), folder / "survey.aris")
