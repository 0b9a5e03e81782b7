"""A tilted camera over relief: against COLMAP, and the cost of the adjustment as surveys grow.

python -m benchmarks.cameras [FRAMES]

COLMAP runs if pycolmap is installed. It matches in sequence, with its default mapper and one radial
lens, and makes no picture.
"""

import shutil
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import xarray as xr
from skimage.transform import SimilarityTransform

from benchmarks.measure import FOLDER, STORE, cost_of, fresh_run
from tilemosaic import simulate

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.registration.test_bundle import flight, solved, ties_of

COLMAP = """
import sys
from pathlib import Path
import numpy as np, pycolmap
pictures, out = map(Path, sys.argv[1:])
database = out / "database.db"
pycolmap.extract_features(database, pictures, camera_mode=pycolmap.CameraMode.SINGLE)
pycolmap.match_sequential(database)
models = pycolmap.incremental_mapping(database, pictures, out).values()
images = max(models, key=lambda model: model.num_reg_images()).images.values()
names = sorted(path.name for path in pictures.iterdir())
position = np.full((len(names), 3), np.nan)
for image in images:
    position[names.index(image.name)] = image.projection_center()
np.save(out / "position.npy", position)
"""


def accuracy(found, true):
    """Of the cameras' positions, after the best similarity."""
    placed = np.isfinite(found[:, 0])
    misses = SimilarityTransform.from_estimate(found[placed], true[placed]).residuals(
        found[placed], true[placed]
    )
    return f"{placed.sum()} cameras, {np.sqrt(np.square(misses).mean()):.4f} m RMS"


def against_colmap(frames):
    scene, folder = simulate.Seabed(seed=1, relief=0.2, wreck=None), FOLDER / f"cameras{frames}"
    survey = simulate.camera_survey(
        frames,
        shape=(240, 320),
        overlap=(0.95, 0.5),
        scene=scene,
        tilt=12,
        wobble=3,
        heave=0.1,
        distortion=-0.08,
        noise=2,
    )
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    simulate.write_pictures(survey, folder / "pictures")
    cost = fresh_run(folder / "pictures")
    position = xr.open_zarr(STORE, group="frames")["position"].values * (1, -1, 1)
    print(f"tilemosaic {cost}  {accuracy(position, survey.position)}")
    if find_spec("pycolmap"):
        cost = cost_of("-c", COLMAP, folder / "pictures", folder)
        print(f"COLMAP     {cost}  {accuracy(np.load(folder / 'position.npy'), survey.position)}")


def scaling():
    for count in 16, 200, 2000:  # the first only loads the compiled code
        ties = ties_of(flight(count, lines=max(count // 200, 2)))
        started = time.process_time()
        solved(ties)
        seconds = time.process_time() - started
        print(f"adjusting {count:5} keyframes, {len(ties):6} pairs: {seconds:6.1f} CPU s")


if __name__ == "__main__":
    against_colmap(int(sys.argv[1]) if sys.argv[1:] else 360)
    scaling()
