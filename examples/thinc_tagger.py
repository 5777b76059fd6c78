"""Tag a CoNLL-U file with Thinc, using a model folder that Sinnet trained.

Usage: python examples/thinc_tagger.py MODEL_DIR FILE.conllu
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from thinc.api import Config, Model, registry
from treebank import Sentence, parse_conllu, word_ids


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
    predictions = tagger.model.predict(tagger.encode(sentences))
    for sentence, scores in zip(sentences, predictions, strict=True):
        tags = [tagger.labels[best] for best in scores.argmax(axis=1)]
        print(" ".join(f"{word}/{tag}" for (word, _), tag in zip(sentence, tags, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
