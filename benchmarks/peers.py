"""The other side of the training benchmark, in a process of its own.

Usage: peers.py PEER MODEL_DIR TAGGED.conllu          checks Sinnet's tags with Sinnet's weights
       peers.py PEER MODEL_DIR TRAIN.conllu DEV.conllu   trains from scratch, and prints JSON

Each peer builds its network from the config that Sinnet saved.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any, Protocol

import lean_thinc  # noqa: F401
import numpy as np
from numpy.typing import NDArray
from thinc.api import (
    NumpyOps,
    SequenceCategoricalCrossentropy,
    fix_random_seed,
    registry,
    require_gpu,
    set_current_ops,
)
from thinc_tagger import Tagger
from treebank import Sentence, parse_conllu


class Peer(Protocol):
    """The tagger in another library. It starts with Sinnet's weights."""

    def prepare(self, ids: NDArray[np.uint64], classes: list[int]) -> Any:
        """Turn one sentence into an example. This is not timed."""

    def reset(self, sample: list[Any]) -> None:
        """Start again from random weights."""

    def update(self, batch: list[Any]) -> None:
        """Take one training step."""

    def wait(self) -> None:
        """Return once the device has done its work."""

    def predict(self, batch: list[Any]) -> NDArray[np.float32]:
        """The probabilities for all words, with averaged weights if there are any."""


class Thinc:
    def __init__(self, tagger: Tagger) -> None:
        self.tagger = tagger
        self.model = tagger.model
        self.ops = tagger.model.ops
        self.optimizer = registry.resolve({"training": tagger.config["training"]})["training"]["optimizer"]
        self.loss = SequenceCategoricalCrossentropy()

    def prepare(self, ids: NDArray[np.uint64], classes: list[int]) -> Any:
        return self.ops.xp.asarray(ids), self.ops.xp.asarray(classes, dtype="int32")

    def reset(self, sample: list[Any]) -> None:
        outputs = [self.ops.alloc2f(len(ids), len(self.tagger.labels)) for ids, _ in sample]
        self.model = self.tagger.build().initialize(X=[ids for ids, _ in sample], Y=outputs)

    def update(self, batch: list[Any]) -> None:
        guesses, backprop = self.model.begin_update([ids for ids, _ in batch])
        backprop(self.loss.get_grad(guesses, [classes for _, classes in batch]))
        self.model.finish_update(self.optimizer)

    def wait(self) -> None:
        if self.ops.device_type == "gpu":
            self.ops.xp.cuda.Device().synchronize()

    def predict(self, batch: list[Any]) -> NDArray[np.float32]:
        with self.model.use_params(self.optimizer.averages):
            scores = self.ops.xp.concatenate(self.model.predict([ids for ids, _ in batch]))
        return np.asarray(self.ops.to_numpy(scores))


def open_peer(name: str, folder: Path) -> tuple[Tagger, Peer]:
    if name == "thinc-cupy":
        require_gpu()
    else:
        set_current_ops(NumpyOps(use_blis=name != "thinc-numpy"))
    fix_random_seed(0)
    tagger = Tagger(folder)
    if name == "torch-cuda":
        from torch_tagger import TorchTagger

        return tagger, TorchTagger(tagger, "cuda")
    return tagger, Thinc(tagger)


class Corpus:
    def __init__(self, file: str, tagger: Tagger, peer: Peer) -> None:
        sentences: list[Sentence] = parse_conllu(Path(file).read_text(encoding="utf-8"))
        classes = [[tagger.labels.index(tag) for _, tag in sentence] for sentence in sentences]
        self.examples = list(map(peer.prepare, tagger.encode(sentences), classes))
        self.classes = np.concatenate(classes)

    def scores(self, peer: Peer) -> NDArray[np.float32]:
        starts = range(0, len(self.examples), 64)
        return np.concatenate([peer.predict(self.examples[start : start + 64]) for start in starts])


def check(peer: Peer, tagged: Corpus) -> None:
    """Fail unless each of Sinnet's tags is the peer's best one, or within 1e-4 of it."""
    scores = tagged.scores(peer)
    score_of_sinnets_tag = scores[np.arange(len(scores)), tagged.classes]
    # A NaN makes this false, and so counts as wrong.
    agrees = scores.max(axis=1) - score_of_sinnets_tag <= 1e-4
    wrong = int(np.sum(~agrees))
    if wrong:
        raise SystemExit(f"Sinnet and the peer disagree on {wrong} of {len(scores)} words")
    print(f"agrees on all {len(scores)} development words")


def train(peer: Peer, data: Corpus, dev: Corpus, epochs: int, batch_size: int) -> None:
    """Report the speed of the last epoch."""
    peer.reset(data.examples[:8])
    for _ in range(epochs):
        start = time.perf_counter()
        order = np.random.permutation(len(data.examples))
        for first in range(0, len(order), batch_size):
            peer.update([data.examples[index] for index in order[first : first + batch_size]])
        peer.wait()
        seconds = time.perf_counter() - start
    accuracy = float(np.mean(dev.scores(peer).argmax(axis=1) == dev.classes))
    print(json.dumps({"words_per_second": len(data.classes) / seconds, "dev_accuracy": accuracy}))


def main(name: str, folder: str, *files: str) -> None:
    tagger, peer = open_peer(name, Path(folder))
    corpora = [Corpus(file, tagger, peer) for file in files]
    settings = tagger.config["training"]
    if len(corpora) == 1:
        check(peer, corpora[0])
    else:
        train(peer, corpora[0], corpora[1], settings["max_epochs"], settings["batch_size"])


if __name__ == "__main__":
    main(*sys.argv[1:])
