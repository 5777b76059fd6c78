"""Time a training step on a small and a large embedding table, in turn, and beside dense steps.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import statistics
import time
from typing import Any

import numpy as np
from harness import ratio

import sinnet
from sinnet.api import Adam, Embed, HashEmbed, fix_random_seed

LAYERS: dict[str, Any] = {"Embed": Embed, "HashEmbed": HashEmbed}


class Training:
    """A table with Adam's defaults. Two with the same sizes get the same weights and batches."""

    def __init__(self, layer: str, rows: int, args: argparse.Namespace, is_dense: bool = False) -> None:
        fix_random_seed(0)
        self.model = LAYERS[layer](args.width, rows).initialize()
        self.optimizer = Adam(0.001)
        # A table steps densely while Python holds a view of it.
        self.view = self.model.get_param("E") if is_dense else None
        self.random = np.random.default_rng(0)
        self.rows = rows
        self.targets = self.random.normal(size=(args.ids, args.width)).astype("float32")

    def milliseconds_per_step(self, steps: int) -> float:
        """Train on fresh ids, which are uniform, so that a large table's rows are in no cache."""
        batches = self.random.integers(self.rows, size=(steps, len(self.targets)), dtype="uint64")
        start = time.perf_counter()
        for ids in batches:
            vectors, backprop = self.model.begin_update(ids)
            backprop(vectors - self.targets)
            self.model.finish_update(self.optimizer)
        return (time.perf_counter() - start) / steps * 1000

    def weights_and_averages(self) -> Any:
        assert self.optimizer.averages is not None
        return np.stack([self.model.get_param("E"), self.optimizer.averages[self.model.id, "E"]])


def check_against_dense(layer: str, rows: int, args: argparse.Namespace) -> None:
    lazy = Training(layer, rows, args)
    dense = Training(layer, rows, args, is_dense=True)
    lazy.milliseconds_per_step(args.steps)
    dense_time = dense.milliseconds_per_step(args.steps)
    difference = np.abs(lazy.weights_and_averages() - dense.weights_and_averages()).max()
    print(f"  {rows:9,} rows, dense: {dense_time:6.2f} ms a step, largest difference {difference:.1e}")
    if not difference < 1e-5:
        raise SystemExit("lazy and dense steps disagree")


def compare(layer: str, args: argparse.Namespace) -> None:
    print(f"{layer}, {args.ids} ids of width {args.width}, {args.steps} steps a round:", flush=True)
    if not args.skip_dense:
        for rows in args.rows:
            check_against_dense(layer, rows, args)

    trainings = [Training(layer, rows, args) for rows in args.rows]
    # The first step allocates the optimizer's memory.
    for training in trainings:
        training.milliseconds_per_step(1)
    times: list[list[float]] = [[] for _ in trainings]
    for _ in range(args.rounds):
        for training, own_times in zip(trainings, times, strict=True):
            own_times.append(training.milliseconds_per_step(args.steps))
    for rows, own_times in zip(args.rows, times, strict=True):
        median = statistics.median(own_times)
        print(
            f"  {rows:9,} rows, usual: {median:6.2f} ms a step, over the first: {ratio(own_times, times[0])}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", nargs="+", choices=LAYERS, default=list(LAYERS))
    parser.add_argument("--rows", type=int, nargs="+", default=[5_000, 50_000, 500_000])
    parser.add_argument("--width", type=int, default=96)
    parser.add_argument("--ids", type=int, default=500)
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--skip-dense", action="store_true", help="leave out the slow comparison")
    args = parser.parse_args()
    sinnet.set_num_threads(args.threads)
    for layer in args.layers:
        compare(layer, args)


if __name__ == "__main__":
    main()
