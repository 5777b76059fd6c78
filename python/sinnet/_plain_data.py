"""Values that MessagePack has no type for, as the maps that Thinc writes in their place."""

from typing import Any

import numpy

from .util import is_cupy_array, to_numpy


def to_plain(value: Any) -> Any:
    """A simpler form of `value` for the file format. Raises a `TypeError` if there is none."""
    if is_cupy_array(value):
        value = to_numpy(value)
    if _is_plain_array(value):
        return {
            b"nd": True,
            b"type": value.dtype.str,
            b"kind": b"",
            b"shape": value.shape,
            b"data": value.tobytes(),
        }
    if isinstance(value, numpy.number | numpy.bool_):
        return {b"nd": False, b"type": value.dtype.str, b"data": value.tobytes()}
    if isinstance(value, complex):
        return {b"complex": True, b"data": repr(value)}
    # An instance of a subclass, such as an enum's member, is saved as its base type.
    base: Any
    for base in (int, float, str, bytes):
        if isinstance(value, base) and type(value) is not base:
            # `str(value)` would be the name of an enum's member, not its text.
            return str.__str__(value) if isinstance(value, str) else base(value)
    raise TypeError(f"a {type(value).__name__} cannot be saved: register a function with `serialize_attr`")


def _is_plain_array(value: Any) -> bool:
    """Whether its bytes say all: it holds no objects or records, and has no mask."""
    return isinstance(value, numpy.ndarray) and value.dtype.kind not in "OV" and not hasattr(value, "mask")


def from_entries(entries: list[tuple[Any, Any]]) -> Any:
    """A saved map as a dict, or as the array or number that `to_plain` made it from."""
    fields = {_hashable(key): value for key, value in entries}
    if b"nd" in fields:
        values = numpy.frombuffer(fields[b"data"], dtype=fields[b"type"])
        is_array = fields[b"nd"]
        return values.reshape(fields[b"shape"]).copy() if is_array else values[0]
    if b"complex" in fields:
        return complex(fields[b"data"])
    return fields


def _hashable(key: Any) -> Any:
    """A tuple is saved as a list, which cannot be a key."""
    if isinstance(key, list):
        return tuple(_hashable(item) for item in key)
    return key
