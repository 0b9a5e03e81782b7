"""What deblurring costs, and how often it does harm. Run it from the project's folder.

python -m benchmarks.refinement cost STORE
python -m benchmarks.refinement harm [CASES]
python -m benchmarks.refinement surveys [CASES]
"""

import sys
import time
from collections import defaultdict

import cv2
import numpy as np

import tilemosaic
from tests.refinement.stacks import Stack, frames_of, picture
from tests.surveys import small_sonar
from tilemosaic.fusion.sums import Sums
from tilemosaic.geometry.grid import Window
from tilemosaic.pipeline.execution.runners import runner_for
from tilemosaic.pipeline.plan import BLOCK
from tilemosaic.pipeline.stages.accumulate import read_sums
from tilemosaic.refinement.refine import Parameters, divide, refine
from tilemosaic.simulate import Seabed, camera_survey, meander, signal_to_error
from tilemosaic.store.store import Store

SCENES = "camera", "astronaut", "coffee", "chelsea", "rocket", "brick", "grass", "gravel", "coins"
LENSES = {"soft lens": 0.6, "sharp lens": 0.3, "square pixels only": 0.0, "point samples": None}
MOTIONS = {}, {"turn": 0}, {"turn": 0, "shift": 0}


def cpu_seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


def back_project_once(fused):
    """The yardstick: the two blurs of one Irani-Peleg iteration, without its warps."""
    for band in fused:
        cv2.GaussianBlur(band - cv2.GaussianBlur(band, (0, 0), 2), (0, 0), 2)


def cost(address):
    """Refine a finished store's sums again, block by block as a run does."""
    store = Store.open(address)
    parameters = Parameters(**store.attributes["parameters"]["refine"])
    whole = store.layout.grid.window
    ours, yardstick, pixels = 0.0, 0.0, 0
    for top in range(whole.top, whole.bottom, BLOCK):
        for left in range(whole.left, whole.right, BLOCK):
            block = Window(top, left, BLOCK, BLOCK)
            window = block.padded(parameters.halo)
            near = store.layout.grid.tiles_in(window)
            tiles = {tile: found for tile in near if (found := read_sums(store.layers(), tile))}
            if not tiles:
                continue
            sums = Sums.gathered(window, tiles)
            if not pixels:
                refine(sums, window, parameters)  # compiles
            ours += cpu_seconds(refine, sums, window, parameters)
            yardstick += cpu_seconds(back_project_once, np.nan_to_num(divide(sums)))
            pixels += np.count_nonzero(sums.weight[block.within(window)])
    print(f"{parameters.method}: {ours / pixels * 1e6:.2f} CPU s for each seen megapixel,")
    print(f"as much as {ours / yardstick:.0f} pairs of Gaussian blurs")


def harm(cases="600"):
    """The default's gain over the plain division, for random scenes, sensors and motions."""
    rng, gains = np.random.default_rng(0), defaultdict(list)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    for seed in range(int(cases)):
        truth, lens = picture(any_of(*SCENES)), any_of(*LENSES)
        truth = truth.mean(axis=2) if truth.ndim == 3 else truth
        views = frames_of(
            truth,
            scale=any_of(1, 2, 3, 4),
            count=any_of(1, 2, 4, 10, 30, 100),
            noise=any_of(0.5, 2, 8, 25, "speckle"),
            lens=LENSES[lens],
            seed=seed,
            **any_of(*MOTIONS),
        )
        gains[lens].append(Stack(views).gain(truth))
    report(gains)


def surveys(cases="40"):
    """The same on whole simulated surveys, with lasting speckle, relief and things that move."""
    rng, gains = np.random.default_rng(0), defaultdict(list)
    for seed in range(int(cases)):
        rough, moving = rng.integers(2, size=2).tolist()
        scene = Seabed(seed=seed, relief=0.1 * rough, outcrops=0.2 * rough)
        if seed % 2:
            survey = camera_survey(16, lines=2, shape=(96, 128), scene=scene, seed=seed)
            kind, options = "camera", {"scale": float(rng.choice([1, 2]))}
            frames = with_movers(survey.frames, rng) if moving else survey.frames
        else:
            length = float(rng.choice([0, 0.2, 1.0]))
            effects = {"speckle_length": length, "fish": 3 * moving, "scene": scene, "seed": seed}
            survey = small_sonar(meander(80, step=0.05, seed=seed), **effects)
            kind, options, frames = f"sonar, speckle lasts {length} m", {}, survey.frames
        ds = tilemosaic.refine(tilemosaic.accumulate(frames, survey.poses, **options)).compute()
        plain, refined = (
            signal_to_error(survey, each.values, ds.x.values, ds.y.values)
            for each in (ds.weighted_sum / ds.weight, ds.mosaic)
        )
        gains[kind].append(refined - plain)
    report(gains)


def with_movers(frames, rng):
    stack = np.array([frame.samples for frame in frames])
    for frame in stack:
        for x, y in rng.integers(0, frame.shape[::-1], (3, 2)).tolist():
            cv2.line(frame, (x, y), (x + 14, y + 5), 240, 5)
    return stack


def report(gains):
    for kind, found in sorted(gains.items()):
        print(
            f"{kind:28} mean {np.mean(found):+.2f} dB, worst {min(found):+.2f} dB,"
            f" {np.sum(np.array(found) < -0.2)} of {len(found)} below -0.2 dB"
        )


if __name__ == "__main__":
    with runner_for(1, None, None):  # for the settings of threads and memory that a run has
        {"cost": cost, "harm": harm, "surveys": surveys}[sys.argv[1]](*sys.argv[2:])
