"""The interface through which a layer updates, copies and saves a model of another framework."""

import contextlib
import copy
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, TypeVar

from .._files import read_file, write_file

_Self = TypeVar("_Self", bound="Shim")
# An optimizer keys its state by id, so ids survive pickling. A random start keeps this process's ids
# apart from those that it unpickles.
FIRST_ID = int.from_bytes(os.urandom(3), "big") << 32
# Layers count up from there, and shims down.
new_shim_id = itertools.count(FIRST_ID + 2**32 - 1, -1).__next__


class Shim:
    """State that a layer keeps outside its params, such as a model of another framework.

    The layer's forward function calls it. Its other methods let the tree update, copy and save it.
    It passes its weights to an optimizer under keys `(self.id, name)`.
    """

    def __init__(self, model: Any, config: Mapping[str, Any] | None = None, optimizer: Any = None) -> None:
        self.id = new_shim_id()
        self.cfg = dict(config or {})
        self._model = model
        self._optimizer = optimizer

    def __call__(self, inputs: Any, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        raise NotImplementedError(f"{type(self).__name__} has no __call__")

    def predict(self, fwd_args: Any) -> Any:
        return self(fwd_args, is_train=False)[0]

    def begin_update(self, fwd_args: Any) -> tuple[Any, Callable[..., Any]]:
        return self(fwd_args, is_train=True)

    def finish_update(self, optimizer: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no finish_update")

    def get_gradients(self) -> list[tuple[Any, Any]]:
        """Each trainable array with its gradient or `None`, in a fixed order, for `sinnet.distributed`."""
        raise NotImplementedError(f"{type(self).__name__} has no get_gradients, which several workers need")

    def set_gradients(self, gradients: list[Any]) -> None:
        """Replace the gradients, in the order of `get_gradients`."""
        raise NotImplementedError(f"{type(self).__name__} has no set_gradients, which several workers need")

    @contextlib.contextmanager
    def use_params(self, params: Mapping[Any, Any]) -> Iterator[None]:
        """Swap in those of `params` that are this shim's, for a block."""
        yield

    def copy(self: _Self) -> _Self:
        """An independent copy, with an id of its own so that an optimizer tells the two apart."""
        duplicate = copy.deepcopy(self)
        duplicate.id = new_shim_id()
        return duplicate

    def to_device(self, device_type: str, device_id: int) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no to_device")

    def to_bytes(self) -> bytes:
        raise NotImplementedError(f"{type(self).__name__} has no to_bytes")

    def from_bytes(self, data: bytes) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no from_bytes")

    def to_disk(self, path: Any) -> None:
        write_file(path, self.to_bytes())

    def from_disk(self, path: Any) -> Any:
        return self.from_bytes(read_file(path))


def refuse_backprop(_: Any) -> NoReturn:
    """The callback that a shim returns outside training."""
    raise ValueError("a shim's prediction keeps nothing for a backward pass")
