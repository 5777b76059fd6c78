"""A model's `layers`, `shims` and `attrs`: containers whose every change reaches the engine."""

import functools
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy

from . import _native

if TYPE_CHECKING:
    from .model import Model

_Item = TypeVar("_Item")


class SyncedList(list[_Item]):
    """A list that passes its items to `send` after each change, and keeps what that returns."""

    def __init__(self, send: Callable[[list[_Item]], object]) -> None:
        self._send = send
        self._kept: object = None

    def adopt(self, items: Iterable[_Item]) -> None:
        """Replace the items without sending them, since the engine has them already."""
        list.__setitem__(self, slice(None), items)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _synced(change: Callable[..., Any]) -> Callable[..., Any]:
    """A method of `list` that also sends the items, and undoes its change if they are refused."""

    @functools.wraps(change)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = list(self)
        try:
            result = change(self, *args, **kwargs)
            self._kept = self._send(self)
        except BaseException:
            self.adopt(before)
            raise
        return result

    return method


for _name in [
    "append",
    "clear",
    "extend",
    "insert",
    "pop",
    "remove",
    "reverse",
    "sort",
    "__setitem__",
    "__delitem__",
    "__iadd__",
    "__imul__",
]:
    setattr(SyncedList, _name, _synced(getattr(list, _name)))


def expect_layers(layers: Iterable[Any]) -> None:
    for layer in layers:
        if not hasattr(layer, "_node"):
            raise TypeError(
                f"expected a sinnet Model as a layer, got a {type(layer).__name__}; "
                "`sinnet.from_thinc` converts Thinc's"
            )


def send_layers(node: _native.Node, layers: list[Any]) -> None:
    expect_layers(layers)
    node.set_children([layer._node for layer in layers])


class Attrs(MutableMapping[str, Any]):
    """Any objects by name. One that can change is stored as itself, so changes to it count."""

    def __init__(self, model: "Model[Any, Any]") -> None:
        self._model = model
        self._node = model._node

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self._node.get_attr(name)

    def __setitem__(self, name: str, value: Any) -> None:
        # The engine reads the attrs of its own layers, so it needs them in its own types.
        built_in = self._model._built_in
        if built_in is not None and name == "index" and built_in.is_getitem:
            self._node.set_index(value)
            return
        if built_in is not None and isinstance(value, numpy.generic):
            value = value.item()
        self._model._kept_attrs[name] = self._node.set_attr(name, value)

    def __delitem__(self, name: str) -> None:
        if not self._node.remove_attr(name):
            raise KeyError(name)
        self._model._kept_attrs.pop(name, None)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._node.has_attr(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._node.attr_names())

    def __len__(self) -> int:
        return len(self._node.attr_names())

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __or__(self, other: dict[str, Any]) -> dict[str, Any]:
        return dict(self) | other

    def copy(self) -> dict[str, Any]:
        return dict(self)
