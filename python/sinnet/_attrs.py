"""Saving a layer's attrs, and changing attrs throughout a tree. `sinnet.model` exports these."""

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import _native
from .backends import get_array_ops
from .util import is_cupy_array, is_xp_array

if TYPE_CHECKING:
    from .model import AnyModel

_Model = TypeVar("_Model", bound="AnyModel")


@functools.singledispatch
def serialize_attr(_: Any, value: Any, name: str, model: "AnyModel") -> bytes:
    """The bytes to save for an attr. Register a function for your own type. A `TypeError` leaves it out."""
    return _native.pack(value)


@functools.singledispatch
def deserialize_attr(_: Any, value: bytes, name: str, model: "AnyModel") -> Any:
    """The attr for saved bytes. The function is chosen by the type of `_`, the value before loading."""
    loaded = _native.unpack(value)
    if is_cupy_array(_) and is_xp_array(loaded):
        return get_array_ops(_).asarray(loaded)
    return loaded


def change_attr_values(model: _Model, mapping: Mapping[str, Mapping[str, Any]]) -> _Model:
    """For each layer whose name is in `mapping`, change those of the given attrs that it has."""
    for layer in model.walk():
        _change_attrs(layer, mapping.get(layer.name, {}))
    return model


def set_dropout_rate(model: _Model, drop: float, attrs: Sequence[str] = ("dropout_rate",)) -> _Model:
    """Set `attrs` to `drop` on each layer of the tree that has them."""
    for layer in model.walk():
        _change_attrs(layer, dict.fromkeys(attrs, drop))
    return model


def _change_attrs(layer: "AnyModel", values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name in layer.attrs:
            layer.attrs[name] = value
