"""The default text classifier beside scikit-learn and fastText, on one thread.

Usage: scripts/bench text_classifier TRAIN.csv TEST.csv [--rounds N]

Both files have a header, the text in their first column and the label in their second.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import ROOT, command_path, measure, ratio

ROUNDS = 5
CALIBRATION_BINS = 15
# scikit-learn takes about a millisecond a call, so it gets only so many.
MAX_SINGLE_CALLS = 1000

Rows = list[list[str]]


def read_table(path: Path) -> tuple[list[str], Rows]:
    csv.field_size_limit(sys.maxsize)
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return header, rows


def train_sinnet(train: Path, folder: Path, *overrides: str) -> dict[str, float]:
    """Times the whole command, from its start to the saved folder."""
    with train.open(encoding="utf-8", newline="") as file:
        text_column, label_column = next(csv.reader(file))[:2]
    config = ROOT / "examples/text_classifier.cfg"
    columns = ["--task.text_column", text_column, "--task.label_column", label_column]
    start = time.perf_counter()
    run = measure(
        [command_path(), "train", config, "-o", folder, "--paths.train", train, *columns, *overrides], 1
    )
    seconds = time.perf_counter() - start
    size = sum(file.stat().st_size for file in folder.iterdir())
    return {"seconds": seconds, "peak": run.peak_megabytes, "size": size / 1e6}


def fit_scikit_learn(rows: Rows, path: Path) -> float:
    """Saves the pipeline, and returns the seconds that `fit` took."""
    import pickle

    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    pipeline = make_pipeline(make_union(words, characters), LinearSVC())
    start = time.perf_counter()
    pipeline.fit([row[0] for row in rows], [row[1] for row in rows])
    seconds = time.perf_counter() - start
    path.write_bytes(pickle.dumps(pipeline))
    return seconds


def for_fasttext(text: str) -> str:
    """fastText splits only at spaces, and does best with lower case and with punctuation set apart."""
    import re

    return " ".join(re.findall(r"\w+|[^\w\s]", text.lower()))


def fit_fasttext(rows: Rows, path: Path) -> float:
    import random

    import fasttext

    lines = [f"__label__{row[1]} {for_fasttext(row[0])}\n" for row in rows]
    # It learns from the lines in their order.
    random.Random(0).shuffle(lines)
    lines_path = path.with_suffix(".txt")
    lines_path.write_text("".join(lines), encoding="utf-8")
    start = time.perf_counter()
    model = fasttext.train_supervised(str(lines_path), epoch=25, lr=1.0, wordNgrams=2, thread=1, verbose=0)
    seconds = time.perf_counter() - start
    model.save_model(str(path))
    return seconds


def train_peer(peer: str, train: Path, path: Path) -> dict[str, float]:
    """Times the fitting alone, without starting Python, importing, reading or saving."""
    run = measure([sys.executable, __file__, "--fit", peer, train, path], 1)
    return {"seconds": float(run.output), "peak": run.peak_megabytes, "size": path.stat().st_size / 1e6}


def calibration_error(confidences: list[float], are_right: list[bool]) -> float:
    gaps = [0.0] * CALIBRATION_BINS
    for confidence, is_right in zip(confidences, are_right, strict=True):
        gaps[min(int(confidence * CALIBRATION_BINS), CALIBRATION_BINS - 1)] += confidence - is_right
    return sum(map(abs, gaps)) / len(confidences)


def microseconds_a_text(predict: Callable[[list[str]], object], batches: list[list[str]]) -> float:
    start = time.perf_counter()
    for batch in batches:
        predict(batch)
    return 1e6 * (time.perf_counter() - start) / sum(map(len, batches))


def test_all(test: Path, folder: Path) -> dict[str, Any]:
    """Scores the three saved models, and times them in turn."""
    import pickle

    import fasttext

    import sinnet

    _, rows = read_table(test)
    texts = [row[0] for row in rows]
    truths = [row[1] for row in rows]
    ours = sinnet.load(folder / "Sinnet")
    pipeline = pickle.loads((folder / "scikit-learn").read_bytes())
    theirs = fasttext.load_model(str(folder / "fastText"))
    # fastText's time leaves out the preparing of its texts, while the others start from raw ones.
    prepared = [for_fasttext(text) for text in texts]
    sides: dict[str, tuple[Callable[[list[str]], Any], list[str]]] = {
        "Sinnet": (ours.predict, texts),
        "scikit-learn": (pipeline.predict, texts),
        "fastText": (theirs.predict, prepared),
    }

    fasttext_labels, fasttext_scores = theirs.predict(prepared)
    answers = {
        "Sinnet": [str(label) for label in ours.predict(texts)],
        "scikit-learn": list(pipeline.predict(texts)),
        "fastText": [labels[0].removeprefix("__label__") for labels in fasttext_labels],
    }
    confidences = {
        "Sinnet": ours.predict_proba(texts).max(axis=1).tolist(),
        "fastText": [float(scores[0]) for scores in fasttext_scores],
    }
    results: dict[str, Any] = {}
    for side, labels in answers.items():
        are_right = [label == truth for label, truth in zip(labels, truths, strict=True)]
        results[side] = {"accuracy": statistics.mean(are_right), "list": [], "single": []}
        if side in confidences:
            results[side]["calibration"] = calibration_error(confidences[side], are_right)

    for _ in range(ROUNDS):
        for side, (predict, inputs) in sides.items():
            predict(inputs[:100])
            results[side]["list"].append(microseconds_a_text(predict, [inputs]))
            singles = [[text] for text in inputs[:MAX_SINGLE_CALLS]]
            results[side]["single"].append(microseconds_a_text(predict, singles))
    return results


def report(training: dict[str, list[dict[str, float]]], testing: dict[str, Any]) -> None:
    print("| | Accuracy | Calibration error | Training | Peak memory | Model | A text of a list | A call |")
    print("|---|---|---|---|---|---|---|---|")
    for side, runs in training.items():
        seconds, peak, size = (
            statistics.median(run[key] for run in runs) for key in ["seconds", "peak", "size"]
        )
        tested = testing[side]
        calibration = f"{tested['calibration']:.3f}" if "calibration" in tested else ""
        print(
            f"| {side} | {tested['accuracy']:.2%} | {calibration} "
            f"| {seconds:.2f} s | {peak:.0f} MB | {size:.1f} MB "
            f"| {statistics.median(tested['list']):.1f} µs | {statistics.median(tested['single']):.1f} µs |"
        )
    print("\n| Sinnet's speed over | Training | Predicting a list | One text a call |\n|---|---|---|---|")
    times = {side: [run["seconds"] for run in runs] for side, runs in training.items()}
    for peer in ["scikit-learn", "fastText"]:
        cells = [ratio(times[peer], times["Sinnet"])]
        cells += [ratio(testing[peer][key], testing["Sinnet"][key]) for key in ["list", "single"]]
        print(f"| {peer} | {' | '.join(cells)} |")


def compare(train: Path, test: Path, rounds: int) -> None:
    training: dict[str, list[dict[str, float]]] = {"Sinnet": [], "scikit-learn": [], "fastText": []}
    for number in range(1, rounds + 1):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            training["Sinnet"].append(train_sinnet(train, folder / "Sinnet"))
            for peer in ["scikit-learn", "fastText"]:
                training[peer].append(train_peer(peer, train, folder / peer))
            if number == rounds:
                report(
                    training,
                    json.loads(measure([sys.executable, __file__, "--test", test, folder], 1).output),
                )


def main() -> None:
    match sys.argv[1:]:
        case ["--fit", peer, train, path]:
            fit = fit_fasttext if peer == "fastText" else fit_scikit_learn
            print(fit(read_table(Path(train))[1], Path(path)))
        case ["--test", test, folder]:
            print(json.dumps(test_all(Path(test), Path(folder))))
        case _:
            parser = argparse.ArgumentParser(description=__doc__)
            parser.add_argument("train", type=Path)
            parser.add_argument("test", type=Path)
            parser.add_argument("--rounds", type=int, default=ROUNDS, help="how often each side is trained")
            arguments = parser.parse_args()
            compare(arguments.train, arguments.test, arguments.rounds)


if __name__ == "__main__":
    main()
