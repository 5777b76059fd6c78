"""Building layers in the Rust engine.

A built-in layer's Python function is only a signature. It passes its arguments to `build`, usually as
`locals()`, so the defaults and checks exist once, in the engine. The call is kept as a recipe, from which
`rebuild` makes the layer's functions again after pickling.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from .. import _native
from .._built_in import BuiltIn, Recipe
from .._lazy import registered
from .._views import expect_layers
from ..backends import Ops, get_current_ops
from ..model import AnyModel, Model, model_of


class _AnyLayer:
    """Stands for a layer in a recipe, which must not keep the real one alive."""


def build(function: str, arguments: dict[str, Any] | None = None) -> AnyModel:
    """Call a function of the engine's registry, or one of the `-getitem` layers by its name."""
    model, _ = _build(function, dict(arguments or {}))
    return model


def register_thincs_form(corrected: Callable[..., AnyModel], name: str) -> None:
    """Register `name`, the older version of a corrected layer, which keeps Thinc's numbers.

    It takes the same arguments as `corrected`.
    """

    @registered("layers", name)
    @functools.wraps(corrected)
    def thincs_form(*args: Any, **kwargs: Any) -> AnyModel:
        arguments = inspect.signature(corrected).bind(*args, **kwargs).arguments
        return build(name, dict(arguments))


def rebuild(function: str, arguments: dict[str, Any], position: int) -> BuiltIn:
    """Follow a recipe, and return the functions of the node at `position` among those that it makes."""
    # Combinators look their children up at each call, so any layer can stand in for them here.
    with_placeholders = _replace(arguments, _AnyLayer, lambda _: build("noop.v1"))
    _, built_ins = _build(function, with_placeholders)
    return built_ins[position]


def _build(function: str, arguments: dict[str, Any]) -> tuple[AnyModel, list[BuiltIn]]:
    """The layer, and the functions of each new node in it."""
    expect_layers(arguments.get("*", []))
    if function.endswith("-getitem"):
        node = _native.build_getitem(function, arguments["index"])
        keepers = None
    else:
        node, keepers = _native.build_layer(function, _to_native(arguments))
    recipe_arguments = _replace(arguments, Model, lambda _: _AnyLayer())
    built_ins: list[BuiltIn] = []

    def adopt(new_node: _native.Node) -> BuiltIn:
        new_node.set_ops(get_current_ops()._kernels)
        recipe = Recipe(function, recipe_arguments, len(built_ins))
        built_in = BuiltIn(new_node, recipe, keepers)
        built_ins.append(built_in)
        return built_in

    return model_of(node, adopt), built_ins


def _to_native(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments with the engine's own object in place of each `Model` and `Ops`."""
    arguments = _replace(arguments, Model, lambda layer: layer._node)
    return _replace(arguments, Ops, lambda ops: ops._kernels)


def _replace(arguments: dict[str, Any], kind: type, convert: Callable[[Any], Any]) -> dict[str, Any]:
    """The arguments with each instance of `kind` converted. The key `*` holds the positional ones."""

    def replace(value: Any) -> Any:
        return convert(value) if isinstance(value, kind) else value

    replaced = {}
    for name, value in arguments.items():
        if name == "*":
            replaced[name] = [replace(item) for item in value]
        else:
            replaced[name] = replace(value)
    return replaced
