"""Helpers for arrays, nested data, seeds and devices."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import numpy

from . import _native, compat
from ._arrays import cast, module_of, on_device_of
from ._frameworks import (
    assert_mxnet_installed,
    assert_pytorch_installed,
    expect_mps,
    get_torch_default_device,
    import_cupy,
    is_mxnet_array,
    is_mxnet_gpu_array,
    is_torch_array,
    is_torch_cuda_array,
    is_torch_gpu_array,
    is_torch_mps_array,
    mxnet2xp,
    torch2xp,
    xp2mxnet,
    xp2torch,
)
from ._seeds import fix_random_seed
from ._unsupported import tensorflow2xp, xp2tensorflow
from .compat import has_cupy, has_torch
from .types import ArgsKwargs, Padded, Ragged, Shape

_Result = TypeVar("_Result")

DATA_VALIDATION: ContextVar[bool] = ContextVar("DATA_VALIDATION", default=False)


def is_numpy_array(obj: Any) -> bool:
    return module_of(obj) is numpy


def is_xp_array(obj: Any) -> bool:
    return module_of(obj) is not None


def is_cupy_array(obj: Any) -> bool:
    return is_xp_array(obj) and not is_numpy_array(obj)


def get_array_module(arr: Any) -> Any:
    """numpy or cupy, whichever `arr` belongs to."""
    if not is_xp_array(arr):
        raise ValueError(f"expected a numpy or CuPy array, got a {type(arr).__name__}")
    return module_of(arr)


def to_numpy(data: Any) -> Any:
    """`data` as an array in main memory. A numpy array is not copied."""
    if is_numpy_array(data):
        return data
    if is_cupy_array(data):
        return data.get()
    return numpy.array(data)


def copy_array(dst: Any, src: Any) -> None:
    from .backends import get_array_ops

    with on_device_of(dst):
        dst[...] = get_array_ops(dst).asarray(src)


def get_width(X: Any, *, dim: int = -1) -> int:
    """The size of an axis, or for a vector of class numbers the largest plus one.

    A list or tuple has the width of its first item.
    """
    if isinstance(X, Ragged | Padded):
        X = X.data
    if isinstance(X, list | tuple):
        return get_width(X[0], dim=dim) if X else 0
    if not hasattr(X, "shape"):
        raise ValueError(f"a {type(X).__name__} has no width: expected an array or a batch of sequences")
    if len(X.shape) == 1:
        with on_device_of(X):
            return int(X.max()) + 1
    return int(X.shape[dim]) if len(X.shape) else 0


def to_categorical(Y: Any, n_classes: int | None = None, *, label_smoothing: float = 0.0) -> Any:
    """Class numbers `(...)` as probabilities `(..., n_classes)`.

    `label_smoothing` is taken from the right class, and shared among the others.
    """
    xp = get_array_module(Y)
    if n_classes is None:
        with on_device_of(Y):
            n_classes = int(Y.max()) + 1
    if n_classes < 1:
        raise ValueError(f"expected n_classes of 1 or more, got {n_classes}")
    # At this limit, the right class would be no more likely than any other.
    limit = (n_classes - 1) / n_classes
    if label_smoothing != 0 and not 0 < label_smoothing < limit:
        raise ValueError(
            f"expected label_smoothing from 0 to below {limit} for {n_classes} classes, got {label_smoothing}"
        )
    classes = cast(Y, "int32") if Y.dtype.kind == "b" else Y
    with on_device_of(Y):
        # CuPy would wrap such an index around.
        if classes.size and not -n_classes <= int(classes.min()) <= int(classes.max()) < n_classes:
            raise IndexError(f"expected classes below {n_classes}, got {classes.min()} to {classes.max()}")
        rows = xp.full((Y.size, n_classes), label_smoothing / max(n_classes - 1, 1), dtype="float32")
        rows[xp.arange(Y.size), classes.ravel()] = 1 - label_smoothing
    return rows.reshape((*Y.shape, n_classes))


def convert_recursive(is_match: Callable[[Any], bool], convert_item: Callable[[Any], Any], obj: Any) -> Any:
    """A copy of nested lists, tuples, dicts and `ArgsKwargs`, with each matching item or key converted."""
    convert = functools.partial(convert_recursive, is_match, convert_item)
    if is_match(obj):
        return convert_item(obj)
    if isinstance(obj, ArgsKwargs):
        return ArgsKwargs(convert(tuple(obj.args)), convert(obj.kwargs))
    if isinstance(obj, dict):
        return {convert(key): convert(value) for key, value in obj.items()}
    if isinstance(obj, list | tuple):
        items = [convert(item) for item in obj]
        return items if isinstance(obj, list) else tuple(items)
    return obj


def iterate_recursive(is_match: Callable[[Any], bool], obj: Any) -> Iterator[Any]:
    """The items that `convert_recursive` would convert, in its order."""
    found: list[Any] = []
    convert_recursive(is_match, found.append, obj)
    return iter(found)


def partial(func: Callable[..., _Result], *args: Any, **kwargs: Any) -> Callable[..., _Result]:
    """`functools.partial`, with the docstring of `func`."""
    bound = functools.partial(func, *args, **kwargs)
    bound.__doc__ = func.__doc__
    return bound


def gpu_is_available() -> bool:
    return bool(compat.has_gpu)


def require_cpu() -> bool:
    """Put the layers that are built from now on onto the CPU."""
    from .backends import NumpyOps, set_current_ops

    set_current_ops(NumpyOps())
    return True


def require_gpu(gpu_id: int = 0) -> bool:
    """Put the layers that are built from now on onto a GPU, or raise a `ValueError` that says why not.

    On a Mac that moves only wrapped PyTorch modules.
    """
    from .backends import gpu_ops, set_current_ops

    if sys.platform == "darwin":
        expect_mps()
    else:
        set_active_gpu(gpu_id)
    set_current_ops(gpu_ops(gpu_id))
    return True


def prefer_gpu(gpu_id: int = 0) -> bool:
    """Like `require_gpu`, but return false and change nothing if the GPU cannot be used."""
    try:
        return require_gpu(gpu_id)
    except ValueError:
        return False


def set_active_gpu(gpu_id: int) -> Any:
    """Make a GPU the one that CuPy and PyTorch allocate on, and return CuPy's device."""
    _native.Ops(f"cuda:{gpu_id}")  # says why not, if it cannot be used
    try:
        device = import_cupy().cuda.Device(gpu_id)
    except ImportError as error:
        raise ValueError(str(error)) from None
    device.use()
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_available():
        torch.cuda.set_device(gpu_id)
    return device


