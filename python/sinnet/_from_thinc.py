"""Converting a live Thinc model."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from . import layers, types
from ._frameworks import current_gpu
from .backends import CupyOps, NumpyOps, Ops
from .layers._combinators import resize_linear_weighted
from .layers._ids import UnsavedTable
from .layers._thinc_modules import FUNCTIONS
from .layers.pytorchwrapper import convert_rnn_inputs, convert_rnn_outputs
from .model import AnyModel, Model, deserialize_attr, serialize_attr
from .shims._from_thinc import convert_shim
from .util import convert_recursive, is_cupy_array, is_xp_array

_RNN_CONVERSIONS = {"convert_rnn_inputs": convert_rnn_inputs, "convert_rnn_outputs": convert_rnn_outputs}


def from_thinc(model: Any) -> AnyModel:
    """A Sinnet model with the tree of a Thinc model, and copies of its weights and gradients, on its device.

    Thinc's own layers become the engine's. Any other, such as spaCy's feature extractor, keeps its
    Python functions and Thinc's `ops`.
    """
    import thinc.model

    if not isinstance(model, thinc.model.Model):
        raise TypeError(f"expected a Thinc model, got a {type(model).__name__}")
    for theirs, ours in [
        (thinc.model.serialize_attr, serialize_attr),
        (thinc.model.deserialize_attr, deserialize_attr),
    ]:
        for kind, function in theirs.registry.items():
            if kind not in ours.registry:
                ours.register(kind, function)

    nodes: list[Any] = list(model.walk(order="dfs_post"))
    shims = {id(shim): convert_shim(shim) for node in nodes for shim in node.shims}
    gpu_id = _gpu_of(nodes)
    converted = {id(node): _convert(node, type(node) is not thinc.model.Model, gpu_id) for node in nodes}
    params: dict[int, Any] = {}
    for node in nodes:
        layer = converted[id(node)]
        _refuse_captured_layers(node, converted)
        layer.layers[:] = [converted[id(child)] for child in node.layers]
        layer.shims[:] = [shims[id(shim)] for shim in node.shims]
        layer.attrs.update({name: _convert_attr(value, converted) for name, value in node.attrs.items()})
        for name in filter(node.has_param, node.param_names):
            # The view of an earlier copy of the same array ties the two.
            layer.set_param(name, params.get(id(array := node.get_param(name)), array))
            params[id(array)] = layer.get_param(name)
        for name in node.grad_names:
            layer.set_grad(name, node.get_grad(name))
    for node in nodes:
        for name in node.ref_names:
            converted[id(node)]._set_ref(name, converted.get(id(node.maybe_get_ref(name))), check=False)
    return converted[id(model)]


def _gpu_of(nodes: list[Any]) -> int:
    """Thinc's ops name GPU 0 wherever they compute, so its params must tell."""
    params = (node.maybe_get_param(name) for node in nodes for name in node.param_names)
    return next((param.device.id for param in params if is_cupy_array(param)), current_gpu())


def _convert(node: Any, is_subclass: bool, gpu_id: int) -> AnyModel:
    home, thinc_ops = _home(node._func), node.ops
    ops: Ops = NumpyOps()
    if thinc_ops.device_type == "gpu":
        ops, thinc_ops = CupyOps(device_id=gpu_id), copy.copy(thinc_ops)
        thinc_ops.device_id = gpu_id
    if home in ("with_debug", "with_nvtx_range", "with_signpost_interval"):
        raise ValueError(f"{node.name} is inside Thinc's {home}, which would run the original: convert first")
    if is_subclass:
        forward, init, ops = _call_original(node), None, thinc_ops
    elif home in FUNCTIONS and "forward" in _unwrap(node._func).__name__:
        template = _template(FUNCTIONS[home], node)
        forward, init = template._func, template.init if _home(node.init) in (home, "model") else node.init
    else:
        forward, ops = functools.partial(_call_with_thinc_types, node._func), thinc_ops
        init = (
            None
            if node.init is None or _home(node.init) == "model"
            else functools.partial(_init_with_thinc_types, node.init)
        )
    dims = {name: node.maybe_get_dim(name) for name in node.dim_names}
    return Model(node.name, forward, init=init, dims=dims, params=dict.fromkeys(node.param_names), ops=ops)


