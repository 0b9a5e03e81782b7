"""Showing a job as it runs, on standard error, and summing it up at the end."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tilemosaic.cli import facts
from tilemosaic.pipeline.execution.process import keep_freed_memory
from tilemosaic.pipeline.jobs.carrying_out import Resources
from tilemosaic.store.store import Store

LOG_INTERVAL = 10.0  # seconds between lines, where there is no terminal to draw a bar on
LABELS = {"accumulate": "fusing", "refine": "refining"}


@contextmanager
def watched(
    address: str, workers: int | None, scheduler: str | None, memory: str | None
) -> Iterator[Resources]:
    started, display = time.monotonic(), Bar() if sys.stderr.isatty() else Lines()
    keep_freed_memory()  # the process is ours
    try:
        yield Resources(
            workers=workers,
            scheduler=scheduler,
            memory=memory,
            progress=lambda stage, done, total: display.show(LABELS.get(stage, stage), done, total),
            announce=lambda plan: print(f"Plan: {plan}", file=sys.stderr),
        )
    except KeyboardInterrupt:
        print("Interrupted. Nothing is lost: the same command resumes.", file=sys.stderr)
        sys.exit(130)
    finally:
        display.close()
    print(facts.closing_words(Store.open(address), time.monotonic() - started))


class Bar:
    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bar = progress.Progress(
            progress.TextColumn("{task.description:<12}"),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("left"),
            console=Console(stderr=True),
            transient=True,
        )
        self._task, self._stage = self._bar.add_task("reading", total=None), ("", 0)
        self._bar.start()

    def show(self, stage: str, done: int, total: int) -> None:
        if (stage, total) != self._stage:
            self._stage = stage, total
            self._bar.reset(self._task, description=stage, total=total, completed=done)
        self._bar.update(self._task, completed=done)

    def close(self) -> None:
        self._bar.stop()


class Lines:
    def __init__(self) -> None:
        self._stage, self._start, self._shown = "", (0.0, 0), 0.0
        self._named: set[str] = set()  # stages that take turns are not announced each time

    def show(self, stage: str, done: int, total: int) -> None:
        now, left = time.monotonic(), ""
        if stage != self._stage or done < self._start[1]:
            self._stage, self._start = stage, (now, done)
        if stage in self._named and now < self._shown + LOG_INTERVAL:
            return
        self._named.add(stage)
        if done > self._start[1]:
            seconds = (now - self._start[0]) / (done - self._start[1]) * (total - done)
            left = f", about {facts.duration(seconds)} left"
        self._shown = now
        print(f"{stage}: {done} of {total}{left}", file=sys.stderr)

    def close(self) -> None:
        pass
