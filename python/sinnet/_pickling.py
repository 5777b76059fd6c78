"""Keeping tied params tied through `pickle` and `deepcopy`."""

import weakref
from typing import Any

import numpy


class PickledParam:
    """A param's values in a model's state.

    Both tools keep one object one, but each `get_param` makes a new view. So all views of the same
    memory get the same holder, for as long as the tool remembers it.
    """

    def __init__(self, array: Any) -> None:
        self.array = array

    @staticmethod
    def of(array: Any) -> "PickledParam":
        if array is None:
            return PickledParam(None)
        address = array.ctypes.data if isinstance(array, numpy.ndarray) else array.data.ptr
        return _HOLDERS.setdefault((address, array.shape, array.dtype), PickledParam(array))


_HOLDERS: "weakref.WeakValueDictionary[object, PickledParam]" = weakref.WeakValueDictionary()
