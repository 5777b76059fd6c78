"""PyTorch's GPU kernels cannot run on the double, so its CPU kernels compute on the same memory.

Allocation, devices, streams, autograd, autocast and DLPack stay PyTorch's own.
"""

import ctypes

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

# The double has neither cuDNN nor NCCL.
torch.backends.cudnn.enabled = False
start_group = torch.distributed.init_process_group
torch.distributed.init_process_group = lambda backend, **options: start_group("gloo", **options)

aten = torch.ops.aten
# These touch no values, so PyTorch's own code can run.
WITHOUT_KERNEL = {
    aten.empty,
    aten.empty_strided,
    aten.empty_like,
    aten.new_empty,
    aten.new_empty_strided,
    aten.set_,
    aten.record_stream,
    aten._unsafe_view,
    aten.resize_,
}
# These may take tensors of several devices.
ACROSS_DEVICES = {
    aten.copy_,
    aten.index,
    aten.index_put_,
    aten._index_put_impl_,
    aten._has_compatible_shallow_copy_type,
    aten._pack_padded_sequence,
}


def is_on_gpu(value):
    return isinstance(value, torch.Tensor) and value.is_cuda


def on_cpu(value):
    """For a tensor on a GPU, a CPU tensor over the same memory. For a device, the CPU."""
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not is_on_gpu(value):
        return value
    storage = value.untyped_storage()
    same = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), torch.device("cpu"), storage.nbytes()
    )
    return torch.empty(0, dtype=value.dtype).set_(same, value.storage_offset(), value.shape, value.stride())


def written_arguments(operator, args, kwargs):
    """The arguments that the operator changes in place, according to its schema."""
    parameters = operator._schema.arguments
    by_name = {parameter.name: value for parameter, value in zip(parameters, args, strict=False)} | kwargs
    return [
        by_name.get(parameter.name)
        for parameter in parameters
        if parameter.alias_info and parameter.alias_info.is_write
    ]


def check_same_device(operator, tensors):
    """Refuses what a real GPU's kernel would. A tensor without axes may be anywhere."""
    devices = {tensor.device for tensor in tensors if tensor.dim() > 0}
    if len(devices) > 1 and operator.overloadpacket not in ACROSS_DEVICES:
        raise RuntimeError(f"Expected all tensors to be on the same device in {operator}")


class CpuKernels(TorchDispatchMode):
    """Runs each operator on GPU tensors with the CPU's kernel, and tells the double what it touched."""

    def __init__(self, library):
        super().__init__()
        self.library = library

    @classmethod
    def _should_skip_dynamo(cls):
        """Saying yes would import PyTorch's compiler, which takes seconds."""
        return False

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # An export traces with tensors that have no memory.
        if types or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
            return operator(*args, **kwargs)

        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        input_gpus = {tensor.device for tensor in tensors if tensor.is_cuda}
        output_device = kwargs.get("device") or next(iter(input_gpus), torch.device("cpu"))
        uses_gpu = bool(input_gpus) or output_device.type == "cuda"
        if not uses_gpu or operator.is_view or operator.overloadpacket in WITHOUT_KERNEL:
            return operator(*args, **kwargs)
        check_same_device(operator, tensors)

        written = written_arguments(operator, args, kwargs)
        for tensor in tensors:
            is_written = any(tensor is each for each in tree_leaves(written))
            self.record_access(operator, tensor, is_written)
        results = operator(*tree_map(on_cpu, args), **tree_map(on_cpu, kwargs))

        if written and operator._schema.returns:
            # An operator that works in place returns its own arguments.
            results = written[0] if len(written) == 1 else tuple(written)
        elif operator.overloadpacket is aten._pack_padded_sequence:
            # The batch's size at each step stays in main memory.
            data, batch_sizes = results
            results = (self.copy_to(output_device, operator, data), batch_sizes)
        else:
            results = tree_map(lambda result: self.copy_to(output_device, operator, result), results)

        # To get a result in main memory, the host has to wait for the GPU.
        if not any(is_on_gpu(value) for value in tree_leaves((results, written))):
            for device in input_gpus:
                torch.cuda.current_stream(device).synchronize()
        return results

    def record_access(self, operator, tensor, is_written):
        """Has the double check the access, as if a kernel on the current stream had made it."""
        if not is_on_gpu(tensor) or tensor.numel() == 0:
            return
        with torch.cuda.device(tensor.device):
            torch.cuda.set_device(tensor.device)
            stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            address = ctypes.c_void_p(tensor.data_ptr())
            status = self.library.double_access(str(operator).encode(), stream, address, is_written)
        if status != 0:
            raise RuntimeError(f"the GPU double refused {operator}")

    def copy_to(self, device, operator, result):
        """Moves a result of a CPU kernel to where the GPU's kernel would have put it."""
        if not isinstance(result, torch.Tensor) or device.type != "cuda":
            return result
        copy = torch.empty_like(result, device=device)
        self.record_access(operator, copy, is_written=True)
        on_cpu(copy).copy_(result)
        return copy
