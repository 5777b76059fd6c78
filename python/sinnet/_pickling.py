"""A layer's state for `pickle` and `deepcopy`."""

import weakref
from typing import TYPE_CHECKING, Any

import numpy

if TYPE_CHECKING:
    from .model import AnyModel

# The fields of a `Model` that are rebuilt from its state. Any others are a subclass's or a user's.
_OWN_FIELDS = {
    "id",
    "_node",
    "_children",
    "_shims",
    "_kept_attrs",
    "_kept_refs",
    "_ops",
    "_forward",
    "_built_in",
    "_init",
}


class PickledParam:
    """A param's values in a layer's state. It keeps tied params tied.

    `pickle` and `deepcopy` restore an object that occurs twice as one object, but each `get_param` makes
    a new view. So all views of the same memory share one of these, for as long as the tool remembers it.
    """

    def __init__(self, array: Any) -> None:
        self.array = array

    @staticmethod
    def of(array: Any) -> "PickledParam":
        if array is None:
            return PickledParam(None)
        address = array.ctypes.data if isinstance(array, numpy.ndarray) else array.data.ptr
        return _BY_MEMORY.setdefault((address, array.shape, array.dtype), PickledParam(array))


_BY_MEMORY: "weakref.WeakValueDictionary[object, PickledParam]" = weakref.WeakValueDictionary()


def get_state(layer: "AnyModel") -> dict[str, Any]:
    return {
        "id": layer.id,
        "grads": {name: layer.get_grad(name) for name in layer.grad_names},
        "vars": {name: value for name, value in vars(layer).items() if name not in _OWN_FIELDS},
        "forward": layer._forward,
        "init": layer._init,
        "dims": {name: layer.maybe_get_dim(name) for name in layer.dim_names},
        "params": {name: PickledParam.of(layer.maybe_get_param(name)) for name in layer.param_names},
        "layers": layer.layers,
        "shims": layer.shims,
        "attrs": layer.attrs,
        "refs": {name: layer.maybe_get_ref(name) for name in layer.ref_names},
        "ops": layer.ops,
    }


def set_state(layer: "AnyModel", state: dict[str, Any]) -> None:
    """Fill a blank layer with what `get_state` returned."""
    layer._fill(
        forward=state["forward"],
        init=state["init"],
        dims=state["dims"],
        params={},
        layers=state["layers"],
        shims=state["shims"],
        attrs=state["attrs"],
        refs=state["refs"],
        ops=state["ops"],
    )
    for name, param in state["params"].items():
        layer.set_param(name, param.array)
        # The next layer that has this param is given a view of it, which ties the two.
        param.array = layer.maybe_get_param(name)
    vars(layer).update(state["vars"])
    layer.id = state["id"]
    for name, gradient in state["grads"].items():
        layer.set_grad(name, gradient)
