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
    """An independent copy, with an id of its own. Any but Thinc's two plain shims keeps its class."""
    import thinc.shims

    if type(shim) is thinc.shims.MXNetShim:
        return _MXNetShim(shim._model, shim.cfg).copy()
    if type(shim) is thinc.shims.PyTorchShim:
        options = {
            name: function
            for name in ("serialize_model", "deserialize_model")
            if not getattr(function := getattr(shim, f"_{name}"), "__module__", "").startswith("thinc.")
        }
        module = copy.deepcopy(shim._model)
        return _PyTorchShim(module, shim.cfg, None, shim._mixed_precision, device=shim.device, **options)
    twin = shim.copy()
    twin.id = new_shim_id()
    return twin
