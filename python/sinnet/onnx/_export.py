"""Sinnet's models as ONNX."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from .. import _native
from .._frameworks import xp2torch
from ..layers import pytorchwrapper
from ..model import AnyModel
from ..shims import PyTorchShim
from ..types import Padded
from . import _evaluators, _layer
from ._model import Model, to_native

OPSET = 18


def export(
    model: AnyModel,
    X: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    metadata: Mapping[str, str] | None = None,
    verify: bool = True,
    evaluator: str | None = None,
) -> Model:
    """The model's prediction in ONNX's standard operators, which is also written to `path` if there is one.

    `X` is an example of its input. The result is optimized, and compared with the model on `X` and on
    batches of other sizes, by the `evaluator` of `compare`. A layer that cannot be exported, or a
    difference, raises a `ValueError`.
    """
    runner = _evaluators.choose(evaluator, None, None) if verify else None
    result = Model(_native.to_onnx(model._node, X, list((metadata or {}).items()), runner))
    if path is not None:
        result.save(path)
    return result


def convert_layer(layer: AnyModel, X: Any) -> _native.OnnxModel | None:
    """`X` is an example of the layer's input."""
    if layer._func is _layer.forward:
        frozen: _layer.Frozen = layer.attrs["onnx"]
        return frozen.model
    if layer._func is not pytorchwrapper.forward or not isinstance(layer.shims[0], PyTorchShim):  # type: ignore[attr-defined]
        return None
    conversions = (layer.attrs["convert_inputs"], layer.attrs["convert_outputs"])
    is_rnn = conversions == (pytorchwrapper.convert_rnn_inputs, pytorchwrapper.convert_rnn_outputs)
    defaults = (pytorchwrapper.convert_pytorch_default_inputs, pytorchwrapper.convert_pytorch_default_outputs)
    if not is_rnn and conversions != defaults:
        raise ValueError("its convert_inputs or convert_outputs is Python, which cannot be exported")
    arrays = [X.data] if is_rnn and isinstance(X, Padded) else list(X) if isinstance(X, tuple) else [X]
    if not all(hasattr(array, "dtype") for array in arrays):
        raise ValueError(
            "a PyTorch module can be exported only where it gets arrays, or a Padded if it is an RNN"
        )
    return to_native(_export_module(layer.shims[0]._model, arrays, is_rnn))


def _export_module(module: Any, arrays: list[Any], is_rnn: bool) -> Any:
    import torch

    class Whole(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, *inputs: Any) -> Any:
            return self.module(*inputs)[0] if is_rnn else self.module(*inputs)

    device = next((param.device for param in module.parameters()), "cpu")
    inputs = tuple(xp2torch(array, device=device).clone() for array in arrays)
    open_axes = tuple(dict.fromkeys(range(tensor.dim()), torch.export.Dim.AUTO) for tensor in inputs)
    # Each part gets its own mode back. An exported module refuses `eval()`, and has none to change.
    modes = [(part, part.training) for part in module.modules()]
    try:
        for part in (whole := Whole()).modules():
            part.training = False
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                whole, inputs, dynamic_shapes=(open_axes,), opset_version=OPSET, verbose=False
            )
    finally:
        for part, is_training in modes:
            part.training = is_training
    return program.model
