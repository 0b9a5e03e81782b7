"""Small simulated surveys, every second one sabotaged, and what the truth says of their mosaics."""

from dataclasses import dataclass, replace

import numpy as np

from tilemosaic.api.stored import scratch_work
from tilemosaic.geometry.matrices import project, similarity
from tilemosaic.geometry.poses import Poses
from tilemosaic.geometry.surface import Surface
from tilemosaic.pipeline.jobs.commands import Resources
from tilemosaic.pipeline.jobs.request import Part
from tilemosaic.pipeline.settings import Settings
from tilemosaic.pipeline.stages.check import check
from tilemosaic.pipeline.stages.register.routes import register_part
from tilemosaic.registration.graph.fits import fit
from tilemosaic.simulate import (
    Seabed,
    aris_sensor,
    camera_survey,
    hover,
    lawn_mower,
    meander,
    pan,
    sonar_survey,
)
from tilemosaic.simulate.survey import CRS, ORIGIN

SABOTAGES = (
    "shuffled poses",
    "noisy poses",
    "wrong altitude",
    "log seconds off",
    "log hours off",
    "swapped coordinates",
    "frames of noise",
    "repeating scene",
    "false link",
)
WRONG = 0.03  # of a frame's side: the RMS error of its samples on the map, after one fit
MISPLACED = 1.5  # metres that a georeferenced map may be off, with no fit


@dataclass(frozen=True, kw_only=True)
class Tiles(Seabed):
    """The same tile over and over, each with stains of its own."""

    period: float
    stains: float

    def sample(self, x, y, *, blur=0.0):
        tile = super().sample(np.mod(x, self.period) + 20, np.mod(y, self.period), blur=blur)
        return tile + self.stains * (super().sample(x, y, blur=blur) - tile)


@dataclass(frozen=True, kw_only=True)
class Twins(Seabed):
    """The ground east of `seam` is a copy of that which lies `apart` metres further west."""

    seam: float
    apart: float

    def sample(self, x, y, *, blur=0.0):
        return super().sample(np.where(x > self.seam, x - self.apart, x), y, blur=blur)


@dataclass(frozen=True, eq=False)
class Noisy:
    """A source in which a run of frames shows only noise."""

    source: object
    first: int
    last: int
    name = "<noisy>"

    @property
    def fingerprint(self):
        return f"{self.source.fingerprint} {self.first} {self.last}"

    def read(self, index):
        samples = self.source.read(index)
        if not self.first <= index <= self.last:
            return samples
        return np.random.default_rng(index).permutation(samples.ravel()).reshape(samples.shape)


