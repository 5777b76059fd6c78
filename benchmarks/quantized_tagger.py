"""Compare a trained tagger's quantized plans with the full model, for samples of several sizes.

Run it through scripts/bench. The samples come from the training set, and the plans are compared on
the development set.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from harness import treebank
from numpy.typing import NDArray
from treebank import parse_conllu, word_ids

from sinnet.api import Config, registry

SAMPLE_SENTENCES = [1, 3, 10, 100, 1000]
BATCH_SIZE = 64

Sentences = list[NDArray[np.uint64]]


def read_sentences(path: Path, features: list[str]) -> Sentences:
    return [word_ids(sentence, features) for sentence in parse_conllu(path.read_text(encoding="utf-8"))]


def probabilities(model: Any, sentences: Sentences) -> NDArray[np.float64]:
    """A row for each word, from a model or a plan."""
    outputs = []
    for start in range(0, len(sentences), BATCH_SIZE):
        outputs += model.predict(sentences[start : start + BATCH_SIZE])
    return np.vstack(outputs).astype(np.float64)


def describe_agreement(expected: NDArray[np.float64], actual: NDArray[np.float64], min_cosine: float) -> str:
    same_tags = np.mean(expected.argmax(axis=1) == actual.argmax(axis=1))
    lengths = np.linalg.norm(expected, axis=1) * np.linalg.norm(actual, axis=1)
    cosines = (expected * actual).sum(axis=1) / lengths
    below = np.sum(cosines < min_cosine)
    return f"same tag {same_tags:8.3%}, smallest cosine {cosines.min():.4f}, {below} below {min_cosine}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with *train.conllu and *dev.conllu")
    parser.add_argument("model", type=Path, help="the folder of a tagger that `sinnet train` made")
    parser.add_argument("--samples", type=int, default=5, help="how many to draw of each size")
    args = parser.parse_args()

    config = Config().from_disk(args.model / "config.cfg")
    model = registry.resolve({"model": config["model"]})["model"].from_disk(args.model / "model.bin")
    train = read_sentences(treebank(args.data, "train"), config["task"]["features"])
    dev = read_sentences(treebank(args.data, "dev"), config["task"]["features"])
    expected = probabilities(model, dev)
    print(f"{len(expected):,} development words")

    random = np.random.default_rng(0)
    for size in SAMPLE_SENTENCES:
        print(f"Samples of {size} of the training sentences:")
        for _ in range(args.samples):
            sample = [train[index] for index in random.permutation(len(train))[:size]]
            plan = model.compile(quantize=sample)
            report = plan.quantization
            agreement = describe_agreement(expected, probabilities(plan, dev), report.min_cosine)
            precisions = " ".join(layer.precision for layer in report.layers)
            print(f"  {report.rows:6,} words: {agreement}; {precisions}", flush=True)


if __name__ == "__main__":
    main()
