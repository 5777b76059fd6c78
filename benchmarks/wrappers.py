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
    return nn.Linear(8, 8), (4, 8)


def large() -> tuple[Any, tuple[int, ...]]:
    layer = nn.TransformerEncoderLayer(384, 12, 1536, dropout=0.0, batch_first=True)
    return nn.TransformerEncoder(layer, 6), (8, 32, 384)


def stepper(library: Any, module: Any, X: Any) -> Callable[[], Any]:
    """A function that takes one step, and returns the outputs that it started from."""
    model, optimizer = library.PyTorchWrapper(copy.deepcopy(module)), library.Adam(1e-4)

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    sinnet.set_num_threads(args.threads)
    for build, count in [(tiny, 2000), (large, 5)]:
        module, shape = build()
        X = np.random.default_rng(0).normal(size=shape).astype("float32")
        sides = [stepper(library, module, X) for library in [sinnet.api, thinc.api]]
        for _ in range(3):
            np.testing.assert_allclose(sides[0](), sides[1](), atol=1e-3)
        ours, theirs = zip(
            *([steps_per_second(step, count) for step in sides] for _ in range(args.rounds)), strict=True
        )
        size = sum(weights.numel() for weights in module.parameters())
        print(f"{size:,} weights, Sinnet's speed over Thinc's: {ratio(list(ours), list(theirs))}")
    report_growth(
        "steps through the wrapper",
        10_000,
        stepper(sinnet.api, nn.Linear(128, 128), np.ones((32, 128), "float32")),
    )


if __name__ == "__main__":
    main()
