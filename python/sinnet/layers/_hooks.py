"""Watching a layer run. These change the layer itself, and add none to the tree or its file."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from .._built_in import unwatched
from ..model import Model
from ..util import use_nvtx_range

_ModelT = TypeVar("_ModelT", bound=Model[Any, Any])
# Takes the stage, "init", "forward" or "backprop", and that stage's arguments.
_Around = Callable[..., contextlib.AbstractContextManager[Any]]


def _watch(layer: _ModelT, around: _Around) -> _ModelT:
    """Run each of the layer's stages inside the context manager that `around` returns for it."""
    inner_forward = layer._func
    inner_init = layer.init

    def forward(model: Any, X: Any, is_train: bool) -> tuple[Any, Callable[[Any], Any]]:
        with around("forward", model, X, is_train):
            Y, inner_backprop = inner_forward(model, X, is_train=is_train)

        def backprop(dY: Any) -> Any:
            with around("backprop", dY):
                return inner_backprop(dY)

        return Y, backprop

    def init(model: Any, X: Any = None, Y: Any = None) -> None:
        with around("init", model, X, Y):
            if inner_init is not None:
                inner_init(model, X=X, Y=Y)

    # An export computes what the layer does without its hooks.
    vars(forward)["_watched"] = unwatched(inner_forward)
    layer.replace_callbacks(forward, init=init)
    return layer


def _ignore(*_: Any) -> None:
    pass


def with_debug(
    layer: _ModelT,
    name: str | None = None,
    *,
    on_init: Callable[..., Any] = _ignore,
    on_forward: Callable[..., Any] = _ignore,
    on_backprop: Callable[..., Any] = _ignore,
) -> _ModelT:
    """Call `on_init(model, X, Y)`, `on_forward(model, X, is_train)` or `on_backprop(dY)` first."""
    hooks = {"init": on_init, "forward": on_forward, "backprop": on_backprop}

    def call_hook(stage: str, *arguments: Any) -> contextlib.nullcontext[None]:
        hooks[stage](*arguments)
        return contextlib.nullcontext()

    return _watch(layer, call_hook)


def with_nvtx_range(
    layer: _ModelT, name: str | None = None, *, forward_color: int = -1, backprop_color: int = -1
) -> _ModelT:
    """Mark each stage for NVIDIA's profilers."""
    label = name or layer.name
    colors = {"init": -1, "forward": forward_color, "backprop": backprop_color}
    return _watch(layer, lambda stage, *_: use_nvtx_range(f"{label} {stage}", colors[stage]))


def with_signpost_interval(layer: _ModelT, signposter: Any, name: str | None = None) -> _ModelT:
    """Mark each stage for macOS's Instruments, with a `Signposter` of the package `os_signpost`."""
    label = name or layer.name
    return _watch(layer, lambda stage, *_: signposter.use_interval(f"{label} {stage}"))
