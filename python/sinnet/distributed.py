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

from . import _native
from ._frameworks import import_torch
from .model import AnyModel

_Batch = TypeVar("_Batch")


class DataParallel:
    """Keeps the workers' copies of an initialized model equal, starting from the first worker's weights.

    The workers are those of `group`, or else of PyTorch's default process group, which is started if
    `torchrun` launched this process. Otherwise there is one worker, and PyTorch is not needed.

    Every worker calls `sum_gradients` or `average_gradients` before each `finish_update`, even if it
    had no rows.
    """

    def __init__(self, model: AnyModel, group: Any = None) -> None:
        self._model, self._group = model, _Group(model.ops.device_id, group)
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
    """What the engine needs of a process group."""

    def __init__(self, gpu_id: int, group: Any = None) -> None:
        self.rank, self.count, self._group = 0, 1, group
        loaded = sys.modules.get("torch.distributed")
        if group is None and not (loaded and loaded.is_available() and loaded.is_initialized()):
            if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE") == "1":
                return
            _start(gpu_id)
        distributed = import_torch().distributed
        self.rank, self.count = distributed.get_rank(group), distributed.get_world_size(group)
        if self.rank < 0:
            raise ValueError("this process is no member of the group")
        self._takes_host_memory = "cpu" in distributed.get_backend_config(group)

    def sum(self, values: Any) -> Any:
        """The engine gives up `values`, so they are summed in place."""
        torch = import_torch()
        tensor = torch.from_dlpack(values)
        sent = tensor if tensor.is_cuda or self._takes_host_memory else tensor.cuda()
        torch.distributed.all_reduce(sent, group=self._group)
        if sent is not tensor:
            tensor.copy_(sent)
        return values


def _start(gpu_id: int) -> None:
    torch = import_torch()
    if gpu_id >= 0:
        torch.cuda.set_device(gpu_id)
    distributed = torch.distributed
    store, rank, count = next(distributed.rendezvous("env://"))
    store = distributed.PrefixStore(_fresh_prefix(store, rank, count), store)
    backend = "cpu:gloo,cuda:nccl" if gpu_id >= 0 else "gloo"
    with _threads_that_wait_their_turn():
        distributed.init_process_group(backend, store=store, rank=rank, world_size=count)
    atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())


@contextmanager
def _threads_that_wait_their_turn() -> Iterator[None]:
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
        store.set(f"sinnet/asker/{rank}", name)
        prefix: str = store.get(name).decode()
        store.set(f"{prefix}/knows/{rank}", "yes")
        return prefix
    deadline = time.monotonic() + store.timeout.total_seconds()
    for other in range(1, count):
        while not store.check([f"{name}/knows/{other}"]):
            if time.monotonic() > deadline:
                raise TimeoutError(f"worker {other} has not joined")
            store.set(store.get(f"sinnet/asker/{other}").decode(), name)
            time.sleep(0.01)
    return name


__all__ = ["DataParallel"]
