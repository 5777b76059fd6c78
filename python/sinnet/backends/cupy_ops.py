from typing import Any

from .. import _native, compat
from .._frameworks import import_cupy
from .._lazy import registered
from ..types import DeviceTypes
from .ops import Ops


class _Cupy:
    """CuPy, which is imported when it is first used. On the class it is `None` if it is not installed."""

    def __get__(self, ops: Any, _: Any) -> Any:
        return compat.cupy if ops is None else import_cupy()


@registered("ops", "CupyOps")
class CupyOps(Ops):
    """An NVIDIA GPU. The engine's own kernels compute, on CuPy's arrays."""

    name = "cupy"
    xp: Any = _Cupy()

    def __init__(self, device_type: DeviceTypes = "gpu", device_id: int = 0, **kwargs: Any) -> None:
        super().__init__(device_type, device_id)

    @property
    def _kernels(self) -> _native.Ops:
        return _native.Ops(f"cuda:{self.device_id}")

    def alloc(self, shape: Any, *, dtype: Any = "float32", zeros: bool = True) -> Any:
        with self.xp.cuda.Device(self.device_id):
            return super().alloc(shape, dtype=dtype, zeros=zeros)

    def asarray(self, data: Any, dtype: Any = None) -> Any:
        """`data` on this GPU. A PyTorch tensor that is there already passes by DLPack, without a copy."""
        with self.xp.cuda.Device(self.device_id):
            if hasattr(data, "detach"):
                data = (
                    self.xp.from_dlpack(data.detach())
                    if getattr(data, "is_cuda", False)
                    else data.detach().numpy()
                )
            return self.xp.asarray(data, dtype=dtype)
