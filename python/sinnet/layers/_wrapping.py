"""What the wrappers of both frameworks share: the forward function, and the default conversions.

`convert_inputs(model, X, is_train)` returns an `ArgsKwargs` for the foreign model, and a function
from those arguments' gradients to `dX`. `convert_outputs(model, (X, outputs), is_train)` returns
`Y`, and a function from `dY` to the `ArgsKwargs` for the framework's `backward`.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from .._nested import copy_arrays
from ..model import AnyModel
from ..types import ArgsKwargs
from ..util import convert_recursive, is_xp_array, iterate_recursive

# A result, with the callback that takes its gradient.
Conversion = tuple[Any, Callable[[Any], Any]]
# A `convert_inputs` or a `convert_outputs`.
Converter = Callable[..., Any]


def forward(model: AnyModel, X: Any, is_train: bool) -> Conversion:
    """The forward function of every wrapper."""
    shim: Any = model.shims[0]
    # The callback may read the input, which by then the caller may have changed.
    X = copy_arrays(X)
    if is_train:
        return _run_converted(model, X, shim.begin_update, is_train=True)

    def predict(inputs: ArgsKwargs) -> tuple[Any, None]:
        return shim.predict(inputs), None

    Y, _ = _run_converted(model, X, predict, is_train=False)
    expect_same_weights = shim.watch_weights(is_train=False)

    def backprop(dY: Any) -> Any:
        # Few callers use this callback, so it runs the model again to save recording every prediction.
        expect_same_weights()
        record = functools.partial(shim.record, is_train=False)
        # The model stays in evaluation mode. `is_train` only makes the conversions ask for gradients.
        _, recorded_backprop = _run_converted(model, X, record, is_train=True)
        return recorded_backprop(dY)

    return Y, backprop


def _run_converted(
    model: AnyModel, X: Any, run: Callable[[ArgsKwargs], tuple[Any, Any]], is_train: bool
) -> Conversion:
    """Call `run` between the conversions to and from the framework's tensors."""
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
    """Convert `X` to the arguments of a foreign model.

    A dict gives keyword arguments, a list or tuple positional ones, and anything else the only one.
    """
    foreign = convert_recursive(is_xp_array, to_foreign, X)
    if isinstance(X, ArgsKwargs):
        arguments = foreign
    elif isinstance(X, dict):
        arguments = ArgsKwargs((), foreign)
    elif isinstance(X, list | tuple):
        arguments = ArgsKwargs(tuple(foreign), {})
    else:
        arguments = ArgsKwargs((foreign,), {})

    def convert_gradients(gradients: ArgsKwargs) -> Any:
        gradients = convert_recursive(is_foreign, from_foreign, gradients)
        if isinstance(X, ArgsKwargs):
            return gradients
        if isinstance(X, dict):
            return gradients.kwargs
        if isinstance(X, list | tuple):
            return gradients.args
        return gradients.args[0]

    return arguments, convert_gradients


def pair_gradients(outputs: Any, dY: Any, is_foreign: Callable[[Any], bool]) -> Iterator[tuple[Any, Any]]:
    """Each tensor in the nested `outputs`, with its gradient from `dY`, which is nested alike.

    An output is skipped if its gradient is `None` or its key is missing.
    """
    if dY is None:
        return
    first_tensor = next(iter(iterate_recursive(is_foreign, outputs)), None)
    if first_tensor is None:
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
