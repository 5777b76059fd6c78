"""Measure the Python package: training beside the command, threads, memory and the import.

Run it through scripts/bench. docs/performance.md gives the methods.
"""

import argparse
import json
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tagger
from harness import ROOT, Command, measure, ratio, report_growth, treebank

import sinnet
from sinnet.api import Adam, Linear, Model, Relu, chain


def compare_training(sinnet_command: Path, train: Path, dev: Path, rounds: int) -> None:
    """One epoch of the tagger in a Python loop, beside one in the command."""
    in_python: Command = [sys.executable, ROOT / "examples/tagger.py", train, dev, "1"]
    with tempfile.TemporaryDirectory() as folder:
        by_command: Command = [sinnet_command, "train", ROOT / "examples/tagger.cfg", "--output", folder]
        by_command += ["--paths.train", train, "--paths.dev", dev, "--training.max_epochs", "1"]
        for threads in [1, 2]:
            python_speeds = []
            command_speeds = []
            for _ in range(rounds):
                epoch = json.loads(measure(in_python, threads).output)
                python_speeds.append(epoch["words_per_second"])
                measure(by_command, threads)
                epoch = json.loads(Path(folder, "metrics.jsonl").read_text())
                command_speeds.append(epoch["words_per_second"])
            relative = ratio(python_speeds, command_speeds)
            print(f"Training on {threads} thread(s), Python's speed over the command's: {relative}")


def compare_threads(dev: Path, rounds: int) -> None:
    """Two Python threads that predict with one model, beside one thread."""
    sinnet.set_num_threads(1)
    corpus = tagger.Corpus(str(dev), tagger.encode)
    model = tagger.build(len(corpus.tags)).initialize(corpus.inputs[:8])
    batches = list(model.ops.minibatch(64, corpus.inputs)) * 4

    def predict_all() -> None:
        for batch in batches:
            model.predict(batch)

    def passes_per_second(thread_count: int) -> float:
        workers = [threading.Thread(target=predict_all) for _ in range(thread_count)]
        start = time.perf_counter()
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        return thread_count / (time.perf_counter() - start)

    one = []
    two = []
    for _ in range(rounds):
        one.append(passes_per_second(1))
        two.append(passes_per_second(2))
    print(f"Predicting, two Python threads' rate over one's: {ratio(two, one)}")


def native_model() -> Model[Any, Any]:
    return chain(Relu(256, 256, dropout=0.1), Linear(8, 256)).initialize()


def mixed_model() -> Model[Any, Any]:
    def forward(model: Model[Any, Any], X: Any, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        return 2 * X, lambda dY: 2 * dY

    return chain(Model("double", forward, attrs={"names": ["a"]}), native_model())


def report_memory(kind: str, build: Callable[[], Model[Any, Any]]) -> None:
    """Look for leaks, in one model that is kept and in many that are dropped."""
    X = np.ones((4, 256), "float32")
    kept_model = build()
    kept_optimizer = Adam()

    def step(model: Model[Any, Any], optimizer: Any) -> None:
        Y, backprop = model.begin_update(X)
        backprop(Y)
        model.finish_update(optimizer)
        model.predict(X)

    report_growth(f"steps and predictions, {kind} layers", 100_000, lambda: step(kept_model, kept_optimizer))
    report_growth(f"models built, trained and dropped, {kind} layers", 1000, lambda: step(build(), Adam()))


def seconds_to_import(module: str) -> float:
    source = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return float(measure([sys.executable, "-c", source], threads=1).output)


def report_import(rounds: int) -> None:
    extra = [seconds_to_import("sinnet.api") - seconds_to_import("numpy") for _ in range(3 * rounds)]
    print(f"`import sinnet.api` takes {statistics.median(extra):.3f} s more than `import numpy`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    train = treebank(args.data, "train")
    dev = treebank(args.data, "dev")
    report_import(args.rounds)
    compare_training(args.build / "sinnet", train, dev, args.rounds)
    compare_threads(dev, args.rounds)
    report_memory("built-in", native_model)
    report_memory("mixed", mixed_model)


if __name__ == "__main__":
    main()
