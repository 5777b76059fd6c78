"""The default table classifier beside scikit-learn, on generated tables with categories, gaps and ids.

Usage: scripts/bench table_classifier [--first-seed N]
"""

import argparse
import json
import statistics
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy
import pandas
from harness import ROOT, command_path, measure
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TRAINING_SIZES = [500, 5000]
TEST_SIZE = 10_000
TABLES = 5
NUMBERS = ["age", "income", "months", "visits", "noise"]
CATEGORIES = ["plan", "channel", "region"]


def customers(count: int, seed: int, has_interactions: bool) -> pandas.DataFrame:
    """Customers, and whether each left. Without interactions, logistic regression is the true model."""
    random = numpy.random.default_rng(seed)
    age = random.normal(45, 14, count).round()
    income = random.normal(50_000, 15_000, count).round()
    months = random.integers(0, 72, count)
    visits = random.poisson(3, count)
    plan = random.choice(4, count, p=[0.4, 0.3, 0.2, 0.1])
    channel = random.choice(3, count)
    region = random.choice(30, count)

    logit = 0.04 * (45 - age) + (50_000 - income) / 30_000 + 0.03 * (36 - months) + 0.2 * (visits - 3)
    logit += numpy.array([0.8, 0.0, -0.8, -1.5])[plan] + numpy.array([0.5, 0.0, -0.5])[channel]
    logit += random.normal(0, 0.6, 30)[region]
    if has_interactions:
        logit += numpy.where(plan == 0, 0.1, -0.06) * (months - 36) + ((age - 45) / 14) ** 2 - 1
    has_left = random.random(count) < 1 / (1 + numpy.exp(-logit))

    def with_gaps(values: Any, share: float, marker: str) -> Any:
        return numpy.where(random.random(count) < share, marker, numpy.asarray(values).astype(str))

    return pandas.DataFrame(
        {
            "Id": numpy.arange(1, count + 1),
            "age": with_gaps(age, 0.15, ""),
            "income": with_gaps(income, 0.1, "NA"),
            "months": months,
            "visits": visits,
            "noise": random.normal(size=count).round(3),
            "plan": numpy.array(["free", "basic", "plus", "team"])[plan],
            "channel": with_gaps(numpy.array(["web", "phone", "shop"])[channel], 0.05, "?"),
            "region": [f"R{number}" for number in region],
            "label": numpy.where(has_left, "left", "stayed"),
        }
    )


def sinnet_accuracy(train: Path, test: Path, folder: Path) -> float:
    config = ROOT / "examples/table_classifier.cfg"
    measure([command_path(), "train", config, "-o", folder, "--paths.train", train], 1)
    scores = json.loads(measure([command_path(), "evaluate", folder, test, "--json"], 1).output)
    return float(scores["accuracy"])


def peer_accuracy(classifier: Any, train: Path, test: Path) -> float:
    """scikit-learn is told which columns are numbers, which are categories and which to leave out."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore")
    pipeline = make_pipeline(
        make_column_transformer((numbers, NUMBERS), (categories, CATEGORIES)), classifier
    )
    train_rows = pandas.read_csv(train)
    test_rows = pandas.read_csv(test)
    return float(pipeline.fit(train_rows, train_rows["label"]).score(test_rows, test_rows["label"]))


def accuracies(size: int, seed: int, has_interactions: bool) -> list[float]:
    rows = customers(size + TEST_SIZE, seed, has_interactions)
    with tempfile.TemporaryDirectory() as scratch:
        train = Path(scratch, "train.csv")
        test = Path(scratch, "test.csv")
        rows[:size].to_csv(train, index=False)
        rows[size:].to_csv(test, index=False)
        peers = [
            LogisticRegression(max_iter=1000),
            MLPClassifier(random_state=0),
            MLPClassifier(random_state=0, early_stopping=True),
        ]
        ours = sinnet_accuracy(train, test, Path(scratch, "model"))
        return [ours, *(peer_accuracy(peer, train, test) for peer in peers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    first_seed = parser.parse_args().first_seed
    warnings.simplefilter("ignore", ConvergenceWarning)

    print("| Table | Rows | Sinnet | Logistic regression | MLP | MLP that stops early |")
    print("|---|---|---|---|---|---|")
    for has_interactions in [False, True]:
        for size in TRAINING_SIZES:
            runs = [accuracies(size, first_seed + table, has_interactions) for table in range(TABLES)]
            means = " | ".join(f"{statistics.mean(side):.1%}" for side in zip(*runs, strict=True))
            print(
                f"| {'With interactions' if has_interactions else 'Linear'} | {size:,} | {means} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
