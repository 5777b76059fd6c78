"""The accuracy of `examples/text_encoder.cfg`, fine-tuned and frozen, from few examples and from all.

Usage: scripts/bench encoder_accuracy TRAIN.csv TEST.csv [--samples N]

Both files have a header, a column of texts and one of labels.
"""

import argparse
import csv
import json
import random
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from harness import ROOT, Command, command_path, measure

CONFIG = ROOT / "examples/text_encoder.cfg"
EXAMPLES_PER_LABEL = 10


def draw_sample(rows: list[list[str]], seed: int) -> list[list[str]]:
    rows_of_label = defaultdict(list)
    for row in rows:
        rows_of_label[row[1]].append(row)
    generator = random.Random(seed)
    sample = []
    for candidates in rows_of_label.values():
        sample += generator.sample(candidates, EXAMPLES_PER_LABEL)
    return sample


def report(name: str, header: list[str], rows: list[list[str]], test: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        train = Path(folder, "train.csv")
        with train.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *rows])
        model = Path(folder, "model")
        for is_frozen in ["false", "true"]:
            columns = ["--task.text_column", header[0], "--task.label_column", header[1]]
            settings = ["--paths.train", str(train), "--task.freeze_encoder", is_frozen, *columns]
            command: Command = [command_path(), "train", CONFIG, "--output", model, *settings]
            start = time.perf_counter()
            measure(command, threads=1)
            seconds = time.perf_counter() - start
            scores = json.loads(measure([command_path(), "evaluate", model, test, "--json"], 1).output)
            print(f"{name}, frozen {is_frozen}: {scores['accuracy']:.2%} after {seconds:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--samples", type=int, default=5)
    args = parser.parse_args()
    with args.train.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    for seed in range(args.samples):
        report(f"{EXAMPLES_PER_LABEL} a label, seed {seed}", header, draw_sample(rows, seed), args.test)
    report("all", header, rows, args.test)


if __name__ == "__main__":
    main()
