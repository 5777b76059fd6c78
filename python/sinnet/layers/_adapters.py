"""Layers that run one other layer on another kind of data, and give back the kind that they got."""

from typing import Any, TypeVar

from .._lazy import registered
from ..backends import Ops
from ..model import Model
from ..types import Padded, Ragged
from ._build import build, register_thincs_form

InT = TypeVar("InT")
OutT = TypeVar("OutT")


@registered("layers", "with_array.v2")
def with_array(layer: Model[Any, Any], pad: int = 0) -> Model[Any, Any]:
    """Run a layer for arrays on joined rows. A list gets `pad` rows of zeros around each sequence.

    If the layer has windows, every kind of batch gets as many as they need to stay within a sequence.
    """
    return build("with_array.v2", locals())


@registered("layers", "with_array2d.v2")
def with_array2d(layer: Model[Any, Any], pad: int = 0) -> Model[Any, Any]:
    """`with_array` for a layer that needs two axes."""
    return build("with_array2d.v2", locals())


register_thincs_form(with_array, "with_array.v1")
register_thincs_form(with_array2d, "with_array2d.v1")


@registered("layers", "with_list.v1")
def with_list(layer: Model[Any, Any]) -> Model[Any, Any]:
    """Run a layer for lists of arrays on any batch of sequences."""
    return build("with_list.v1", locals())


@registered("layers", "with_padded.v1")
def with_padded(layer: Model[Padded, Padded]) -> Model[Any, Any]:
    """Run a layer for `Padded` on any batch of sequences."""
    return build("with_padded.v1", locals())


@registered("layers", "with_ragged.v1")
def with_ragged(layer: Model[Ragged, Any]) -> Model[Any, Any]:
    """Run a layer for `Ragged` on any batch of sequences."""
    return build("with_ragged.v1", locals())


@registered("layers", "with_reshape.v2")
def with_reshape(layer: Model[Any, Any]) -> Model[Any, Any]:
    """Run a layer for matrices on an array with more axes. Windows stay within the last two."""
    return build("with_reshape.v2", locals())


@registered("layers", "with_flatten.v3")
def with_flatten(layer: Model[Any, Any]) -> Model[Any, Any]:
    """Run a layer for lists on a list of lists, and cut the rows of its output alike.

    Windows stay within each list.
    """
    return build("with_flatten.v3", locals())


register_thincs_form(with_reshape, "with_reshape.v1")
register_thincs_form(with_flatten, "with_flatten.v1")


@registered("layers", "with_flatten.v2")
def with_flatten_v2(layer: Model[Any, Any]) -> Model[Any, Any]:
    """Run a layer from lists to lists on a list of lists."""
    return build("with_flatten.v2", locals())


@registered("layers", "with_getitem.v1")
def with_getitem(idx: int, layer: Model[Any, Any]) -> Model[Any, Any]:
    """Run `layer` on one item of a tuple, and pass the others on."""
    return build("with_getitem.v1", locals())


@registered("layers", "with_cpu.v1")
def with_cpu(layer: Model[InT, OutT], ops: Ops) -> Model[InT, OutT]:
    """Keep `layer` on the CPU inside a model on the device of `ops`."""
    layer.to_cpu()
    model = build("with_cpu.v1", locals())
    model.ops = ops
    return model
