"""The operations that layers compute with, and the choice of the present ones."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from .. import compat
from ..compat import has_cupy
from ..util import is_cupy_array
from .cupy_ops import CupyOps
from .mps_ops import MPSOps
from .numpy_ops import NumpyOps
from .ops import Ops

context_ops: ContextVar[Ops | None] = ContextVar("context_ops", default=None)
# The pools of GPU memory that CuPy shares with other frameworks. Sinnet makes none.
context_pools: ContextVar[Mapping[str, Any]] = ContextVar("context_pools", default=MappingProxyType({}))


def get_ops(name: str, **kwargs: Any) -> Ops:
    """New operations by name: "cpu" or "numpy", "cupy", "mps", or the `name` of a class in `registry.ops`."""
    classes: dict[str, type[Ops]] = {"cpu": NumpyOps, "numpy": NumpyOps, "cupy": CupyOps, "mps": MPSOps}
    if name not in classes:
        from ..config import registry

        classes |= {cls.name: cls for cls in registry.ops.get_all().values()}
    if name not in classes:
        raise ValueError(f"unknown ops {name!r}: expected one of {sorted(classes)}")
    return classes[name](**kwargs)


def gpu_ops(gpu_id: int) -> Ops:
    """The operations for a GPU: Apple's where PyTorch can use that, and else NVIDIA's."""
    if not compat.has_torch_mps_gpu:
        return CupyOps(device_id=gpu_id)
    if gpu_id != 0:
        raise ValueError(f"there is no GPU {gpu_id}: a Mac has only GPU 0")
    return MPSOps()


def get_array_ops(arr: Any) -> Ops:
    """The operations of the device that an array is on."""
    return CupyOps(device_id=arr.device.id) if is_cupy_array(arr) else NumpyOps()


def get_current_ops() -> Ops:
    """The operations that layers get when they are built on this thread."""
    ops = context_ops.get()
    if ops is None:
        ops = NumpyOps()
        context_ops.set(ops)
    return ops


def set_current_ops(ops: Ops) -> None:
    context_ops.set(ops)


@contextlib.contextmanager
def use_ops(name: str, **kwargs: Any) -> Iterator[None]:
    """Make the operations of `get_ops` the current ones, for a block."""
    token = context_ops.set(get_ops(name, **kwargs))
    try:
        yield
    finally:
        context_ops.reset(token)


__all__ = [
    "CupyOps",
    "MPSOps",
    "NumpyOps",
    "Ops",
    "get_array_ops",
    "get_current_ops",
    "get_ops",
    "has_cupy",
    "set_current_ops",
    "use_ops",
]
