"""The right to write a store: one run has it at a time, and a killed run's never blocks the next.

Leases are numbered, and a number can be created only once. A new run takes the next number when the
last holder has let go or is dead. Tasks check the number before they write, so workers that outlive
their run do no harm.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from tilemosaic.errors import InputError
from tilemosaic.store.storage import Storage

FOLDER = "work/leases"
HEARTBEAT = 2.0  # seconds
PATIENCE = 8.0  # seconds without a heartbeat after which a run on another machine counts as dead
RELEASED = b"released"
_WRITING = threading.Lock()  # a heartbeat must not bring a removed store back


@dataclass(frozen=True)
class Lease:
    storage: Storage
    number: int

    @property
    def key(self) -> str:
        return f"{FOLDER}/{self.number}"

    @property
    def is_held(self) -> bool:
        return _latest(self.storage) == self

    def remove_store(self) -> None:
        with _WRITING:
            self.storage.remove()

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
    if (last.number and _is_alive(last)) or not storage.create(lease.key, _sign_of_life()):
        raise InputError(
            f"{storage.address}: another run is writing this store. "
            "Wait for it to end, or stop it and run this again."
        )
    storage.delete([last.key])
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
        if lease.is_held:
            try:
                storage.put({lease.key: RELEASED})
            except OSError:  # on a full disk, deleting still works
                storage.delete([lease.key])


def _latest(storage: Storage) -> Lease:
    names = (key.rsplit("/")[-1] for key in storage.list_keys(FOLDER))
    return Lease(storage, max((int(name) for name in names if name.isdigit()), default=0))


def _sign_of_life() -> bytes:
    holder = {"host": socket.gethostname(), "process": os.getpid(), "time": time.time()}
    return json.dumps(holder).encode()


def _is_alive(lease: Lease) -> bool:
    first = lease.storage.get(lease.key)
    if first is None or first == RELEASED:
        return False
    with suppress(ValueError):
        holder = json.loads(first)
        if holder["host"] == socket.gethostname() and not _is_running(holder["process"]):
            return False
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT / 10)
        if (now := lease.storage.get(lease.key)) != first:
            return now != RELEASED
    return False


def _is_running(process: int) -> bool:
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