def _refuse_captured_layers(node: Any, converted: dict[int, AnyModel]) -> None:
    """A function that holds a layer itself would go on training the original."""
    pending, seen = [node._func] if _home(node._func) is None else [], set()
    while pending:
        if id(held := pending.pop()) in seen:
            continue
        seen.add(id(held))
        if id(held) in converted and _has_weights(held):
            raise ValueError(
                f"the forward function of {node.name} holds the layer {held.name} itself, so it would run "
                "the original: have it use `model.layers`, a ref or an attr"
            )
        pending += _held_by(held, node._func)


def _held_by(value: Any, forward: Any) -> list[Any]:
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__]
    if inspect.isfunction(value) and value.__module__ == getattr(_unwrap(forward), "__module__", None):
        names = inspect.getclosurevars(value)
        return [*names.nonlocals.values(), *names.globals.values(), *(value.__defaults__ or ())]
    return list(value.values() if type(value) is dict else value if type(value) in (list, tuple) else ())


def _has_weights(node: Any) -> bool:
    return any(part.param_names or part.shims for part in node.walk())


def _unwrap(function: Any) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def _home(function: Any) -> str | None:
    """The last part of the name of a function's module, if that is one of Thinc's."""
    module = getattr(_unwrap(function), "__module__", None) or ""
    return module.rpartition(".")[2] if module.startswith("thinc.") else None


def _template(function: Callable[..., AnyModel], node: Any) -> AnyModel:
    """Any layer of the same kind as `node`, with its initializers."""
    parameters = inspect.signature(function).parameters
    stand_ins: dict[str, Any] = {
        "nOs": [1],
        "mapping_table": {},
        "resize_layer": None,
        "ops": layers.noop().ops,
        "nO": 1,
        "nV": 1,
        "idx": 0,
        "index": 0,
    }
    required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    # Thinc binds them to its init function, in this order.
    initializers = [name for name in ("init_W", "init_b", "initializer") if name in parameters]
    bound = node.init.args if isinstance(node.init, functools.partial) and _home(node.init) != "model" else ()
    if function is layers.concatenate:
        return function(layers.noop(), layers.noop())
    arguments = [stand_ins[name] if name in stand_ins else layers.noop() for name in required]
    return function(*arguments, **dict(zip(initializers, bound, strict=False)))


def _convert_attr(value: Any, converted: dict[int, AnyModel]) -> Any:
    if id(value) in converted:
        return converted[id(value)]
    if type(value) in (list, tuple):
        return type(value)(_convert_attr(item, converted) for item in value)
    if type(value) is dict:
        return {key: _convert_attr(item, converted) for key, item in value.items()}
    if _home(value) == "resizable":
        return functools.partial(resize_linear_weighted, **getattr(value, "keywords", {}))
    if _home(value) == "pytorchwrapper":
        # Thinc's conversions for recurrent modules let them read the padding.
        return _RNN_CONVERSIONS.get(_unwrap(value).__name__, value)
    if type(value).__name__ == "PreshMap":
        return UnsavedTable(value.items())
    # Other objects, such as spaCy's vocabulary, stay shared.
    return value.copy() if type(value) is set or is_xp_array(value) else value


def _call_original(node: Any) -> Callable[..., Any]:
    """A subclass, such as spaCy's listener, may keep state anywhere, so the original has to run."""
    if _has_weights(node):
        raise ValueError(
            f"{node.name} is a {type(node).__name__} with weights: a subclass of Model cannot be copied"
        )
    return functools.partial(_call_with_thinc_types, lambda _, X, is_train: node(X, is_train))


def _to_thinc(data: Any) -> Any:
    """Code that was written for Thinc may test for Thinc's own classes."""
    import thinc.types

    def convert(batch: Any) -> Any:
        if isinstance(batch, types.Ragged):
            return thinc.types.Ragged(batch.dataXd, batch.lengths)
        return thinc.types.Padded(batch.data, batch.size_at_t, batch.lengths, batch.indices)

    if type(data) not in (list, tuple, types.Ragged, types.Padded):
        return data
    return convert_recursive(
        lambda item: type(item) not in (list, tuple),
        lambda item: convert(item) if isinstance(item, types.Ragged | types.Padded) else item,
        data,
    )


def _call_with_thinc_types(
    forward: Callable[..., Any], model: AnyModel, X: Any, is_train: bool
) -> tuple[Any, Any]:
    Y, backprop = forward(model, _to_thinc(X), is_train=is_train)
    return Y, lambda dY: backprop(_to_thinc(dY))


def _init_with_thinc_types(init: Callable[..., Any], model: AnyModel, X: Any = None, Y: Any = None) -> None:
    init(model, X=_to_thinc(X), Y=_to_thinc(Y))
