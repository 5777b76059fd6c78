"""Compare the time and memory of `sinnet predict` on a treebank and on ten copies of it.

Run it through scripts/bench. It needs GNU time, whose own few pages do not hide the command's.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from harness import ROOT, measure, ratio, treebank


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu")
    parser.add_argument("--build", type=Path, default=ROOT / "target/release")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    sinnet, small = args.build / "sinnet", treebank(args.data, "train")
    with tempfile.TemporaryDirectory() as name:
        model, large, peak = (Path(name) / file for file in ["model", "large.conllu", "peak"])
        large.write_bytes(small.read_bytes() * 10)
        train: list[str | Path] = [
            "train",
            ROOT / "examples/tagger.cfg",
            "--output",
            model,
            "--paths.train",
            small,
        ]
        measure([sinnet, *train, "--training.max_epochs", "1"], args.threads)
        seconds: dict[Path, list[float]] = {small: [], large: []}
        megabytes: dict[Path, list[float]] = {small: [], large: []}
        for file in [small, large] * args.rounds:
            start = time.perf_counter()
            script = 'env time -f %M -o "$0" "$@" >/dev/null'
            measure(["sh", "-c", script, peak, sinnet, "predict", model, file], args.threads)
            seconds[file].append(time.perf_counter() - start)
            megabytes[file].append(int(peak.read_text()) * 1024 / 1e6)
    for unit, runs in [("seconds", seconds), ("peak MB", megabytes)]:
        once, tenfold = (statistics.median(runs[file]) for file in [small, large])
        print(f"{unit}: {once:.1f} once, {tenfold:.1f} tenfold, ratio {ratio(runs[large], runs[small])}")


if __name__ == "__main__":
    main()
