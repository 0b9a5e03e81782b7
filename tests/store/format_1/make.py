"""How stores.tar.xz was made. Run it with the first release (commit 4cc1b2a) on the path.

The archive is test data that must never be made again by a later release.
"""

import os
import shutil
import socket
import sys
from pathlib import Path

import tilemosaic
from tilemosaic import simulate

folder, archive = Path("/tmp/format-1"), Path(__file__).resolve().with_name("stores")
socket.gethostname = lambda: "survey-laptop"
folder.mkdir()
os.chdir(folder)

sensor = simulate.aris_sensor(beams=48, samples=100)
sonar = simulate.sonar_survey(simulate.meander(24, step=0.1), sensor=sensor)
simulate.write_aris(sonar, Path("survey.aris"))
sonar.write_navigation(Path("nav.csv"), every=2, metres=0.05)
Path("sonar.toml").write_text("[mounting]\nforward = 0.5\n")
options = {"resolution": 0.12, "tile": 32}
placing = {"nav": "nav.csv", "crs": simulate.CRS, "sensor": "sonar.toml"}
tilemosaic.run("survey.aris", "navigation.zarr", **options, **placing)
tilemosaic.run("survey.aris", "added.zarr", frames=":12", **options)
tilemosaic.add("added.zarr", "survey.aris", frames="12:")

camera = simulate.camera_survey(4, lines=1, shape=(40, 48), colour=True)
simulate.write_pictures(camera, Path("pictures"))
rows = camera.write_poses(Path("poses.csv")).read_text().splitlines(keepends=True)
Path("poses.csv").write_text("".join(rows[:-1]))  # the last frame has no pose
tilemosaic.run("pictures", "colour.zarr", poses="poses.csv", tile=32)

if not os.fork():

    def die(stage, done, total):
        if stage == "accumulate" and done:
            os._exit(0)

    tilemosaic.run("pictures", "killed.zarr", poses="poses.csv", tile=32, progress=die)
    sys.exit(1)
os.wait()
shutil.make_archive(str(archive), "xztar", folder)
shutil.rmtree(folder)
