"""Which optional libraries there are. None is imported until its name here is first used."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from typing import Any

from . import _native
from ._unsupported import enable_tensorflow as enable_tensorflow


def _is_installed(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ValueError:  # it is in `sys.modules` without a spec
        return True


def _module(name: str) -> Any:
    return importlib.import_module(name) if _is_installed(name) else None


def _version(name: str) -> Any:
    # Not a dependency: only code that compares versions, and so has it, asks for these.
    from packaging.version import Version

    return Version(str(getattr(_module(name), "__version__", "0.0.0")))


def _has_cuda() -> bool:
    try:
        _native.Ops("cuda")
    except ValueError:
        return False
    return True


def _torch_has_cuda() -> bool:
    return _is_installed("torch") and bool(_module("torch").cuda.device_count())


def _torch_has_mps() -> bool:
    # Only a Mac can have it, so elsewhere PyTorch need not be imported.
    return sys.platform == "darwin" and _is_installed("torch") and _module("torch").backends.mps.is_built()


def _torch_has_mps_gpu() -> bool:
    return _torch_has_mps() and bool(_module("torch").backends.mps.is_available())


has_torch = has_torch_amp = _is_installed("torch")
has_cupy = _is_installed("cupy")
has_os_signpost = _is_installed("os_signpost")
has_tensorflow = has_tensorflow_gpu = False
tensorflow = h5py = None
has_mxnet = False
mxnet: Any = None

_ON_DEMAND: dict[str, Callable[[], Any]] = {
    "torch": lambda: _module("torch"),
    "cupy": lambda: _module("cupy"),
    "cupyx": lambda: _module("cupyx"),
    "os_signpost": lambda: _module("os_signpost"),
    "torch_version": lambda: _version("torch"),
    "cupy_version": lambda: _version("cupy"),
    "has_gpu": lambda: _torch_has_mps_gpu() or _has_cuda(),
    "has_cupy_gpu": lambda: has_cupy and _has_cuda(),
    "has_torch_gpu": _torch_has_cuda,
    "has_torch_cuda_gpu": _torch_has_cuda,
    "has_torch_mps": _torch_has_mps,
    "has_torch_mps_gpu": _torch_has_mps_gpu,
    "enable_mxnet": lambda: importlib.import_module("sinnet._frameworks").enable_mxnet,
}


def __getattr__(name: str) -> Any:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = _ON_DEMAND[name]()
    globals()[name] = value
    return value
