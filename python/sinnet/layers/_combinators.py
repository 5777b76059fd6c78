"""Layers that are made of other layers."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .. import _native
from .._lazy import registered
from ..model import Model, model_of
from ._build import build, register_thincs_form

InT = TypeVar("InT")
OutT = TypeVar("OutT")


def chain(layer1: Model[InT, Any], layer2: Model[Any, Any], *layers: Model[Any, Any]) -> Model[InT, Any]:
    """Feed each layer's output to the next."""
    return build("chain.v1", {"*": [layer1, layer2, *layers]})


@registered("layers", "chain.v1")
def chain_no_types(*layer: Model[Any, Any]) -> Model[Any, Any]:
    """`chain` for configs, which pass all layers by position."""
    return chain(*layer)


@registered("layers", "clone.v1")
def clone(orig: Model[InT, OutT], n: int) -> Model[InT, OutT]:
    """A chain of `orig` and `n - 1` copies of it, each with weights of its own."""
    model = build("clone.v1", locals())
    if n > 1:
        for copy in model.layers[1:]:
            copy._node.tie_like(orig._node)
    return model


@registered("layers", "concatenate.v1")
def concatenate(*layers: Model[Any, Any]) -> Model[Any, Any]:
    """Join the layers' outputs along their last axis."""
    return build("concatenate.v1", {"*": layers})


@registered("layers", "add.v1")
def add(layer1: Model[InT, OutT], layer2: Model[InT, OutT], *layers: Model[Any, Any]) -> Model[InT, OutT]:
    """Sum the layers' outputs."""
    return build("add.v1", {"*": [layer1, layer2, *layers]})


@registered("layers", "tuplify.v1")
def tuplify(
    layer1: Model[InT, Any], layer2: Model[InT, Any], *layers: Model[Any, Any]
) -> Model[InT, tuple[Any, ...]]:
    """The layers' outputs, as a tuple."""
    return build("tuplify.v1", {"*": [layer1, layer2, *layers]})


@registered("layers", "noop.v1")
def noop(*layers: Model[Any, Any]) -> Model[Any, Any]:
    """Return the input. `layers` are children that never run."""
    return build("noop.v1", {"*": layers})


@registered("layers", "residual.v1")
def residual(layer: Model[InT, InT]) -> Model[InT, InT]:
    """`X + layer(X)`."""
    return build("residual.v1", locals())


@registered("layers", "bidirectional.v2")
def bidirectional(l2r: Model[InT, OutT], r2l: Model[InT, OutT] | None = None) -> Model[InT, OutT]:
    """Two layers' outputs side by side. `r2l`, by default a copy of `l2r`, reads each sequence backwards."""
    return build("bidirectional.v2", locals())


register_thincs_form(bidirectional, "bidirectional.v1")


@registered("layers", "siamese.v1")
def siamese(layer: Model[InT, Any], similarity: Model[Any, OutT]) -> Model[tuple[InT, InT], OutT]:
    """Run `layer` on both halves of a pair, and compare the outputs with `similarity`."""
    return build("siamese.v1", locals())


@registered("layers", "uniqued.v1")
def uniqued(layer: Model[Any, Any], *, column: int = 0) -> Model[Any, Any]:
    """Run `layer` once for each value in a column, and give the output to all rows that have it."""
    return build("uniqued.v1", locals())


def map_list(layer: Model[InT, OutT]) -> Model[list[InT], list[OutT]]:
    """Run `layer` on each item of a list."""
    return build("map_list", locals())


@registered("layers", "resizable.v1")
def resizable(layer: Model[InT, OutT], resize_layer: Callable[..., Any]) -> Model[InT, OutT]:
    """`layer`, which `resize_model` can replace with `resize_layer(layer, new_nO)`."""
    model = build("resizable.v1", {"layer": layer})
    model.attrs["resize_layer"] = resize_layer
    return model


def resize_model(model: Model[InT, OutT], new_nO: int) -> Model[InT, OutT]:
    """Give the layer inside a `resizable` another output width."""
    model.layers[0] = model.attrs["resize_layer"](model.layers[0], new_nO)
    return model


def resize_linear_weighted(
    layer: Model[InT, OutT], new_nO: int, *, fill_defaults: Mapping[str, float] | None = None
) -> Model[InT, OutT]:
    """Widen a dense layer and keep its weights. New values are zero, or `fill_defaults[param]`."""
    return model_of(_native.resize_linear_weighted(layer._node, new_nO, dict(fill_defaults or {})))


@registered("misc", "sinnet.resize_linear_weighted.v1")
def configure_resize_linear_weighted(fill_defaults: Mapping[str, float] | None = None) -> Callable[..., Any]:
    """`resize_linear_weighted` for configs."""
    return functools.partial(resize_linear_weighted, fill_defaults=fill_defaults)
