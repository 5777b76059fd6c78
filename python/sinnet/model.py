"""`Model`, the class of every layer and of every tree of them.

The engine holds a layer's state in a `_native.Node`, and Python has exactly one `Model` for each node.
This file makes that link, and runs and rearranges the tree. The base classes add the rest.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from . import _native, _notebook, _pickling
from ._attrs import change_attr_values, deserialize_attr, serialize_attr, set_dropout_rate
from ._built_in import BuiltIn, built_in_of, unwatched
from ._operators import Operators
from ._plan import Plan
from ._saving import Saving
from ._state import State, kernels_of
from ._updating import Updating
from ._views import Attrs, SyncedList, send_layers
from .backends import MPSOps, NumpyOps, Ops, get_current_ops, gpu_ops, use_ops
from .shims.shim import FIRST_ID, Shim
from .util import DATA_VALIDATION, validate_fwd_input_output

InT = TypeVar("InT")
OutT = TypeVar("OutT")
_Self = TypeVar("_Self", bound="Model[Any, Any]")
AnyModel: TypeAlias = "Model[Any, Any]"

# The one Model of each of the engine's layers, by the layer's id.
_MODELS: "weakref.WeakValueDictionary[int, AnyModel]" = weakref.WeakValueDictionary()
# The forward and init functions by which the engine calls a layer's Model.
_PYTHON = _native.Behaviour.python()
_NOTHING: Mapping[str, Any] = {}
_ORDERS = {
    "bfs": _native.Order.BREADTH_FIRST,
    "dfs_pre": _native.Order.PRE_ORDER,
    "dfs_post": _native.Order.POST_ORDER,
}


class Model(State, Updating, Saving, Operators, Generic[InT, OutT]):
    """A function that returns its output and a backprop callback, with its state and its children.

    `forward(model, X, is_train)` returns `(Y, backprop)`. `backprop(dY)` adds to the gradients of
    the params and returns `dX`. `init(model, X, Y)` infers dims from sample data and sets params.
    In `dims`, `params` and `refs`, `None` declares a name that has no value yet.
    """

    id: int

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *,
        init: Callable[..., Any] | None = None,
        dims: Mapping[str, int | None] = _NOTHING,
        params: Mapping[str, Any] = _NOTHING,
        layers: Sequence[AnyModel] = (),
        shims: Sequence[Shim] = (),
        attrs: Mapping[str, Any] = _NOTHING,
        refs: Mapping[str, "AnyModel | None"] = _NOTHING,
        ops: Ops | None = None,
    ) -> None:
        self._attach(_native.Node(name))
        self._fill(
            forward=forward,
            init=_empty_init if init is None else init,
            dims=dims,
            params=params,
            layers=layers,
            shims=shims,
            attrs=attrs,
            refs=refs,
            ops=get_current_ops() if ops is None else ops,
        )

    def _fill(
        self,
        *,
        forward: Callable[..., Any],
        init: Callable[..., Any] | None,
        dims: Mapping[str, int | None],
        params: Mapping[str, Any],
        layers: Sequence[AnyModel],
        shims: Sequence[Shim],
        attrs: Mapping[str, Any],
        refs: Mapping[str, "AnyModel | None"],
        ops: Ops,
    ) -> None:
        """Give a blank layer its state. Unpickling does this too, without a subclass's `__init__`."""
        self.ops = ops
        for dim, size in dims.items():
            self._node.declare_dim(dim, size)
        for param, value in params.items():
            self.set_param(param, value)
        self.replace_callbacks(forward, init=init)
        self._layers = layers
        self._shims[:] = shims
        self.attrs.update(attrs)
        for ref, target in refs.items():
            self._set_ref_unchecked(ref, target)

    # The engine holds the state. This object owns the Python objects in it, so that the garbage
    # collector sees them: the children's Models, and a keeper for each attr and shim.

    def _attach(self, node: _native.Node) -> None:
        """Become the Model of `node`."""
        self._node = node
        self.id = FIRST_ID + node.id
        self._children: SyncedList[AnyModel] = SyncedList(functools.partial(send_layers, node))
        self._shims: SyncedList[Shim] = SyncedList(node.set_shims)
        self._kept_attrs: dict[str, object] = {}
        self._kept_refs: dict[str, AnyModel | None] = {}
        _MODELS[node.id] = self

    def _claim(self) -> None:
        """Take ownership of what the engine has put into this layer."""
        self._children.adopt([model_of(child) for child in self._node.children()])
        self._kept_refs = {name: self.maybe_get_ref(name) for name in self.ref_names}
        self._shims[:] = self._node.shims()
        self.attrs.update(dict(self.attrs))

    @property
    def name(self) -> str:
        return self._node.name

    @name.setter
    def name(self, name: str) -> None:
        self._node.name = name

    @property
    def layers(self) -> list[AnyModel]:
        """The children. Changing this list changes the model."""
        return self._children

    # Code that was written for Thinc uses `_layers` and `_func`, though they are private.

    @property
    def _layers(self) -> Sequence[AnyModel]:
        return self._children

    @_layers.setter
    def _layers(self, layers: Sequence[AnyModel]) -> None:
        self._children[:] = layers

    @property
    def shims(self) -> list[Shim]:
        """The wrapped models of other frameworks."""
        return self._shims

    @property
    def attrs(self) -> MutableMapping[str, Any]:
        """Settings, which are saved with the model if `serialize_attr` can."""
        return Attrs(self)

    @property
    def _func(self) -> Callable[..., Any]:
        return self._forward

    @_func.setter
    def _func(self, forward: Callable[..., Any]) -> None:
        self._forward = forward
        self._built_in = built_in_of(forward, BuiltIn.forward)
        if type(self).__call__ is not Model.__call__:
            # A subclass has its own `__call__`, which the engine must not skip.
            _PYTHON.install_forward(self._node)
        elif self._built_in is not None:
            self._built_in.behaviour.install_forward(self._node)
        else:
            _PYTHON.install_forward(self._node)
            # A built-in layer inside a hook such as `with_debug` can still be exported.
            watched = built_in_of(unwatched(forward), BuiltIn.forward)
            if watched is not None:
                watched.behaviour.mark_as_watched(self._node)

    @property
    def init(self) -> Callable[..., Any] | None:
        return self._init

    @init.setter
    def init(self, init: Callable[..., Any] | None) -> None:
        self._init = init
        built_in = built_in_of(init, BuiltIn.init)
        # The engine must not skip a subclass's own `initialize`.
        if built_in is not None and type(self).initialize is Model.initialize:
            built_in.behaviour.install_init(self._node)
        else:
            _PYTHON.install_init(self._node)

    def replace_callbacks(
        self, forward: Callable[..., Any], *, init: Callable[..., Any] | None = None
    ) -> None:
        self._func = forward
        self.init = init

    @property
    def ref_names(self) -> tuple[str, ...]:
        return tuple(self._node.ref_names())

    def has_ref(self, name: str) -> bool | None:
        return self._node.has_ref(name)

    def get_ref(self, name: str) -> AnyModel:
        return model_of(self._node.get_ref(name))

    def maybe_get_ref(self, name: str) -> "AnyModel | None":
        return self.get_ref(name) if self.has_ref(name) else None

    def set_ref(self, name: str, value: "AnyModel | None") -> None:
        """Give a name to a layer of this tree."""
        self._node.set_ref(name, None if value is None else value._node)
        self._kept_refs[name] = value

    def _set_ref_unchecked(self, name: str, value: "AnyModel | None") -> None:
        """For a tree that is still being put together, and may not hold `value` yet."""
        self._node.set_ref_unchecked(name, None if value is None else value._node)
        self._kept_refs[name] = value

    # Running.

    def __call__(self, X: InT, is_train: bool) -> tuple[OutT, Callable[[OutT], InT]]:
        """The output, and the callback that takes its gradient."""
        return self._run(X, is_train)

    def begin_update(self, X: InT) -> tuple[OutT, Callable[[OutT], InT]]:
        """A call in training, with dropout."""
        return self._run(X, True)

    def begin_update_for_params(self, X: InT) -> tuple[OutT, Callable[[OutT], None]]:
        """The same, with a callback that returns no gradient for `X`. A first dense layer saves that work."""
        Y, backprop = self.begin_update(X)
        if isinstance(backprop, _native.Backprop):
            return Y, backprop.for_params

        def backprop_params(dY: OutT) -> None:
            backprop(dY)

        return Y, backprop_params

    def _run(self, X: InT, is_train: bool) -> tuple[OutT, Callable[[OutT], InT]]:
        forward: Callable[..., tuple[OutT, Callable[[OutT], InT]]] = self._forward
        if self._built_in or self._node.gpu_id is None:
            return forward(self, X, is_train=is_train)
        # A layer that is written in Python computes with CuPy, both now and in its callback.
        with self._on_own_gpu():
            Y, backprop = expect_output_and_callback(forward(self, X, is_train=is_train))
        return Y, self._on_own_gpu()(backprop)

    def predict(self, X: InT) -> OutT:
        """The output alone. Many threads may predict with one model at once."""
        built_in = self._built_in
        if built_in is None:
            return self._run(X, False)[0]
        Y: OutT = built_in.behaviour.predict(self._node, X)
        return Y

    def compile(
        self, *, quantize: InT | None = None, min_cosine: float | None = None, **passes: Any
    ) -> "Plan[InT, OutT]":
        """A fast, immutable form of `predict`. Later changes to this model do not affect it.

        With a sample of typical input as `quantize`, dense layers multiply 8-bit or 16-bit integers, so
        long as each output row for the sample keeps a cosine of `min_cosine` with the full model's. That
        is 0.995 by default. `Plan.quantization` reports the choice.

        `fuse`, `skip_padding`, `fold_tables`, `cache_rows`, `cache_windows` or `winograd` set to `False`
        turns that pass off, and `cache_bytes` bounds the cache.
        """
        return Plan(self.copy(), quantize=quantize, min_cosine=min_cosine, **passes)

    def describe(self, X: InT) -> str:
        """The fast paths that training takes on `X`, one a line. It runs the model once, without dropout."""
        return self._node.describe(X)

    def initialize(self: _Self, X: Any = None, Y: Any = None) -> _Self:
        """Infer missing dims through the tree from samples, and give every param fresh values."""
        if DATA_VALIDATION.get() and self._built_in is None:
            validate_fwd_input_output(self.name, self._forward, X, Y)
        if self._init is not None:
            with self._on_own_gpu():
                self._init(self, X=X, Y=Y)
        return self

    # The tree.

    def walk(self, *, order: str = "bfs") -> Iterable[AnyModel]:
        """This layer and all below it, each once: "bfs", "dfs_pre" or "dfs_post"."""
        if order not in _ORDERS:
            raise ValueError(f'Invalid order "{order}": use "bfs", "dfs_pre" or "dfs_post"')
        return iter([model_of(node) for node in self._node.walk(_ORDERS[order])])

    def remove_node(self, node: AnyModel) -> None:
        """Remove `node` wherever it is a child, and unset the refs to what leaves the tree."""
        with self._changing():
            self._node.remove_node(node._node)

    def replace_node(self, old: AnyModel, new: AnyModel) -> bool:
        """Put `new` wherever `old` is a child or a ref's target, and say whether `old` was in the tree."""
        with self._changing():
            return self._node.replace_node(old._node, new._node)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Around a call in which the engine changes the tree."""
        layers = list(self.walk())
        yield
        for layer in layers:
            layer._claim()

    def copy(self: _Self) -> _Self:
        """An independent tree with the same state and new ids. Shared layers and tied params stay so."""
        copy: Any = model_of(self._node.copy())
        copy._node.tie_like(self._node)
        return copy  # type: ignore[no-any-return]

    def to_gpu(self, gpu_id: int) -> None:
        ops = gpu_ops(gpu_id)
        self._to_ops(ops)
        if isinstance(ops, MPSOps):
            self._move_modules_to_mps()

    def _move_modules_to_mps(self) -> None:
        """The engine knows nothing of Apple's GPU, which only PyTorch uses."""
        from .shims import PyTorchShim

        layers = list(self.walk())
        wrappers = [layer for layer in layers if layer.name.startswith("with_cpu(")]
        kept_on_cpu = {layer.id for wrapper in wrappers for layer in wrapper.walk()}
        for layer in layers:
            for shim in layer.shims:
                if isinstance(shim, PyTorchShim) and layer.id not in kept_on_cpu:
                    shim.to_device("gpu", 0)

    def to_cpu(self) -> None:
        # While `MPSOps` is current, the engine would leave modules where they are.
        with use_ops("numpy"):
            self._to_ops(NumpyOps())

    def _to_ops(self, ops: Ops) -> None:
        self._node.to_ops(kernels_of(ops))
        for layer in self.walk():
            layer._ops = ops

    # Pickling.

    def __reduce__(self) -> tuple[Any, ...]:
        # The layer exists before its state, which may refer back to it.
        return _blank, (type(self), self.name), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return _pickling.get_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        _pickling.set_state(self, state)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    def _repr_html_(self) -> str:
        return _notebook.card(type(self).__name__, _native.outline(self._node))


