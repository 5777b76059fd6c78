"""Importing PyTorch, MXNet and CuPy when they are first needed, and converting their arrays."""

import importlib
import sys
import threading
import warnings
from contextlib import AbstractContextManager
from typing import Any

import numpy

from . import _native, compat
from ._arrays import module_of, on_device_of


def _removed(*args: Any, **kwargs: Any) -> None:
    raise NotImplementedError("numpy has removed this function")


# What MXNet 1.9 takes from numpy while it is imported, and numpy has dropped.
_OLD_NUMPY_NAMES: dict[str, Any] = {
    "bool": bool,
    "PZERO": 0.0,
    "NZERO": -0.0,
    "Inf": numpy.inf,
    "PINF": numpy.inf,
    "NINF": -numpy.inf,
    "NAN": numpy.nan,
    "NaN": numpy.nan,
    "alltrue": numpy.all,
    "sometrue": numpy.any,
    "round_": numpy.round,
    "product": numpy.prod,
    **dict.fromkeys(["in1d", "mirr", "msort", "npv", "pmt", "ppmt", "pv", "rate", "trapz"], _removed),
}
# Held while numpy has those names back.
_PATCHING_NUMPY = threading.Lock()


def _import(name: str, advice: str) -> Any:
    """Unlike a look at `sys.modules`, this waits while another thread is importing the module."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ImportError(f"{name} is not installed. This needs {advice}", name=name) from None


def import_torch() -> Any:
    return _import("torch", "PyTorch: run `pip install torch`")


def import_cupy() -> Any:
    return _import("cupy", "CuPy for arrays on a GPU: run `pip install cupy-cuda12x`")


def on_gpu(gpu_id: int) -> AbstractContextManager[Any]:
    """A block in which CuPy and PyTorch use this GPU."""
    device: AbstractContextManager[Any] = import_cupy().cuda.Device(gpu_id)
    return device


def is_on_other_stream(gpu_id: int) -> bool:
    """Whether CuPy or PyTorch works on another stream than the default. Each has its own current one."""
    torch_cuda = sys.modules.get("torch.cuda")
    if torch_cuda and torch_cuda.is_initialized() and torch_cuda.current_stream(gpu_id).cuda_stream:
        return True
    return bool(import_cupy().cuda.get_current_stream().ptr)


def current_gpu() -> int:
    """The number of the GPU that CuPy computes on, which is 0 until it is imported or if there is none."""
    cupy = sys.modules.get("cupy")
    if cupy is None:
        return 0
    try:
        return int(cupy.cuda.runtime.getDevice())
    except RuntimeError:
        return 0


def import_mxnet() -> Any:
    if compat.mxnet is None:
        enable_mxnet()
    return compat.mxnet


def enable_mxnet() -> None:
    """Import MXNet. On numpy 2, call this before `import mxnet`, which fails there by itself."""
    with _PATCHING_NUMPY, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        missing = {name: value for name, value in _OLD_NUMPY_NAMES.items() if name not in vars(numpy)}
        vars(numpy).update(missing)
        try:
            advice = "MXNet: run `pip install requests && pip install --no-deps mxnet==1.9.1`"
            compat.mxnet = _import("mxnet", advice)
        finally:
            for name in missing:
                delattr(numpy, name)
    compat.has_mxnet = True


def assert_pytorch_installed() -> None:
    import_torch()


def assert_mxnet_installed() -> None:
    import_mxnet()


def is_torch_array(obj: Any) -> bool:
    return isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_torch_cuda_array(obj: Any) -> bool:
    return is_torch_array(obj) and bool(obj.is_cuda)


def is_torch_mps_array(obj: Any) -> bool:
    return is_torch_array(obj) and bool(obj.is_mps)


def is_torch_gpu_array(obj: Any) -> bool:
    return is_torch_cuda_array(obj) or is_torch_mps_array(obj)


def is_mxnet_array(obj: Any) -> bool:
    return isinstance(obj, getattr(sys.modules.get("mxnet.ndarray"), "NDArray", ()))


def is_mxnet_gpu_array(obj: Any) -> bool:
    return is_mxnet_array(obj) and bool(obj.context.device_type != "cpu")


def get_torch_default_device() -> Any:
    """The PyTorch device of the current ops."""
    from .backends import get_current_ops

    ops = get_current_ops()
    if ops.name == "mps":
        expect_mps()
        return import_torch().device("mps")
    return import_torch().device(f"cuda:{ops.device_id}" if ops.device_type == "gpu" else "cpu")


def expect_mps() -> None:
    """Raise a `ValueError` that says why, unless PyTorch can use Apple's GPU."""
    if compat.has_torch_mps_gpu:
        return
    if sys.platform != "darwin":
        reason = "this is no Mac"
    elif not compat.has_torch:
        reason = "it is for PyTorch's modules, and PyTorch is not installed"
    elif not compat.has_torch_mps:
        reason = "this PyTorch was built without MPS"
    else:
        reason = "PyTorch finds none that it supports"
    raise ValueError(f"cannot use Apple's GPU: {reason}")


