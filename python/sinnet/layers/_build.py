"""Building the engine's layers. Their defaults and checks are the engine's too."""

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
    return _build(function, dict(arguments or {}))[0]


def register_thincs_form(corrected: Callable[..., AnyModel], name: str) -> None:
    """Let configs call `name`, the form of a layer that keeps Thinc's numbers, with the same arguments."""

    @registered("layers", name)
    @functools.wraps(corrected)
    def thincs_form(*args: Any, **kwargs: Any) -> AnyModel:
        arguments = inspect.signature(corrected).bind(*args, **kwargs).arguments
        return build(name, dict(arguments))


def rebuild(function: str, arguments: dict[str, Any], position: int) -> BuiltIn:
    return _build(function, _replace(arguments, _AnyLayer, lambda _: build("noop.v1")))[1][position]


def _build(function: str, arguments: dict[str, Any]) -> tuple[AnyModel, list[BuiltIn]]:
    expect_layers(arguments.get("*", []))
    if function.endswith("-getitem"):
        node, keepers = _native.build_getitem(function, arguments["index"]), None
    else:
        native = _replace(
            _replace(arguments, Model, lambda layer: layer._node), Ops, lambda ops: ops._kernels
        )
        node, keepers = _native.build_layer(function, native)
    portable = _replace(arguments, Model, lambda _: _AnyLayer())
    kinds: list[BuiltIn] = []

    def kind_of(new: _native.Node) -> BuiltIn:
        new.set_ops(get_current_ops()._kernels)
        kinds.append(BuiltIn(new, Recipe(function, portable, len(kinds)), keepers))
        return kinds[-1]

    return model_of(node, kind_of), kinds


def _replace(arguments: dict[str, Any], kind: type, convert: Callable[[Any], Any]) -> dict[str, Any]:
    def replace(value: Any) -> Any:
        return convert(value) if isinstance(value, kind) else value

    return {
        key: list(map(replace, value)) if key == "*" else replace(value) for key, value in arguments.items()
    }
