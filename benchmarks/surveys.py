"""The simulated surveys. Their files are written once, and kept."""

import numpy as np

from benchmarks.measure import FOLDER
from tilemosaic import simulate

SONAR = simulate.aris_sensor(beams=96, samples=512, start=2.5, end=10.2)
ROUGH = {
    "scene": simulate.Seabed(seed=11, relief=0.15, outcrops=0.2),
    "hide_altitude": True,
    "roll": 3.0,
    "pitch": 2.0,
    "heave": 0.15,
    "speckle_length": 0.15,
    "fish": 2,
}


def sonar(name):
    """The survey and its file: "small", "large" (both with loops), or "line N" of N frames.

    After "rough " the bed has relief, and the vehicle sways among fish and records no altitude.
    """
    effects = ROUGH if name.startswith("rough ") else {}
    path, name = FOLDER / f"{name.replace(' ', '_')}.aris", name.removeprefix("rough ")
    if name.startswith("line"):
        track = simulate.meander(int(name.split()[1]), step=0.04)
    else:
        lines, length = {"small": (1, 8), "large": (4, 16)}[name]
        track = simulate.lawn_mower(lines=lines, length=length, spacing=1.6, step=0.04)
    survey = simulate.sonar_survey(track, sensor=SONAR, seed=11, **effects)
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        survey.write_poses(path.with_suffix(".csv"))
        np.save(path.with_suffix(".poses.npy"), survey.transform)
        np.save(path.with_suffix(".bearings.npy"), SONAR.bearings)
        simulate.write_aris(survey, path.with_suffix(".part")).rename(path)
    return survey, path


def camera(count):
    """The first frames of 2,000 of 512 x 512, as a stack in a file, with their poses beside it."""
    survey = simulate.camera_survey(2000, lines=50, shape=(512, 512), overlap=(0.85, 0.3), turn=10)
    path = FOLDER / f"camera_{count}.npy"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(path.with_suffix(".poses.npy"), survey.transform[:count])
        np.save(path, [survey.frames[index].samples for index in range(count)])
    return survey, path