@dataclass
class Case:
    name: str
    survey: object
    frames: object
    options: dict  # of `tilemosaic.run`

    def checked(self):
        """Register and check, without the cost of fusing."""
        options = dict(self.options)
        settings = Settings(crs=options.pop("crs", None))
        part = Part.open(self.frames, **options)
        with scratch_work(Resources(workers=1)) as work:
            poses = register_part(work, part, settings, None)
            return check(work, [part], settings, part.frames.at_altitude(poses.altitude), poses)

    def error(self, poses):
        """How far the mosaic is off, as a multiple of what still counts as right."""
        survey, sensor = self.survey, self.survey.frames.sensor(0)
        adrift = "nav" in self.options and not poses.georeferenced.any()
        if poses.placed.mean() < 0.8 or poses.segment.max() > 0 or adrift:
            return np.inf
        samples = np.array([(0.2, 0.3), (0.8, 0.3), (0.8, 0.85), (0.2, 0.85)]) * sensor.shape[::-1]
        frames, truth = (
            self.frames.at_altitude(poses.altitude),
            survey.frames.at_altitude(survey.position[:, 2]),
        )
        true_poses = _true_poses(survey)
        rows = np.flatnonzero(poses.placed)[:: len(poses) // 60 + 1]
        found = np.vstack(
            [poses.projection(i, frames.sensor(i)).from_samples(samples) for i in rows]
        )
        true = np.vstack(
            [true_poses.projection(i, truth.sensor(i)).from_samples(samples) for i in rows]
        )
        true, found = true * survey.map_unit, found * (1, 1 if poses.metric else -1)
        fitted = project(fit(found, true, "rigid" if sensor.acoustic else "similarity"), found)
        side = np.sqrt(np.prod(np.multiply(sensor.shape, sensor.spacing))) * survey.map_unit[0]
        absolute = _rms(found - ORIGIN - true) if poses.georeferenced.any() else 0
        return max(_rms(fitted - true) / (WRONG * side), absolute / MISPLACED)


def _true_poses(survey):
    """A sonar's over the true relief. A camera's flat form is near enough to its truth."""
    if survey.scene.flat or not survey.frames.sensors[0].acoustic:
        return survey.poses
    low, high = survey.position[:, :2].min(axis=0) - 9, survey.position[:, :2].max(axis=0) + 9
    knots = np.stack(np.meshgrid(*map(np.arange, low // 0.5, high // 0.5)), axis=-1).reshape(-1, 2)
    surface = Surface.of(0.5, knots, survey.height(*(0.5 * knots).T), np.ones(len(knots), bool))
    return replace(
        survey.poses, position=survey.position, rotation=survey.rotation, surface=surface
    )


def _rms(vectors):
    return np.sqrt(np.square(vectors).sum(axis=1).mean())


def case(seed, folder):
    """Even seeds are sound. Odd ones take the sabotages in turn."""
    rng, sabotage = (
        np.random.default_rng(seed),
        SABOTAGES[seed // 2 % len(SABOTAGES)] if seed % 2 else "",
    )
    on_the_log = "log" in sabotage or "swapped" in sabotage
    sonar = sabotage == "wrong altitude" or rng.random() < 0.55
    rough = bool(rng.random() < 0.4) and sabotage not in ("repeating scene", "false link")
    scene = Seabed(seed=seed, relief=0.08 * rough, wreck=(0.0, 0.0) if rng.random() < 0.5 else None)
    if sabotage == "repeating scene":
        scene = Tiles(seed=seed, period=rng.uniform(0.5, 0.9), stains=rng.choice([0, 0.15]))
    elif sabotage == "false link" and not sonar:
        scene = Twins(seed=seed, seam=4.0, apart=12.0)
    motion, survey = (_sonar if sonar else _camera)(rng, scene, rough, sabotage, seed)
    frames, options, count = survey.frames, {}, len(survey.frames)
    poses, side = survey.transform.copy(), 3.5 if sonar else 140
    if sabotage == "shuffled poses":
        start = rng.integers(count // 2)
        rng.shuffle(poses[start : start + rng.integers(count // 4, count)])
    elif sabotage == "noisy poses":
        poses = similarity(*rng.normal(0, rng.uniform(0.025, 0.08) * side, (2, count))) @ poses
    elif sabotage == "false link" and sonar:
        # What believing one would do: the rest of the track is turned and moved as a whole.
        cut = rng.integers(count // 3, 2 * count // 3)
        jump = similarity(*rng.uniform(0.3, 1, 2), rng.choice([-1, 1]) * rng.uniform(0.1, 0.5))
        poses[cut:] = poses[cut] @ jump @ np.linalg.solve(poses[cut], poses[cut:])
    elif sabotage == "wrong altitude":
        frames = frames.at_altitude(survey.altitude * rng.choice([0.3, 1.7]))
    elif sabotage == "frames of noise":
        first = int(rng.integers(count // 4, count // 2))
        frames = replace(frames, sources=(Noisy(frames.sources[0], first, first + count // 4),))
    given = not np.array_equal(poses, survey.transform)
    if given or (not sabotage and not rough and rng.random() < 0.25):
        options["poses"] = Poses.of(poses, metric=sonar, altitude=survey.altitude)
    elif on_the_log or (motion not in ("hover", "pan") and rng.random() < 0.4):
        options |= {"nav": _log(survey, sabotage, rng, folder / f"{seed}.csv"), "crs": CRS}
    words = ["sonar" if sonar else "camera", motion, "rough" * rough, *options.keys() - {"crs"}]
    return Case(f"{' '.join(filter(None, words))}: {sabotage or 'sound'}", survey, frames, options)


def _sonar(rng, scene, rough, sabotage, seed):
    tracks = {
        "lines": lambda: lawn_mower(lines=2, length=6, spacing=1.8, step=0.1, seed=seed),
        "meander": lambda: meander(120, step=0.1, seed=seed),
        "hover": lambda: hover(30, seed=seed),
        "pan": lambda: pan(70, degrees=80),
    }
    motion = rng.choice(
        list(tracks)[: 2 if sabotage else 4], p=None if sabotage else (0.4, 0.3, 0.15, 0.15)
    )
    motion = "lines" if "log" in sabotage else motion
    effects = {"roll": 1.5, "pitch": 1.5, "heave": 0.04, "speckle_length": 0.5, "fish": 2}
    options = {"altitude": rng.uniform(1.2, 1.8), "speckle": rng.uniform(0.7, 1.3), "seed": seed}
    sensor = aris_sensor(beams=64, samples=180)
    return motion, sonar_survey(
        tracks[motion](), sensor=sensor, scene=scene, **options, **effects if rough else {}
    )


def _camera(rng, scene, rough, sabotage, seed):
    flights = {
        "lines": {"frames": 24, "lines": 3, "overlap": (0.7, 0.5)},
        "video": {"frames": 60, "lines": 2, "overlap": (0.93, 0.6)},
        "line": {"frames": 18, "lines": 1, "overlap": (0.65, 0.5)},
    }
    motion = (
        "line" if sabotage == "false link" else rng.choice(list(flights)[: 3 - ("log" in sabotage)])
    )
    options = {"noise": rng.uniform(2, 10), "colour": bool(rng.random() < 0.3), "seed": seed}
    effects = {"tilt": rng.uniform(0, 8), "wobble": 1.5, "heave": 0.05} if rough else {}
    scene = replace(scene, colour=options["colour"])
    return motion, camera_survey(
        shape=(120, 160), scene=scene, **flights[motion], **options, **effects
    )


def _log(survey, sabotage, rng, path):
    sonar = survey.frames.sensors[0].acoustic
    survey.write_navigation(path, every=5 if sonar else 1, metres=0.2, seed=int(rng.integers(1000)))
    rows = np.loadtxt(path, delimiter=",", skiprows=1)
    if sabotage == "log seconds off":
        rows[:, 0] += rng.choice([-1, 1]) * rng.uniform(0.15, 0.3) * np.ptp(rows[:, 0])
    elif sabotage == "log hours off":
        # What the vehicle did at that other hour, at much the same speed.
        step = np.median(np.hypot(*np.diff(rows[:, 1:3], axis=0).T))
        course = rng.uniform(0, 7) + np.cumsum(rng.normal(0, 1.5 / np.sqrt(len(rows)), len(rows)))
        rows[:, 1:3] = np.add(ORIGIN, 900) + step * np.c_[np.sin(course), np.cos(course)].cumsum(0)
        rows[:, 3] = np.degrees(course) % 360
    elif sabotage == "swapped coordinates":
        # Latitude for longitude mirrors the track, stretches it by their cosines, and moves it.
        rows[:, 1:3] = (rows[:, 1:3] - ORIGIN)[:, ::-1] * (1, 1.63) + np.add(ORIGIN, 9000)
    np.savetxt(path, rows, "%.14g", ",", header="time,easting,northing,heading", comments="")
    return path
