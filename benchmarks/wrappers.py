"""Time a training step through Sinnet's PyTorch wrapper and through Thinc's, in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import copy
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import thinc.api
import torch
from harness import ratio, report_growth
from torch import nn

import sinnet.api


def tiny() -> tuple[Any, tuple[int, ...]]:
    """A module and the shape of its input. With this one, the wrapper's own overhead is all there is."""
    return nn.Linear(8, 8), (4, 8)


def large() -> tuple[Any, tuple[int, ...]]:
    """An encoder of MiniLM's size, and the shape of its input."""
    layer = nn.TransformerEncoderLayer(384, 12, 1536, dropout=0.0, batch_first=True)
    return nn.TransformerEncoder(layer, 6), (8, 32, 384)


def stepper(library: Any, module: Any, X: Any) -> Callable[[], Any]:
    """A function that takes one step, and returns the outputs that it started from."""
    model = library.PyTorchWrapper(copy.deepcopy(module))
    optimizer = library.Adam(1e-4)

    def step() -> Any:
        Y, backprop = model.begin_update(X)
        backprop(Y - X)
        model.finish_update(optimizer)
        return Y

    return step


def steps_per_second(step: Callable[[], Any], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        step()
    return count / (time.perf_counter() - start)


def compare(module: Any, input_shape: tuple[int, ...], steps: int, rounds: int) -> None:
    X = np.random.default_rng(0).normal(size=input_shape).astype("float32")
    sinnet_step = stepper(sinnet.api, module, X)
    thinc_step = stepper(thinc.api, module, X)
    # These steps warm both up, and show that they train alike.
    for _ in range(3):
        np.testing.assert_allclose(sinnet_step(), thinc_step(), atol=1e-3)
    ours = []
    theirs = []
    for _ in range(rounds):
        ours.append(steps_per_second(sinnet_step, steps))
        theirs.append(steps_per_second(thinc_step, steps))
    size = sum(weights.numel() for weights in module.parameters())
    print(f"{size:,} weights, Sinnet's speed over Thinc's: {ratio(ours, theirs)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    sinnet.set_num_threads(args.threads)
    compare(*tiny(), steps=2000, rounds=args.rounds)
    compare(*large(), steps=5, rounds=args.rounds)
    step = stepper(sinnet.api, nn.Linear(128, 128), np.ones((32, 128), "float32"))
    report_growth("steps through the wrapper", 10_000, step)


if __name__ == "__main__":
    main()
