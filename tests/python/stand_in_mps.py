"""A stand-in for Apple's GPU, on any machine.

Its tensors lie in main memory, in storages that are marked. They report the device `mps`, every transfer
copies, and what the real device refuses is refused: mixing devices, float64, and viewing as a numpy array.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

MPS = torch.device("mps", 0)


def _is_marked(tensor):
    return getattr(tensor.untyped_storage(), "is_on_stand_in", False)


def _mark(results):
    for tensor in _tensors_in(results):
        if tensor.dtype == torch.float64:
            raise TypeError("the MPS device has no float64")
        tensor.untyped_storage().is_on_stand_in = True
    return results


def _tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _is_mps(device):
    return device is not None and torch.device(device).type == "mps"


def _transfer(tensor, *args, copy=False, **kwargs):
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    ends_on_mps = _is_marked(tensor) if device is None else _is_mps(device)
    result = tensor.to(dtype or tensor.dtype, copy=copy or ends_on_mps != _is_marked(tensor))
    return _mark(result) if ends_on_mps else result


def _to_numpy(tensor, force=False):
    if not _is_marked(tensor):
        return tensor.numpy(force=force)
    if not force:
        raise TypeError("a tensor on the MPS device is no numpy array: copy it to the CPU first")
    return tensor.numpy(force=True).copy()


def _gradient(tensor):
    # Autograd makes gradients where the stand-in cannot see it.
    return _mark(tensor.grad) if _is_marked(tensor) else tensor.grad


def _backward(outputs, grad_tensors=None, **kwargs):
    for output, gradient in zip(_tensors_in(outputs), _tensors_in(grad_tensors), strict=True):
        if _is_marked(output) != _is_marked(gradient):
            raise RuntimeError("a gradient is on another device than its output")
    torch.autograd.backward(outputs, grad_tensors, **kwargs)


def _pickle(tensor, protocol):
    if _is_marked(tensor):
        raise RuntimeError("this file would name the MPS device, and so need a Mac to be opened")
    return tensor.__reduce_ex__(protocol)


_REPLACEMENTS = {
    Tensor.device.__get__: lambda tensor: MPS if _is_marked(tensor) else tensor.device,
    Tensor.is_mps.__get__: _is_marked,
    Tensor.is_cpu.__get__: lambda tensor: not _is_marked(tensor),
    Tensor.grad.__get__: _gradient,
    Tensor.to: _transfer,
    Tensor.cpu: lambda tensor: _transfer(tensor, "cpu"),
    Tensor.numpy: _to_numpy,
    Tensor.__reduce_ex__: _pickle,
    torch.autograd.backward: _backward,
}
# These may take tensors of two devices.
_ACROSS_DEVICES = {Tensor.copy_, Tensor.data.__set__, torch._has_compatible_shallow_copy_type}


class StandInMPS(TorchFunctionMode):
    """Within a `with` block of this, PyTorch has the device `mps`."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if func in _REPLACEMENTS:
            return _REPLACEMENTS[func](*args, **kwargs)
        if func in _ACROSS_DEVICES:
            return func(*args, **kwargs)
        if _is_mps(kwargs.get("device")):
            return _mark(func(*args, **{**kwargs, "device": "cpu"}))

        tensors = _tensors_in((args, kwargs))
        if not any(map(_is_marked, tensors)):
            return func(*args, **kwargs)
        # As on the real device, a single number may stay on the CPU.
        if not all(_is_marked(tensor) or tensor.ndim == 0 for tensor in tensors):
            raise RuntimeError(f"{func.__name__} got tensors on both mps and cpu")
        return _mark(func(*args, **kwargs))
