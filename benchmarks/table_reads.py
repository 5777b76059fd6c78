"""Time a training step for programs that read or edit a whole embedding table at every step.

Run it through scripts/bench. Each habit is timed with lazy steps and with dense ones, in turn.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import sinnet
from sinnet.api import Adam, Embed

Habit = Callable[[Any, Any], object]


def edit_one_row(model: Any, optimizer: Any) -> None:
    model.get_param("E")[0] += 1e-3


def edit_every_row(model: Any, optimizer: Any) -> None:
    model.get_param("E")[:] *= 0.999


def use_averages(model: Any, optimizer: Any) -> None:
    with model.use_params(optimizer.averages):
        pass


HABITS: dict[str, Habit] = {
    "nothing": lambda model, optimizer: None,
    "get_param": lambda model, optimizer: model.get_param("E")[0].sum(),
    "edit one row": edit_one_row,
    "edit every row": edit_every_row,
    "get_gradients": lambda model, optimizer: model.get_gradients(),
    "use_params": use_averages,
}


class Training:
    def __init__(self, args: argparse.Namespace, is_dense: bool) -> None:
        self.args = args
        self.model: Any = Embed(args.width, args.rows).initialize()
        self.optimizer = Adam(0.001)
        # A table steps densely while Python holds a view of it.
        self.view = self.model.get_param("E") if is_dense else None
        self.random = np.random.default_rng(0)

    def milliseconds_per_step(self, habit: Habit) -> float:
        batches = self.random.integers(self.args.rows, size=(self.args.steps, self.args.ids))
        start = time.perf_counter()
        for ids in batches:
            vectors, backprop = self.model.begin_update(ids)
            backprop(vectors + 1)
            habit(self.model, self.optimizer)
            self.model.finish_update(self.optimizer)
        return float((time.perf_counter() - start) / len(batches) * 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--ids", type=int, default=500)
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    sinnet.set_num_threads(args.threads)
    for name, habit in HABITS.items():
        lazy = Training(args, is_dense=False)
        dense = Training(args, is_dense=True)
        lazy_times = []
        dense_times = []
        for _ in range(args.rounds):
            lazy_times.append(lazy.milliseconds_per_step(habit))
            dense_times.append(dense.milliseconds_per_step(habit))
        lazy_time = statistics.median(lazy_times)
        dense_time = statistics.median(dense_times)
        print(f"{name:15} lazy {lazy_time:6.2f} ms a step, dense {dense_time:6.2f}", flush=True)


if __name__ == "__main__":
    main()
