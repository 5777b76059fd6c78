"""The shim for PyTorch's modules."""

import contextlib
import functools
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .. import compat
from .._frameworks import get_torch_default_device, import_torch, is_torch_array, torch2xp, xp2torch
from .._nested import map_nested
from ..types import ArgsKwargs
from ..util import convert_recursive, iterate_recursive
from ._modes import in_mode
from ._pytorch_rnn import PaddedArguments, run_padded
from ._pytorch_weights import default_deserialize_torch_model, default_serialize_torch_model
from ._state import is_gpu, pack_state, unpack_state
from ._versioned import VersionedShim
from .pytorch_grad_scaler import PyTorchGradScaler
from .shim import refuse_backprop

# Guards `torch.backends.cudnn.enabled`, which is one flag for the whole process.
_CUDNN_LOCK = threading.RLock()
# Where a saved config keeps the state of mixed precision.
_SCALER_KEY = "sinnet.grad_scaler"


def _is_half_precision(tensor: Any) -> bool:
    return bool(tensor.itemsize < 4)


def _to_full_precision_array(tensor: Any) -> Any:
    """A dense array of at least 32 bits. It shares the tensor's memory unless that had to be converted."""
    dense = tensor.to_dense()
    if _is_half_precision(dense):
        dense = dense.float()
    return torch2xp(dense)


@contextlib.contextmanager
def _without_cudnn() -> Iterator[None]:
    """A block in which PyTorch uses its own kernels in place of cuDNN's."""
    cudnn = import_torch().backends.cudnn
    with _CUDNN_LOCK:
        was_enabled = cudnn.enabled
        cudnn.enabled = False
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
    """The arguments with a copy of each tensor.

    A tensor that is given twice is copied once, because attention checks whether `query is key`.
    """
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
    outputs = call.args[:1]
    gradients = _copy_tensors(call.args[1:])
    kwargs = dict(call.kwargs)
    if "grad_tensors" in kwargs:
        kwargs["grad_tensors"] = _copy_tensors(kwargs["grad_tensors"])
    return ArgsKwargs((*outputs, *gradients), kwargs)


def _differentiable_inputs(inputs: ArgsKwargs) -> list[Any]:
    """The tensors among the arguments that get a gradient, each once."""
    by_id = {id(tensor): tensor for tensor in iterate_recursive(is_torch_array, inputs)}
    return [tensor for tensor in by_id.values() if tensor.requires_grad]


def _input_gradient(tensor: Any, has_overflowed: bool) -> Any:
    """What a callback returns for one input, after the backward pass."""
    if not tensor.requires_grad:
        return None
    if has_overflowed or tensor.grad is None:
        return tensor.new_zeros(tensor.shape)
    return tensor.grad


def _run_backward(call: ArgsKwargs, tensors: list[Any]) -> None:
    """Add to the gradients of `tensors`, and give each gradient memory of its own."""
    without_gradient = [tensor for tensor in tensors if tensor.grad is None]
    import_torch().autograd.backward(*call.args, **call.kwargs)
    # Autograd keeps a first gradient as it arrives, which may be a view of another.
    for tensor in without_gradient:
        if tensor.grad is not None:
            tensor.grad = tensor.grad.clone()


