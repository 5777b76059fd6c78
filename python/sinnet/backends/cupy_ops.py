import functools
import inspect
from collections.abc import Callable
from typing import Any

from .. import _native, compat
from .._frameworks import current_gpu, import_cupy, is_torch_array, on_gpu, torch2xp
from .._lazy import registered
from ..types import DeviceTypes
from .ops import Ops


class _Cupy:
    """CuPy, which is imported when it is first used. On the class it is `None` if it is not installed."""

    def __get__(self, ops: Any, _: Any) -> Any:
        return compat.cupy if ops is None else import_cupy()


@registered("ops", "CupyOps")
class CupyOps(Ops):
    """One NVIDIA GPU, by default CuPy's current one. The engine's own kernels compute, on CuPy's arrays."""

    name = "cupy"
    xp: Any = _Cupy()

    def __init__(self, device_type: DeviceTypes = "gpu", device_id: int | None = None, **kwargs: Any) -> None:
        super().__init__(device_type, current_gpu() if device_id is None else device_id)

    @property
    def _kernels(self) -> _native.Ops:
        return _native.Ops(f"cuda:{self.device_id}")

    def asarray(self, data: Any, dtype: Any = None) -> Any:
        """`data` on this GPU. A PyTorch tensor that is there already passes by DLPack, without a copy."""
        data = torch2xp(data) if is_torch_array(data) else data
        if isinstance(data, self.xp.ndarray) and data.device.id != self.device_id:
            # CuPy's own copy would wait for the work of neither GPU.
            data = data.get()
        return self.xp.asarray(data, dtype=dtype)


def _on_own_gpu(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def run(self: CupyOps, *args: Any, **kwargs: Any) -> Any:
        with on_gpu(self.device_id):
            return method(self, *args, **kwargs)

    return run


# CuPy computes on its current GPU, so every method makes that the right one first.
for _name in dir(CupyOps):
    # A plain `getattr` of `xp` would import CuPy.
    _member = inspect.getattr_static(CupyOps, _name)
    if inspect.isfunction(_member) and not _name.startswith("__"):
        setattr(CupyOps, _name, _on_own_gpu(_member))
