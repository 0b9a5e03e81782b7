"""Where tasks run: on this machine's threads, or on a dask.distributed cluster."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Protocol

import dask.threaded
from dask.system import CPU_COUNT

from tilemosaic.errors import InputError
from tilemosaic.pipeline.execution.process import tuned_for_tasks

if TYPE_CHECKING:
    from distributed import Client, Future

Call = Callable[[], None]
TASKS_PER_THREAD = 32  # in one graph on this machine
QUEUED_PER_THREAD = 4  # on a cluster's scheduler


class Runner(Protocol):
    def run(self, calls: Iterable[Call], on_done: Callable[[], None]) -> None:
        """Make independent calls, taking only a bounded number ahead; raise the first error."""

    def check(self, call: Call) -> None:
        """Make a call wherever tasks will run, to learn early of a place where they cannot."""

    def fit(self, task_bytes: float, memory: float) -> None:
        """Run only as many tasks at a time as fit into `memory`."""


@dataclass
class Threads:
    workers: int

    def run(self, calls: Iterable[Call], on_done: Callable[[], None]) -> None:
        def finish(call: Call) -> None:
            call()
            on_done()

        pending, pool = iter(calls), ThreadPoolExecutor(self.workers)
        try:
            while batch := list(islice(pending, TASKS_PER_THREAD * self.workers)):
                # Dask starts independent tasks from the greatest key down.
                graph = {f"task-{len(batch) - i:06}": (finish, c) for i, c in enumerate(batch)}
                dask.threaded.get(graph, list(graph), pool=pool)
        finally:
            pool.shutdown(cancel_futures=True)  # nothing may write once the run has ended

    def check(self, call: Call) -> None:
        call()

    def fit(self, task_bytes: float, memory: float) -> None:
        self.workers = max(min(self.workers, int(memory // task_bytes)), 1)


@dataclass
class Cluster:
    client: "Client"

    def run(self, calls: Iterable[Call], on_done: Callable[[], None]) -> None:
        from distributed import as_completed

        pending, running = iter(calls), as_completed(loop=self.client.loop)
        submitted: set[Future] = set()
        try:
            while True:
                room = QUEUED_PER_THREAD * max(self._threads, 4) - len(submitted)
                for call in islice(pending, max(room, 0)):
                    submitted.add(future := self.client.submit(_on_worker, call, pure=False))
                    running.add(future)
                if not submitted:
                    return
                for future in running.next_batch():
                    submitted.remove(future)
                    if future.status != "finished":
                        future.result()
                    on_done()
        finally:
            self.client.cancel(list(submitted))

    @property
    def _threads(self) -> int:
        return sum(self.client.nthreads().values())

    def check(self, call: Call) -> None:
        self.client.wait_for_workers(1)
        for worker, problem in self.client.run(_problem_with, call, on_error="ignore").items():
            if problem:
                raise InputError(
                    f"The worker at {worker} cannot reach the data: {problem} Put the inputs and "
                    "the store on a disk that all workers share, or in object storage."
                )

    def fit(self, task_bytes: float, memory: float) -> None:
        """How many threads a worker has is up to whoever started it."""


@contextmanager
def runner_for(
    workers: int | None, scheduler: str | None, client: "Client | None"
) -> Iterator[Runner]:
    if workers is not None and workers < 1:
        raise InputError(f"--workers is {workers}; give 1 or more.")
    if sum(option is not None for option in (workers, scheduler, client)) > 1:
        raise InputError("Give either --workers or --scheduler: a cluster has its own workers.")
    with tuned_for_tasks(), ExitStack() as stack:
        if scheduler is not None:
            client = stack.enter_context(_connect(scheduler))
        yield Cluster(client) if client is not None else Threads(workers or CPU_COUNT)


def _connect(scheduler: str) -> "Client":
    from distributed import Client

    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {scheduler} does not answer ({error}). "
            "Check the address that `dask scheduler` printed."
        ) from None


def _on_worker(call: Call) -> None:
    with tuned_for_tasks():
        call()


def _problem_with(call: Call) -> str | None:
    try:
        call()
    except Exception as error:
        return f"{str(error).rstrip('.')}."
    return None
