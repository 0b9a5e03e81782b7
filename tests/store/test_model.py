"""Random sequences of what users and their machines do to a store."""

import os
import random
from contextlib import suppress
from functools import cache

import pytest

import tilemosaic
from tests.store.stacks import POSES, QUICK, saved, stack
from tilemosaic import InputError
from tilemosaic.geometry.matrices import similarity
from tilemosaic.readers.stamps import stamps
from tilemosaic.store import lease
from tilemosaic.store.damage import verify
from tilemosaic.store.storage import disk
from tilemosaic.store.store import Store

SEEDS = int(os.environ.get("TILEMOSAIC_SEQUENCES", 2))
SHIFTS = {"a": (0, 0), "b": (-70, -40), "c": (60, 10)}  # of each recording's poses
SETTINGS = [{}, {"scale": 0.5}, {"tile": 64}, {"blend": "msnr"}]
FOREIGN = ["notes.txt", "mosaic/c/0/.DS_Store", "work/mine.json", "frames/a.png", "overviews/1/b"]


class Killed(BaseException):
    pass


def frames_of(name, edits):
    frames = stack(ord(name))
    frames[1] //= edits + 1
    return frames


def poses_of(name):
    return similarity(*SHIFTS[name]) @ POSES


def pixels(store):
    layers = Store.open(store).layers()
    return {
        (path, tile): layer.storage.get(key)
        for path, layer in layers.items()
        for tile, key in layer.stored().items()
    }


@cache
def fresh(recordings, scale, tile, blend):
    """The pixels of a store that nothing has ever happened to."""
    store = f"memory://fresh/{hash((recordings, scale, tile, blend))}"
    stacks, (first, *added) = [frames_of(*each) for each in recordings], recordings
    options = QUICK | {"scale": scale, "tile": tile, "blend": blend}
    tilemosaic.run(stacks[0], store, poses=poses_of(first[0]), **options)
    for count, (name, _) in enumerate(added, 1):
        tilemosaic.add(store, stacks[count], poses=poses_of(name), earlier=stacks[:count])
    return pixels(store)


class Player:
    def __init__(self, folder, rng, monkeypatch):
        self.folder, self.store, self.rng, self.patch = folder, folder / "m.zarr", rng, monkeypatch
        self.edits, self.by_stamp, self.foreign = dict.fromkeys(SHIFTS, -1), {}, set()
        for name in SHIFTS:
            self.edit(name)

    def edit(self, name):
        self.edits[name] += 1
        path = saved(self.folder / f"{name}.npy", frames_of(name, self.edits[name]))
        self.by_stamp[str(path), *stamps(tilemosaic.open_frames(path))] = name, self.edits[name]

    def command(self):
        """Any of them, with any recording."""
        kind = self.rng.choice(["run", "run", "overwrite", "overwrite", "add", "add", "resume"])
        held = self.held()
        name = held[0][0] if held and kind == "run" else self.rng.choice(list(SHIFTS))
        path, poses = self.folder / f"{name}.npy", poses_of(name)
        try:
            if kind == "resume":
                tilemosaic.resume(self.store, workers=1)
            elif kind == "add":
                tilemosaic.add(self.store, path, poses=poses, workers=1)
            else:
                options = QUICK | self.rng.choice(SETTINGS) | {"overwrite": kind == "overwrite"}
                tilemosaic.run(path, self.store, poses=poses, **options)
        except InputError as refusal:
            reasons = "was made from", "already", "no tilemosaic store", "began", "taken the store"
            assert any(reason in str(refusal) for reason in reasons), refusal

    def disturbed(self, disturb):
        """A command, with `disturb(count)` called just before each of its renames."""
        patiently, count = disk._patiently, iter(range(10**9))

        def hooked(action):
            if getattr(getattr(action, "func", None), "__name__", "") == "replace":
                disturb(next(count))
            return patiently(action)

        with self.patch.context() as patch, suppress(Killed):
            patch.setattr(disk, "_patiently", hooked)
            self.command()

    def kill(self):
        moment = self.rng.randrange(220)

        def die(count):
            if count >= moment:
                raise Killed

        self.disturbed(die)

    def suspend(self):
        moment = self.rng.randrange(160)
        self.disturbed(lambda count: count == moment and self.command())

    def litter(self):
        if Store(disk.Disk(self.store)).exists:
            path = self.store / self.rng.choice(FOREIGN)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("mine")
            self.foreign.add(path)

    def held(self):
        entries = Store(disk.Disk(self.store)).attributes.get("inputs", [])
        return tuple(self.by_stamp[*entry["paths"], *entry["stamps"]] for entry in entries)

    def check(self):
        assert all(path.read_text() == "mine" for path in self.foreign)
        if (store := Store(disk.Disk(self.store))).complete:
            settings = (store.attributes["settings"][name] for name in ("scale", "tile", "blend"))
            assert pixels(self.store) == fresh(self.held(), *settings)
            assert verify(store) == []


@pytest.mark.parametrize("seed", range(SEEDS))
def test_nothing_is_lost_and_nothing_is_stale(seed, tmp_path, monkeypatch, sampled_files):
    monkeypatch.setattr(lease, "PATIENCE", 0)
    monkeypatch.setattr(lease, "HEARTBEAT", 1000)
    rng = random.Random(seed)
    player = Player(tmp_path, rng, monkeypatch)
    tilemosaic.run(tmp_path / "a.npy", player.store, poses=poses_of("a"), **QUICK)
    for _ in range(8):
        player.litter()
        if rng.random() < 0.3:
            player.edit(rng.choice(list(SHIFTS)))
        rng.choice([player.command, player.kill, player.kill, player.suspend])()
        player.check()
    assert tilemosaic.resume(player.store).attrs["complete"]
    player.check()
    assert all(player.edits[name] == edits for name, edits in player.held())
