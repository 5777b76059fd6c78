"""Moves batches between devices, and compares them."""

import dataclasses

import samples

from sinnet.api import NumpyOps, Padded, Ragged
from sinnet.util import convert_recursive, is_xp_array


def move(data, ops):
    """Puts any batch on the device of `ops`."""

    def is_convertible(item):
        return is_xp_array(item) or isinstance(item, Ragged | Padded)

    def convert(item):
        if isinstance(item, Ragged):
            return Ragged(ops.asarray(item.dataXd), ops.asarray(item.lengths))
        if isinstance(item, Padded):
            arrays = [getattr(item, field.name) for field in dataclasses.fields(item)]
            return Padded(*(ops.asarray(array) for array in arrays))
        return ops.asarray(item)

    return convert_recursive(is_convertible, convert, data)


def assert_alike(on_gpu, on_cpu, ops):
    """Asserts that `on_gpu` is on the GPU of `ops`, and has the values of `on_cpu`."""
    for array in samples.leaves(on_gpu):
        assert getattr(array.device, "id", "cpu") == ops.device_id
    samples.assert_alike(move(on_gpu, NumpyOps()), on_cpu)
