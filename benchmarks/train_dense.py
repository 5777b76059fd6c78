"""Time the training of dense networks in Sinnet and in PyTorch with its fused Adam, in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from harness import ratio

import sinnet
from sinnet.api import Adam, Relu, Softmax, chain, fix_random_seed, glorot_uniform_init

N_IN = 784
N_CLASSES = 10
LEARN_RATE = 1e-3
# The two libraries add Adam's `eps` at different places. With one this small, that makes no difference.
EPS = 1e-12
CHECKED_STEPS = 5

# Takes a step on inputs and their classes.
Step = Callable[[Any, Any], None]


class Size(NamedTuple):
    width: int
    batch_size: int
    timed_steps: int


SIZES = [
    Size(128, 128, 600),
    Size(512, 128, 150),
    Size(1024, 128, 60),
    Size(100, 100, 600),
    Size(160, 128, 500),
    Size(500, 150, 150),
    Size(1000, 100, 60),
    Size(1100, 256, 40),
]


def sinnet_model(width: int) -> Any:
    output = Softmax(N_CLASSES, width, init_W=glorot_uniform_init)
    return chain(Relu(width, N_IN), Relu(width, width), output).initialize()


def torch_copy(model: Any) -> torch.nn.Sequential:
    """The same network with the same weights, without the softmax, which PyTorch's loss includes."""
    modules: list[torch.nn.Module] = []
    for layer in model.layers:
        linear = torch.nn.Linear(layer.get_dim("nI"), layer.get_dim("nO"))
        with torch.no_grad():
            linear.weight.copy_(torch.tensor(layer.get_param("W")))
            linear.bias.copy_(torch.tensor(layer.get_param("b")))
        modules += [linear, torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*modules[:-1])


def sinnet_step(model: Any) -> Step:
    # PyTorch's Adam neither clips nor averages.
    optimizer = Adam(LEARN_RATE, eps=EPS, grad_clip=0.0, use_averages=False)
    one_hot = np.eye(N_CLASSES, dtype="f")

    def step(X: Any, classes: Any) -> None:
        Y, backprop = model.begin_update_for_params(X)
        backprop((Y - one_hot[classes]) / len(X))
        model.finish_update(optimizer)

    return step


def torch_step(module: torch.nn.Module) -> Step:
    optimizer = torch.optim.Adam(module.parameters(), lr=LEARN_RATE, eps=EPS, fused=True)

    def step(X: Any, classes: Any) -> None:
        torch.nn.functional.cross_entropy(module(X), classes).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def rows_per_second(step: Step, batches: list[Any]) -> float:
    start = time.perf_counter()
    for X, classes in batches:
        step(X, classes)
    return sum(len(X) for X, _ in batches) / (time.perf_counter() - start)


def compare(size: Size, rounds: int) -> None:
    random = np.random.default_rng(0)
    # The classes follow from the inputs, so that there is something to learn.
    teacher = random.standard_normal((N_IN, N_CLASSES), "f")
    batches = []
    for _ in range(size.timed_steps):
        X = random.standard_normal((size.batch_size, N_IN), "f")
        batches.append((X, (X @ teacher).argmax(axis=1)))
    torch_batches = [(torch.from_numpy(X), torch.from_numpy(classes)) for X, classes in batches]

    ours = []
    theirs = []
    for _ in range(rounds):
        model = sinnet_model(size.width)
        module = torch_copy(model)
        our_step = sinnet_step(model)
        their_step = torch_step(module)

        # These steps warm both up, and show that they train alike.
        rows_per_second(our_step, batches[:CHECKED_STEPS])
        rows_per_second(their_step, torch_batches[:CHECKED_STEPS])
        expected = torch.softmax(module(torch_batches[-1][0]), dim=1).detach().numpy()
        np.testing.assert_allclose(model.predict(batches[-1][0]), expected, atol=5e-3)

        ours.append(rows_per_second(our_step, batches[CHECKED_STEPS:]))
        theirs.append(rows_per_second(their_step, torch_batches[CHECKED_STEPS:]))
    name = f"Width {size.width}, batch {size.batch_size}"
    print(f"{name:24} {statistics.median(ours):9,.0f} rows/s, over PyTorch {ratio(ours, theirs)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    sinnet.set_num_threads(1)
    torch.set_num_threads(1)
    fix_random_seed(0)
    # Moments that decay to subnormal numbers would slow PyTorch down.
    torch.set_flush_denormal(True)
    for size in SIZES:
        compare(size, args.rounds)


if __name__ == "__main__":
    main()
