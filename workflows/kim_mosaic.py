"""The experiment of Kim et al. (2008): 80 sonar frames fused, beside one raw frame.

python workflows/kim_mosaic.py results/ [RECORDING]

Without a recording, a DIDSON-sized sonar passes over a simulated wreck, and each picture is scored
against the true scene.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import tilemosaic
from tilemosaic import simulate

FRAMES = 80
METHODS = {
    "the paper: features, equation 19": {"register": "features", "blend": "msnr", "refine": "none"},
    "the defaults": {},
}


def panel(title: str, values: np.ndarray, low: float, high: float) -> np.ndarray:
    grey = np.nan_to_num(255 * (values - low) / (high - low)).clip(0, 255).astype(np.uint8)
    grey = cv2.resize(grey, None, fx=600 / len(grey), fy=600 / len(grey))[:600]
    grey = np.pad(grey, ((640 - len(grey), 0), (10, max(360 - grey.shape[1], 10))))
    return cv2.putText(grey, title, (10, 26), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 1, cv2.LINE_AA)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("recording", nargs="?")
    args = parser.parse_args()

    track = simulate.lawn_mower(lines=1, length=4, step=4 / FRAMES)[:FRAMES]
    survey = simulate.sonar_survey(track, sensor=simulate.aris_sensor(beams=96, samples=512))
    frames = tilemosaic.open_frames(args.recording or survey.frames, frames=f":{FRAMES}")
    runs = {"one raw frame": (frames[:1], {"blend": "mean", "refine": "none"})}
    runs |= {title: (frames, options) for title, options in METHODS.items()}
    pictures = {}
    for number, (title, (some, options)) in enumerate(runs.items()):
        store = args.folder / f"kim_{number}.zarr"
        ds = tilemosaic.run(some, store, overwrite=True, **options)
        pictures[title] = ds.mosaic.values
        if not args.recording:  # the map is the first frame's plane
            where = ds.x.values, ds.y.values
            score = simulate.signal_to_error(
                survey, pictures[title], *where, to_truth=survey.transform[0]
            )
            print(f"{title}: {score:.1f} dB of signal to error")
    low, high = np.nanpercentile(pictures["one raw frame"], [2, 99.9])
    sheet = np.hstack([panel(title, values, low, high) for title, values in pictures.items()])
    cv2.imwrite(str(args.folder / "kim_mosaic.png"), sheet)
    print(f"Wrote {args.folder / 'kim_mosaic.png'}")


if __name__ == "__main__":
    main()
