"""Replacing the arrays inside nested data."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

from ._arrays import module_of, on_device_of
from .types import ArgsKwargs


def map_nested(is_match: Callable[[Any], bool], convert: Callable[[Any], Any], value: Any) -> Any:
    """`value` with each matching item converted. Unlike `convert_recursive`, containers keep their class.

    It looks into lists, tuples, dicts, `ArgsKwargs`, and dataclasses that hold a matching item, such as
    `Padded`. Any other object is returned as it is.
    """

    def visit(item: Any) -> Any:
        return map_nested(is_match, convert, item)

    if is_match(value):
        return convert(value)
    if isinstance(value, tuple):
        items = [visit(item) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        # A named tuple's constructor takes its items one by one.
        return getattr(value, "_make", type(value))(items)
    if isinstance(value, list | dict):
        container = copy.copy(value)
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in entries:
            converted = visit(item)
            if converted is not item:
                container[key] = converted
        return container
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        if isinstance(value, ArgsKwargs) or any(is_match(item) for item in fields.values()):
            record = copy.copy(value)
            for name, item in fields.items():
                # Plain assignment fails on a frozen dataclass.
                object.__setattr__(record, name, visit(item))
            return record
    return value


def copy_arrays(value: Any) -> Any:
    """`value` with a copy of each numpy or CuPy array in it."""
    return map_nested(lambda item: module_of(item) is not None, _copy_array, value)


def _copy_array(array: Any) -> Any:
    with on_device_of(array):
        return array.copy()
