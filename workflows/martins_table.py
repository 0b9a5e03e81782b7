"""Table 1 of Martins and Mascarenhas, with our two forms of DA-ICM beside their methods.

python workflows/martins_table.py [--side PIXELS] [PICTURE ...]

A picture is blurred by a 3 x 3 box, given noise at 30 dB, and dealt out to sixteen frames, each of
which takes every fourth pixel from another start. The pictures are scikit-image's.
"""

import argparse
from collections.abc import Iterator

import cv2
import numpy as np
from scipy import sparse
from skimage import color, data

import tilemosaic
from tilemosaic.fusion.accumulation import accumulate
from tilemosaic.fusion.blend import Blend, bell_for
from tilemosaic.fusion.views import View
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.geometry.sensor import Raster
from tilemosaic.photometry.light import Light
from tilemosaic.pipeline.recipe import SAMPLE_SIDE
from tilemosaic.refinement.icm import discrete
from tilemosaic.refinement.refine import Method, Parameters, refine
from tilemosaic.refinement.tuning import choose_parameters
from tilemosaic.refinement.tuning.attraction import potts_beta
from tilemosaic.refinement.tuning.evidence import gather_evidence

PICTURES = "camera astronaut coffee chelsea rocket brick grass gravel moon coins"
SCALE, BORDER = 4, 16
STARTS = [(row, column) for row in range(SCALE) for column in range(SCALE)]
BOX = {"psf": 0.0, "aperture": 3 / SCALE}  # the blur, in frame pixels
CONVEX_BAND = 3.5  # grey levels; the paper does not give its gamma


def blur(picture: np.ndarray) -> np.ndarray:
    return cv2.blur(picture, (3, 3))


def uiqi(truth: np.ndarray, found: np.ndarray) -> float:
    """The universal image quality index of Wang and Bovik (equation 16)."""
    (truth_variance, covariance), (_, found_variance) = np.cov(truth.ravel(), found.ravel())
    means = truth.mean() * found.mean() / (truth.mean() ** 2 + found.mean() ** 2)
    return float(4 * covariance * means / (truth_variance + found_variance))


def nmse(truth: np.ndarray, found: np.ndarray) -> float:
    """The normalised mean squared error (equation 21)."""
    return float(np.sum((truth - found) ** 2) / np.sum(truth**2))


def psnr(truth: np.ndarray, found: np.ndarray) -> float:
    return float(10 * np.log10(255**2 / np.mean((truth - found) ** 2)))


def inner(picture: np.ndarray) -> np.ndarray:
    return picture[BORDER:-BORDER, BORDER:-BORDER].astype(float)


def sampler(shift: float, count: int) -> sparse.csr_array:
    """The matrix that reads a frame's pixels from one line of the picture, bilinearly."""
    at = np.clip(SCALE * (np.arange(count) + shift), 0, SCALE * count - 1)
    return sparse.csr_array(np.maximum(1 - abs(at[:, None] - np.arange(SCALE * count)), 0))


def irani_peleg(frames: np.ndarray, shifts: np.ndarray, sharp: np.ndarray) -> np.ndarray:
    """Iterated back-projection with the true blur, stopped at its best by the true picture."""
    rows, columns = frames.shape[1:]
    parts = [sparse.kron(sampler(y, rows), sampler(x, columns), "csr") for x, y in shifts]
    sample = sparse.vstack(parts, "csr")
    cover = np.maximum(sample.sum(axis=0), 1e-6)

    def back_project(values: np.ndarray) -> np.ndarray:
        return (values @ sample / cover).reshape(sharp.shape)

    def iterates(estimate: np.ndarray) -> Iterator[np.ndarray]:
        for _ in range(100):
            residual = frames.ravel() - sample @ blur(estimate).ravel()
            yield (estimate := estimate + blur(back_project(residual)))

    return max(iterates(back_project(frames.ravel())), key=lambda f: psnr(inner(sharp), inner(f)))


def as_printed(registered: np.ndarray, variance: float, band: float) -> np.ndarray:
    beta = potts_beta(np.round(registered))
    parameters = Parameters("discrete", variance=variance, beta=beta, gamma=3 * band**2)
    return discrete(registered[None], np.ones_like(registered), parameters)[0]