class DataValidationError(ValueError):
    """Sample data does not fit a layer."""

    def __init__(self, name: str, X: Any, Y: Any, errors: Sequence[dict[str, Any]] = ()) -> None:
        causes = []
        for error in errors:
            parts = [*error.get("loc", ()), error.get("msg")]
            causes.append(": ".join(str(part) for part in parts))
        super().__init__(f"{name} cannot take X of {type(X)} and Y of {type(Y)}: {'; '.join(causes)}")


@contextlib.contextmanager
def data_validation(validation: bool) -> Iterator[None]:
    """Choose whether `initialize` checks its samples against the annotations of forward functions."""
    token = DATA_VALIDATION.set(validation)
    try:
        yield
    finally:
        DATA_VALIDATION.reset(token)


def validate_fwd_input_output(name: str, func: Callable[..., Any], X: Any, Y: Any) -> None:
    """Raise `DataValidationError` unless samples fit the annotations of a forward function."""
    from confection.validation import validate_type

    try:
        signature = inspect.signature(func, eval_str=True)
    except NameError:  # an annotation that only a type checker can see
        signature = inspect.signature(func)
    parameters = list(signature.parameters.values())
    if len(parameters) != 3:
        raise DataValidationError(
            name, X, Y, [{"msg": f"expected a function of model, X and is_train, got {signature}"}]
        )
    errors = []
    if X is not None and (message := validate_type(X, parameters[1].annotation)):
        errors.append({"loc": ["X"], "msg": message})
    # A forward function returns its output and a callback, for which any function can stand.
    if Y is not None and (message := validate_type((Y, print), signature.return_annotation)):
        errors.append({"loc": ["Y"], "msg": message})
    if errors:
        raise DataValidationError(name, X, Y, errors)


@contextlib.contextmanager
def make_tempfile(mode: str = "r") -> Iterator[IO[Any]]:
    """An open file that others may open by its name too, and that is removed afterwards."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "file")
        open(path, "x").close()
        with open(path, mode) as file:
            yield file


@contextlib.contextmanager
def use_nvtx_range(message: str, id_color: int = -1) -> Iterator[None]:
    """Mark an interval for NVIDIA's profilers, if CuPy is installed."""
    if not has_cupy:
        yield
        return
    compat.cupy.cuda.nvtx.RangePush(message, id_color)
    try:
        yield
    finally:
        compat.cupy.cuda.nvtx.RangePop()


@dataclass
class ArrayInfo:
    """An array's shape and type, kept to check its gradient."""

    shape: Shape
    dtype: Any

    @classmethod
    def from_array(cls, arr: Any) -> "ArrayInfo":
        return cls(arr.shape, arr.dtype)

    def check_consistency(self, arr: Any) -> None:
        if (arr.shape, arr.dtype) != (self.shape, self.dtype):
            raise ValueError(f"expected {self.dtype} {self.shape}, got {arr.dtype} {arr.shape}")


def __getattr__(name: str) -> Any:
    """Thinc's module passes on what it imports from `compat`."""
    if not name.startswith("has_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(compat, name)


__all__ = [
    "DATA_VALIDATION",
    "ArrayInfo",
    "DataValidationError",
    "convert_recursive",
    "copy_array",
    "data_validation",
    "fix_random_seed",
    "get_array_module",
    "get_width",
    "gpu_is_available",
    "has_cupy",
    "has_torch",
    "is_cupy_array",
    "is_numpy_array",
    "is_xp_array",
    "iterate_recursive",
    "make_tempfile",
    "partial",
    "prefer_gpu",
    "require_cpu",
    "require_gpu",
    "set_active_gpu",
    "to_categorical",
    "to_numpy",
    "use_nvtx_range",
    "validate_fwd_input_output",
    "tensorflow2xp",
    "xp2tensorflow",
    "assert_mxnet_installed",
    "assert_pytorch_installed",
    "get_torch_default_device",
    "is_mxnet_array",
    "is_mxnet_gpu_array",
    "is_torch_array",
    "is_torch_cuda_array",
    "is_torch_gpu_array",
    "is_torch_mps_array",
    "mxnet2xp",
    "torch2xp",
    "xp2mxnet",
    "xp2torch",
]
