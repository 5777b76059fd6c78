"""The shim for MXNet's Gluon blocks."""

import contextlib
import os
import tempfile
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy

from .._files import read_file
from .._frameworks import import_mxnet, is_mxnet_array, xp2mxnet
from ..types import ArgsKwargs
from ..util import convert_recursive
from ._state import is_gpu, pack_state, unpack_state
from ._versioned import VersionedShim
from .shim import refuse_backprop


def _is_trainable(weights: Any) -> bool:
    """Weights whose shape waits for their first input have no values yet."""
    return weights.grad_req != "null" and weights._data is not None


def _is_statistic(weights: Any) -> bool:
    """Whether this is a batch norm's running mean or variance, which every training pass moves."""
    return bool(weights.grad_req == "null" and weights.name.endswith(("_mean", "_var")))


def _drop_compiled_graph(block: Any) -> None:
    """Only a hybridized block has one, and builds it again at its next call."""
    if hasattr(block, "_clear_cached_op"):
        block._clear_cached_op()


def _read_arrays(state: bytes) -> Any:
    """The arrays by name in a file from `save_parameters`. MXNet reads them only from a path."""
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "weights")
        with open(path, "wb") as file:
            file.write(state)
        return import_mxnet().nd.load(path)


class _Group(NamedTuple):
    """Trainable weights with the same `lr_mult` and `wd_mult`, which an optimizer gets as one flat array."""

    key: tuple[int, str]
    members: list[Any]
    # The optimizer's keyword arguments for the multipliers that are not 1.
    scales: dict[str, float]


