"""Compare the time and memory of `sinnet predict` on a treebank and on ten copies of it.

Run it through scripts/bench. It needs GNU time: a child's peak memory starts at its parent's, and Python's
would hide the command's.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness import ROOT, Command, measure, ratio, treebank

# Runs its other arguments without their output, and writes their peak memory in KiB to the first.
WITH_PEAK_MEMORY: Command = ["sh", "-c", 'env time -f %M -o "$0" "$@" >/dev/null']


class Run(NamedTuple):
    seconds: float
    megabytes: float


def run(command: Command, threads: int, scratch: Path) -> Run:
    peak_file = scratch / "peak"
    start = time.perf_counter()
    measure([*WITH_PEAK_MEMORY, peak_file, *command], threads)
    seconds = time.perf_counter() - start
    return Run(seconds, int(peak_file.read_text()) * 1024 / 1e6)


def report(unit: str, once: list[float], tenfold: list[float]) -> None:
    medians = f"{statistics.median(once):.1f} once, {statistics.median(tenfold):.1f} tenfold"
    print(f"{unit}: {medians}, ratio {ratio(tenfold, once)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    sinnet = args.build / "sinnet"
    small = treebank(args.data, "train")
    once = []
    tenfold = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        model = scratch / "model"
        large = scratch / "large.conllu"
        large.write_bytes(small.read_bytes() * 10)
        train: Command = [sinnet, "train", ROOT / "examples/tagger.cfg", "--output", model]
        train += ["--paths.train", small, "--training.max_epochs", "1"]
        measure(train, args.threads)
        for _ in range(args.rounds):
            once.append(run([sinnet, "predict", model, small], args.threads, scratch))
            tenfold.append(run([sinnet, "predict", model, large], args.threads, scratch))
    report("seconds", [each.seconds for each in once], [each.seconds for each in tenfold])
    report("peak MB", [each.megabytes for each in once], [each.megabytes for each in tenfold])


if __name__ == "__main__":
    main()
