"""An ONNX model as a layer."""

from collections.abc import Callable
from typing import Any

from .. import _native
from .._lazy import registered
from ..model import Model, deserialize_attr, serialize_attr
from . import _evaluators
from ._model import Source, to_native


class Frozen:
    """The attr `onnx`: a model that is ready to run. It never changes, so copies of a layer share it."""

    def __init__(self, source: Source) -> None:
        self.model = to_native(source)
        self._on_cpu = _native.onnx_layer(self.model, _evaluators.choose(None, None, "all"))

    def node_for(self, gpu_id: int | None, stops_gradient: bool) -> _native.Node:
        """The engine's layer that runs the model, and puts its outputs on that device."""
        node = self._on_cpu.copy()
        node.set_ops(_native.Ops("cpu" if gpu_id is None else f"cuda:{gpu_id}"))
        node.set_attr("stop_gradient", stops_gradient)
        return node

    def __reduce__(self) -> tuple[Any, ...]:
        return Frozen, (self.model.to_bytes(),)

    def __deepcopy__(self, memo: Any) -> "Frozen":
        return self


@serialize_attr.register(Frozen)
def _serialize(_: Any, value: Frozen, name: str, model: Model[Any, Any]) -> bytes:
    return _native.pack(value.model.to_bytes())


@deserialize_attr.register(Frozen)
def _deserialize(_: Any, value: bytes, name: str, model: Model[Any, Any]) -> Frozen:
    data = _native.unpack(value)
    # A string would be taken for a path.
    if not isinstance(data, bytes):
        raise ValueError("the saved attr is no ONNX model")
    return Frozen(data)


@registered("layers", "sinnet.ONNXWrapper.v1")
def ONNXWrapper(path: Source, stop_gradient: bool = False) -> Model[Any, Any]:
    """An ONNX model, in any form that `sinnet.onnx.Model` takes, as a frozen layer.

    It is saved with the model that it is part of. It cannot tell the gradient of its input, so its
    callback returns NaN, and a layer before it that has weights fails. With `stop_gradient`, the
    callback returns zeros.
    """
    layer: Model[Any, Any] = Model("onnx", forward, attrs={"onnx": Frozen(path)})
    if stop_gradient:
        layer.attrs["stop_gradient"] = True
    return layer


def forward(model: Model[Any, Any], X: Any, is_train: bool) -> tuple[Any, Callable[[Any], Any]]:
    node = model.attrs["onnx"].node_for(model._node.gpu_id, bool(model.attrs.get("stop_gradient")))
    return _native.Behaviour(node).call(node, X, None)
