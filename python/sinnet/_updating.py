"""Changing the weights of a whole tree: an optimizer's step, and swapping in other weights."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import cast
from .optimizers import KeyT, Optimizer
from .shims.shim import Shim

if TYPE_CHECKING:
    from .model import AnyModel


class Updating:
    """The part of `Model` that works with optimizers. They know a param by `(layer.id, name)`."""

    _node: _native.Node
    walk: Callable[..., Iterable["AnyModel"]]

    def get_gradients(self) -> dict[KeyT, tuple[Any, Any]]:
        """Live views of each param of the tree that has a gradient, and of that gradient."""
        return {
            (layer.id, name): (layer.get_param(name), layer.get_grad(name))
            for layer in self.walk()
            for name in layer.grad_names
        }

    def finish_update(self, optimizer: Callable[..., tuple[Any, Any]]) -> None:
        """Update each param that has a gradient, and each shim.

        `optimizer` is an `Optimizer`, or any function from a key, weights and a gradient to new ones.
        """
        layers = list(self.walk())
        shims = _distinct_shims(layers)
        ids = [layer.id for layer in layers] + [shim.id for shim in shims]
        if len(set(ids)) < len(ids):
            raise ValueError("two layers have one id: repeat a layer with `copy()`, not `deepcopy` or pickle")

        for shim in shims:
            shim.finish_update(optimizer)
        # The engine updates all layers in one call, unless a subclass has a step of its own.
        if isinstance(optimizer, Optimizer) and type(optimizer).__call__ is Optimizer.__call__:
            nodes_and_ids = [(layer._node, layer.id) for layer in layers]
            optimizer._engine.update_layers(optimizer, self._node, nodes_and_ids)
        else:
            for layer in layers:
                _update_own_params(layer, optimizer)

    @contextlib.contextmanager
    def use_params(self, params: Mapping[KeyT, Any] | None) -> Iterator[None]:
        """Swap in `params`, such as `optimizer.averages`. The tree's own come back on every exit."""
        if params is None:
            params = {}
        layers = list(self.walk())
        with contextlib.ExitStack() as undo:
            for layer in layers:
                for name in layer.param_names:
                    if (layer.id, name) in params:
                        _swap_param(layer, name, params[layer.id, name], undo)
            for shim in _distinct_shims(layers):
                undo.enter_context(shim.use_params(params))
            yield


def _distinct_shims(layers: list["AnyModel"]) -> list[Shim]:
    """Each shim once, though several layers may share it."""
    by_identity = {id(shim): shim for layer in layers for shim in layer._shims}
    return list(by_identity.values())


def _update_own_params(layer: "AnyModel", optimizer: Callable[..., tuple[Any, Any]]) -> None:
    for name in layer.grad_names:
        with layer._on_own_gpu():
            weights, gradient = optimizer((layer.id, name), layer.get_param(name), layer.get_grad(name))
        layer.set_param(name, weights)
        layer.set_grad(name, gradient)


def _swap_param(layer: "AnyModel", name: str, other: Any, undo: contextlib.ExitStack) -> None:
    own = layer.get_param(name)
    if own.shape != other.shape:
        raise ValueError(f"{layer.name}: expected {name!r} of shape {own.shape}, got {other.shape}")
    undo.callback(layer.set_param, name, own)
    layer.set_param(name, cast(other, own.dtype))
