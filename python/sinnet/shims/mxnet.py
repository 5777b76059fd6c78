import contextlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy

from .._files import read_file
from .._frameworks import import_mxnet, is_mxnet_array, xp2mxnet
from ..types import ArgsKwargs
from ..util import convert_recursive
from ._state import is_gpu, pack_state, unpack_state
from .shim import Shim, refuse_backprop


def _is_trainable(weights: Any) -> bool:
    """Weights whose shape waits for their first input have no values yet."""
    return weights.grad_req != "null" and weights._data is not None


class MXNetShim(Shim):
    """A Gluon block. It is called with an `ArgsKwargs` of NDArrays.

    Its callback takes the `ArgsKwargs` for `mxnet.autograd.backward`, and returns the inputs'
    gradients. An optimizer gets all weights that are not frozen as one flat array.
    """

    def __init__(self, model: Any, config: Mapping[str, Any] | None = None, optimizer: Any = None) -> None:
        if not isinstance(model, import_mxnet().gluon.Block):
            raise TypeError(f"expected a Gluon block, got a {type(model).__name__}")
        super().__init__(model, config, optimizer)
        self._device = ("cpu", 0)

    @property
    def ctx(self) -> Any:
        return import_mxnet().Context(*self._device)

    def __call__(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        return self.begin_update(inputs) if is_train else (self.predict(inputs), refuse_backprop)

    def predict(self, inputs: ArgsKwargs) -> Any:
        with import_mxnet().autograd.pause(train_mode=False):
            return self._model(*inputs.args, **inputs.kwargs)

    def begin_update(self, inputs: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        return self.record(inputs, is_train=True)

    def record(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        """Run with a working callback, in either of the block's modes."""
        autograd = import_mxnet().autograd
        for weights in self._model.collect_params().values():
            # By default each backward pass would replace the last one's gradient.
            weights.grad_req = "null" if weights.grad_req == "null" else "add"
        with autograd.record(train_mode=is_train):
            outputs = self._model(*inputs.args, **inputs.kwargs)

        def backprop(call: ArgsKwargs) -> Any:
            if call.args[0] != []:
                # Dropping the graph would break other calls' graphs that share a frozen weight.
                autograd.backward(*call.args, **{"train_mode": is_train, "retain_graph": True, **call.kwargs})
            return convert_recursive(is_mxnet_array, lambda array: array.grad, inputs)

        return outputs, backprop

    def _trainable(self) -> list[Any]:
        return [weights for weights in self._model.collect_params().values() if _is_trainable(weights)]

    @property
    def _key(self) -> tuple[int, str]:
        """Freezing changes what the flat array holds, so each choice has its own state in an optimizer."""
        left_out = [
            str(position)
            for position, weights in enumerate(self._model.collect_params().values())
            if weights._differentiable and not _is_trainable(weights)
        ]
        return self.id, "-".join(["mxnet-shim", *left_out])

    def _flatten(self, part: str) -> Any:
        return numpy.concatenate(
            [getattr(weights, part)(self.ctx).asnumpy().ravel() for weights in self._trainable()]
        )

    def _split(self, flat: Any) -> Iterator[tuple[Any, Any]]:
        """Each trainable parameter, with its part of a flat array."""
        trainable = self._trainable()
        ends = numpy.cumsum([weights.data(self.ctx).size for weights in trainable])
        if flat.shape != (ends[-1],):
            raise ValueError(f"expected {ends[-1]} weights in one flat array, got the shape {flat.shape}")
        for weights, values in zip(trainable, numpy.split(flat, ends[:-1]), strict=True):
            yield weights, xp2mxnet(values.reshape(weights.shape).astype(weights.dtype, copy=False))

    def _unflatten(self, flat: Any) -> None:
        for weights, values in self._split(flat):
            weights.set_data(values)

    def get_gradients(self) -> list[tuple[Any, Any]]:
        return [(self._flatten("data"), self._flatten("grad"))] if self._trainable() else []

    def set_gradients(self, gradients: list[Any]) -> None:
        for flat in gradients:
            for weights, values in self._split(flat):
                values.copyto(weights.grad(self.ctx))

    def finish_update(self, optimizer: Any) -> None:
        if self._trainable():
            self._unflatten(optimizer(self._key, self._flatten("data"), self._flatten("grad"))[0])
            self._model.collect_params().zero_grad()

    @contextlib.contextmanager
    def use_params(self, params: Mapping[Any, Any]) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            if self._key in params:
                undo.callback(self._unflatten, self._flatten("data"))
                self._unflatten(params[self._key])
            yield

    def __getstate__(self) -> dict[str, Any]:
        # A hybridized block's compiled graph cannot be copied. Both blocks build theirs again.
        self._model.apply(lambda block: getattr(block, "_clear_cached_op", bool)())
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for weights in self._trainable():
            # Copied arrays are unknown to autograd until they get new gradients.
            gradient = weights.grad(self.ctx)
            weights.grad_req = "null"
            weights.grad_req = "add"
            gradient.copyto(weights.grad(self.ctx))

    def copy(self, ctx: Any = None) -> "MXNetShim":
        twin = super().copy()
        if ctx is not None:
            twin.to_device(ctx.device_type, ctx.device_id)
        return twin

    def to_device(self, device_type: str, device_id: int) -> None:
        device = ("gpu", device_id) if is_gpu(device_type) else ("cpu", 0)
        if is_gpu(device_type) and device_id >= import_mxnet().context.num_gpus():
            # Its arrays pass through main memory in any case, so the tree still works.
            warnings.warn(
                f"this build of MXNet cannot use GPU {device_id}, so its block runs on the CPU", stacklevel=2
            )
            device = ("cpu", 0)
        if device != self._device:
            self._model.collect_params().reset_ctx(import_mxnet().Context(*device))
            self._device = device

    def to_bytes(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            self._model.save_parameters(path := os.path.join(folder, "weights"))
            return pack_state(self.cfg, read_file(path))

    def from_bytes(self, bytes_data: bytes) -> "MXNetShim":
        """If the weights do not fit, the block is unchanged."""
        config, state = unpack_state(bytes_data)
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "weights"), "wb") as file:
                file.write(state)
            try:
                arrays = import_mxnet().nd.load(path)
                # Gluon loads what fits before it reports what does not, so a copy goes first.
                self.copy()._load(arrays)
            except (AssertionError, ValueError, import_mxnet().MXNetError) as error:
                raise ValueError(
                    f"the saved MXNet state is corrupt, or of another architecture: {error}"
                ) from None
        self._load(arrays)
        self.cfg = config
        return self

    def _load(self, arrays: Any) -> None:
        """Gluon's `load_parameters` misreads the names of a block that was made from a symbol."""
        weights = self._model._collect_params_with_prefix()
        if set(arrays) != set(weights):
            raise ValueError(f"expected the weights {sorted(weights)}, got {list(arrays)}")
        self._model.collect_params().load_dict(
            {weights[name].name: arrays[name] for name in weights}, self.ctx
        )