def expect_output_and_callback(result: Any) -> tuple[Any, Any]:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(
            f"a forward function must return its output and a callback, got a {type(result).__name__}"
        )
    return result[0], result[1]


# Pickles name these two functions, so they must stay in this module.


def _blank(cls: type[_Self], name: str) -> _Self:
    model = cls.__new__(cls)
    model._attach(_native.Node(name))
    return model


def _empty_init(model: AnyModel, *args: Any, **kwargs: Any) -> AnyModel:
    return model


def model_of(node: _native.Node, kind_of: Callable[[_native.Node], BuiltIn] = BuiltIn) -> AnyModel:
    """The Model of one of the engine's layers. Layers that it has just built or copied get theirs now."""
    model = _MODELS.get(node.id)
    if model is not None:
        return model
    new_models = []
    for each in node.walk(_native.Order.BREADTH_FIRST):
        if each.id not in _MODELS:
            new_models.append(_new_model(each, kind_of))
    # Only now does every child have a Model for its parent to hold.
    for new_model in new_models:
        new_model._claim()
    return _MODELS[node.id]


def _new_model(node: _native.Node, kind_of: Callable[[_native.Node], BuiltIn]) -> AnyModel:
    original = None if node.origin is None else _MODELS.get(node.origin)
    if original is not None:
        # A copy has the class, the functions and the fields of its original.
        copy = Model.__new__(type(original))
        vars(copy).update(vars(original))
        copy._attach(node)
        return copy
    model: AnyModel = Model.__new__(Model)
    model._attach(node)
    kind = kind_of(node)
    model._ops = get_current_ops()
    model.replace_callbacks(kind.forward, init=kind.init)
    return model


def wrap_model_recursive(model: AnyModel, wrapper: Callable[[AnyModel], _Self]) -> _Self:
    """Replace every layer of the tree with `wrapper(layer)`, and return the wrapped root."""
    for node in list(model.walk())[1:]:
        model.replace_node(node, wrapper(node))
    return wrapper(model)


__all__ = [
    "Model",
    "change_attr_values",
    "deserialize_attr",
    "serialize_attr",
    "set_dropout_rate",
    "wrap_model_recursive",
]
