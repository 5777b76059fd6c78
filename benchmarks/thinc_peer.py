"""Thinc's side of the training benchmark. It builds the network from the config that Sinnet saved."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from thinc.api import NumpyOps, SequenceCategoricalCrossentropy, fix_random_seed, registry, set_current_ops
from thinc_tagger import Sentence, Tagger, parse_conllu


def read(file: str) -> list[Sentence]:
    return parse_conllu(Path(file).read_text(encoding="utf-8"))


def classes(tagger: Tagger, sentences: list[Sentence]) -> list[list[int]]:
    return [[tagger.labels.index(tag) for _, tag in sentence] for sentence in sentences]


def check(tagger: Tagger, tagged: str) -> None:
    """Fail unless each of Sinnet's tags is Thinc's best one, or within 1e-4 of it."""
    sentences = read(tagged)
    scores = np.concatenate(tagger.model.predict(tagger.encode(sentences)))
    chosen = scores[np.arange(len(scores)), np.concatenate(classes(tagger, sentences))]
    wrong = int(np.sum(~(scores.max(axis=1) - chosen <= 1e-4)))
    if wrong:
        raise SystemExit(f"Sinnet and Thinc disagree on {wrong} of {len(scores)} words")
    print(f"With the same weights, Sinnet and Thinc agree on all {len(scores)} development words.")


def train(tagger: Tagger, train_file: str, dev_file: str) -> None:
    """Time one epoch. Features and class numbers are made before the clock starts."""
    fix_random_seed(0)
    sentences, dev = read(train_file), read(dev_file)
    inputs = tagger.encode(sentences)
    truths = [np.array(row, dtype=np.int32) for row in classes(tagger, sentences)]
    settings = registry.resolve({"training": tagger.config["training"]})["training"]
    model, optimizer, loss = tagger.build(), settings["optimizer"], SequenceCategoricalCrossentropy()
    sample = inputs[:8]
    model.initialize(X=sample, Y=[np.zeros((len(ids), len(tagger.labels)), "f") for ids in sample])

    start = time.perf_counter()
    order = np.random.permutation(len(inputs))
    for first in range(0, len(order), settings["batch_size"]):
        batch = order[first : first + settings["batch_size"]]
        guesses, backprop = model.begin_update([inputs[index] for index in batch])
        backprop(loss.get_grad(guesses, [truths[index] for index in batch]))
        model.finish_update(optimizer)
    seconds = time.perf_counter() - start

    with model.use_params(optimizer.averages):
        batches = model.ops.minibatch(settings["batch_size"], tagger.encode(dev))
        best = np.concatenate([scores.argmax(axis=1) for batch in batches for scores in model.predict(batch)])
    accuracy = float(np.mean(best == np.concatenate(classes(tagger, dev))))
    print(json.dumps({"words_per_second": sum(map(len, inputs)) / seconds, "dev_accuracy": accuracy}))


if __name__ == "__main__":
    action, folder, *files = sys.argv[1:]
    set_current_ops(NumpyOps(use_blis=action != "train-numpy"))
    (check if action == "check" else train)(Tagger(Path(folder)), *files)
