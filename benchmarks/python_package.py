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
from harness import ROOT, measure, ratio, report_growth, treebank

import sinnet
from sinnet.api import Adam, Linear, Model, Relu, chain


def training(command: Path, train: Path, dev: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        by_command: list[str | Path] = [command, "train", ROOT / "examples/tagger.cfg", "--output", folder]
        by_command += ["--paths.train", train, "--paths.dev", dev, "--training.max_epochs", "1"]
        for threads in [1, 2]:
            ours, theirs = [], []
            for _ in range(rounds):
                output, _ = measure([sys.executable, ROOT / "examples/tagger.py", train, dev, "1"], threads)
                ours.append(json.loads(output)["words_per_second"])
                measure(by_command, threads)
                theirs.append(json.loads(Path(folder, "metrics.jsonl").read_text())["words_per_second"])
            print(
                f"Training on {threads} thread(s), Python's speed over the command's: {ratio(ours, theirs)}"
            )


def threads(dev: Path, rounds: int) -> None:
    sinnet.set_num_threads(1)
    corpus = tagger.Corpus(str(dev), tagger.encode)
    model = tagger.build(len(corpus.tags)).initialize(corpus.inputs[:8])
    batches = list(model.ops.minibatch(64, corpus.inputs)) * 4

    def rate(count: int) -> float:
        workers = [
            threading.Thread(target=lambda: [len(model.predict(batch)) for batch in batches])
            for _ in range(count)
        ]
        start = time.perf_counter()
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        return count / (time.perf_counter() - start)

    one, two = zip(*((rate(1), rate(2)) for _ in range(rounds)), strict=True)
    print(f"Predicting, two Python threads' rate over one's: {ratio(list(two), list(one))}")


def native_model() -> Model[Any, Any]:
    return chain(Relu(256, 256, dropout=0.1), Linear(8, 256)).initialize()


def mixed_model() -> Model[Any, Any]:
    def forward(model: Model[Any, Any], X: Any, is_train: bool) -> tuple[Any, Callable[..., Any]]:
        return 2 * X, lambda dY: 2 * dY

    return chain(Model("double", forward, attrs={"names": ["a"]}), native_model())


def memory(kind: str, build: Callable[[], Model[Any, Any]]) -> None:
    X, kept = np.ones((4, 256), "float32"), (build(), Adam())

    def step(model: Model[Any, Any], optimizer: Any) -> None:
        Y, backprop = model.begin_update(X)
        backprop(Y)
        model.finish_update(optimizer)
        model.predict(X)

    report_growth(f"steps and predictions, {kind} layers", 100_000, lambda: step(*kept))
    report_growth(f"models built, trained and dropped, {kind} layers", 1000, lambda: step(build(), Adam()))


def imports(rounds: int) -> None:
    def seconds(module: str) -> float:
        source = (
            f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
        )
        return float(measure([sys.executable, "-c", source], 1)[0])

    extra = [seconds("sinnet.api") - seconds("numpy") for _ in range(3 * rounds)]
    print(f"`import sinnet.api` takes {statistics.median(extra):.3f} s more than `import numpy`")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    train, dev = (treebank(args.data, part) for part in ["train", "dev"])
    imports(args.rounds)
    training(args.build / "sinnet", train, dev, args.rounds)
    threads(dev, args.rounds)
    memory("built-in", native_model)
    memory("mixed", mixed_model)


if __name__ == "__main__":
    main()
