"""An ONNX model as a layer."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from .. import _native
from .._lazy import registered
from ..model import Model
from . import _evaluators
from ._model import Source, to_native


@registered("layers", "sinnet.ONNXWrapper.v1")
def ONNXWrapper(path: Source) -> Model[Any, Any]:
    """An ONNX model, in any form that `sinnet.onnx.Model` takes, as a frozen layer.

    It is saved with the model that it is part of. The gradient of its input is zero, so the layers
    before it do not learn through it.
    """
    return Model("onnx", forward, attrs={"onnx": to_native(path).to_bytes()})


def forward(model: Model[Any, Any], X: Any, is_train: bool) -> tuple[Any, Callable[[Any], Any]]:
    node = _load(model.attrs["onnx"])
    return _native.Behaviour(node).call(node, X, None)


@lru_cache(maxsize=16)
def _load(data: bytes) -> _native.Node:
    return _native.onnx_layer(to_native(data), _evaluators.choose(None, None, "all"))
