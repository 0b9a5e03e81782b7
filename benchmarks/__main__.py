"""Run the benchmarks named on the command line, or all of them, each in a process of its own."""

import subprocess
import sys

NAMES = ["compare", "scaling", "doors", "readers", "refinement", "pose_graph", "output"]

for name in sys.argv[1:] or NAMES:
    print(f"\n# {name}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
