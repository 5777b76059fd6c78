import contextlib
import copy
import io
import math
import os
import threading
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._frameworks import (
    get_torch_default_device,
    import_torch,
    is_torch_array,
    is_torch_cuda_array,
    torch2xp,
    xp2torch,
)
from ..types import ArgsKwargs
from ..util import convert_recursive, iterate_recursive
from ._state import is_gpu, pack_state, unpack_state
from .pytorch_grad_scaler import PyTorchGradScaler
from .shim import Shim, refuse_backprop

_SWITCHING = threading.Lock()
_CHOOSING_KERNELS = threading.RLock()


def default_serialize_torch_model(model: Any) -> bytes:
    """The weights as tensors of the CPU, wherever they are. Tied ones are saved once."""
    file, state = io.BytesIO(), model.state_dict()
    on_cpu: dict[object, Any] = {}
    for name, tensor in state.items():
        if is_torch_cuda_array(tensor):
            place = name if tensor.is_sparse else (tensor.data_ptr(), tensor.stride())
            key = place, tensor.dtype, tensor.shape
            if key not in on_cpu:
                on_cpu[key] = tensor.cpu()
            state[name] = on_cpu[key].detach()
    import_torch().save(state, file)
    return file.getvalue()


def default_deserialize_torch_model(model: Any, state_bytes: bytes, device: Any) -> Any:
    """Load weights without running any code in them. If they do not fit, the module is unchanged."""
    try:
        state = import_torch().load(io.BytesIO(state_bytes), map_location=device, weights_only=True)
    except Exception as error:
        raise ValueError(
            f"the saved PyTorch state is corrupt, or holds more than weights: {error}"
        ) from error
    # PyTorch loads what fits before it reports what does not.
    backup = copy.deepcopy(model.state_dict())
    try:
        model.load_state_dict(state)
    except (RuntimeError, TypeError) as error:
        model.load_state_dict(backup)
        raise ValueError(f"the saved PyTorch state is of another architecture: {error}") from None
    return model.to(device)


def _to_wide_array(tensor: Any) -> Any:
    """A dense array of at least 32 bits. It shares the tensor's memory if that is one."""
    dense = tensor.to_dense()
    return torch2xp(dense.float() if dense.itemsize < 4 else dense)


@contextlib.contextmanager
def _without_cudnn() -> Iterator[None]:
    """cuDNN has no backward pass for an RNN that ran outside training. Its switch is the whole process's."""
    cudnn = import_torch().backends.cudnn
    with _CHOOSING_KERNELS:
        was_enabled, cudnn.enabled = cudnn.enabled, False
        try:
            yield
        finally:
            cudnn.enabled = was_enabled


