"""How the text classifier's time and memory grow at ten times the rows, and at ten times the labels.

Usage: scripts/bench classifier_scaling TRAIN.csv

The file has a header, the text in its first column and the label in its second. More data is made by
shifting the alphabet, so that each copy of a text brings new words. That is harder than real data is.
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
ROUNDS = 3


def shifted(text: str, shift: int) -> str:
    letters = string.ascii_lowercase
    return text.lower().translate(str.maketrans(letters, letters[shift:] + letters[:shift]))


def more_rows(rows: Rows) -> Rows:
    return [[shifted(row[0], shift), row[1]] for shift in range(FACTOR) for row in rows]


def more_labels(rows: Rows) -> Rows:
    """As many rows, with each label split into ten that their alphabets tell apart."""
    return [[shifted(row[0], index % FACTOR), f"{row[1]}_{index % FACTOR}"] for index, row in enumerate(rows)]


def train(side: str, table: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        return train_sinnet(table, model) if side == "Sinnet" else train_peer(side, table, model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path)
    header, rows = read_table(parser.parse_args().train)
    variants = {"As given": rows, "Ten times the rows": more_rows(rows), "Ten times the labels": more_labels(rows)}

    print("| | Data | Training | Over the data as given | Peak memory | Over the data as given |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        tables = {name: Path(scratch, f"{index}.csv") for index, name in enumerate(variants)}
        for name, path in tables.items():
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([header[:2], *(row[:2] for row in variants[name])])

        # scikit-learn takes minutes on the larger files.
        for side, rounds in [("Sinnet", ROUNDS), ("scikit-learn", 1)]:
            runs = [{name: train(side, path) for name, path in tables.items()} for _ in range(rounds)]
            for name in tables:
                cells = []
                for key, unit in [("seconds", "s"), ("peak", "MB")]:
                    values = [run[name][key] for run in runs]
                    cells.append(f"{statistics.median(values):.1f} {unit}")
                    cells.append(ratio(values, [run["As given"][key] for run in runs]))
                print(f"| {side} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
