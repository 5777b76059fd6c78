"""What the engine calls in Python. `bridge.rs` looks these up by name."""

import contextlib
import functools
import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy

from . import _native, model
from ._arrays import draw_seed, writable
from ._frameworks import import_cupy, is_on_other_stream
from ._host import current_host, may_seed
from ._plain_data import from_entries, to_plain
from ._seeds import seed_before_building, seed_layer
from .backends import CupyOps, MPSOps, NumpyOps, get_current_ops
from .shims import Shim
from .tasks import TaskError
from .types import Padded, Ragged
from .util import get_width

# The engine calls these too.
__all__ = ["Padded", "Ragged", "draw_seed", "from_entries", "get_width", "to_plain"]

# Layers.


def model_of(node: _native.Node) -> model.AnyModel:
    found = model.model_of(node)
    host = current_host()
    if host is not None:
        host.models[node.id] = found
    return found


def move_shim(shim: Shim, device_type: str, device_id: int) -> None:
    """With `MPSOps` the engine is on the CPU, and must not take the modules off Apple's GPU."""
    if device_type == "cpu" and isinstance(get_current_ops(), MPSOps):
        return
    shim.to_device(device_type, device_id)


def seed_function(seed: int) -> None:
    """Called before a config's function, which may draw random weights."""
    if may_seed():
        seed_before_building(seed)


def _seed_if_hosted(seed: int | None, gpu_id: int | None = None) -> None:
    """In the trainer, Python's generators follow the engine's, so that a config's seed and resuming hold.

    In a user's own loop, the generators are the user's to seed.
    """
    if seed is not None and current_host() is not None and may_seed():
        seed_layer(seed, gpu_id)


def run_forward(node: _native.Node, X: Any, seed: int | None) -> tuple[Any, Any]:
    """Call a layer that is written in Python. Only a call in training has a seed."""
    _seed_if_hosted(seed, node.gpu_id)
    result = model_of(node)(X, is_train=seed is not None)
    return model.expect_output_and_callback(result)


def run_init(node: _native.Node, X: Any, Y: Any, seed: int) -> None:
    _seed_if_hosted(seed, node.gpu_id)
    model_of(node).initialize(X=X, Y=Y)


def run_initializer(initializer: Callable[..., Any], shape: tuple[int, ...], seed: int) -> Any:
    _seed_if_hosted(seed)
    ops = NumpyOps()
    return ops.asarray(initializer(ops, shape))


def export_layer(node: _native.Node, X: Any) -> Any:
    """The ONNX model for a layer that wraps one or wraps a PyTorch module, and `None` for any other."""
    from .onnx._export import convert_layer

    return convert_layer(model_of(node), X)


# Attrs.


def save_attr(node_id: int, name: str, value: Any) -> bytes | None:
    """`None` leaves the attr out of the file."""
    try:
        return model.serialize_attr(value, value, name, model._MODELS[node_id])
    except TypeError:
        return None


def load_attr(node_id: int, name: str, present: Any, data: bytes) -> Any:
    return model.deserialize_attr(present, data, name, model._MODELS[node_id])


def look_up(table: Mapping[Any, int], keys: Any, default: int) -> list[int]:
    """The number that a mapping in an attr has for each of `keys`, which is an array or a list."""
    if hasattr(keys, "tolist"):
        keys = keys.tolist()
    return [table.get(key, default) for key in keys]


# Shims.


def update_shim(shim: Shim, update: Callable[[str, Any, Any, float, float], None]) -> None:
    """Let the command's optimizer, which knows weights by name alone, update a shim."""

    def optimizer(
        key: tuple[int, str], weights: Any, gradient: Any, *, lr_scale: float = 1.0, L2_scale: float = 1.0
    ) -> tuple[Any, Any]:
        with writable(weights) as own_weights, writable(gradient, own_weights.dtype) as own_gradient:
            update(str(key[1]), own_weights, own_gradient, lr_scale, L2_scale)
        return weights, gradient

    shim.finish_update(optimizer)


def use_shim_params(shim: Shim, params: dict[str, Any]) -> contextlib.ExitStack:
    """Swap `params` into a shim until the result is closed."""
    stack = contextlib.ExitStack()
    stack.enter_context(shim.use_params({(shim.id, name): value for name, value in params.items()}))
    return stack


