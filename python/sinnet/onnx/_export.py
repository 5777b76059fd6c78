"""Sinnet's models as ONNX."""

import os
from collections.abc import Mapping
from typing import Any

from .. import _native
from .._built_in import unwatched
from .._frameworks import xp2torch
from ..layers import pytorchwrapper
from ..model import AnyModel
from ..shims import PyTorchShim
from ..shims._pytorch_export import PyTorchExportShim
from ..types import Padded
from . import _evaluators, _layer
from ._model import Model, to_native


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
    """The ONNX form of a layer that is written in Python, if it has one. `X` is an example of its input."""
    forward = unwatched(layer._func)
    if forward is _layer.forward:
        frozen: _layer.Frozen = layer.attrs["onnx"]
        return frozen.model
    if forward is pytorchwrapper.forward and isinstance(layer.shims[0], PyTorchShim):  # type: ignore[attr-defined]
        return _convert_pytorch(layer, layer.shims[0], X)
    return None


def _convert_pytorch(layer: AnyModel, shim: PyTorchShim, X: Any) -> _native.OnnxModel:
    conversions = (layer.attrs["convert_inputs"], layer.attrs["convert_outputs"])
    is_rnn = conversions == (pytorchwrapper.convert_rnn_inputs, pytorchwrapper.convert_rnn_outputs)
    defaults = (pytorchwrapper.convert_pytorch_default_inputs, pytorchwrapper.convert_pytorch_default_outputs)
    if not is_rnn and conversions != defaults:
        raise ValueError("its convert_inputs or convert_outputs is Python, which cannot be exported")

    if is_rnn and isinstance(X, Padded):
        arrays = [X.data]
    elif isinstance(X, tuple):
        arrays = list(X)
    else:
        arrays = [X]
    if not all(hasattr(array, "dtype") for array in arrays):
        raise ValueError(
            "a PyTorch module can be exported only where it gets arrays, or a Padded if it is an RNN"
        )
    # This imports PyTorch.
    from ._export_pytorch import export_module, export_rnn

    if isinstance(shim, PyTorchExportShim):
        shim.expect_to_predict()
    tensors = [xp2torch(array, device=shim.device).clone() for array in arrays]
    if is_rnn:
        return to_native(export_rnn(shim._model, tensors[0]))
    return to_native(export_module(shim._model, tensors))
