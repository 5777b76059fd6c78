"""The forward and init functions of the engine's layers, as Python's callables."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _native
from ._arrays import draw_seed
from .util import DATA_VALIDATION, DataValidationError

if TYPE_CHECKING:
    from .model import Model


class Recipe(NamedTuple):
    """How to rebuild a kind of layer when unpickling: call `function`, and take its layer at `position`."""

    function: str
    arguments: dict[str, Any]
    position: int


class BuiltIn:
    """One kind of layer. Its two methods are a model's `_func` and `init`, and fit any model of that kind."""

    def __init__(self, node: _native.Node, recipe: Recipe | None = None, keepers: object = None) -> None:
        self.behaviour = _native.Behaviour(node)
        self.is_getitem = node.name.endswith("-getitem")
        self._recipe = recipe
        # These own the Python initializers that the init function calls.
        self._keepers = keepers

    def forward(self, model: "Model[Any, Any]", X: Any, is_train: bool) -> tuple[Any, Callable[[Any], Any]]:
        return self.behaviour.call(model._node, X, draw_seed() if is_train else None)

    def init(self, model: "Model[Any, Any]", X: Any = None, Y: Any = None) -> None:
        try:
            self.behaviour.initialize(model._node, X, Y, draw_seed())
        except ValueError as error:
            # An error from a Python layer further down has more frames in its traceback.
            is_from_engine = error.__traceback__ is not None and error.__traceback__.tb_next is None
            if is_from_engine and DATA_VALIDATION.get():
                raise DataValidationError(model.name, X, Y, [{"msg": error}]) from None
            raise

    def __reduce__(self) -> tuple[Any, ...]:
        from .layers._build import rebuild

        if self._recipe is None:
            raise TypeError("a layer that the engine built from a config cannot be pickled")
        return rebuild, tuple(self._recipe)


def built_in_of(callback: Any, method: Callable[..., Any]) -> BuiltIn | None:
    """The kind of layer whose `method` is `callback`, if it is one."""
    if getattr(callback, "__func__", None) is not method:
        return None
    kind: BuiltIn = callback.__self__
    return kind


def unwatched(forward: Any) -> Any:
    """The forward function that `with_debug` and its like call, or else `forward` itself."""
    return getattr(forward, "_watched", forward)
