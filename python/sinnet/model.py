"""`Model`, the class of every layer and of every tree of them."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from . import _native
from ._arrays import cast
from ._built_in import BuiltIn, built_in_of, unwatched
from ._operators import Operators
from ._pickling import PickledParam
from ._plan import Plan
from ._saving import Saving
from ._state import State, kernels_of
from ._views import Attrs, SyncedList, send_layers
from .backends import CupyOps, NumpyOps, Ops, get_array_ops, get_current_ops
from .optimizers import KeyT, Optimizer
from .shims.shim import FIRST_ID, Shim
from .util import DATA_VALIDATION, is_cupy_array, is_xp_array, validate_fwd_input_output

InT = TypeVar("InT")
OutT = TypeVar("OutT")
_Self = TypeVar("_Self", bound="Model[Any, Any]")
AnyModel: TypeAlias = "Model[Any, Any]"

# The one Model of each of the engine's layers, by the layer's id.
_MODELS: "weakref.WeakValueDictionary[int, AnyModel]" = weakref.WeakValueDictionary()
_PYTHON = _native.Behaviour.python()
_NOTHING: Mapping[str, Any] = {}


class Model(State, Saving, Operators, Generic[InT, OutT]):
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
        init, ops = _empty_init if init is None else init, get_current_ops() if ops is None else ops
        self._fill(forward, init, dims, params, layers, shims, attrs, refs, ops)

    def _fill(
        self,
        forward: Any,
        init: Any,
        dims: Any,
        params: Any,
        layers: Any,
        shims: Any,
        attrs: Any,
        refs: Any,
        ops: Ops,
    ) -> None:
        self.ops = ops
        for dim, size in dims.items():
            self._node.declare_dim(dim, size)
        for param, value in params.items():
            self.set_param(param, value)
        self.replace_callbacks(forward, init=init)
        self._layers, self._shims[:] = layers, shims
        self.attrs.update(attrs)
        for ref, target in refs.items():
            self._set_ref(ref, target, check=False)

    # The engine holds the state. This object owns the Python objects in it, so that the garbage
    # collector sees them: the children's Models, and a keeper for each attr and shim.

    def _attach(self, node: _native.Node) -> None:
        self._node, self.id = node, FIRST_ID + node.id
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
        self._forward, self._built_in = forward, built_in_of(forward, BuiltIn.forward)
        is_direct = self._built_in is not None and type(self).__call__ is Model.__call__
        (self._built_in.behaviour if self._built_in and is_direct else _PYTHON).install_forward(self._node)
        watched = built_in_of(unwatched(forward), BuiltIn.forward)
        if watched is not None and self._built_in is None and type(self).__call__ is Model.__call__:
            watched.behaviour.mark_as_watched(self._node)

    @property
    def init(self) -> Callable[..., Any] | None:
        return self._init

    @init.setter
    def init(self, init: Callable[..., Any] | None) -> None:
        self._init, built_in = init, built_in_of(init, BuiltIn.init)
        is_direct = type(self).initialize is Model.initialize
        (built_in.behaviour if built_in and is_direct else _PYTHON).install_init(self._node)

    def replace_callbacks(
        self, forward: Callable[..., Any], *, init: Callable[..., Any] | None = None
    ) -> None:
        self._func, self.init = forward, init

    def get_gradients(self) -> dict[KeyT, tuple[Any, Any]]:
        """Live views of each param of the tree that has a gradient, and of that gradient."""
        return {
            (node.id, name): (node.get_param(name), node.get_grad(name))
            for node in self.walk()
            for name in node.grad_names
        }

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
        self._set_ref(name, value, check=True)

    def _set_ref(self, name: str, value: "AnyModel | None", check: bool) -> None:
        self._node.set_ref(name, None if value is None else value._node, check)
        self._kept_refs[name] = value

    # Running.

    def __call__(self, X: InT, is_train: bool) -> tuple[OutT, Callable[[OutT], InT]]:
        """The output, and the callback that takes its gradient."""
        return self._run(X, is_train)

    def begin_update(self, X: InT) -> tuple[OutT, Callable[[OutT], InT]]:
        """A call in training, with dropout."""
        return self._run(X, True)

    def _run(self, X: InT, is_train: bool) -> tuple[OutT, Callable[[OutT], InT]]:
        forward: Callable[..., tuple[OutT, Callable[[OutT], InT]]] = self._forward
        if self._built_in or self._node.gpu_id is None:
            return forward(self, X, is_train=is_train)
        with self._on_own_gpu():
            Y, backprop = expect_output_and_callback(forward(self, X, is_train=is_train))
        return Y, self._on_own_gpu()(backprop)

    def predict(self, X: InT) -> OutT:
        """The output alone. Many threads may predict with one model at once."""
        built_in = self._built_in
        Y: OutT = built_in.behaviour.predict(self._node, X) if built_in else self._run(X, False)[0]
        return Y

    def compile(self, **passes: Any) -> "Plan[InT, OutT]":
        """A fast, immutable form of `predict`. Later changes to this model do not reach it.

        `fuse`, `skip_padding`, `cache_rows`, `cache_windows` or `winograd` set to `False` turns that pass
        off, and `cache_bytes` bounds the cache.
        """
        return Plan(self.copy(), **passes)

    def initialize(self: _Self, X: Any = None, Y: Any = None) -> _Self:
        """Infer missing dims through the tree from samples, and give every param fresh values."""
        if DATA_VALIDATION.get() and self._built_in is None:
            validate_fwd_input_output(self.name, self._forward, X, Y)
        if self._init is not None:
            with self._on_own_gpu():
                self._init(self, X=X, Y=Y)
        return self

    def finish_update(self, optimizer: Callable[..., tuple[Any, Any]]) -> None:
        """Update each param that has a gradient, and each shim.

        `optimizer` is an `Optimizer`, or any function from a key, weights and a gradient to new ones.
        """
        nodes = list(self.walk())
        shims = _shims_of(nodes)
        if len({node.id for node in nodes} | {shim.id for shim in shims}) < len(nodes) + len(shims):
            raise ValueError("two layers have one id: repeat a layer with `copy()`, not `deepcopy` or pickle")
        for shim in shims:
            shim.finish_update(optimizer)
        if isinstance(optimizer, Optimizer) and type(optimizer).__call__ is Optimizer.__call__:
            optimizer._engine.update_layers(optimizer, self._node, [(node._node, node.id) for node in nodes])
            return
        for node in nodes:
            for name in node.grad_names:
                with node._on_own_gpu():
                    weights, gradient = optimizer((node.id, name), node.get_param(name), node.get_grad(name))
                node.set_param(name, weights)
                node.set_grad(name, gradient)

    @contextlib.contextmanager
    def use_params(self, params: Mapping[KeyT, Any] | None) -> Iterator[None]:
        """Swap in `params`, such as `optimizer.averages`. The tree's own come back on every exit."""
        nodes, params = list(self.walk()), {} if params is None else params
        with contextlib.ExitStack() as undo:
            for node in nodes:
                for name in node.param_names:
                    if (node.id, name) in params:
                        own, other = node.get_param(name), params[node.id, name]
                        if own.shape != other.shape:
                            raise ValueError(
                                f"{node.name}: expected {name!r} of shape {own.shape}, got {other.shape}"
                            )
                        undo.callback(node.set_param, name, own)
                        node.set_param(name, cast(other, own.dtype))
            for shim in _shims_of(nodes):
                undo.enter_context(shim.use_params(params))
            yield

    # The tree.

    def walk(self, *, order: str = "bfs") -> Iterable[AnyModel]:
        """This layer and all below it, each once: "bfs", "dfs_pre" or "dfs_post"."""
        return iter([model_of(node) for node in self._node.walk(order)])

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
        nodes = list(self.walk())
        yield
        for node in nodes:
            node._claim()

    def copy(self: _Self) -> _Self:
        """An independent tree with the same state and new ids. Shared layers and tied params stay so."""
        twin: Any = model_of(self._node.copy())
        twin._node.tie_like(self._node)
        return twin  # type: ignore[no-any-return]

    def to_gpu(self, gpu_id: int) -> None:
        self._to_ops(CupyOps(device_id=gpu_id))

    def to_cpu(self) -> None:
        self._to_ops(NumpyOps())

    def _to_ops(self, ops: Ops) -> None:
        self._node.to_ops(kernels_of(ops))
        for node in self.walk():
            node._ops = ops

    # Pickling.

    def __reduce__(self) -> tuple[Any, ...]:
        # The layer exists before its state, which may refer back to it.
        return _blank, (type(self), self.name), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "grads": {name: self.get_grad(name) for name in self.grad_names},
            "vars": {name: value for name, value in vars(self).items() if name not in _OWN_FIELDS},
            "forward": self._forward,
            "init": self._init,
            "dims": {name: self.maybe_get_dim(name) for name in self.dim_names},
            "params": {name: PickledParam.of(self.maybe_get_param(name)) for name in self.param_names},
            "layers": self.layers,
            "shims": self.shims,
            "attrs": self.attrs,
            "refs": {name: self.maybe_get_ref(name) for name in self.ref_names},
            "ops": self.ops,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        own_id, params, grads, others = (state.pop(key) for key in ["id", "params", "grads", "vars"])
        self._fill(params={}, **state)
        for name, param in params.items():
            self.set_param(name, param.array)
            param.array = self.maybe_get_param(name)
        vars(self).update(others, id=own_id)
        for name, gradient in grads.items():
            self.set_grad(name, gradient)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


