import dataclasses

import samples

from sinnet.api import NumpyOps, Padded, Ragged
from sinnet.util import convert_recursive, is_xp_array


def move(data, ops):
    """Any batch on the device of `ops`."""

    def convert(item):
        if isinstance(item, Ragged):
            return Ragged(ops.asarray(item.dataXd), ops.asarray(item.lengths))
        if isinstance(item, Padded):
            return Padded(*(ops.asarray(getattr(item, field.name)) for field in dataclasses.fields(item)))
        return ops.asarray(item)

    return convert_recursive(
        lambda item: is_xp_array(item) or isinstance(item, Ragged | Padded), convert, data
    )


def assert_alike(on_gpu, on_cpu, ops):
    """The first is on the GPU of `ops`, and has the values of the second."""
    assert {getattr(leaf.device, "id", "cpu") for leaf in samples.leaves(on_gpu)} <= {ops.device_id}
    samples.assert_alike(move(on_gpu, NumpyOps()), on_cpu)
