"""Training on several workers in a loop of your own, with `torch.distributed`."""

import atexit
import operator
import os
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy

from . import _native, _shared_memory
from ._frameworks import import_torch
from .model import AnyModel

_Batch = TypeVar("_Batch")


class DataParallel:
    """Keeps the workers' copies of an initialized model equal, starting from the first worker's weights.

    The workers are those of `group`, or else of PyTorch's default process group, which is started if
    `torchrun` launched this process. Otherwise there is one worker, and PyTorch is not needed.

    Every worker calls `sum_gradients` or `average_gradients` before each `finish_update`, even if it
    had no rows. A view of a large table must be held by all workers or by none: it makes the table step
    densely, which rounds differently.
    """

    def __init__(self, model: AnyModel, group: Any = None) -> None:
        self._model = model
        self._group = _Group(model.ops.device_id, group)
        with model._changing():
            self._engine = _native.DataParallel(model._node, self._group)

    @property
    def rank(self) -> int:
        """This worker's number, from 0."""
        return self._group.rank

    @property
    def count(self) -> int:
        """The number of workers."""
        return self._group.count

    def share(self, batch: _Batch) -> _Batch:
        """This worker's items of a list, or rows of an array, that every worker has whole."""
        whole: Any = batch
        own: _Batch = whole[self.rank :: self.count]
        return own

    def sum_gradients(self) -> None:
        """Replace each gradient with its sum over all workers."""
        self._engine.sum_gradients()

    def average_gradients(self, count: int) -> None:
        """Turn gradients that were divided by this worker's `count` of examples into the whole batch's."""
        if operator.index(count) < 0:
            raise ValueError(f"expected a count of 0 or more, got {count}")
        self._engine.average_gradients(count)


class _Group:
    """What the engine needs of a process group. `gpu_id` is -1 for the CPU."""

    def __init__(self, gpu_id: int, group: Any = None) -> None:
        self._group = group
        self.rank = 0
        self.count = 1
        self.shared_memory: _shared_memory.SharedMemory | None = None
        if group is None and not _has_default_group():
            if not _is_one_of_several_workers():
                return
            _start(gpu_id)
        distributed = import_torch().distributed
        self.rank = distributed.get_rank(group)
        self.count = distributed.get_world_size(group)
        if self.rank < 0:
            raise ValueError("this process is no member of the group")
        self._takes_host_memory = "cpu" in distributed.get_backend_config(group)
        if self._takes_host_memory:
            timeout = _timeout_seconds(group)
            self.shared_memory = _shared_memory.connect(self.rank, self.count, self._all_reduce, timeout)

    def sum(self, values: Any) -> Any:
        """The engine gives up `values`, so they are summed in place."""
        if self.shared_memory is not None and isinstance(values, numpy.ndarray):
            self.shared_memory.sum(values)
        else:
            self._all_reduce(values)
        return values

    def _all_reduce(self, values: Any) -> None:
        torch = import_torch()
        tensor = torch.from_dlpack(values)
        sent = tensor if tensor.is_cuda or self._takes_host_memory else tensor.cuda()
        torch.distributed.all_reduce(sent, group=self._group)
        if sent is not tensor:
            tensor.copy_(sent)


def _timeout_seconds(group: Any) -> float:
    """How long a group waits for a worker. PyTorch has no public way to ask, so its default may stand in."""
    torch = import_torch()
    try:
        backend = (group or torch.distributed.group.WORLD)._get_backend(torch.device("cpu"))
        timeout = backend.options._timeout
    except AttributeError:
        timeout = torch.distributed.constants.default_pg_timeout
    return float(timeout.total_seconds())


def _has_default_group() -> bool:
    # If PyTorch is not imported yet, nothing has started a group.
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def _is_one_of_several_workers() -> bool:
    is_under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    return is_under_torchrun and os.environ.get("WORLD_SIZE") != "1"


def _start(gpu_id: int) -> None:
    """Start PyTorch's default process group."""
    torch = import_torch()
    if gpu_id >= 0:
        torch.cuda.set_device(gpu_id)
    distributed = torch.distributed
    store, rank, count = next(distributed.rendezvous("env://"))
    store = distributed.PrefixStore(_fresh_prefix(store, rank, count), store)
    backend = "cpu:gloo,cuda:nccl" if gpu_id >= 0 else "gloo"
    with _batch_scheduling():
        distributed.init_process_group(backend, store=store, rank=rank, world_size=count)
    atexit.register(_stop)


def _stop() -> None:
    distributed = import_torch().distributed
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """On Linux, threads that start here do not take the core from a running one when they wake.

    Gloo's socket thread spins while a sender holds its lock. With all cores busy, it would displace that
    very sender for a whole time slice.
    """
    is_changed = False
    with suppress(OSError):
        if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            is_changed = True
    try:
        yield
    finally:
        if sys.platform == "linux" and is_changed:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


def _fresh_prefix(store: Any, rank: int, count: int) -> str:
    """A name for keys that all workers agree on, and that no earlier attempt has used.

    `torchrun` keeps its store across restarts, with the addresses of workers that have died. Its count of
    restarts can differ between machines, so each worker asks the first, under a name that is new too.
    """
    name = f"sinnet/{uuid.uuid4()}"
    if rank > 0:
        # Ask under the new name, wait for the answer, and confirm it.
        store.set(f"sinnet/asker/{rank}", name)
        prefix: str = store.get(name).decode()
        store.set(f"{prefix}/knows/{rank}", "yes")
        return prefix
    # The first worker answers again and again, since the question that it reads may be an old one.
    deadline = time.monotonic() + store.timeout.total_seconds()
    for other in range(1, count):
        while not store.check([f"{name}/knows/{other}"]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"worker {other} has not joined")
            store.set(store.get(f"sinnet/asker/{other}").decode(), name)
            time.sleep(0.01)
    return name


__all__ = ["DataParallel"]
