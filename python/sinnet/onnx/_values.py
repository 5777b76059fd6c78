"""Arrays, sequences and maps on their way to the engine and back."""

from collections.abc import Mapping
from typing import Any

import numpy
from numpy.typing import NDArray

from .._native import OnnxTensor


def to_tensor(value: Any) -> OnnxTensor:
    array = numpy.asarray(value)
    if array.dtype.kind in "OSTU":
        items = array.ravel().tolist()
        if not all(isinstance(item, str | bytes) for item in items):
            raise TypeError(f"expected an array of numbers or strings, got {value!r:.80}")
        return OnnxTensor("string", array.shape, [s.encode() if isinstance(s, str) else s for s in items])
    name = array.dtype.name
    little_endian = array.byteswap() if array.dtype.byteorder == ">" else array
    data = little_endian.tobytes()
    bits = OnnxTensor.bits(name) or 8
    if bits < 8:
        # numpy gives each element a byte, and ONNX packs several into one.
        byte_rows = numpy.frombuffer(data, "uint8")[:, None]
        bit_rows = numpy.unpackbits(byte_rows, axis=1, count=bits, bitorder="little")
        data = numpy.packbits(bit_rows, bitorder="little").tobytes()
    return OnnxTensor(name, array.shape, data)


def to_array(tensor: OnnxTensor) -> NDArray[Any]:
    name, shape, data = tensor.parts()
    if name == "string":
        return numpy.array([text.decode(errors="replace") for text in data], dtype=object).reshape(shape)
    raw = numpy.frombuffer(data, "uint8")
    bits = OnnxTensor.bits(name) or 8
    if bits < 8:
        # Give each element a byte of its own.
        all_bits = numpy.unpackbits(raw, count=int(numpy.prod(shape)) * bits, bitorder="little")
        raw = numpy.packbits(all_bits.reshape(-1, bits), axis=1, bitorder="little")
    return raw.copy().view(to_dtype(name)).reshape(shape)


def to_dtype(name: str) -> numpy.dtype[Any]:
    if name == "string":
        return numpy.dtype(object)
    if hasattr(numpy, name):
        return numpy.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ImportError(f"numpy has no {name}: run `pip install ml_dtypes`") from None
    scalar: type[numpy.generic] = getattr(ml_dtypes, name)
    return numpy.dtype(scalar)


def to_native(value: Any) -> Any:
    """A list of arrays is a sequence, as in ONNX Runtime. A list of numbers is a tensor."""
    if value is None:
        return None
    if isinstance(value, Mapping):
        values = numpy.array(list(value.values()))
        if values.dtype.kind == "f":
            values = values.astype("float32")
        return to_tensor(list(value.keys())), to_tensor(values)
    if isinstance(value, list) and all(isinstance(item, numpy.ndarray | Mapping) for item in value):
        return [to_native(item) for item in value]
    return to_tensor(value)


def from_native(value: Any) -> Any:
    """The reverse of `to_native`. Anything that holds no tensor stays as it is."""
    if isinstance(value, list):
        return [from_native(item) for item in value]
    if isinstance(value, tuple):
        keys, values = value
        return dict(zip(to_array(keys).tolist(), to_array(values).tolist(), strict=True))
    return to_array(value) if isinstance(value, OnnxTensor) else value


def named_from_native(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: from_native(value) for name, value in pairs}
