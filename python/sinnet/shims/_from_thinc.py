"""Sinnet's shims in the place of Thinc's, for a layer that keeps Thinc's conversion functions."""

import copy
from collections.abc import Callable
from typing import Any

from ..types import ArgsKwargs
from .mxnet import MXNetShim
from .pytorch import PyTorchShim
from .shim import Shim, new_shim_id


class _ForThinc(Shim):
    """Takes and gives Thinc's own `ArgsKwargs`."""

    def __call__(self, inputs: Any, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        if isinstance(inputs, ArgsKwargs):
            # One of Sinnet's conversions has taken the place of Thinc's.
            return super().__call__(inputs, is_train)
        outputs, backprop = super().__call__(ArgsKwargs(inputs.args, inputs.kwargs), is_train)

        def convert(call: Any) -> Any:
            gradients = backprop(call)
            return type(inputs)(gradients.args, gradients.kwargs)

        return outputs, convert


class _PyTorchShim(_ForThinc, PyTorchShim):
    pass


class _MXNetShim(_ForThinc, MXNetShim):
    pass


def convert_shim(shim: Any) -> Any:
    """An independent copy of one of Thinc's shims, with an id of its own.

    Thinc's `PyTorchShim` and `MXNetShim` become Sinnet's. Any other shim, a subclass too, keeps its class.
    """
    import thinc.shims

    if type(shim) is thinc.shims.MXNetShim:
        return _MXNetShim(shim._model, shim.cfg).copy()
    if type(shim) is thinc.shims.PyTorchShim:
        return _PyTorchShim(
            copy.deepcopy(shim._model),
            shim.cfg,
            mixed_precision=shim._mixed_precision,
            device=shim.device,
            serialize_model=_unless_thincs(shim._serialize_model),
            deserialize_model=_unless_thincs(shim._deserialize_model),
        )
    duplicate = shim.copy()
    duplicate.id = new_shim_id()
    return duplicate


def _unless_thincs(function: Any) -> Any:
    """A user's own function, or `None` for Thinc's default, so that Sinnet's default takes its place."""
    is_thincs = getattr(function, "__module__", "").startswith("thinc.")
    return None if is_thincs else function
