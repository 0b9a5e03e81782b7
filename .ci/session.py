"""A user's session at the command line: the demo, a kill and resume, an add and every export.

python .ci/session.py FOLDER [ANOTHER_FOLDER]

The inputs go into the first folder and the stores into the second, which may be on another drive.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import xarray as xr

from tilemosaic.output.export import KINDS

COMMAND = sys.executable, "-m", "tilemosaic"
PART = 120  # frames in each of the two recordings


def tilemosaic(*arguments: object) -> None:
    print("tilemosaic", *arguments, flush=True)
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, stdin=subprocess.DEVNULL)


def split(recording: Path) -> list[Path]:
    """The start of an ARIS recording, as two."""
    data = recording.read_bytes()
    record = data.index(b"DDF\5", 2048) - data.index(b"DDF\5", 1024)
    parts = [recording.with_name(f"plongée {day}.aris") for day in (1, 2)]
    for number, part in enumerate(parts):
        part.write_bytes(data[:1024] + data[1024 + number * PART * record :][: PART * record])
    return parts


def kill_midway(recording: Path, store: Path) -> None:
    """Once the store holds the receipt of some tracking."""
    run = subprocess.Popen([*COMMAND, "run", recording, "-o", store], stdin=subprocess.DEVNULL)
    while not any(store.glob("**/tracking/*")):
        assert run.poll() is None, "the run ended before it could be killed"
        time.sleep(0.02)
    run.kill()
    run.wait()


def main(inputs: Path, outputs: Path) -> None:
    tilemosaic("demo", inputs / "demo")
    first, second = split(inputs / "demo/survey.aris")
    whole, store = outputs / "whole.zarr", outputs / "resumed 100%.zarr"
    tilemosaic("run", first, "-o", whole)
    kill_midway(first, store)
    tilemosaic("resume", store)
    np.testing.assert_array_equal(xr.open_zarr(store).mosaic, xr.open_zarr(whole).mosaic)
    tilemosaic("add", store, second)
    assert xr.open_zarr(store, group="frames").sizes["frame"] == 2 * PART
    log = inputs / "gps.csv"  # some exports need a place on the globe
    log.write_text(f"frame,latitude,longitude\n0,54,10\n{PART - 1},54.00004,10\n")
    tilemosaic("run", first, "-o", placed := outputs / "placed.zarr", "--nav", log)
    for suffix in {kind: suffix for suffix, kind in KINDS.items()}.values():
        tilemosaic("export", placed, outputs / f"mosaïque{suffix}")
    tilemosaic("report", store, "-o", outputs / "report.html")
    tilemosaic("info", store)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[-1]))
