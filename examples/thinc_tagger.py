"""Tag a CoNLL-U file with Thinc, using a model folder that Sinnet trained.

Usage: python examples/thinc_tagger.py MODEL_DIR FILE.conllu
"""

import itertools
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from thinc.api import Config, Model, registry

Sentence = list[tuple[str, str]]


def shape(word: str) -> str:
    def kind(char: str) -> str:
        if char.isupper():
            return "X"
        return "x" if char.isalpha() else "d" if char.isnumeric() else char

    return "".join("".join(run)[:4] for _, run in itertools.groupby(map(kind, word)))


FEATURES: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "prefix": lambda word: word[:1],
    "suffix": lambda word: word[-3:],
    "shape": shape,
}


def fnv1a64(text: str) -> int:
    digest = 0xCBF29CE484222325
    for byte in text.encode():
        digest = (digest ^ byte) * 0x100000001B3 % 2**64
    return digest


def word_ids(sentence: Sentence, columns: list[str]) -> NDArray[np.uint64]:
    """The model's input for one sentence: a row of ids for each word."""
    rows = [[fnv1a64(FEATURES[name](word)) for name in columns] for word, _ in sentence]
    return np.array(rows, dtype=np.uint64)


def parse_conllu(text: str) -> list[Sentence]:
    """The words of each sentence, with their UPOS tags."""
    sentences = []
    for block in text.split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        sentences.append([(row[1], row[3]) for row in rows if row[0].isdigit()])
    return [sentence for sentence in sentences if sentence]


class Tagger:
    """The content of a model folder, as Thinc's objects."""

    def __init__(self, folder: Path) -> None:
        meta = json.loads((folder / "meta.json").read_text(encoding="utf-8"))
        self.labels: list[str] = meta["labels"]
        self.columns: list[str] = meta["features"]["columns"]
        self.config = Config().from_disk(folder / "config.cfg")
        self.model = self.build().from_disk(folder / "model.bin")

    def build(self) -> Model[Any, Any]:
        """The same network without weights."""
        model: Model[Any, Any] = registry.resolve({"model": self.config["model"]})["model"]
        return model

    def encode(self, sentences: list[Sentence]) -> list[NDArray[np.uint64]]:
        return [word_ids(sentence, self.columns) for sentence in sentences]


def main(folder: str, file: str) -> None:
    tagger = Tagger(Path(folder))
    sentences = parse_conllu(Path(file).read_text(encoding="utf-8"))
    for sentence, scores in zip(sentences, tagger.model.predict(tagger.encode(sentences)), strict=True):
        tags = [tagger.labels[best] for best in scores.argmax(axis=1)]
        print(" ".join(f"{word}/{tag}" for (word, _), tag in zip(sentence, tags, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