class PyTorchShim(Shim):
    """A `torch.nn.Module`. It is called with an `ArgsKwargs` of tensors.

    Its callback takes the `ArgsKwargs` for `torch.autograd.backward`, and returns the inputs' gradients.
    """

    def __init__(
        self,
        model: Any,
        config: Mapping[str, Any] | None = None,
        optimizer: Any = None,
        mixed_precision: bool = False,
        grad_scaler: PyTorchGradScaler | None = None,
        device: Any = None,
        serialize_model: Callable[[Any], bytes] | None = None,
        deserialize_model: Callable[[Any, bytes, Any], Any] | None = None,
    ) -> None:
        torch = import_torch()
        if model is not None and not isinstance(model, torch.nn.Module):
            raise TypeError(f"expected a torch.nn.Module, got a {type(model).__name__}")
        super().__init__(model, config, optimizer)
        self._predictions, self._was_training = 0, False
        self._mixed_precision = mixed_precision
        self._grad_scaler = grad_scaler or PyTorchGradScaler(mixed_precision)
        self._serialize_model = serialize_model or default_serialize_torch_model
        self._deserialize_model = deserialize_model or default_deserialize_torch_model
        self._move(get_torch_default_device() if device is None else torch.device(device))

    def _move(self, device: Any) -> None:
        if self._model is not None:
            self._model.to(device)
        self._device = device

    @property
    def device(self) -> Any:
        weights = None if self._model is None else next(self._model.parameters(), None)
        return self._device if weights is None else weights.device

    def __call__(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        return self.begin_update(inputs) if is_train else (self.predict(inputs), refuse_backprop)

    def predict(self, inputs: ArgsKwargs) -> Any:
        with import_torch().no_grad():
            return self._run(inputs, is_train=False)

    def begin_update(self, inputs: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        return self.record(inputs, is_train=True)

    def record(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        """Run with a working callback, in either of the module's modes."""
        may_use_cudnn = is_train or self.device.type != "cuda"
        with import_torch().enable_grad(), contextlib.nullcontext() if may_use_cudnn else _without_cudnn():
            outputs = self._run(inputs, is_train)

        def backprop(call: ArgsKwargs) -> Any:
            leaves = [tensor for tensor in iterate_recursive(is_torch_array, inputs) if tensor.requires_grad]
            has_overflowed = self._backward(call, leaves)

            def gradient(tensor: Any) -> Any:
                if not tensor.requires_grad:
                    return None
                return (
                    tensor.new_zeros(tensor.shape) if has_overflowed or tensor.grad is None else tensor.grad
                )

            return convert_recursive(is_torch_array, gradient, inputs)

        return outputs, backprop

    @contextlib.contextmanager
    def _in_mode(self, is_train: bool) -> Iterator[None]:
        """After a prediction, the last thread to leave puts a module that was training back to that."""
        if is_train:
            self._model.train()
            yield
            return
        with _SWITCHING:
            if self._predictions == 0:
                self._was_training = self._model.training
                self._model.eval()
            self._predictions += 1
        try:
            yield
        finally:
            with _SWITCHING:
                self._predictions -= 1
                if self._predictions == 0 and self._was_training:
                    self._model.train()

    def _run(self, inputs: ArgsKwargs, is_train: bool) -> Any:
        precision = (
            import_torch().autocast(self.device.type) if self._mixed_precision else contextlib.nullcontext()
        )
        with self._in_mode(is_train), precision:
            return self._model(*inputs.args, **inputs.kwargs)

    def _backward(self, call: ArgsKwargs, leaves: list[Any]) -> bool:
        """Add to the gradients of the weights, set those of `leaves`, and say whether any overflowed."""
        backward, scaler = import_torch().autograd.backward, self._grad_scaler
        for leaf in leaves:
            leaf.grad = None
        if not scaler._enabled:
            backward(*call.args, **call.kwargs)
            return False
        # What earlier passes have added up is unscaled already, so it stands aside.
        weights = list(self._model.parameters())
        earlier = [each.grad for each in weights]
        self._model.zero_grad(set_to_none=True)
        try:
            backward(*call.args, **{**call.kwargs, "grad_tensors": scaler.scale(call.kwargs["grad_tensors"])})
            return scaler.unscale(each.grad for each in weights + leaves if each.grad is not None)
        finally:
            for each, total in zip(weights, earlier, strict=True):
                if total is not None:
                    each.grad = total if each.grad is None else total.add_(each.grad)

    def finish_update(self, optimizer: Any) -> None:
        """Update the weights that are not frozen, unless a gradient has overflowed."""
        for name, weights in self._model.named_parameters():
            if weights.grad is None:
                continue
            if weights.requires_grad and not self._grad_scaler.found_inf:
                array = _to_wide_array(weights.data)
                updated, _ = optimizer((self.id, name), array, _to_wide_array(weights.grad))
                if updated is not array or weights.itemsize < 4:
                    weights.data.copy_(xp2torch(updated, device=weights.device))
            weights.grad.zero_()
        self._grad_scaler.update()

    def _trainable(self) -> list[Any]:
        return [weights for weights in self._model.parameters() if weights.requires_grad]

    def get_gradients(self) -> list[tuple[Any, Any]]:
        pairs = []
        for weights in self._trainable():
            array = _to_wide_array(weights.data)
            gradient = None if weights.grad is None else _to_wide_array(weights.grad)
            # An overflow on one worker must reach all, or only some would skip the step.
            has_overflowed = self._grad_scaler.found_inf
            pairs.append((array, _to_wide_array(weights.data * math.nan) if has_overflowed else gradient))
        return pairs

    def set_gradients(self, gradients: list[Any]) -> None:
        for weights, gradient in zip(self._trainable(), gradients, strict=True):
            if gradient is not None:
                weights.grad = xp2torch(gradient, device=weights.device).to(weights.dtype)
        self._grad_scaler._check(weights.grad for weights in self._trainable() if weights.grad is not None)

    @contextlib.contextmanager
    def use_params(self, params: Mapping[Any, Any]) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for name, weights in self._model.named_parameters():
                if (self.id, name) in params:
                    other = xp2torch(params[self.id, name], device=weights.device)
                    if other.shape != weights.shape:
                        raise ValueError(
                            f"expected {name!r} of shape {tuple(weights.shape)}, got {tuple(other.shape)}"
                        )
                    undo.callback(weights.data.copy_, weights.data.clone())
                    weights.data.copy_(other)
            yield

    def to_device(self, device_type: str, device_id: int) -> None:
        self._move(import_torch().device(f"cuda:{device_id}" if is_gpu(device_type) else "cpu"))

    def to_bytes(self) -> bytes:
        return pack_state(self.cfg, self._serialize_model(self._model))

    def from_bytes(self, bytes_data: bytes) -> "PyTorchShim":
        config, state = unpack_state(bytes_data)
        self._model = self._deserialize_model(self._model, state, self.device)
        self.cfg = config
        return self


class PyTorchExportShim(PyTorchShim):
    """A program from `torch.export`. It stays in the mode that it was exported in."""

    @contextlib.contextmanager
    def _in_mode(self, is_train: bool) -> Iterator[None]:
        yield


_LOADING = threading.Lock()


def load_exported(path: str | os.PathLike[str]) -> Any:
    """The module in a file from `torch.export.save`. Pickled objects and compiled code are refused."""
    torch, switch = import_torch(), "TORCH_FORCE_WEIGHTS_ONLY_LOAD"
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"{path} is not a file from torch.export.save")
        names = zipfile.ZipFile(file).namelist()
        if unsafe := [
            name
            for name in names
            if any(part in name for part in ["custom_obj", "opaque_obj", "aotinductor"])
        ]:
            raise ValueError(f"{path} holds more than a graph and its weights: {unsafe[0]}")
        file.seek(0)
        # PyTorch offers no other way to keep this loader from unpickling whatever it finds.
        with _LOADING:
            before, os.environ[switch] = os.environ.get(switch), "1"
            try:
                return torch.export.load(file).module()
            except Exception as error:
                raise ValueError(
                    f"{path} is corrupt, or holds more than a graph and its weights: {error}"
                ) from error
            finally:
                del os.environ[switch]
                os.environ.update({} if before is None else {switch: before})
