"""The numbers that one layer holds, and the device that they are on."""

import contextlib
from collections.abc import Iterator
from typing import Any

from . import _native
from ._arrays import as_array, as_integers
from ._frameworks import on_gpu
from .backends import CupyOps, NumpyOps, Ops


class State:
    """Dims, params and gradients. `has_` gives `None` for a name that is declared but has no value."""

    _node: _native.Node
    _ops: Ops

    @property
    def ops(self) -> Ops:
        """The operations of the device that this layer runs on."""
        gpu_id = self._node.gpu_id
        if gpu_id != _gpu_id(self._ops):
            # The engine has moved this layer, or has kept it on the CPU.
            self._ops = NumpyOps() if gpu_id is None else CupyOps(device_id=gpu_id)
        return self._ops

    @ops.setter
    def ops(self, ops: Ops) -> None:
        self._node.set_ops(kernels_of(ops))
        self._ops = ops

    @contextlib.contextmanager
    def _on_own_gpu(self) -> Iterator[None]:
        """Around code that may compute with CuPy, which does so on its current GPU."""
        gpu_id = self._node.gpu_id
        if gpu_id is None:
            yield
        else:
            with on_gpu(gpu_id):
                yield

    @property
    def dim_names(self) -> tuple[str, ...]:
        return tuple(self._node.dim_names())

    def has_dim(self, name: str) -> bool | None:
        return self._node.has_dim(name)

    def get_dim(self, name: str) -> int:
        return self._node.get_dim(name)

    def maybe_get_dim(self, name: str) -> int | None:
        return self.get_dim(name) if self.has_dim(name) else None

    def set_dim(self, name: str, value: int | None, *, force: bool = False) -> None:
        """Set a declared dim. One that has another value changes only by `force`, before there are params."""
        if value is not None:
            self._node.set_dim(name, value, force)
        elif self.has_dim(name) is not None:
            # The engine cannot unset a dim. Setting another size first fails if the dim is unknown or
            # may not change, and declaring it anew then clears it.
            self._node.set_dim(name, (self.maybe_get_dim(name) or 0) + 1, force)
            self._node.declare_dim(name, None)

    @property
    def param_names(self) -> tuple[str, ...]:
        return tuple(self._node.param_names())

    def has_param(self, name: str) -> bool | None:
        return self._node.has_param(name)

    def get_param(self, name: str) -> Any:
        """A live view: writing to it changes the model, and updates show in it."""
        array = self._node.get_param(name)
        if array.dtype.kind == "b" and self._node.gpu_id is None:
            # The engine shares no memory for booleans, so a write would be lost.
            array.flags.writeable = False
        return array

    def maybe_get_param(self, name: str) -> Any:
        return self.get_param(name) if self.has_param(name) else None

    def set_param(self, name: str, value: Any) -> None:
        """Set a param to a copy of `value`. An array from any model's `get_param` is shared instead."""
        self._node.set_param(name, None if value is None else as_array(value))

    @property
    def grad_names(self) -> tuple[str, ...]:
        return tuple(self._node.grad_names())

    def has_grad(self, name: str) -> bool:
        return name in self._node.grad_names()

    def get_grad(self, name: str) -> Any:
        """A live view of what backward passes have added up since the last update."""
        return self._node.get_grad(name)

    def maybe_get_grad(self, name: str) -> Any:
        return self.get_grad(name) if self.has_grad(name) else None

    def set_grad(self, name: str, value: Any) -> None:
        """Replace a gradient with an array of the param's shape, or with one number everywhere."""
        if as_array(value).ndim == 0:
            with self._on_own_gpu():
                value = self.ops.xp.full_like(self.get_param(name), value)
        self._node.set_grad(name, as_integers(value))

    def inc_grad(self, name: str, value: Any) -> None:
        self._node.inc_grad(name, as_array(value))


def _gpu_id(ops: Ops) -> int | None:
    return ops.device_id if ops.device_type == "gpu" else None


def kernels_of(ops: Ops) -> _native.Ops:
    """The engine's operations for the device of `ops`, which may be one of Thinc's."""
    return _native.Ops("cpu" if _gpu_id(ops) is None else f"cuda:{ops.device_id}")