# Wrapped models in a Rust program.


class ReleasedWrapper(NamedTuple):
    node: _native.Node
    # `_run_wrapper`, without its first argument.
    run: Callable[..., Any]


class ReleasedTree(NamedTuple):
    root: _native.Node
    wrappers: list[ReleasedWrapper]


def release(tree: model.AnyModel) -> ReleasedTree:
    """Hand a tree of built-in layers and wrappers over to a Rust program."""
    if not isinstance(tree, model.Model):
        raise TypeError(f"expected a Model, got a {type(tree).__name__}")
    wrappers = []
    for layer in tree.walk():
        if layer._built_in is not None:
            continue
        if layer.layers or layer.param_names:
            raise TypeError(
                f"{layer.name} is written in Python and has params or children, so Rust cannot take it over"
            )
        wrappers.append(ReleasedWrapper(layer._node, functools.partial(_run_wrapper, layer)))
    return ReleasedTree(tree._node, wrappers)


def _run_wrapper(
    wrapper: model.AnyModel, shims: list[Shim], gpu_id: int | None, X: Any, seed: int | None
) -> Any:
    """Call `wrapper` with the shims and the device of a Rust layer. Only a call in training has a seed."""
    ops = NumpyOps() if gpu_id is None else CupyOps(device_id=gpu_id)
    if seed is not None:
        seed_layer(seed, gpu_id)
    if wrapper.shims != shims or wrapper.ops.device_id != ops.device_id:
        # The Rust layer has been copied or moved.
        dims = {name: wrapper.maybe_get_dim(name) for name in wrapper.dim_names}
        wrapper = model.Model(
            wrapper.name, wrapper._func, dims=dims, attrs=wrapper.attrs, shims=shims, ops=ops
        )
    return wrapper(X, is_train=seed is not None)


# Memory on a GPU.


class CupyMemory(NamedTuple):
    # The array, or a contiguous copy of it.
    array: Any
    gpu_id: int
    address: int
    size: int
    # Whether the caller works on another stream than the default.
    is_on_other_stream: bool


def describe_cupy(array: Any) -> CupyMemory:
    with array.device:
        if not array.flags.c_contiguous:
            array = array.copy(order="C")
        gpu_id = array.device.id
        return CupyMemory(array, gpu_id, array.data.ptr, array.size, is_on_other_stream(gpu_id))


def cupy_view(owner: object, gpu_id: int, address: int, shape: list[int], dtype: str) -> tuple[Any, bool]:
    """An array over the engine's memory, and whether the caller is on another stream than the default."""
    cupy = import_cupy()
    byte_count = math.prod(shape) * numpy.dtype(dtype).itemsize
    with cupy.cuda.Device(gpu_id):
        pointer = None
        if byte_count > 0:
            memory = cupy.cuda.UnownedMemory(address, byte_count, owner, gpu_id)
            pointer = cupy.cuda.MemoryPointer(memory, 0)
        return cupy.ndarray(tuple(shape), dtype, pointer), is_on_other_stream(gpu_id)


# Exceptions.

_PATH_NOTE = "in the layer "


def note_path(error: BaseException, path: str) -> None:
    """Add a layer's path to an exception's notes, in front of any path that it has from further down."""
    if not path:
        return
    paths = [path]
    other_notes = []
    for note in getattr(error, "__notes__", []):
        if note.startswith(_PATH_NOTE):
            paths.append(note.removeprefix(_PATH_NOTE))
        else:
            other_notes.append(note)
    # Plain assignment fails on an exception that is a frozen dataclass.
    vars(error)["__notes__"] = [*other_notes, _PATH_NOTE + " > ".join(paths)]


def describe_exception(error: BaseException) -> str:
    """One line for the command to print, with the place where the exception was raised."""
    if isinstance(error, TaskError):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    if not frames:
        return text
    return f"{text} ({frames[-1].filename}:{frames[-1].lineno})"


# Workers.


def join_workers(gpu_id: int | None) -> object:
    """The workers that `torchrun` started."""
    from .distributed import _Group

    return _Group(-1 if gpu_id is None else gpu_id)
