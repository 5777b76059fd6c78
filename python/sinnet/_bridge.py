"""What the engine calls in Python."""

import contextlib
import functools
import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import numpy

from . import _native, model
from ._arrays import draw_seed, writable
from ._frameworks import import_cupy, is_on_other_stream
from ._seeds import seed_function, seed_layer
from .backends import CupyOps, NumpyOps
from .shims import Shim
from .types import Padded, Ragged
from .util import get_width, is_cupy_array

# While the command runs, it owns the tree, so this keeps the Models of its layers alive. And every
# generator is seeded from each layer's own stream, so that a config's seed and `--resume` hold for them.
command_models: dict[int, model.AnyModel] | None = None

_PATH_NOTE = "in the layer "


def model_of(node: _native.Node) -> model.AnyModel:
    found = model.model_of(node)
    if command_models is not None:
        command_models[node.id] = found
    return found


def _follow(seed: int | None, gpu_id: int | None = None) -> None:
    if command_models is not None and seed is not None:
        seed_layer(seed, gpu_id)


def run_forward(node: _native.Node, X: Any, seed: int | None) -> tuple[Any, Any]:
    """There is a seed in training."""
    _follow(seed, node.gpu_id)
    return model.expect_output_and_callback(model_of(node)(X, is_train=seed is not None))


def run_init(node: _native.Node, X: Any, Y: Any, seed: int) -> None:
    _follow(seed, node.gpu_id)
    model_of(node).initialize(X=X, Y=Y)


def run_initializer(initializer: Callable[..., Any], shape: tuple[int, ...], seed: int) -> Any:
    _follow(seed)
    ops = NumpyOps()
    return ops.asarray(initializer(ops, shape))


def save_attr(node_id: int, name: str, value: Any) -> bytes | None:
    try:
        return model.serialize_attr(value, value, name, model._MODELS[node_id])
    except TypeError:
        return None


def load_attr(node_id: int, name: str, present: Any, data: bytes) -> Any:
    return model.deserialize_attr(present, data, name, model._MODELS[node_id])


def look_up(table: Mapping[Any, int], keys: Any, default: int) -> list[int]:
    return [table.get(key, default) for key in (keys.tolist() if hasattr(keys, "tolist") else keys)]


def to_plain(value: Any) -> Any:
    """A simpler form of what the file format has no type for, as Thinc writes it."""
    value = value.get() if is_cupy_array(value) else value
    if isinstance(value, numpy.ndarray) and value.dtype.kind not in "OV" and not hasattr(value, "mask"):
        return {
            b"nd": True,
            b"type": value.dtype.str,
            b"kind": b"",
            b"shape": value.shape,
            b"data": value.tobytes(),
        }
    if isinstance(value, numpy.number | numpy.bool_):
        return {b"nd": False, b"type": value.dtype.str, b"data": value.tobytes()}
    if isinstance(value, complex):
        return {b"complex": True, b"data": repr(value)}
    plain: Any
    for plain in (int, float, str, bytes):
        if isinstance(value, plain) and type(value) is not plain:
            return str.__str__(value) if isinstance(value, str) else plain(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved: register a function with `serialize_attr`")


def from_entries(entries: list[tuple[Any, Any]]) -> Any:
    """A saved map, or what it stands for."""
    fields = {_hashable(key): value for key, value in entries}
    if b"nd" in fields:
        values = numpy.frombuffer(fields[b"data"], dtype=fields[b"type"])
        return values.reshape(fields[b"shape"]).copy() if fields[b"nd"] else values[0]
    return complex(fields[b"data"]) if b"complex" in fields else fields


def _hashable(key: Any) -> Any:
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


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
    stack = contextlib.ExitStack()
    stack.enter_context(shim.use_params({(shim.id, name): value for name, value in params.items()}))
    return stack


def release(tree: model.AnyModel) -> tuple[_native.Node, list[tuple[_native.Node, Callable[..., Any]]]]:
    """A tree for a Rust program to own, and for each wrapper in it a function that runs given shims."""

    def run(wrapper: model.AnyModel, shims: list[Shim], device: str, X: Any, seed: int | None) -> Any:
        """There is a seed in training."""
        gpu_id = None if device == "cpu" else int(device.removeprefix("cuda:"))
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

    if not isinstance(tree, model.Model):
        raise TypeError(f"expected a Model, got a {type(tree).__name__}")
    wrappers = [node for node in tree.walk() if node._built_in is None]
    if others := [node.name for node in wrappers if node.layers or node.param_names]:
        raise TypeError(
            f"{others[0]} is written in Python and has params or children, so Rust cannot take it over"
        )
    return tree._node, [(node._node, functools.partial(run, node)) for node in wrappers]


def describe_cupy(array: Any) -> tuple[Any, int, int, int, bool]:
    """A contiguous array, its GPU, address and size, and whether the caller is on another stream."""
    with array.device:
        plain = array if array.flags.c_contiguous else array.copy(order="C")
        return plain, plain.device.id, plain.data.ptr, plain.size, is_on_other_stream(plain.device.id)


def cupy_view(owner: object, gpu_id: int, address: int, shape: list[int], dtype: str) -> tuple[Any, bool]:
    """An array over the engine's memory, and whether the caller is on another stream than the default."""
    cuda = import_cupy().cuda
    with cuda.Device(gpu_id):
        size = math.prod(shape) * numpy.dtype(dtype).itemsize
        pointer = cuda.MemoryPointer(cuda.UnownedMemory(address, size, owner, gpu_id), 0) if size else None
        return import_cupy().ndarray(tuple(shape), dtype, pointer), is_on_other_stream(gpu_id)


def note_path(error: BaseException, path: str) -> None:
    """Add a layer's path to an exception, in front of any part that it has from further down."""
    if path:
        notes = getattr(error, "__notes__", [])
        inner = [note.removeprefix(_PATH_NOTE) for note in notes if note.startswith(_PATH_NOTE)]
        others = [note for note in notes if not note.startswith(_PATH_NOTE)]
        vars(error)["__notes__"] = [*others, _PATH_NOTE + " > ".join([path, *inner])]


def describe_exception(error: BaseException) -> str:
    """One line for the command to print, with the place where the exception was raised."""
    text, frames = f"{type(error).__name__}: {error}", traceback.extract_tb(error.__traceback__)
    return f"{text} ({frames[-1].filename}:{frames[-1].lineno})" if frames else text


__all__ = ["Padded", "Ragged", "draw_seed", "get_width", "seed_function"]


def export_layer(node: _native.Node, X: Any) -> Any:
    """The ONNX model for a layer that wraps one or wraps a PyTorch module, and `None` for any other."""
    from .onnx._export import convert_layer

    return convert_layer(model_of(node), X)


def join_workers(gpu_id: int) -> object:
    from .distributed import _Group

    return _Group(gpu_id)
