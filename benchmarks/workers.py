"""Time the tagger's training on two workers of one thread each, and on one, in turn.

Run it through scripts/bench. docs/performance.md gives the method.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from harness import ROOT, measure, ratio, treebank

TORCHRUN: list[str | Path] = [ROOT / "benchmarks/loopback_torchrun.py", "--nproc-per-node", "2"]


def loopback_bytes() -> int:
    """All that has crossed the loopback interface. Linux only."""
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def train(data: Path, workers: int, batch_size: int) -> dict[str, float]:
    """The metrics of one epoch, and the bytes that each worker sent in a step."""
    with tempfile.TemporaryDirectory() as folder:
        command: list[str | Path] = [
            sys.executable,
            *(TORCHRUN if workers > 1 else []),
            "-m",
            "sinnet",
            "train",
        ]
        command += [ROOT / "examples/tagger.cfg", "--output", folder, "--training.max_epochs", "1"]
        command += ["--paths.train", treebank(data, "train"), "--paths.dev", treebank(data, "dev")]
        before = loopback_bytes()
        output, _ = measure([*command, "--training.batch_size", str(batch_size)], threads=1)
        sent = (loopback_bytes() - before) / workers
        metrics: dict[str, float] = json.loads((Path(folder) / "metrics.jsonl").read_text())
    if metrics["workers"] != workers:
        raise SystemExit(f"{metrics['workers']} workers ran instead of {workers}")
    steps = -(-int(output.split()[2]) // batch_size)
    return metrics | {"bytes": sent / steps}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[64, 256, 1024])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    for size in args.batch_sizes:
        rounds = [[train(args.data, workers, size) for workers in (1, 2)] for _ in range(args.rounds)]
        sides = list(zip(*rounds, strict=True))
        print(f"{size} sentences a batch, median of {args.rounds} rounds:")
        for workers, runs in enumerate(sides, 1):
            speed, accuracy, sent = (
                statistics.median(run[key] for run in runs)
                for key in ["words_per_second", "dev_accuracy", "bytes"]
            )
            print(f"  {workers}: {speed:7,.0f} words/s, {accuracy:.2%} right, {sent / 1e6:.2f} MB a step")
        one, two = ([run["words_per_second"] for run in runs] for runs in sides)
        print(f"  two over one: {ratio(two, one)}", flush=True)


if __name__ == "__main__":
    main()
