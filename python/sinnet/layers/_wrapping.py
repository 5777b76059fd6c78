"""What the wrappers of both frameworks share: the forward function, and the default conversions.

`convert_inputs(model, X, is_train)` returns an `ArgsKwargs` for the foreign model, and a function
from those arguments' gradients to `dX`. `convert_outputs(model, (X, outputs), is_train)` returns
`Y`, and a function from `dY` to the `ArgsKwargs` for the framework's `backward`.
"""

from collections.abc import Callable, Iterator
from typing import Any

from .._nested import copy_arrays
from ..model import AnyModel
from ..types import ArgsKwargs
from ..util import convert_recursive, is_xp_array, iterate_recursive

Conversion = tuple[Any, Callable[[Any], Any]]


def forward(model: AnyModel, X: Any, is_train: bool) -> Conversion:
    shim: Any = model.shims[0]
    # The callback may read the input, which by then the caller may have changed.
    X = copy_arrays(X)
    if is_train:
        return _through(model, X, shim.begin_update, is_train=True)
    Y, _ = _through(model, X, lambda inputs: (shim.predict(inputs), None), is_train=False)
    expect_same_weights = shim.watch_weights(is_train=False)

    def backprop(dY: Any) -> Any:
        # Few callers use this callback, so it runs the model again to save recording every prediction.
        expect_same_weights()
        _, recorded = _through(model, X, lambda inputs: shim.record(inputs, is_train=False), is_train=True)
        return recorded(dY)

    return Y, backprop


def _through(
    model: AnyModel, X: Any, run: Callable[[ArgsKwargs], tuple[Any, Any]], is_train: bool
) -> Conversion:
    inputs, convert_dX = model.attrs["convert_inputs"](model, X, is_train)
    outputs, backprop = run(inputs)
    Y, convert_dY = model.attrs["convert_outputs"](model, (X, outputs), is_train)

    def backprop_arrays(dY: Any) -> Any:
        model._node.expect_known_gradient(dY)
        return convert_dX(backprop(convert_dY(dY)))

    return Y, backprop_arrays


def as_arguments(
    X: Any,
    to_foreign: Callable[[Any], Any],
    is_foreign: Callable[[Any], bool],
    from_foreign: Callable[[Any], Any],
) -> Conversion:
    """A dict gives keyword arguments, a list or tuple positional ones, and anything else the only one."""
    foreign = convert_recursive(is_xp_array, to_foreign, X)

    def convert_gradients(gradients: ArgsKwargs) -> Any:
        gradients = convert_recursive(is_foreign, from_foreign, gradients)
        if isinstance(X, ArgsKwargs):
            return gradients
        return (
            gradients.kwargs
            if isinstance(X, dict)
            else gradients.args
            if isinstance(X, list | tuple)
            else gradients.args[0]
        )

    if isinstance(X, ArgsKwargs):
        return foreign, convert_gradients
    if isinstance(X, dict):
        return ArgsKwargs((), foreign), convert_gradients
    return ArgsKwargs(tuple(foreign) if isinstance(X, list | tuple) else (foreign,), {}), convert_gradients


def pair_gradients(outputs: Any, dY: Any, is_foreign: Callable[[Any], bool]) -> Iterator[tuple[Any, Any]]:
    """Each output with its gradient. `None`, or a missing key, leaves outputs out."""
    if dY is None or not any(True for _ in iterate_recursive(is_foreign, outputs)):
        return
    if is_foreign(outputs):
        if not is_xp_array(dY) or dY.shape != tuple(outputs.shape):
            actual = dY.shape if is_xp_array(dY) else f"a {type(dY).__name__}"
            raise ValueError(f"expected a gradient of shape {tuple(outputs.shape)}, got {actual}")
        yield outputs, dY
    elif isinstance(outputs, dict):
        if not isinstance(dY, dict) or dY.keys() - outputs.keys():
            raise ValueError(f"expected a dict of gradients with keys among {list(outputs)}")
        for key, gradient in dY.items():
            yield from pair_gradients(outputs[key], gradient, is_foreign)
    else:
        if not isinstance(dY, list | tuple) or len(dY) != len(outputs):
            raise ValueError(f"expected a gradient for each of {len(outputs)} outputs, or None in its place")
        for output, gradient in zip(outputs, dY, strict=True):
            yield from pair_gradients(output, gradient, is_foreign)
