import subprocess
import sys

import numpy

from sinnet.api import Model


def floats(*shape):
    return numpy.random.normal(size=shape).astype("f")


def scale_forward(model, X, is_train):
    factors = model.get_param("factors")

    def backprop(dY):
        model.inc_grad("factors", (dY * X).sum(axis=0))
        return dY * factors

    return X * factors, backprop


def scale_init(model, X=None, Y=None):
    model.set_dim("nO", X.shape[1])
    model.set_param("factors", numpy.random.uniform(1, 2, X.shape[1]).astype("f"))


def Scale():
    """A layer in Python with a param."""
    return Model("scale", scale_forward, init=scale_init, dims={"nO": None}, params={"factors": None})


def function_layer(function, backprop=lambda dY: dY):
    return Model("function", lambda model, X, is_train: (function(X), backprop))


def train_step(model, X, optimizer):
    Y, backprop = model.begin_update(X)
    backprop(Y)
    model.finish_update(optimizer)


def run_python(source):
    """What a program prints in a fresh interpreter."""
    return subprocess.run(
        [sys.executable, "-c", source], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
