"""Run the benchmarks named on the command line, or all of them, each in a process of its own."""

import subprocess
import sys

from benchmarks import surveys
from benchmarks.measure import STORE, fresh_run

NAMES = ["compare", "relief", "sizes", "cameras", "scaling", "doors", "readers", "pose_graph"]
NAMES += ["verdicts", "refinement", "output"]
ON_A_STORE = {"refinement": ["cost", STORE], "output": [STORE]}

for name in sys.argv[1:] or NAMES:
    print(f"\n# {name}\n", flush=True)
    if name in ON_A_STORE:
        fresh_run(surveys.sonar("large")[1])
    command = [sys.executable, "-m", f"benchmarks.{name}", *ON_A_STORE.get(name, [])]
    subprocess.run(command, check=True)
