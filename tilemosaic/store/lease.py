"""The right to write a store: one run has it at a time, and a killed run's never blocks the next.

Leases are numbered, and a number can be created only once. A new run takes the next number when the
last holder has let go or is silent. The silent one may only be suspended, so the number is checked
before every change. On a disk, every change also passes through the lease's own folder, its gate,
which the next run removes: that stops even a writer who was suspended just after its check.
"""

import json
import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from tilemosaic.errors import InputError
from tilemosaic.store.storage import Storage
from tilemosaic.store.storage.views import View, write_errors

FOLDER = "work/leases"
HEARTBEAT = 2.0  # seconds
PATIENCE = 8.0  # seconds without a heartbeat after which a run on another machine counts as dead
RELEASED = b"released"
KEY = re.compile(rf"{FOLDER}/([0-9]+)(\.gate/[0-9a-f]+\.partial|\.[0-9a-f]+\.partial)?")
_WRITING = threading.Lock()  # a heartbeat must not bring a removed store back


@dataclass(frozen=True)
class Lease:
    storage: Storage
    number: int

    @property
    def key(self) -> str:
        return f"{FOLDER}/{self.number}"

    @property
    def gate(self) -> str:
        return f"{self.key}.gate"

    @property
    def fenced(self) -> Storage:
        """The storage, which can be changed only for as long as this lease is held."""
        return View(self.storage.through(self.gate), check=self.check)

    @property
    def is_held(self) -> bool:
        return _latest(self.storage) == self

    def erase(self) -> None:
        """Give the lease up without a trace."""
        with _WRITING:
            self.storage.delete([self.key])
            self.storage.prune(FOLDER)

    def check(self) -> None:
        latest = _latest(self.storage)
        if not latest.number:
            raise InputError(f"{self.storage.address} cannot be seen from {socket.gethostname()}.")
        if latest != self:
            raise InputError(
                f"{self.storage.address}: another run has taken the store over. "
                "Let it finish, or stop it and resume."
            )


@contextmanager
def leased(storage: Storage) -> Iterator[Lease]:
    last = _latest(storage)
    lease = Lease(storage, last.number + 1)
    with write_errors(storage.address):
        if taken := not _is_alive(last) and storage.create(lease.key, _sign_of_life()):
            _shut_out(storage, before=lease.number)
            storage.make_folder(lease.gate)
    if not taken:
        raise InputError(
            f"{storage.address}: another run is writing this store. "
            "Wait for it to end, or stop it and run this again."
        )
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT):
            with _WRITING, suppress(OSError, InputError):  # these are for the tasks to report
                if lease.is_held:
                    storage.put({lease.key: _sign_of_life()})

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield lease
    finally:
        ended.set()
        heart.join()
        storage.prune(lease.gate)
        if lease.is_held:
            try:
                storage.put({lease.key: RELEASED})
            except OSError:  # on a full disk, deleting still works
                storage.delete([lease.key])


def is_being_written(storage: Storage) -> bool:
    """Whether a run seems to be at work. It answers at once, and so has to trust the clocks."""
    sign = storage.get(_latest(storage).key)
    with suppress(ValueError):
        return not _has_ended(sign) and json.loads(sign or "")["time"] > time.time() - PATIENCE
    return False


def _latest(storage: Storage) -> Lease:
    matches = map(KEY.fullmatch, storage.list_keys(FOLDER))
    return Lease(storage, max((int(m[1]) for m in matches if m and not m[2]), default=0))


def _shut_out(storage: Storage, *, before: int) -> None:
    """Remove the earlier leases, their gates, and the files that were passing through these."""
    matches = map(KEY.fullmatch, storage.list_keys(FOLDER))
    earlier = {match[0]: int(match[1]) for match in matches if match and int(match[1]) < before}
    for number in set(earlier.values()):
        with suppress(PermissionError):  # on Windows, a suspended run keeps its open files
            storage.delete(key for key in earlier if earlier[key] == number)
        storage.prune(Lease(storage, number).gate)


def _sign_of_life() -> bytes:
    holder = {"host": socket.gethostname(), "process": os.getpid(), "time": time.time()}
    return json.dumps(holder | {"token": secrets.token_hex(8)}).encode()


def _is_alive(lease: Lease) -> bool:
    first = lease.storage.get(lease.key)
    if _has_ended(first):
        return False
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT / 10)
        if (now := lease.storage.get(lease.key)) != first:
            return now != RELEASED
    return False


def _has_ended(sign: bytes | None) -> bool:
    if sign is None or sign == RELEASED:
        return True
    with suppress(ValueError):  # it is only being written
        holder = json.loads(sign)
        return holder["host"] == socket.gethostname() and not _is_running(holder["process"])
    return False


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
