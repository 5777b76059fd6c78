"""An ONNX model in the engine, from any of the forms that Python has for one."""

import copy
import os
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from .._native import OnnxModel
from ._values import named_from_native

# A `Model`, a path, bytes, an `onnx.ModelProto` or an `onnx_ir.Model`.
Source: TypeAlias = Any

# Protobuf cannot serialize 2 GiB, so larger models are passed through a temporary folder.
_MAX_SERIALIZED_BYTES = 2**31 - 2**27


class Node(NamedTuple):
    """A copy of a node. An attribute that is a graph has the value `None`."""

    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    domain: str
    name: str


class Model:
    """An ONNX model, from a path, bytes, an `onnx.ModelProto` or an `onnx_ir.Model`.

    It keeps everything in the file. Only a path can bring external data that is not yet loaded.
    """

    def __init__(self, source: Source) -> None:
        self._native = to_native(source)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it. If it had external data, or passes 2 GiB, weights go to `PATH.data`.

        It replaces only an ONNX model, and only that model's own data. A failure changes nothing.
        """
        self._native.save(path)

    def to_bytes(self) -> bytes:
        """The model with all its weights in it, which must come to less than 2 GiB."""
        return self._native.to_bytes()

    def to_proto(self) -> Any:
        """A copy as an `onnx.ModelProto`."""
        import onnx

        return onnx.load_from_string(self.to_bytes())

    @property
    def opset(self) -> int:
        """The version of the standard operators."""
        return self._native.opset()

    @property
    def inputs(self) -> list[str]:
        """The names of the inputs that have no default."""
        return self._native.input_names()

    @property
    def outputs(self) -> list[str]:
        return self._native.output_names()

    @property
    def nodes(self) -> tuple[Node, ...]:
        """Copies of the main graph's nodes."""
        nodes = []
        for fields in self._native.nodes():
            fields["attributes"] = named_from_native(fields["attributes"])
            nodes.append(Node(**fields))
        return tuple(nodes)

    @property
    def initializers(self) -> dict[str, NDArray[Any]]:
        """Copies of the main graph's weights."""
        return named_from_native(self._native.initializers())

    @property
    def metadata(self) -> dict[str, str]:
        """A copy of its metadata."""
        return dict(self._native.metadata())

    def set_metadata(self, key: str, value: str) -> None:
        self._native = self._native.with_metadata(key, value)

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes]]:
        return Model, (self.to_bytes(),)


def to_native(source: Source) -> OnnxModel:
    if isinstance(source, Model):
        return source._native
    if isinstance(source, OnnxModel):
        return source
    if isinstance(source, str | os.PathLike):
        return OnnxModel.load(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return OnnxModel.from_bytes(bytes(source))
    # If a package is not imported yet, the model is not one of its.
    onnx = sys.modules.get("onnx")
    if onnx and isinstance(source, onnx.ModelProto):
        return _from_proto(onnx, source)
    ir = sys.modules.get("onnx_ir")
    if ir and isinstance(source, ir.Model):
        return _from_ir(ir, source)
    raise TypeError(f"expected a path, bytes, a ModelProto or an onnx_ir model, got {type(source).__name__}")


def _from_proto(onnx: Any, proto: Any) -> OnnxModel:
    from google.protobuf.message import EncodeError

    try:
        data = proto.SerializeToString()
    except (EncodeError, ValueError):
        data = None
    if data is not None and len(data) <= _MAX_SERIALIZED_BYTES:
        return OnnxModel.from_bytes(data)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save_model(copy.deepcopy(proto), path, save_as_external_data=True, location="weights")
        return OnnxModel.load(path)


def _from_ir(ir: Any, model: Any) -> OnnxModel:
    values = [value.const_value for graph in model.graphs() for value in graph.initializers.values()]
    tensors = [tensor for tensor in values if tensor is not None]
    is_external = any(isinstance(tensor, ir.ExternalTensor) for tensor in tensors)
    if not is_external and sum(tensor.nbytes for tensor in tensors) <= _MAX_SERIALIZED_BYTES:
        return OnnxModel.from_bytes(ir.to_proto(model).SerializeToString())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        ir.save(model, path, external_data="weights")
        return OnnxModel.load(path)