_OWN_FIELDS = {
    "id",
    "_node",
    "_children",
    "_shims",
    "_kept_attrs",
    "_kept_refs",
    "_ops",
    "_forward",
    "_built_in",
    "_init",
}


def expect_output_and_callback(result: Any) -> tuple[Any, Any]:
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(
            f"a forward function must return its output and a callback, got a {type(result).__name__}"
        )
    return result[0], result[1]


def _blank(cls: type[_Self], name: str) -> _Self:
    model = cls.__new__(cls)
    model._attach(_native.Node(name))
    return model


def _empty_init(model: AnyModel, *args: Any, **kwargs: Any) -> AnyModel:
    return model


def _shims_of(nodes: list[AnyModel]) -> list[Shim]:
    return list({id(shim): shim for node in nodes for shim in node._shims}.values())


def model_of(node: _native.Node, kind_of: Callable[[_native.Node], BuiltIn] = BuiltIn) -> AnyModel:
    """The Model of one of the engine's layers. Those that it has just built or copied get theirs now."""
    if (model := _MODELS.get(node.id)) is not None:
        return model
    made = []
    for new in node.walk("bfs"):
        if new.id in _MODELS:
            continue
        origin = _MODELS.get(new.origin or 0)
        model = Model.__new__(Model if origin is None else type(origin))
        vars(model).update({} if origin is None else vars(origin))
        model._attach(new)
        if origin is None:
            kind = kind_of(new)
            model._ops = get_current_ops()
            model.replace_callbacks(kind.forward, init=kind.init)
        made.append(model)
    for model in made:
        model._claim()
    return _MODELS[node.id]


