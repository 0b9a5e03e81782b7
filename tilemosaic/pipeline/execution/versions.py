"""The version of each stage, and what else is in the name of every one of its receipts.

A stage names a task by what sets it apart from its siblings. All that is common is added here, so
that no stage can forget it: whatever is not known to act late counts for every stage.
"""

from collections.abc import Sequence
from dataclasses import asdict, replace

from tilemosaic.pipeline.settings import Settings
from tilemosaic.store.receipts import fingerprint

# In their order. Raise a stage's version with any change to what it makes of the same input; that
# of `register` also if a reader gives other samples or geometry. Format 1 had version 1 of all.
VERSIONS = {"register": 2, "light": 2, "accumulate": 2, "refine": 2, "overviews": 2, "check": 2}
LATE_SETTINGS = {  # the first stage in which each has a say
    "look": "light",
    **dict.fromkeys(("resolution", "scale", "tile", "blend"), "accumulate"),
    **dict.fromkeys(("refine", "psf"), "refine"),
}
STAGE_OF_TASKS = {  # tasks that are not named after their stage, nor run inside `Work.remember`
    "poses": "register",
    "shading": "light",
    "exposure": "light",
    "agreement": "accumulate",
    "partial sums": "accumulate",
    "tuning": "refine",
}
# Tasks of registration that a repair leaves alone, but for what their own names say.
BEFORE_REPAIRS = ("tracking", "features", "retrieval", "matches", "loops", "joins")


def stage_salts(settings: Settings, generation: str, parts: Sequence[str]) -> dict[str, str]:
    """For each kind of task, a fingerprint of the inputs, and of versions and settings up to it.

    `parts` are fingerprints. The stages take in only the first, so that an add keeps their work.
    Under the empty name is the salt for any other kind of task, which takes in every setting.
    """
    salts = _chained(settings, fingerprint(generation, parts[0]))
    salts |= {tasks: salts[stage] for tasks, stage in STAGE_OF_TASKS.items()} | {"": salts["check"]}
    salts["check"] = fingerprint(salts["light"], VERSIONS["check"])  # it needs no pixels
    unrepaired = replace(settings, forbid_link=(), add_link=())
    matching = _chained(unrepaired, fingerprint(generation, parts))["register"]
    return salts | dict.fromkeys(BEFORE_REPAIRS, matching)


def _chained(settings: Settings, salt: str) -> dict[str, str]:
    salts, first = {}, next(iter(VERSIONS))
    for stage, version in VERSIONS.items():
        own = {k: v for k, v in asdict(settings).items() if LATE_SETTINGS.get(k, first) == stage}
        salts[stage] = salt = fingerprint(salt, version, own)
    return salts
