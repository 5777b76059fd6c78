"""Making, converting and reshaping arrays, which is the array library's work."""

from typing import Any

import numpy

from .. import _native
from ..types import DeviceTypes, Shape, Xp

_CPU = _native.Ops("cpu")


class StorageOps:
    name = "base"
    xp: Xp = numpy

    def __init__(self, device_type: DeviceTypes = "cpu", device_id: int = -1, **kwargs: Any) -> None:
        self.device_type = device_type
        self.device_id = device_id

    @property
    def _kernels(self) -> _native.Ops:
        return _CPU

    def alloc(self, shape: Shape | int, *, dtype: Any = "float32", zeros: bool = True) -> Any:
        return (self.xp.zeros if zeros else self.xp.empty)(shape, dtype=dtype)

    def alloc_f(self, shape: Shape | int, *, dtype: Any = "float32", zeros: bool = True) -> Any:
        return self.alloc(shape, dtype=dtype, zeros=zeros)

    def alloc_i(self, shape: Shape | int, *, dtype: Any = "int32", zeros: bool = True) -> Any:
        return self.alloc(shape, dtype=dtype, zeros=zeros)

    def alloc1f(self, d0: int, *, dtype: Any = "float32", zeros: bool = True) -> Any:
        return self.alloc((d0,), dtype=dtype, zeros=zeros)

    def alloc2f(self, d0: int, d1: int, *, dtype: Any = "float32", zeros: bool = True) -> Any:
        return self.alloc((d0, d1), dtype=dtype, zeros=zeros)

    def alloc3f(self, d0: int, d1: int, d2: int, *, dtype: Any = "float32", zeros: bool = True) -> Any:
        return self.alloc((d0, d1, d2), dtype=dtype, zeros=zeros)

    def alloc4f(
        self, d0: int, d1: int, d2: int, d3: int, *, dtype: Any = "float32", zeros: bool = True
    ) -> Any:
        return self.alloc((d0, d1, d2, d3), dtype=dtype, zeros=zeros)

    def alloc1i(self, d0: int, *, dtype: Any = "int32", zeros: bool = True) -> Any:
        return self.alloc((d0,), dtype=dtype, zeros=zeros)

    def alloc2i(self, d0: int, d1: int, *, dtype: Any = "int32", zeros: bool = True) -> Any:
        return self.alloc((d0, d1), dtype=dtype, zeros=zeros)

    def alloc3i(self, d0: int, d1: int, d2: int, *, dtype: Any = "int32", zeros: bool = True) -> Any:
        return self.alloc((d0, d1, d2), dtype=dtype, zeros=zeros)

    def alloc4i(self, d0: int, d1: int, d2: int, d3: int, *, dtype: Any = "int32", zeros: bool = True) -> Any:
        return self.alloc((d0, d1, d2, d3), dtype=dtype, zeros=zeros)

    def reshape(self, array: Any, shape: Shape | int) -> Any:
        return array.reshape(shape)

    def reshape1(self, array: Any, d0: int) -> Any:
        return self.reshape(array, (d0,))

    def reshape2(self, array: Any, d0: int, d1: int) -> Any:
        return self.reshape(array, (d0, d1))

    def reshape3(self, array: Any, d0: int, d1: int, d2: int) -> Any:
        return self.reshape(array, (d0, d1, d2))

    def reshape4(self, array: Any, d0: int, d1: int, d2: int, d3: int) -> Any:
        return self.reshape(array, (d0, d1, d2, d3))

    reshape_f = reshape_i = reshape
    reshape1f = reshape1i = reshape1
    reshape2f = reshape2i = reshape2
    reshape3f = reshape3i = reshape3
    reshape4f = reshape4i = reshape4

    def asarray(self, data: Any, dtype: Any = None) -> Any:
        """`data` as an array on this device. It is copied only if it is no such array already."""
        if hasattr(data, "detach") and hasattr(data, "numpy"):
            data = data.detach().cpu().numpy()
        elif hasattr(data, "__cuda_array_interface__"):
            data = data.get()
        return numpy.asarray(data, dtype=dtype)

    def asarray_f(self, data: Any, *, dtype: Any = "float32") -> Any:
        return self.asarray(data, dtype=dtype)

    def asarray_i(self, data: Any, *, dtype: Any = "int32") -> Any:
        return self.asarray(data, dtype=dtype)

    asarray1f = asarray2f = asarray3f = asarray4f = asarray_f
    asarray1i = asarray2i = asarray3i = asarray4i = asarray_i

    def as_contig(self, data: Any, dtype: Any = None) -> Any:
        return self.xp.asarray(data, dtype=dtype, order="C")

    def to_numpy(self, data: Any, *, byte_order: Any = None) -> Any:
        array = StorageOps.asarray(self, data)
        return array.astype(array.dtype.newbyteorder(byte_order), copy=False) if byte_order else array

    def tile(self, X: Any, reps: Any) -> Any:
        return self.xp.tile(X, reps)
