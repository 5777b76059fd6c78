"""A layer of your own: PReLU, a ReLU that learns a slope for the negative values of each column.

    Y = X           where X > 0
    Y = slopes * X  elsewhere

`X` and `Y` are `(rows, nO)`, and `slopes` is `(nO,)`.

Usage: python examples/custom_layer.py

A config can use the layer as `@layers = "prelu.v1"`, if the command is given `--code custom_layer.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy

from sinnet.api import Adam, L2Distance, Linear, Model, chain, fix_random_seed, registry
from sinnet.types import Floats2d


@registry.layers("prelu.v1")
def PReLU(nO: int | None = None, initial_slope: float = 0.25) -> Model[Floats2d, Floats2d]:
    # `None` declares a dim or a param that `init` fills in. Attrs are saved with the model.
    return Model(
        "prelu",
        forward,
        init=init,
        dims={"nO": nO},
        params={"slopes": None},
        attrs={"initial_slope": initial_slope},
    )


def init(model: Model[Floats2d, Floats2d], X: Floats2d | None = None, Y: Any = None) -> None:
    """Infer the width from a sample of the input, and give the slopes their first values."""
    if X is not None:
        model.set_dim("nO", X.shape[1])
    slopes = model.ops.alloc1f(model.get_dim("nO")) + model.attrs["initial_slope"]
    model.set_param("slopes", slopes)


def forward(
    model: Model[Floats2d, Floats2d], X: Floats2d, is_train: bool
) -> tuple[Floats2d, Callable[[Floats2d], Floats2d]]:
    # `xp` is numpy on the CPU, and CuPy on a GPU.
    xp = model.ops.xp
    factors = xp.where(X > 0, 1, model.get_param("slopes"))
    negative_part = xp.minimum(X, 0)

    def backprop(dY: Floats2d) -> Floats2d:
        """Add to the gradient of the slopes, and return that of the input."""
        model.inc_grad("slopes", (dY * negative_part).sum(axis=0))
        dX: Floats2d = dY * factors
        return dX

    return X * factors, backprop


def main() -> None:
    """Learn the absolute value, which takes a negative slope."""
    fix_random_seed(0)
    X = numpy.linspace(-1, 1, 64, dtype="float32").reshape(-1, 1)
    Y = numpy.abs(X)
    model = chain(PReLU(), Linear(1)).initialize(X=X)

    loss = L2Distance()
    optimizer = Adam(0.05)
    for _ in range(300):
        guesses, backprop = model.begin_update(X)
        backprop(loss.get_grad(guesses, Y))
        model.finish_update(optimizer)

    slope = model.layers[0].get_param("slopes")[0]
    error = numpy.abs(model.predict(X) - Y).max()
    print(f"learned slope {slope:.2f}, largest error {error:.2f}")


if __name__ == "__main__":
    main()
