"""Train the reference tagger of tagger.cfg, written in Python.

Usage: python examples/tagger.py TRAIN.conllu DEV.conllu [EPOCHS]
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from treebank import FEATURES, Sentence, parse_conllu, word_ids

from sinnet.api import (
    Adam,
    HashEmbed,
    Maxout,
    Model,
    Optimizer,
    SequenceCategoricalCrossentropy,
    Softmax,
    chain,
    clone,
    concatenate,
    expand_window,
    fix_random_seed,
    residual,
    with_array,
)

WIDTH = 96
DEPTH = 4
DROPOUT = 0.1
# The rows of the embedding table for each of the four features.
TABLE_ROWS = [5000, 1000, 2500, 2500]


def build(n_tags: int) -> Model[Any, Any]:
    """From a list with `(words, 4)` ids for each sentence to a list of `(words, n_tags)`."""
    tables = [
        HashEmbed(WIDTH, rows, column=column, seed=8 + column, dropout=DROPOUT)
        for column, rows in enumerate(TABLE_ROWS)
    ]
    embed = chain(concatenate(*tables), Maxout(WIDTH, normalize=True, dropout=DROPOUT))
    block = residual(chain(expand_window(1), Maxout(WIDTH, normalize=True, dropout=DROPOUT)))
    # Each block reads one word further, so sentences are kept `DEPTH` rows of zeros apart.
    encoder = with_array(clone(block, DEPTH), pad=DEPTH)
    return chain(with_array(embed), encoder, with_array(Softmax(n_tags)))


class Corpus:
    """A CoNLL-U file as a model's inputs, and the number of each word's tag."""

    def __init__(self, file: str, encode: Callable[[Sentence], Any], tags: list[str] | None = None) -> None:
        sentences = parse_conllu(Path(file).read_text(encoding="utf-8"))
        self.tags = tags or sorted({tag for sentence in sentences for _, tag in sentence})
        self.inputs = [encode(sentence) for sentence in sentences]
        self.classes = [np.array([self.tags.index(tag) for _, tag in sentence]) for sentence in sentences]


def accuracy(model: Model[Any, Any], corpus: Corpus, batch_size: int) -> float:
    best_tags = []
    for batch in model.ops.minibatch(batch_size, corpus.inputs):
        for scores in model.predict(batch):
            best_tags.append(scores.argmax(axis=1))
    return float(np.mean(np.concatenate(best_tags) == np.concatenate(corpus.classes)))


def train(
    model: Model[Any, Any], optimizer: Optimizer, data: Corpus, dev: Corpus, epochs: int, batch_size: int
) -> None:
    """Print a line of JSON for each epoch."""
    loss = SequenceCategoricalCrossentropy()
    word_count = sum(len(classes) for classes in data.classes)
    model.initialize(X=data.inputs[:8])
    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        for inputs, classes in model.ops.multibatch(batch_size, data.inputs, data.classes, shuffle=True):
            guesses, backprop = model.begin_update(inputs)
            backprop(loss.get_grad(guesses, classes))
            model.finish_update(optimizer)
        speed = word_count / (time.perf_counter() - start)
        with model.use_params(optimizer.averages):
            dev_accuracy = accuracy(model, dev, batch_size)
        metrics = {"epoch": epoch, "words_per_second": speed, "dev_accuracy": dev_accuracy}
        print(json.dumps(metrics), flush=True)


def encode(sentence: Sentence) -> Any:
    return word_ids(sentence, list(FEATURES))


def main(train_file: str, dev_file: str, epochs: str = "10") -> None:
    fix_random_seed(0)
    data = Corpus(train_file, encode)
    dev = Corpus(dev_file, encode, data.tags)
    model = build(len(data.tags))
    train(model, Adam(0.001), data, dev, epochs=int(epochs), batch_size=64)


if __name__ == "__main__":
    main(*sys.argv[1:])
