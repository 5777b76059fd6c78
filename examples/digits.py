"""Train a classifier of handwritten digits, with a layer from PyTorch or MXNet in the middle if asked.

Usage: python examples/digits.py [pytorch | mxnet]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from sinnet import api
from sinnet.api import Adam, CategoricalCrossentropy, Model, Optimizer, Relu, Softmax, chain
from sinnet.types import Floats2d, Ints1d


def load_digits() -> tuple[Floats2d, Ints1d, Floats2d, Ints1d]:
    """The pixels and labels to train on, and those of every fifth row, which is held out."""
    table = np.loadtxt(Path(__file__).with_name("digits.csv"), delimiter=",", skiprows=1, dtype="float32")
    pixels = table[:, :-1] / 16
    labels = table[:, -1].astype("int64")
    is_held_out = np.arange(len(table)) % 5 == 0
    return pixels[~is_held_out], labels[~is_held_out], pixels[is_held_out], labels[is_held_out]


def train(model: Model[Floats2d, Floats2d], pixels: Floats2d, labels: Ints1d) -> Optimizer:
    """Train for 20 epochs. Return the optimizer, which holds the running averages of the weights."""
    loss = CategoricalCrossentropy()
    optimizer = Adam(0.005)
    for _ in range(20):
        for X, Y in model.ops.multibatch(32, pixels, labels, shuffle=True):
            guesses, backprop = model.begin_update(X)
            backprop(loss.get_grad(guesses, Y))
            model.finish_update(optimizer)
    return optimizer


def accuracy(model: Model[Floats2d, Floats2d], pixels: Floats2d, labels: Ints1d) -> float:
    return float(np.mean(model.predict(pixels).argmax(axis=1) == labels))


def middle_layer(framework: str | None) -> Model[Any, Any]:
    if framework == "pytorch":
        from torch import nn

        return api.PyTorchWrapper(nn.Sequential(nn.Linear(64, 64), nn.ReLU()))
    if framework == "mxnet":
        api.enable_mxnet()
        from mxnet import gluon

        block = gluon.nn.Dense(64, activation="relu")
        block.initialize()
        return api.MXNetWrapper(block)
    return Relu(64)


def main(framework: str | None = None) -> None:
    pixels, labels, test_pixels, test_labels = load_digits()
    model = chain(Relu(64), middle_layer(framework), Softmax(10))
    # A few rows are enough to infer the widths that were left out.
    model.initialize(X=pixels[:5])
    optimizer = train(model, pixels, labels)
    with model.use_params(optimizer.averages):
        print(f"{accuracy(model, test_pixels, test_labels):.2%} of the held-out digits are right")


if __name__ == "__main__":
    main(*sys.argv[1:])