class MXNetShim(VersionedShim):
    """A Gluon block. It is called with an `ArgsKwargs` of NDArrays.

    Its callback takes the `ArgsKwargs` for `mxnet.autograd.backward`, and returns the inputs'
    gradients. An optimizer gets all weights that are not frozen as one flat array, or one for each
    choice of `lr_mult` and `wd_mult`.
    """

    # Grows with each pass that may have moved running statistics, such as a batch norm's.
    _statistics_version = 0

    def __init__(self, model: Any, config: Mapping[str, Any] | None = None, optimizer: Any = None) -> None:
        if not isinstance(model, import_mxnet().gluon.Block):
            raise TypeError(f"expected a Gluon block, got a {type(model).__name__}")
        super().__init__(model, config, optimizer)
        self._device = ("cpu", 0)

    @property
    def ctx(self) -> Any:
        return import_mxnet().Context(*self._device)

    def __call__(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        if is_train:
            return self.begin_update(inputs)
        return self.predict(inputs), refuse_backprop

    def predict(self, inputs: ArgsKwargs) -> Any:
        with import_mxnet().autograd.pause(train_mode=False):
            return self._model(*inputs.args, **inputs.kwargs)

    def begin_update(self, inputs: ArgsKwargs) -> tuple[Any, Callable[..., Any]]:
        return self.record(inputs, is_train=True)

    def record(self, inputs: ArgsKwargs, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        """Run the block in training or evaluation mode, and record the pass for a callback."""
        autograd = import_mxnet().autograd
        for weights in self._model.collect_params().values():
            if weights.grad_req != "null":
                # By default each backward pass would replace the last one's gradient.
                weights.grad_req = "add"
            elif is_train:
                # Running statistics are among the weights that have no gradient.
                self._statistics_version += 1
        with autograd.record(train_mode=is_train):
            outputs = self._model(*inputs.args, **inputs.kwargs)
        expect_same_weights = self.watch_weights(is_train)

        def backprop(call: ArgsKwargs) -> Any:
            expect_same_weights()
            differentiable_outputs = call.args[0]
            if differentiable_outputs != []:
                # Dropping the graph would break other calls' graphs that share a frozen weight.
                options = {"train_mode": is_train, "retain_graph": True, **call.kwargs}
                autograd.backward(*call.args, **options)
            return convert_recursive(is_mxnet_array, lambda array: array.grad, inputs)

        return outputs, backprop

    def _version(self, is_train: bool) -> object:
        if not is_train:
            return self._weights_version, self._statistics_version
        # MXNet keeps no count of writes such as `set_data`, so only the values can show them.
        checksums = [
            zlib.crc32(weights.data(self.ctx).asnumpy())
            for weights in self._model.collect_params().values()
            if weights._data is not None and not _is_statistic(weights)
        ]
        return self._weights_version, checksums

    def _trainable(self) -> list[Any]:
        return [weights for weights in self._model.collect_params().values() if _is_trainable(weights)]

    def _groups(self) -> list[_Group]:
        """The weights that an update moves."""
        by_multipliers: dict[tuple[float, float], list[Any]] = {}
        for weights in self._trainable():
            if weights.lr_mult != 0:
                by_multipliers.setdefault((weights.lr_mult, weights.wd_mult), []).append(weights)
        groups = []
        for (lr_mult, wd_mult), members in by_multipliers.items():
            multipliers = {"lr_scale": lr_mult, "L2_scale": wd_mult}
            scales = {name: float(value) for name, value in multipliers.items() if value != 1}
            groups.append(_Group(self._key(members), members, scales))
        return groups

    def _key(self, members: list[Any]) -> tuple[int, str]:
        """The optimizer's key for the flat array of `members`.

        It names the weights that are left out, so that freezing one starts a new state of the right size.
        """
        chosen = {id(weights) for weights in members}
        left_out = [
            str(position)
            for position, weights in enumerate(self._model.collect_params().values())
            if weights._differentiable and id(weights) not in chosen
        ]
        return self.id, "-".join(["mxnet-shim", *left_out])

    def _flat_values(self, members: list[Any]) -> Any:
        return numpy.concatenate([weights.data(self.ctx).asnumpy().ravel() for weights in members])

    def _flat_gradients(self, members: list[Any]) -> Any:
        return numpy.concatenate([weights.grad(self.ctx).asnumpy().ravel() for weights in members])

    def _split(self, members: list[Any], flat: Any) -> Iterator[tuple[Any, Any]]:
        """Each of the weights, with its part of a flat array."""
        ends = numpy.cumsum([weights.data(self.ctx).size for weights in members])
        if flat.shape != (ends[-1],):
            raise ValueError(f"expected {ends[-1]} weights in one flat array, got the shape {flat.shape}")
        for weights, values in zip(members, numpy.split(flat, ends[:-1]), strict=True):
            # The weights of a block that was made from a symbol may not know their own shape.
            shape = weights.data(self.ctx).shape
            yield weights, xp2mxnet(values.reshape(shape).astype(weights.dtype, copy=False))

    def _set_values(self, members: list[Any], flat: Any) -> None:
        for weights, values in self._split(members, flat):
            weights.set_data(values)

    def get_gradients(self) -> list[tuple[Any, Any]]:
        trainable = self._trainable()
        return [(self._flat_values(trainable), self._flat_gradients(trainable))] if trainable else []

    def set_gradients(self, gradients: list[Any]) -> None:
        for flat in gradients:
            for weights, values in self._split(self._trainable(), flat):
                values.copyto(weights.grad(self.ctx))

    def finish_update(self, optimizer: Any) -> None:
        for key, members, scales in self._groups():
            updated, _ = optimizer(key, self._flat_values(members), self._flat_gradients(members), **scales)
            self._note_new_weights()
            self._set_values(members, updated)
        if self._trainable():
            self._model.collect_params().zero_grad()

    @contextlib.contextmanager
    def use_params(self, params: Mapping[Any, Any]) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            for key, members, _ in self._groups():
                if key in params:
                    undo.enter_context(self._swapping_weights())
                    undo.callback(self._set_values, members, self._flat_values(members))
                    self._set_values(members, params[key])
            yield

    def __getstate__(self) -> dict[str, Any]:
        # A compiled graph cannot be copied.
        self._model.apply(_drop_compiled_graph)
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
        duplicate = super().copy()
        if ctx is not None:
            duplicate.to_device(ctx.device_type, ctx.device_id)
        return duplicate

    def to_device(self, device_type: str, device_id: int) -> None:
        if not is_gpu(device_type):
            device = ("cpu", 0)
        elif device_id < import_mxnet().context.num_gpus():
            device = ("gpu", device_id)
        else:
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
            path = os.path.join(folder, "weights")
            self._model.save_parameters(path)
            return pack_state(self.cfg, read_file(path))

    def from_bytes(self, bytes_data: bytes) -> "MXNetShim":
        """If the weights do not fit, the block is unchanged."""
        config, state = unpack_state(bytes_data)
        try:
            arrays = _read_arrays(state)
            # Gluon loads what fits before it reports what does not, so try it on a copy first.
            self.copy()._load(arrays)
        except (AssertionError, ValueError, import_mxnet().MXNetError) as error:
            raise ValueError(
                f"the saved MXNet state is corrupt, or of another architecture: {error}"
            ) from None
        self._load(arrays)
        self._note_new_weights()
        self.cfg = config
        return self

    def _load(self, arrays: Any) -> None:
        """Gluon's `load_parameters` misreads the names of a block that was made from a symbol."""
        weights = self._model._collect_params_with_prefix()
        if set(arrays) != set(weights):
            raise ValueError(f"expected the weights {sorted(weights)}, got {list(arrays)}")
        by_full_name = {weights[name].name: arrays[name] for name in weights}
        self._model.collect_params().load_dict(by_full_name, self.ctx)
