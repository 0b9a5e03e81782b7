"""Surveys with exact truth, for the demo, the tests and the benchmarks."""

from tilemosaic.simulate.aris import aris_sensor, write_aris
from tilemosaic.simulate.camera import camera_survey, write_pictures
from tilemosaic.simulate.demo import demo_survey, wreck_survey
from tilemosaic.simulate.fans import rendered_fans
from tilemosaic.simulate.scores import fit_to_truth, ground_error, signal_to_error, track_error
from tilemosaic.simulate.seabed import Seabed
from tilemosaic.simulate.sonar import sonar_survey
from tilemosaic.simulate.survey import CRS, Survey
from tilemosaic.simulate.tracks import hover, lawn_mower, meander, pan

__all__ = [
    "CRS",
    "Seabed",
    "Survey",
    "aris_sensor",
    "camera_survey",
    "demo_survey",
    "fit_to_truth",
    "ground_error",
    "hover",
    "lawn_mower",
    "meander",
    "pan",
    "rendered_fans",
    "signal_to_error",
    "sonar_survey",
    "track_error",
    "wreck_survey",
    "write_aris",
    "write_pictures",
]
