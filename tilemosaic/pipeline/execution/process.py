"""What tasks need of the process that they run in, and how much memory it may use."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

import cv2
import psutil
from threadpoolctl import threadpool_limits

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # mallopt's parameters
GLIBC_DEFAULT = 128 << 10  # of both
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

_lock, _undo, _users = threading.Lock(), ExitStack(), 0


@contextmanager
def tuned_for_tasks() -> Iterator[None]:
    """Keep libraries to one thread each, until the last user of this process has left.

    The tasks are the threads; and a sum shared among threads would round in another way.
    """
    global _users
    with _lock:
        if not _users:
            _undo.enter_context(threadpool_limits(1))
            _undo.callback(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
            # A Dask worker's environment fixes malloc's thresholds, so they can be put back.
            # Elsewhere glibc adapts them, which any call of mallopt would end for good.
            if (trim := os.environ.get("MALLOC_TRIM_THRESHOLD_", "")).isdigit():
                mmap = int(os.environ.get("MALLOC_MMAP_THRESHOLD_", GLIBC_DEFAULT))
                _undo.callback(_set_thresholds, int(trim), mmap)
                keep_freed_memory()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def keep_freed_memory() -> None:
    """Tasks free and take the same few megabytes for every frame.

    Handing these back to the system each time, as Dask's workers do, doubles their work.
    """
    _set_thresholds(trim=64 << 20, mmap=32 << 20)


def _set_thresholds(trim: int, mmap: int) -> None:
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(TRIM_THRESHOLD, trim)
        mallopt(MMAP_THRESHOLD, mmap)


def machine_memory() -> float:
    """In bytes: the machine's, or less in a container or a Slurm job."""
    return min(psutil.virtual_memory().total, *_cgroup_limits(), _slurm_limit())


def _cgroup_limits() -> Iterator[int]:
    """Of this process's control groups and those above them, in versions 1 and 2.

    Dask reads only the topmost, which misses the limits of Slurm and systemd.
    """
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        root = CGROUPS / "memory" if controllers else CGROUPS
        name, group = "memory.limit_in_bytes" if controllers else "memory.max", PurePosixPath(path)
        for each in group, *group.parents:
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((root / each.relative_to("/") / name).read_text())


def _slurm_limit() -> float:
    """Slurm can also enforce a limit by watching a job, with no control group. 0 means none."""
    node, cpu, cpus = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (node or cpu * cpus or float("inf")) * 2**20
