"""The command line: arguments, progress and messages, and nothing else."""

import atexit
import gc
import os
import sys

from tilemosaic.errors import InputError, NoSpaceError


def main() -> None:
    """Exit status: 0 done, 2 wrong input or options, 130 interrupted, 1 anything else."""
    # Tasks are the threads. A BLAS pool would only spin beside them, from the moment it is loaded.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and the compiler make many objects that live to the end; scanning them is waste.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    sys.setswitchinterval(2e-4)  # a thread back from a kernel should not wait 5 ms for the GIL
    try:
        from tilemosaic.cli import commands, outputs  # noqa: F401  (each adds its commands)

        commands.app(prog_name="tilemosaic")
    except (InputError, NoSpaceError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
