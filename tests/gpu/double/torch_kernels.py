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
# These touch no values.
NATIVE = {aten.empty, aten.empty_strided, aten.empty_like, aten.new_empty, aten.new_empty_strided}
NATIVE |= {aten.set_, aten.record_stream, aten._unsafe_view, aten.resize_}
# These take tensors of several devices.
MIXING = {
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
    if isinstance(value, torch.device):
        return torch.device("cpu")
    if not is_on_gpu(value):
        return value
    storage = value.untyped_storage()
    same = torch._C._construct_storage_from_data_pointer(
        storage.data_ptr(), torch.device("cpu"), storage.nbytes()
    )
    return torch.empty(0, dtype=value.dtype).set_(same, value.storage_offset(), value.shape, value.stride())


class CpuKernels(TorchDispatchMode):
    def __init__(self, library):
        super().__init__()
        self.library = library

    @classmethod
    def _should_skip_dynamo(cls):
        """Saying yes would import PyTorch's compiler, which takes seconds."""
        return False

    def use(self, operator, tensor, writes):
        if is_on_gpu(tensor) and tensor.numel():
            with torch.cuda.device(tensor.device):
                torch.cuda.set_device(tensor.device)
                pointers = map(ctypes.c_void_p, [torch.cuda.current_stream().cuda_stream, tensor.data_ptr()])
                if self.library.double_access(str(operator).encode(), *pointers, writes):
                    raise RuntimeError(f"the GPU double refused {operator}")

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # An export traces with tensors that have no memory.
        if types or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
            return operator(*args, **kwargs)
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, torch.Tensor)]
        sources = {tensor.device for tensor in tensors if tensor.is_cuda}
        target = kwargs.get("device") or next(iter(sources), torch.device("cpu"))
        if operator.is_view or operator.overloadpacket in NATIVE or not (sources or target.type == "cuda"):
            return operator(*args, **kwargs)
        if operator.overloadpacket not in MIXING and len({each.device for each in tensors if each.dim()}) > 1:
            raise RuntimeError(f"Expected all tensors to be on the same device in {operator}")

        names = [argument.name for argument in operator._schema.arguments]
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        written = [
            given.get(argument.name)
            for argument in operator._schema.arguments
            if argument.alias_info and argument.alias_info.is_write
        ]
        for tensor in tensors:
            self.use(operator, tensor, any(tensor is each for each in tree_leaves(written)))
        results = operator(*tree_map(on_cpu, args), **tree_map(on_cpu, kwargs))
        if written and operator._schema.returns:
            results = written[0] if len(written) == 1 else tuple(written)
        elif operator.overloadpacket is aten._pack_padded_sequence:
            # The batch's size at each step stays in main memory.
            results = (self.place(operator, results[0], target), results[1])
        else:
            results = tree_map(lambda result: self.place(operator, result, target), results)
        # The host waits for whatever it gets.
        if not any(map(is_on_gpu, tree_leaves((results, written)))):
            for device in sources:
                torch.cuda.current_stream(device).synchronize()
        return results

    def place(self, operator, result, device):
        if not isinstance(result, torch.Tensor) or device.type != "cuda":
            return result
        placed = torch.empty_like(result, device=device)
        self.use(operator, placed, True)
        on_cpu(placed).copy_(result)
        return placed
