"""Stacks of frames of a known picture, and the route from them to a refined mosaic."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft
from skimage import data

from tilemosaic.fusion.accumulation import accumulate
from tilemosaic.fusion.blend import Blend, bell_for
from tilemosaic.fusion.views import View
from tilemosaic.geometry.frame import Frame
from tilemosaic.geometry.grid import Window
from tilemosaic.geometry.matrices import similarity
from tilemosaic.geometry.projection import Projection
from tilemosaic.geometry.sensor import Raster
from tilemosaic.photometry.light import Light
from tilemosaic.refinement.refine import refine
from tilemosaic.refinement.tuning import choose_parameters
from tilemosaic.refinement.tuning.evidence import gather_evidence

SIDE = 192
WINDOW = Window(0, 0, SIDE, SIDE)


def picture(name):
    whole = getattr(data, name)().astype(np.float32)
    return whole[60 : 60 + SIDE, 160 : 160 + SIDE]


def psnr(found, truth, where=np.s_[..., 20:-20, 20:-20]):
    return 10 * np.log10(255**2 / np.mean((found - truth)[where] ** 2))


def view(samples, pose, *, acoustic=False):
    bands = samples.shape[2] if samples.ndim == 3 else 1
    sensor = Raster(shape=samples.shape[:2], bands=bands, acoustic=acoustic)
    return View(Frame(samples, sensor), Projection(sensor, pose), Light.even(sensor))


def through_lens(truth, scale, sigma):
    """As blurred by square frame pixels and a Gaussian, the picture's own pixels apart."""
    frequency = np.arange(SIDE) / (2 * SIDE)
    lens = np.exp(-2 * (np.pi * sigma * frequency) ** 2 * (scale**2 - 1))
    lens *= np.sinc(scale * frequency) / np.sinc(frequency)
    transfer = np.outer(lens, lens).reshape(SIDE, SIDE, *[1] * (truth.ndim - 2))
    return fft.idctn(transfer * fft.dctn(truth, axes=(0, 1)), axes=(0, 1)).astype(np.float32)


def frames_of(truth, *, scale, count, noise, lens=0.3, turn=0.15, shift=6.0, seed=0):
    """The first lies square on the lattice. `noise` is a sigma or "speckle"; `lens` may be None."""
    rng, size = np.random.default_rng(seed), SIDE // scale
    seen = truth if lens is None else through_lens(truth, scale, lens)
    views = []
    for index in range(count):
        x, y, angle = rng.uniform(-1, 1, 3) * (shift, shift, turn) * (index > 0)
        pose = similarity(x + (SIDE - 1) / 2, y + (SIDE - 1) / 2, angle, scale)
        pose = pose @ similarity((1 - size) / 2, (1 - size) / 2)
        flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
        clean = cv2.warpAffine(seen, pose[:2], (size, size), None, flags, cv2.BORDER_REPLICATE)
        if noise == "speckle":
            samples = clean * rng.rayleigh(np.sqrt(2 / np.pi), clean.shape)
        else:
            samples = clean + rng.normal(0, noise, clean.shape)
        views.append(view(samples.astype(np.float32), pose, acoustic=noise == "speckle"))
    return views


@dataclass
class Stack:
    views: list
    window: Window = WINDOW
    best_view: float = 0.0

    @property
    def sensor(self):
        return self.views[0].frame.sensor

    @property
    def blend(self):
        zoom = np.linalg.det(self.views[0].projection.pose) ** 0.5
        level = float(np.nanmean(self.views[0].frame.samples))
        bell = bell_for(self.sensor, zoom, len(self.views))
        return Blend("mean", level, best_view=self.best_view, bell=bell)

    def sums(self, window=None):
        fused = accumulate(window or self.window, self.views, self.blend, self.sensor.bands)
        return fused.finish(self.blend)

    def parameters(self, method="deblur", **psf):
        evidence = gather_evidence([(self.window, self.views)], self.blend, self.sensor)
        return choose_parameters(method, evidence, **psf)

    def refined(self, method="deblur", **psf):
        return self.tile(self.window, self.parameters(method, **psf))

    def tile(self, tile, parameters):
        window = tile.padded(parameters.halo)
        return refine(self.sums(window), window, parameters)[:, *tile.within(window)]

    def gain(self, truth, method="deblur", **psf):
        """In decibels over the plain division."""
        bands = np.moveaxis(np.atleast_3d(truth), -1, 0)
        return psnr(self.refined(method, **psf), bands) - psnr(self.refined("none"), bands)