def xp2torch(xp_tensor: Any, requires_grad: bool = False, device: Any = None) -> Any:
    """A tensor that shares the array's memory, unless that is read-only, laid out oddly or on another device.

    Whole numbers never require a gradient. Apple's GPU lacks float64, so there that becomes float32.
    """
    torch = import_torch()
    is_numpy = module_of(xp_tensor) is numpy
    tensor = _numpy_to_torch(xp_tensor) if is_numpy else _cupy_to_torch(xp_tensor)
    device = get_torch_default_device() if device is None else torch.device(device)
    if device.type == "mps" and tensor.dtype == torch.float64:
        tensor = tensor.float()
    tensor = tensor.to(device)
    if requires_grad and tensor.is_floating_point():
        tensor.requires_grad_()
    return tensor


def _is_reversed(array: Any) -> bool:
    """Whether an axis runs backwards in memory, which PyTorch cannot represent."""
    return any(stride < 0 for stride in array.strides)


def _numpy_to_torch(array: Any) -> Any:
    # `behaved` means aligned and writable.
    can_share = array.flags.behaved and array.dtype.isnative and not _is_reversed(array)
    if not can_share:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return import_torch().from_numpy(array)


def _cupy_to_torch(array: Any) -> Any:
    torch = import_torch()
    with on_device_of(array):
        tensor = torch.from_dlpack(array.copy() if _is_reversed(array) else array)
        gpu_id = array.device.id
        # The memory may be the engine's, which must not reuse it while another stream reads it.
        if is_on_other_stream(gpu_id):
            _native.Ops(f"cuda:{gpu_id}").note_other_stream()
    return tensor


def torch2xp(torch_tensor: Any, *, ops: Any = None) -> Any:
    """An array over the tensor's memory, unless `ops` are of another device. bfloat16 becomes float32."""
    tensor = torch_tensor.detach()
    if tensor.dtype is import_torch().bfloat16:
        tensor = tensor.float()
    if tensor.is_cuda and (ops is None or ops.device_type == "gpu"):
        with on_gpu(tensor.device.index):
            array = import_cupy().from_dlpack(tensor)
    else:
        array = tensor.numpy(force=True)
    return array if ops is None else ops.asarray(array)


def xp2mxnet(xp_tensor: Any, requires_grad: bool = False, ctx: Any = None) -> Any:
    """A copy, since MXNet shares only what it makes read-only. Whole numbers never require a gradient."""
    host = xp_tensor if module_of(xp_tensor) is numpy else xp_tensor.get()
    tensor = import_mxnet().nd.array(host, ctx=ctx, dtype=host.dtype.newbyteorder("="))
    if requires_grad and host.dtype.kind == "f":
        tensor.attach_grad()
    return tensor


def mxnet2xp(mx_tensor: Any, *, ops: Any = None) -> Any:
    """A copy, in main memory or on the device of `ops`."""
    return mx_tensor.asnumpy() if ops is None else ops.asarray(mx_tensor.asnumpy())
