"""Converting a live Thinc model."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any

from . import layers, types
from ._frameworks import current_gpu
from .backends import CupyOps, NumpyOps, Ops, get_current_ops
from .layers._combinators import resize_linear_weighted
from .layers._ids import UnsavedTable
from .layers._thinc_modules import FUNCTIONS
from .layers.pytorchwrapper import convert_rnn_inputs, convert_rnn_outputs
from .model import AnyModel, Model, deserialize_attr, serialize_attr
from .shims._from_thinc import convert_shim
from .util import is_cupy_array, is_xp_array

_RNN_CONVERSIONS = {"convert_rnn_inputs": convert_rnn_inputs, "convert_rnn_outputs": convert_rnn_outputs}
# Thinc gives a layer without an init function an empty one from `thinc.model`.
_MODULE_OF_EMPTY_INIT = "model"


def from_thinc(model: Any) -> AnyModel:
    """A Sinnet model with the tree of a Thinc model, and copies of its weights and gradients, on its device.

    Thinc's own layers become the engine's. Any other, such as spaCy's feature extractor, keeps its
    Python functions and Thinc's `ops`.
    """
    import thinc.model

    if not isinstance(model, thinc.model.Model):
        raise TypeError(f"expected a Thinc model, got a {type(model).__name__}")
    _adopt_handlers(thinc.model.serialize_attr, serialize_attr)
    _adopt_handlers(thinc.model.deserialize_attr, deserialize_attr)

    # A node is one of Thinc's layers. These dicts go by `id`, so that what was shared stays shared.
    nodes: list[Any] = list(model.walk(order="dfs_post"))
    shims = {id(shim): convert_shim(shim) for node in nodes for shim in node.shims}
    gpu_id = _gpu_of(nodes)
    converted = {id(node): _blank_layer(node, gpu_id) for node in nodes}
    copied_params: dict[int, Any] = {}
    for node in nodes:
        _refuse_captured_layers(node, converted)
        layer = converted[id(node)]
        layer.layers[:] = [converted[id(child)] for child in node.layers]
        layer.shims[:] = [shims[id(shim)] for shim in node.shims]
        for name, value in node.attrs.items():
            layer.attrs[name] = _convert_attr(value, converted)
        _copy_weights(node, layer, copied_params)
    for node in nodes:
        for name in node.ref_names:
            target = converted.get(id(node.maybe_get_ref(name)))
            converted[id(node)]._set_ref_unchecked(name, target)
    return converted[id(model)]


def _adopt_handlers(theirs: Any, ours: Any) -> None:
    """Copy what has been registered with one of Thinc's `singledispatch` functions to Sinnet's."""
    for kind, handler in theirs.registry.items():
        if kind not in ours.registry:
            ours.register(kind, handler)


def _copy_weights(node: Any, layer: AnyModel, copied_params: dict[int, Any]) -> None:
    """`copied_params` has a view of each param that is copied already, by the `id` of its original."""
    for name in node.param_names:
        if node.has_param(name):
            original = node.get_param(name)
            # Setting a param to the view of an earlier copy ties the two.
            layer.set_param(name, copied_params.get(id(original), original))
            copied_params[id(original)] = layer.get_param(name)
    for name in node.grad_names:
        layer.set_grad(name, node.get_grad(name))


def _gpu_of(nodes: list[Any]) -> int:
    """The GPU that a model is on. Thinc's ops name GPU 0 wherever they compute, so its params must tell."""
    for node in nodes:
        for name in node.param_names:
            param = node.maybe_get_param(name)
            if is_cupy_array(param):
                return int(param.device.id)
    return current_gpu()


def _blank_layer(node: Any, gpu_id: int) -> AnyModel:
    """A layer with the functions and dims of `node`, but no weights, attrs or children yet."""
    import thinc.model

    module = _thinc_module(node._func)
    if module in ("with_debug", "with_nvtx_range", "with_signpost_interval"):
        raise ValueError(
            f"{node.name} is inside Thinc's {module}, which would run the original: convert first"
        )

    ops: Ops
    init: Callable[..., Any] | None = None
    if type(node) is not thinc.model.Model:
        forward = _call_original(node)
        ops = _thinc_ops(node, gpu_id)
    elif module in FUNCTIONS and "forward" in _unwrap(node._func).__name__:
        template = _template(FUNCTIONS[module], node)
        forward = template._func
        has_stock_init = _thinc_module(node.init) in (module, _MODULE_OF_EMPTY_INIT)
        init = template.init if has_stock_init else node.init
        ops = CupyOps(device_id=gpu_id) if node.ops.device_type == "gpu" else NumpyOps()
    else:
        forward = functools.partial(_call_with_thinc_types, node._func)
        if node.init is not None and _thinc_module(node.init) != _MODULE_OF_EMPTY_INIT:
            init = functools.partial(_init_with_thinc_types, node.init)
        ops = _thinc_ops(node, gpu_id)
    dims = {name: node.maybe_get_dim(name) for name in node.dim_names}
    return Model(node.name, forward, init=init, dims=dims, params=dict.fromkeys(node.param_names), ops=ops)


