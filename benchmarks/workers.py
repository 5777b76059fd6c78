"""Time the tagger's training on two workers of one thread each, and on one, in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import json
import math
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from harness import ROOT, Command, measure, ratio, treebank

TORCHRUN: Command = [ROOT / "benchmarks/loopback_torchrun.py", "--nproc-per-node", "2"]


class Epoch(NamedTuple):
    words_per_second: float
    dev_accuracy: float
    # What each worker sent through sockets.
    bytes_per_step: float


def loopback_bytes() -> int:
    """All that has crossed the loopback interface. Linux only."""
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def train_one_epoch(data: Path, workers: int, batch_size: int) -> Epoch:
    launcher = TORCHRUN if workers > 1 else []
    with tempfile.TemporaryDirectory() as folder:
        command: Command = [sys.executable, *launcher, "-m", "sinnet", "train"]
        command += [ROOT / "examples/tagger.cfg", "--output", folder, "--training.max_epochs", "1"]
        command += ["--paths.train", treebank(data, "train"), "--paths.dev", treebank(data, "dev")]
        command += ["--training.batch_size", str(batch_size)]
        bytes_before = loopback_bytes()
        output = measure(command, threads=1).output
        bytes_per_worker = (loopback_bytes() - bytes_before) / workers
        metrics = json.loads((Path(folder) / "metrics.jsonl").read_text())
    if metrics["workers"] != workers:
        raise SystemExit(f"{metrics['workers']} workers ran instead of {workers}")
    # The output starts with "Training on N examples".
    examples = int(output.split()[2])
    steps = math.ceil(examples / batch_size)
    return Epoch(metrics["words_per_second"], metrics["dev_accuracy"], bytes_per_worker / steps)


def report(workers: int, epochs: list[Epoch]) -> None:
    speed = statistics.median(epoch.words_per_second for epoch in epochs)
    accuracy = statistics.median(epoch.dev_accuracy for epoch in epochs)
    megabytes = statistics.median(epoch.bytes_per_step for epoch in epochs) / 1e6
    print(
        f"  {workers}: {speed:7,.0f} words/s, {accuracy:.2%} right, {megabytes:.2f} MB a step through sockets"
    )


def compare(data: Path, batch_size: int, rounds: int) -> None:
    alone = []
    together = []
    for _ in range(rounds):
        alone.append(train_one_epoch(data, 1, batch_size))
        together.append(train_one_epoch(data, 2, batch_size))
    print(f"{batch_size} sentences a batch, median of {rounds} rounds:")
    report(1, alone)
    report(2, together)
    speeds_alone = [epoch.words_per_second for epoch in alone]
    speeds_together = [epoch.words_per_second for epoch in together]
    print(f"  two over one: {ratio(speeds_together, speeds_alone)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64, 256, 1024])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sockets", action="store_true", help="share no memory, as on several machines")
    args = parser.parse_args()
    os.environ["SINNET_SHARED_MEMORY"] = "0" if args.sockets else "1"
    for batch_size in args.batch_sizes:
        compare(args.data, batch_size, args.rounds)


if __name__ == "__main__":
    main()