@functools.singledispatch
def serialize_attr(_: Any, value: Any, name: str, model: AnyModel) -> bytes:
    """The bytes to save for an attr. Register a function for your own type. A `TypeError` leaves it out."""
    return _native.pack(value)


@functools.singledispatch
def deserialize_attr(_: Any, value: bytes, name: str, model: AnyModel) -> Any:
    """The attr for saved bytes. It is chosen by the type of the value that the model has before loading."""
    loaded = _native.unpack(value)
    return get_array_ops(_).asarray(loaded) if is_cupy_array(_) and is_xp_array(loaded) else loaded


def change_attr_values(model: _Self, mapping: Mapping[str, Mapping[str, Any]]) -> _Self:
    """For each layer whose name is in `mapping`, change those of the given attrs that it has."""
    for node in model.walk():
        _change_attrs(node, mapping.get(node.name, {}))
    return model


def set_dropout_rate(model: _Self, drop: float, attrs: Sequence[str] = ("dropout_rate",)) -> _Self:
    """Set `attrs` to `drop` on each layer of the tree that has them."""
    for node in model.walk():
        _change_attrs(node, dict.fromkeys(attrs, drop))
    return model


def _change_attrs(node: AnyModel, values: Mapping[str, Any]) -> None:
    node.attrs.update({name: value for name, value in values.items() if name in node.attrs})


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