def _write_count(tensor: Any) -> int:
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
        """Where the module's weights are. Its owner may have moved them since it was wrapped."""
        if self._model is None:
            return self._device
        weights = next(self._model.parameters(), None)
        return self._device if weights is None else weights.device

    def __call__(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        if is_train:
            return self.begin_update(inputs)
        return self.predict(inputs), refuse_backprop

    def predict(self, inputs: ArgsKwargs) -> Any:
        with import_torch().no_grad():
            return self._run(inputs, is_train=False)

    def begin_update(self, inputs: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        return self.record(inputs, is_train=True)

    def record(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        """Run the module in training or evaluation mode, and record the pass for a callback."""
        # cuDNN has no backward pass for an RNN that ran in evaluation mode.
        may_use_cudnn = is_train or self.device.type != "cuda"
        kernels = contextlib.nullcontext() if may_use_cudnn else _without_cudnn()
        with import_torch().enable_grad(), kernels:
            outputs = self._run(inputs, is_train)
        expect_same_weights = self.watch_weights(is_train)
        leaves = _differentiable_inputs(inputs)
        for leaf in leaves:
            # An input that a conversion has computed would not keep its gradient.
            leaf.retain_grad()

        def backprop(call: ArgsKwargs) -> Any:
            expect_same_weights()
            # A module with checkpoints runs parts of its forward pass again.
            with in_mode(self._model, is_train):
                has_overflowed = self._backward(_copy_gradients(call), leaves)
            gradient_of = functools.partial(_input_gradient, has_overflowed=has_overflowed)
            return convert_recursive(is_torch_array, gradient_of, inputs)

        return outputs, backprop

    def _version(self, is_train: bool) -> object:
        if is_train:
            # Autograd itself notices other changes to the tensors that it has saved.
            return self._weights_version
        tensors = [*self._model.parameters(), *self._model.buffers()]
        return self._weights_version, [(id(tensor), _write_count(tensor)) for tensor in tensors]

    def _precision(self) -> Any:
        """The context manager for a forward pass."""
        if self._mixed_precision:
            return import_torch().autocast(self.device.type)
        return contextlib.nullcontext()

    def _run(self, inputs: ArgsKwargs, is_train: bool) -> Any:
        _use_one_thread_after_fork()
        inputs = _copy_inputs(inputs)
        with in_mode(self._model, is_train), self._precision():
            if isinstance(inputs, PaddedArguments):
                outputs = run_padded(self._model, inputs)
            else:
                outputs = self._model(*inputs.args, **inputs.kwargs)
        # An output may be a view of a weight, or be needed as it is in the backward pass.
        return _copy_tensors(outputs)

    def _backward(self, call: ArgsKwargs, leaves: list[Any]) -> bool:
        """Add to the gradients of the weights, set those of `leaves`, and say whether any overflowed."""
        for leaf in leaves:
            leaf.grad = None
        if self._grad_scaler._enabled:
            return self._scaled_backward(call, leaves)
        _run_backward(call, [*self._model.parameters(), *leaves])
        return False

    def _scaled_backward(self, call: ArgsKwargs, leaves: list[Any]) -> bool:
        """`_backward` with the gradients scaled up for the length of the pass."""
        scaler = self._grad_scaler
        parameters = list(self._model.parameters())
        tensors = parameters + leaves
        # The gradients of earlier passes are unscaled already. Set them aside, and add them back below.
        earlier_gradients = [weights.grad for weights in parameters]
        self._model.zero_grad(set_to_none=True)
        try:
            scaled_kwargs = {**call.kwargs, "grad_tensors": scaler.scale(call.kwargs["grad_tensors"])}
            _run_backward(ArgsKwargs(call.args, scaled_kwargs), tensors)
            return scaler.unscale(tensor.grad for tensor in tensors if tensor.grad is not None)
        finally:
            for weights, earlier in zip(parameters, earlier_gradients, strict=True):
                if earlier is None:
                    continue
                if weights.grad is not None:
                    earlier.add_(weights.grad)
                weights.grad = earlier

    def finish_update(self, optimizer: Any) -> None:
        """Update the weights that are not frozen, unless a gradient has overflowed."""
        for name, weights in self._model.named_parameters():
            if weights.grad is None:
                continue
            if weights.requires_grad and not self._grad_scaler.found_inf:
                self._update_weights(name, weights, optimizer)
            weights.grad.zero_()
        self._grad_scaler.update()

    def _update_weights(self, name: str, weights: Any, optimizer: Any) -> None:
        self._note_new_weights()
        # Autograd cannot see a write through an array, and another layer may share these weights.
        import_torch().autograd.graph.increment_version(weights)
        array = _to_full_precision_array(weights.data)
        gradient = _to_full_precision_array(weights.grad)
        updated, _ = optimizer((self.id, name), array, gradient)
        # The array is a copy if the weights were widened, or came from Apple's GPU.
        is_copy = _is_half_precision(weights) or weights.is_mps
        was_updated_in_place = updated is array and not is_copy
        if not was_updated_in_place:
            weights.data.copy_(xp2torch(updated, device=weights.device))

    def _trainable(self) -> list[Any]:
        return [weights for weights in self._model.parameters() if weights.requires_grad]

    def get_gradients(self) -> list[tuple[Any, Any]]:
        pairs = []
        for weights in self._trainable():
            if self._grad_scaler.found_inf:
                # NaN survives the workers' sum, so that all of them skip the step.
                gradient = _to_full_precision_array(weights.data * math.nan)
            elif weights.grad is None:
                gradient = None
            else:
                gradient = _to_full_precision_array(weights.grad)
            pairs.append((_to_full_precision_array(weights.data), gradient))
        return pairs

    def set_gradients(self, gradients: list[Any]) -> None:
        trainable = self._trainable()
        for weights, gradient in zip(trainable, gradients, strict=True):
            if gradient is not None:
                weights.grad = xp2torch(gradient, device=weights.device).to(weights.dtype, copy=True)
        self._grad_scaler._note_overflow(weights.grad for weights in trainable if weights.grad is not None)

    @contextlib.contextmanager
    def use_params(self, params: Mapping[Any, Any]) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for name, weights in self._model.named_parameters():
                if (self.id, name) not in params:
                    continue
                replacement = xp2torch(params[self.id, name], device=weights.device)
                if replacement.shape != weights.shape:
                    raise ValueError(
                        f"expected {name!r} of shape {tuple(weights.shape)}, got {tuple(replacement.shape)}"
                    )
                undo.enter_context(self._swapping_weights())
                undo.callback(weights.data.copy_, weights.data.clone())
                weights.data.copy_(replacement)
            yield

    def to_device(self, device_type: str, device_id: int) -> None:
        if not is_gpu(device_type):
            name = "cpu"
        elif compat.has_torch_mps_gpu:
            name = "mps"
        else:
            name = f"cuda:{device_id}"
        self._move(import_torch().device(name))

    def to_bytes(self) -> bytes:
        config = self.cfg
        if self._grad_scaler._enabled:
            # A resumed run must skip the same steps as an unbroken one.
            config = {**config, _SCALER_KEY: self._grad_scaler._get_state()}
        return pack_state(config, self._serialize_model(self._model))

    def from_bytes(self, bytes_data: bytes) -> "PyTorchShim":
        config, state = unpack_state(bytes_data)
        # Check everything before changing anything, so that a bad file leaves the shim as it was.
        scaler_state = config.pop(_SCALER_KEY, None)
        if scaler_state is not None:
            PyTorchGradScaler._check_state(scaler_state)
        self._model = self._deserialize_model(self._model, state, self.device)
        self._note_new_weights()
        if scaler_state is not None:
            self._grad_scaler._set_state(scaler_state)
        self.cfg = config
        return self
