"""Small helpers for arrays and random seeds, which every other module may use."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy

_NO_DEVICE = contextlib.nullcontext()


def module_of(value: Any) -> Any:
    """numpy or cupy, if `value` is one of its arrays, or else `None`."""
    if isinstance(value, numpy.ndarray):
        return numpy
    cupy = sys.modules.get("cupy")
    return cupy if isinstance(value, getattr(cupy, "ndarray", ())) else None


def on_device_of(array: Any) -> contextlib.AbstractContextManager[Any]:
    """A block in which the GPU of `array` is the current one, if it is on a GPU.

    CuPy computes on the current GPU, whose work is not ordered with that of any other.
    """
    if module_of(array) in (numpy, None):
        return _NO_DEVICE
    device: contextlib.AbstractContextManager[Any] = array.device
    return device


def cast(array: Any, dtype: Any) -> Any:
    """`array` as `dtype`. It is copied only if it has another type."""
    if array.dtype == dtype:
        return array
    with on_device_of(array):
        return array.astype(dtype)


def as_array(value: Any) -> Any:
    return value if module_of(value) is not None else numpy.asarray(value)


def as_floats(*values: Any) -> list[Any]:
    """Arrays of one float type: float64 if any of them is, and else float32."""
    arrays = [as_array(value) for value in values]
    for array in arrays:
        if array.dtype.kind not in "fiub":
            raise TypeError(f"expected real numbers, got {array.dtype}")
    is_wide = any(array.dtype.kind == "f" and array.dtype.itemsize > 4 for array in arrays)
    return [cast(array, "float64" if is_wide else "float32") for array in arrays]


def as_integers(value: Any) -> Any:
    """`value` as an array, with narrow integers widened to int32. Other types stay as they are."""
    array = as_array(value)
    is_narrow = array.dtype.kind in "iu" and array.dtype.itemsize < 4
    return cast(array, "int32") if is_narrow or array.size == 0 else array


@contextlib.contextmanager
def writable(array: Any, dtype: Any = None) -> Iterator[Any]:
    """`array` if the engine can change it in place as `dtype`, or else a copy that is written back."""
    if module_of(array) is None:
        raise TypeError(f"expected an array to change in place, got a {type(array).__name__}")
    if not getattr(array.flags, "writeable", True):
        raise ValueError("cannot change a read-only array in place")
    dtype = numpy.dtype(dtype or array.dtype).newbyteorder("=")
    if array.flags.c_contiguous and getattr(array.flags, "aligned", True) and array.dtype == dtype:
        yield array
    else:
        with on_device_of(array):
            copy = array.astype(dtype, order="C")
            yield copy
            array[...] = copy


def write_out(result: Any, out: Any) -> Any:
    """`result`, or `out` filled with it if there is one."""
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"expected an output array of shape {result.shape}, got {out.shape}")
    with on_device_of(out):
        module_of(out).copyto(out, result, casting="same_kind")
    return out


def draw_seed() -> int:
    """A seed for the engine from numpy's global generator, so that seeding numpy fixes a run."""
    return int(numpy.random.randint(2**63, dtype=numpy.int64))
