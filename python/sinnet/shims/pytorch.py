import contextlib
import copy
import functools
import io
import math
import os
import threading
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
from .._nested import map_nested
from ..types import ArgsKwargs
from ..util import convert_recursive, iterate_recursive
from ._modes import in_mode
from ._pytorch_rnn import PaddedArguments, run_padded
from ._state import is_gpu, pack_state, unpack_state
from ._versioned import VersionedShim
from .pytorch_grad_scaler import PyTorchGradScaler
from .shim import refuse_backprop

_CHOOSING_KERNELS = threading.RLock()
# Where a saved config keeps the state of mixed precision.
_SCALER_KEY = "sinnet.grad_scaler"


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


@functools.cache
def _use_one_thread_after_fork() -> None:
    """Once PyTorch has started its pool of threads, a forked child that uses the pool waits for ever."""
    if hasattr(os, "register_at_fork"):
        torch = import_torch()
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def _copy_tensors(value: Any) -> Any:
    """Nested data with a copy of each tensor, through which gradients flow."""
    return map_nested(is_torch_array, lambda tensor: tensor.clone(), value)


def _copy_inputs(inputs: ArgsKwargs) -> Any:
    """A tensor that is given twice is copied once: attention asks whether its query is its key."""
    copies: dict[int, Any] = {}

    def copy_once(tensor: Any) -> Any:
        if id(tensor) not in copies:
            copies[id(tensor)] = tensor.clone()
        return copies[id(tensor)]

    if not isinstance(inputs, PaddedArguments):
        # A conversion may give other kinds of sequence and mapping, such as a tokenizer's batch.
        inputs = ArgsKwargs(tuple(inputs.args), dict(inputs.kwargs))
    return map_nested(is_torch_array, copy_once, inputs)


def _copy_gradients(call: ArgsKwargs) -> ArgsKwargs:
    """The arguments for `torch.autograd.backward`, with a copy of each gradient."""
    kwargs = dict(call.kwargs)
    if "grad_tensors" in kwargs:
        kwargs["grad_tensors"] = _copy_tensors(kwargs["grad_tensors"])
    return ArgsKwargs((*call.args[:1], *_copy_tensors(call.args[1:])), kwargs)


def _run_backward(call: ArgsKwargs, tensors: list[Any]) -> None:
    """Add to the gradients of `tensors`, and give each gradient memory of its own."""
    without_gradient = [tensor for tensor in tensors if tensor.grad is None]
    import_torch().autograd.backward(*call.args, **call.kwargs)
    # Autograd keeps a first gradient as it arrives, which may be a view of another.
    for tensor in without_gradient:
        if tensor.grad is not None:
            tensor.grad = tensor.grad.clone()


def _changes_to(tensor: Any) -> int:
    """How often a tensor was written to. One that was made in inference mode keeps no count."""
    try:
        return int(tensor._version)
    except RuntimeError:
        return 0


class PyTorchShim(VersionedShim):
    """A `torch.nn.Module`. It is called with an `ArgsKwargs` of tensors.

    Its callback takes the `ArgsKwargs` for `torch.autograd.backward`, and returns the inputs' gradients.
    Tensors are copied on their way in and out, so the module shares no memory with any caller.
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
        expect_same_weights = self.watch_weights(is_train)
        tensors = {id(tensor): tensor for tensor in iterate_recursive(is_torch_array, inputs)}
        leaves = [tensor for tensor in tensors.values() if tensor.requires_grad]
        for leaf in leaves:
            # An input that a conversion has computed would not keep its gradient.
            leaf.retain_grad()

        def backprop(call: ArgsKwargs) -> Any:
            expect_same_weights()
            # A module with checkpoints runs parts of its forward pass again.
            with in_mode(self._model, is_train):
                has_overflowed = self._backward(_copy_gradients(call), leaves)

            def gradient(tensor: Any) -> Any:
                if not tensor.requires_grad:
                    return None
                if has_overflowed or tensor.grad is None:
                    return tensor.new_zeros(tensor.shape)
                return tensor.grad

            return convert_recursive(is_torch_array, gradient, inputs)

        return outputs, backprop

    def _version(self, is_train: bool) -> object:
        if is_train:
            # Autograd itself notices other changes to the tensors that it has saved.
            return self._weights_version
        tensors = [*self._model.parameters(), *self._model.buffers()]
        return self._weights_version, [(id(tensor), _changes_to(tensor)) for tensor in tensors]

    def _run(self, inputs: ArgsKwargs, is_train: bool) -> Any:
        precision = (
            import_torch().autocast(self.device.type) if self._mixed_precision else contextlib.nullcontext()
        )
        _use_one_thread_after_fork()
        inputs = _copy_inputs(inputs)
        with in_mode(self._model, is_train), precision:
            if isinstance(inputs, PaddedArguments):
                outputs = run_padded(self._model, inputs)
            else:
                outputs = self._model(*inputs.args, **inputs.kwargs)
        # An output may be a view of a weight, or be needed as it is in the backward pass.
        return _copy_tensors(outputs)

    def _backward(self, call: ArgsKwargs, leaves: list[Any]) -> bool:
        """Add to the gradients of the weights, set those of `leaves`, and say whether any overflowed."""
        scaler = self._grad_scaler
        weights = list(self._model.parameters())
        for leaf in leaves:
            leaf.grad = None
        if not scaler._enabled:
            _run_backward(call, weights + leaves)
            return False
        # What earlier passes have added up is unscaled already, so it stands aside.
        earlier = [each.grad for each in weights]
        self._model.zero_grad(set_to_none=True)
        try:
            scaled = {**call.kwargs, "grad_tensors": scaler.scale(call.kwargs["grad_tensors"])}
            _run_backward(ArgsKwargs(call.args, scaled), weights + leaves)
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
                self._note_new_weights()
                # Autograd cannot see a write through an array, and another layer may share these weights.
                import_torch().autograd.graph.increment_version(weights)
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
                weights.grad = xp2torch(gradient, device=weights.device).to(weights.dtype, copy=True)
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
                    undo.enter_context(self._swapping_weights())
                    undo.callback(weights.data.copy_, weights.data.clone())
                    weights.data.copy_(other)
            yield

    def to_device(self, device_type: str, device_id: int) -> None:
        self._move(import_torch().device(f"cuda:{device_id}" if is_gpu(device_type) else "cpu"))

    def to_bytes(self) -> bytes:
        config = self.cfg
        if self._grad_scaler._enabled:
            # A resumed run must skip the same steps as an unbroken one.
            config = {**config, _SCALER_KEY: self._grad_scaler._progress()}
        return pack_state(config, self._serialize_model(self._model))

    def from_bytes(self, bytes_data: bytes) -> "PyTorchShim":
        config, state = unpack_state(bytes_data)
        progress = config.pop(_SCALER_KEY, None)
        if progress is not None:
            PyTorchGradScaler._check_progress(progress)
        self._model = self._deserialize_model(self._model, state, self.device)
        self._note_new_weights()
        if progress is not None:
            self._grad_scaler._resume(progress)
        self.cfg = config
        return self