def _thinc_ops(node: Any, gpu_id: int) -> Any:
    """Thinc's own ops for a layer that keeps its Python functions, naming the right GPU."""
    if node.ops.device_type != "gpu":
        return node.ops
    ops = copy.copy(node.ops)
    ops.device_id = gpu_id
    return ops


def _refuse_captured_layers(node: Any, converted: dict[int, AnyModel]) -> None:
    """Fail if a user's forward function refers to a layer directly, since it would train the original."""
    if _thinc_module(node._func) is not None:
        return
    pending = [node._func]
    seen = set()
    while pending:
        held = pending.pop()
        if id(held) in seen:
            continue
        seen.add(id(held))
        if id(held) in converted and _has_weights(held):
            raise ValueError(
                f"the forward function of {node.name} holds the layer {held.name} itself, so it would run "
                "the original: have it use `model.layers`, a ref or an attr"
            )
        pending += _held_by(held, node._func)


def _held_by(value: Any, forward: Any) -> list[Any]:
    """The objects that `value` refers to. Functions are followed only within the module of `forward`."""
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if inspect.ismethod(value):
        return [value.__self__]
    if inspect.isfunction(value) and value.__module__ == getattr(_unwrap(forward), "__module__", None):
        names = inspect.getclosurevars(value)
        return [*names.nonlocals.values(), *names.globals.values(), *(value.__defaults__ or ())]
    if type(value) is dict:
        return list(value.values())
    if type(value) in (list, tuple):
        return list(value)
    return []


def _has_weights(node: Any) -> bool:
    return any(part.param_names or part.shims for part in node.walk())


def _unwrap(function: Any) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def _thinc_module(function: Any) -> str | None:
    """The last part of the name of a function's module, if that is one of Thinc's."""
    module = getattr(_unwrap(function), "__module__", None) or ""
    return module.rpartition(".")[2] if module.startswith("thinc.") else None


def _template(function: Callable[..., AnyModel], node: Any) -> AnyModel:
    """A new built-in layer of the same kind as `node` and with its initializers, to take functions from."""
    if function is layers.concatenate:
        return function(layers.noop(), layers.noop())
    parameters = inspect.signature(function).parameters
    required = [name for name, parameter in parameters.items() if parameter.default is parameter.empty]
    arguments = [_stand_in(name) for name in required]

    # Thinc binds a layer's initializers to its init function, in this order.
    names = [name for name in ("init_W", "init_b", "initializer") if name in parameters]
    initializers = {}
    if isinstance(node.init, functools.partial) and _thinc_module(node.init) != _MODULE_OF_EMPTY_INIT:
        initializers = dict(zip(names, node.init.args, strict=False))
    return function(*arguments, **initializers)


def _stand_in(parameter: str) -> Any:
    """Any valid argument for a required parameter of a layer's function. Most of those take a layer."""
    stand_ins: dict[str, Any] = {
        "nOs": [1],
        "mapping_table": {},
        "resize_layer": None,
        "ops": get_current_ops(),
        "nO": 1,
        "nV": 1,
        "idx": 0,
        "index": 0,
    }
    return stand_ins[parameter] if parameter in stand_ins else layers.noop()


def _convert_attr(value: Any, converted: dict[int, AnyModel]) -> Any:
    if id(value) in converted:
        return converted[id(value)]
    if type(value) in (list, tuple):
        return type(value)(_convert_attr(item, converted) for item in value)
    if type(value) is dict:
        return {key: _convert_attr(item, converted) for key, item in value.items()}
    if _thinc_module(value) == "resizable":
        return functools.partial(resize_linear_weighted, **getattr(value, "keywords", {}))
    if _thinc_module(value) == "pytorchwrapper":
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
    """`data` with Thinc's own `Ragged` and `Padded`, since code written for Thinc may test for those."""
    if type(data) in (list, tuple):
        return type(data)(_to_thinc_item(item) for item in data)
    if type(data) in (types.Ragged, types.Padded):
        return _to_thinc_item(data)
    return data


def _to_thinc_item(item: Any) -> Any:
    import thinc.types

    if isinstance(item, types.Ragged):
        return thinc.types.Ragged(item.dataXd, item.lengths)
    if isinstance(item, types.Padded):
        return thinc.types.Padded(item.data, item.size_at_t, item.lengths, item.indices)
    return _to_thinc(item)


def _call_with_thinc_types(
    forward: Callable[..., Any], model: AnyModel, X: Any, is_train: bool
) -> tuple[Any, Any]:
    Y, backprop = forward(model, _to_thinc(X), is_train=is_train)
    return Y, lambda dY: backprop(_to_thinc(dY))


def _init_with_thinc_types(init: Callable[..., Any], model: AnyModel, X: Any = None, Y: Any = None) -> None:
    init(model, X=_to_thinc(X), Y=_to_thinc(Y))