def ours(frames: np.ndarray, shifts: np.ndarray, method: Method, **psf: float) -> np.ndarray:
    """Fuse, tune and refine as a run does, on a lattice whose pixels are the picture's."""
    sensor = Raster(shape=frames.shape[1:])
    views = [
        View(
            Frame(frame, sensor),
            Projection(sensor, similarity(*SCALE * shift, zoom=SCALE)),
            Light.even(sensor),
        )
        for frame, shift in zip(frames, shifts, strict=True)
    ]
    rows, columns = SCALE * np.array(sensor.shape)
    corner = Window.around(np.array([columns - SAMPLE_SIDE, rows - SAMPLE_SIDE]) / 2)
    middle = corner._replace(height=SAMPLE_SIDE, width=SAMPLE_SIDE)
    blend = Blend(level=float(frames.mean()), bell=bell_for(sensor, SCALE, len(frames)))
    parameters = choose_parameters(method, gather_evidence([(middle, views)], blend, sensor), **psf)
    window = Window.around(np.array([[0, 0], [columns, rows]])).padded(parameters.halo)
    sums = accumulate(window, views, blend, bands=1).finish(blend)
    return refine(sums, window, parameters)[0, *Window(0, 0, rows, columns).within(window)]


def reconstructions(sharp: np.ndarray) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each method's name and result, and whether it tries to undo the blur."""
    variance = float(blur(sharp).var()) / 1000
    noise = np.random.default_rng(0).normal(0, variance**0.5, sharp.shape)
    observed = blur(sharp) + noise.astype(np.float32)
    frames = np.array([observed[row::SCALE, column::SCALE] for row, column in STARTS])
    shifts = np.array(STARTS)[:, ::-1] / SCALE
    found = tilemosaic.register(frames, model="translation").transform[:, :2, 2]
    found -= (found - shifts).mean(axis=0)  # the map's origin is arbitrary

    overlap = np.float32([1, 2, 2, 2, 1]) / 8  # of a frame's pixel with the picture's (section 4.2)
    registered = cv2.sepFilter2D(observed, -1, overlap, overlap)
    enlarge = np.float32([[SCALE, 0, 0], [0, SCALE, 0]])
    yield "Registered", registered, False
    yield "ICM", as_printed(registered, variance, np.inf), False
    yield "DA-ICM", as_printed(registered, variance, CONVEX_BAND), False
    yield "Bilinear", cv2.warpAffine(frames[0], enlarge, sharp.shape[::-1]), False
    yield "Irani-Peleg", irani_peleg(frames, shifts, sharp), True
    yield "none", ours(frames, shifts, "none"), False
    yield "denoise", ours(frames, shifts, "denoise", **BOX), False
    yield "deblur", ours(frames, shifts, "deblur", **BOX), True
    yield "deblur, PSF unknown", ours(frames, shifts, "deblur"), True
    yield "Irani-Peleg, shifts found", irani_peleg(frames, found, sharp), True
    yield "deblur, shifts found", ours(frames, found, "deblur", **BOX), True


def load(name: str, side: int) -> np.ndarray:
    picture = getattr(data, name)()
    grey = color.rgb2gray(picture) * 255 if picture.ndim == 3 else picture
    rows, columns = (min(side, length) // SCALE * SCALE for length in grey.shape)
    return grey[:rows, :columns].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pictures", nargs="*", default=PICTURES.split())
    parser.add_argument("--side", type=int, default=512, help="crop larger pictures to this")
    arguments = parser.parse_args()
    scores: dict[str, list[tuple[float, float, float]]] = {}
    for name in arguments.pictures:
        sharp = load(name, arguments.side)
        for method, found, deblurs in reconstructions(sharp):
            # Like the paper, UIQI and NMSE compare with the blurred picture.
            pair = inner(blur(sharp)), inner(blur(found) if deblurs else found)
            row = uiqi(*pair), nmse(*pair), psnr(inner(sharp), inner(found))
            scores.setdefault(method, []).append(row)
    print(f"{'':25}   UIQI      NMSE  root NMSE  PSNR  over Irani-Peleg: mean, least")
    for method, rows in scores.items():
        quality, error, decibels = np.transpose(rows)
        lead = decibels - np.array(scores["Irani-Peleg"])[:, 2]
        print(
            f"{method:25} {quality.mean():.4f}  {error.mean():.6f}  {np.sqrt(error).mean():9.4f}"
            f" {decibels.mean():5.2f}  {lead.mean():+22.2f} {lead.min():+6.2f}"
        )


if __name__ == "__main__":
    main()
