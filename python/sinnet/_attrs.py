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
    """The bytes to save for an attr. If this raises `TypeError`, the attr is left out of the file.

    To save a type of your own, use `@serialize_attr.register(YourType)`. The function is chosen by
    the type of the first argument, which is `value` again, as in Thinc.
    """
    return _native.pack(value)


@functools.singledispatch
def deserialize_attr(_: Any, value: bytes, name: str, model: "AnyModel") -> Any:
    """The attr that was saved as the bytes `value`.

    To load a type of your own, use `@deserialize_attr.register(YourType)`. The function is chosen by
    the type of the first argument, which is the attr's value before loading.
    """
    previous = _  # The parameter has the name that Thinc gives it.
    loaded = _native.unpack(value)
    # An array that was on a GPU is loaded onto a GPU.
    if is_cupy_array(previous) and is_xp_array(loaded):
        return get_array_ops(previous).asarray(loaded)
    return loaded


def change_attr_values(model: _Model, mapping: Mapping[str, Mapping[str, Any]]) -> _Model:
    """Set attrs throughout the tree from `{layer name: {attr name: value}}`. No layer gains an attr."""
    for layer in model.walk():
        _set_existing_attrs(layer, mapping.get(layer.name, {}))
    return model


def set_dropout_rate(model: _Model, drop: float, attrs: Sequence[str] = ("dropout_rate",)) -> _Model:
    """Set the dropout rate to `drop` throughout the tree. `attrs` names the attrs that hold a rate."""
    for layer in model.walk():
        _set_existing_attrs(layer, dict.fromkeys(attrs, drop))
    return model


def _set_existing_attrs(layer: "AnyModel", values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        if name in layer.attrs:
            layer.attrs[name] = value
