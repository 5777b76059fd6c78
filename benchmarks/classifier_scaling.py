"""How the text classifier's time and memory grow at ten times the rows, and at ten times the labels.

Usage: scripts/bench classifier_scaling TRAIN.csv

The file has a header, the text in its first column and the label in its second. It is compared with two
smaller files that are made from its own texts, and with two larger ones. Those are made by shifting the
alphabet, so each is in ten languages that share no word.
"""

import argparse
import csv
import statistics
import string
import tempfile
from pathlib import Path

from harness import ratio
from text_classifier import Rows, read_table, train_peer, train_sinnet

FACTOR = 10
# scikit-learn takes minutes on the larger files.
ROUNDS = {"Sinnet": 3, "scikit-learn": 1}
STEPS = [
    ("A tenth of the rows", "As given"),
    ("As given", "Ten times the rows"),
    ("A tenth of the labels", "As given"),
    ("As given", "Ten times the labels"),
]


def shifted(text: str, shift: int) -> str:
    letters = string.ascii_lowercase
    return text.lower().translate(str.maketrans(letters, letters[shift:] + letters[:shift]))


def variants(rows: Rows) -> dict[str, Rows]:
    """Fewer or more labels come with as many rows."""
    labels = sorted({row[1] for row in rows})
    group_of = {label: str(index // FACTOR) for index, label in enumerate(labels)}
    return {
        "As given": [row[:2] for row in rows],
        "A tenth of the rows": [row[:2] for row in rows[::FACTOR]],
        "A tenth of the labels": [[row[0], group_of[row[1]]] for row in rows],
        "Ten times the rows": [[shifted(row[0], shift), row[1]] for shift in range(FACTOR) for row in rows],
        "Ten times the labels": [
            [shifted(row[0], index % FACTOR), f"{row[1]}_{index % FACTOR}"] for index, row in enumerate(rows)
        ],
    }


def train(side: str, table: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        return train_sinnet(table, model) if side == "Sinnet" else train_peer(side, table, model)


def write_variants(source: Path, folder: Path) -> dict[str, Path]:
    tables = {}
    for index, (name, rows) in enumerate(variants(read_table(source)[1]).items()):
        tables[name] = folder / f"{index}.csv"
        with tables[name].open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["text", "label"], *rows])
    return tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    source = parser.parse_args().train

    print("| | From | To | Seconds there | Growth | Peak MB there | Growth |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        tables = write_variants(source, Path(scratch))
        for side, rounds in ROUNDS.items():
            runs = [{name: train(side, path) for name, path in tables.items()} for _ in range(rounds)]
            for smaller, larger in STEPS:
                cells = []
                for key in ["seconds", "peak"]:
                    values = [run[larger][key] for run in runs]
                    cells.append(f"{statistics.median(values):.1f}")
                    cells.append(ratio(values, [run[smaller][key] for run in runs]))
                print(f"| {side} | {smaller} | {larger} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
