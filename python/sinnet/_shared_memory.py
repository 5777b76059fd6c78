"""Summing arrays over the workers of one machine, through memory that they share.

Through sockets, a sum costs several copies in the kernel and several changes of thread, on the cores that
train. Here each worker writes its values to a slot of one file in memory, and then adds up all slots.
Named pipes tell it when the others have written, and by closing, when one has gone.
"""

import contextlib
import mmap
import os
import select
import shutil
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy

# Each worker reads the values of all others, so for many workers a ring is faster.
MAX_WORKERS = 8
# For all slots together. It is half of what a Docker container has by default.
FILE_BYTES = 32 * 1024 * 1024
# How long a worker polls before it sleeps. The others are seldom further behind.
POLLING_SECONDS = 0.005
# About 25 days, which is the most that `poll` takes.
MAX_POLL_MILLISECONDS = 2**31 - 1
PARENT_FOLDER = Path("/dev/shm")

# Sums an array in place over all workers, by other means.
Sum = Callable[[Any], Any]


class SharedMemory:
    """One worker's link to the others on its machine. `connect` makes it."""

    def __init__(self, rank: int, count: int, timeout_seconds: float) -> None:
        self._rank = rank
        self._count = count
        self._timeout_seconds = timeout_seconds
        self._others = [other for other in range(count) if other != rank]
        self._readers: dict[int, int] = {}
        self._writers: dict[int, int] = {}
        # Two sets of slots take turns, so that a worker may write while another still reads.
        self._slots: Any = None
        self._slot_bytes = FILE_BYTES // (2 * count) // mmap.PAGESIZE * mmap.PAGESIZE
        self._turn = 0

    def __del__(self) -> None:
        for pipe in [*self._readers.values(), *self._writers.values()]:
            os.close(pipe)

    def create(self, folder: Path) -> None:
        """Make the files, which only this user can open."""
        folder.mkdir(mode=0o700)
        with open(folder / "slots", "wb") as file:
            # Without this, a full file system would end the process at some later write.
            os.posix_fallocate(file.fileno(), 0, 2 * self._count * self._slot_bytes)
        for sender in range(self._count):
            for receiver in range(self._count):
                os.mkfifo(folder / f"{sender}-{receiver}")

    def open_for_reading(self, folder: Path) -> None:
        with open(folder / "slots", "r+b") as file:
            memory = mmap.mmap(file.fileno(), 0)
        self._slots = numpy.frombuffer(memory, "uint8").reshape(2, self._count, self._slot_bytes)
        for other in self._others:
            self._readers[other] = os.open(folder / f"{other}-{self._rank}", os.O_RDONLY | os.O_NONBLOCK)

    def open_for_writing(self, folder: Path) -> None:
        """A pipe opens for writing only once it has a reader."""
        for other in self._others:
            self._writers[other] = os.open(folder / f"{self._rank}-{other}", os.O_WRONLY | os.O_NONBLOCK)

    def sum(self, values: Any) -> None:
        """Replace a flat array with its sum over all workers. A long one goes piece by piece."""
        piece_length = self._slot_bytes // values.itemsize
        for start in range(0, len(values), piece_length):
            piece = values[start : start + piece_length]
            slots = self.next_slots(len(piece), values.dtype.name)
            assert slots is not None
            slots[self._rank][:] = piece
            self.wait_for_others(len(values), values.dtype.name)
            # All add in the same order, and so get the same bits.
            with numpy.errstate(all="ignore"):
                numpy.add(slots[0], slots[1], out=piece)
                for slot in slots[2:]:
                    piece += slot

    def next_slots(self, length: int, dtype: str) -> list[Any] | None:
        """An array for each worker, unless they would not fit. Write your own, wait, and then read all."""
        slots = self._slots[self._turn].view(dtype)
        if length > slots.shape[1]:
            return None
        self._turn = 1 - self._turn
        return list(slots[:, :length])

    def wait_for_others(self, length: int, dtype: str) -> None:
        """Tell all others what this worker sums, and wait until each has said the same."""
        what = f"{length} of {dtype}"
        message = what.ljust(32).encode()
        for pipe in self._writers.values():
            # If that worker has gone, reading from it says so.
            with contextlib.suppress(BrokenPipeError):
                os.write(pipe, message)
        for other, pipe in self._readers.items():
            if not _becomes_readable(pipe, self._timeout_seconds):
                raise TimeoutError(f"worker {other} has not answered for {self._timeout_seconds:g} seconds")
            answer = os.read(pipe, len(message))
            if not answer:
                raise ConnectionError(f"worker {other} has gone")
            if answer != message:
                raise ValueError(f"worker {other} sums {answer.decode().strip()}, and this one {what}")


def _becomes_readable(pipe: int, timeout_seconds: float) -> bool:
    """Wait for a message or the pipe's end, and return `False` if neither comes in time."""
    poll = select.poll()
    poll.register(pipe, select.POLLIN)
    # Linux tends to wake a pipe's reader on the writer's core, where the two would then take turns.
    deadline = time.monotonic() + POLLING_SECONDS
    while time.monotonic() < deadline:
        if poll.poll(0):
            return True
        os.sched_yield()
    return bool(poll.poll(min(timeout_seconds * 1000, MAX_POLL_MILLISECONDS)))


def connect(rank: int, count: int, sum_over_workers: Sum, timeout_seconds: float) -> SharedMemory | None:
    """Link all workers, each of which calls this. If any cannot share memory, all get `None`."""
    if not 2 <= count <= MAX_WORKERS:
        return None
    # The name is new, so whoever finds the folder is on the first worker's machine.
    name = numpy.frombuffer(uuid.uuid4().bytes if rank == 0 else bytes(16), "uint8").copy()
    sum_over_workers(name)
    folder = PARENT_FOLDER / f"sinnet-{name.tobytes().hex()}"

    def succeeds_everywhere(action: Callable[[Path], None]) -> bool:
        has_failed = not hasattr(os, "posix_fallocate") or os.environ.get("SINNET_SHARED_MEMORY") == "0"
        if not has_failed:
            try:
                action(folder)
            except OSError:
                has_failed = True
        failures = numpy.array([has_failed], "int64")
        sum_over_workers(failures)
        return int(failures[0]) == 0

    link = SharedMemory(rank, count, timeout_seconds)
    create = link.create if rank == 0 else lambda _: None
    try:
        for action in [create, link.open_for_reading, link.open_for_writing]:
            if not succeeds_everywhere(action):
                return None
        return link
    finally:
        # Open files live on without their names, so from here on a killed worker leaves nothing behind.
        if rank == 0:
            shutil.rmtree(folder, ignore_errors=True)
