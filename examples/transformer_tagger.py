"""Fine-tune a Hugging Face encoder under a native tagging head. It needs `pip install transformers`.

Usage: python examples/transformer_tagger.py TRAIN.conllu DEV.conllu [SENTENCES] [EPOCHS]
"""

import random
import sys
from collections.abc import Callable
from typing import Any

import torch
from tagger import Corpus, train
from transformers import AutoModel, AutoTokenizer
from treebank import Sentence

from sinnet.api import (
    Adam,
    ArgsKwargs,
    Model,
    PyTorchWrapper,
    Softmax,
    chain,
    fix_random_seed,
    glorot_uniform_init,
    torch2xp,
    with_array,
    xp2torch,
)

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def encoder() -> Model[list[list[str]], list[Any]]:
    """From the words of each sentence to the vector of each word's first piece."""
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)

    def tokenize(sentences: list[list[str]]) -> Any:
        # A word that the tokenizer would drop, such as a control character, still needs a piece.
        kept = []
        for words in sentences:
            kept.append([word if tokenizer.tokenize(word) else tokenizer.unk_token for word in words])
        return tokenizer(kept, is_split_into_words=True, padding=True, return_tensors="pt")

    def convert_inputs(
        model: Any, sentences: list[list[str]], is_train: bool
    ) -> tuple[Any, Callable[..., Any]]:
        pieces = tokenize(sentences).to(model.shims[0].device)
        # Words have no gradient.
        return ArgsKwargs((), dict(pieces)), lambda _: []

    def convert_outputs(model: Any, call: tuple[Any, Any], is_train: bool) -> tuple[Any, Callable[..., Any]]:
        sentences, outputs = call
        pieces = tokenize(sentences)
        rows = []
        first_pieces = []
        for row, words in enumerate(sentences):
            for word in range(len(words)):
                rows.append(row)
                first_pieces.append(pieces.word_to_tokens(row, word).start)
        vectors = outputs.last_hidden_state[torch.tensor(rows), torch.tensor(first_pieces)]

        def convert_gradients(dY: list[Any]) -> ArgsKwargs:
            return ArgsKwargs((vectors,), {"grad_tensors": xp2torch(model.ops.flatten(dY))})

        lengths = [len(words) for words in sentences]
        return model.ops.unflatten(torch2xp(vectors), lengths), convert_gradients

    return PyTorchWrapper(AutoModel.from_pretrained(ENCODER), convert_inputs, convert_outputs)


def words_of(sentence: Sentence) -> list[str]:
    return [word for word, _ in sentence]


def keep_sample(corpus: Corpus, size: int) -> None:
    """Drop all but `size` random sentences."""
    available = len(corpus.inputs)
    chosen = random.sample(range(available), min(size, available))
    corpus.inputs = [corpus.inputs[index] for index in chosen]
    corpus.classes = [corpus.classes[index] for index in chosen]


def main(train_file: str, dev_file: str, sentences: str = "2000", epochs: str = "3") -> None:
    fix_random_seed(0)
    data = Corpus(train_file, words_of)
    dev = Corpus(dev_file, words_of, data.tags)
    keep_sample(data, int(sentences))
    model = chain(encoder(), with_array(Softmax(len(data.tags), init_W=glorot_uniform_init)))
    train(model, Adam(2e-4), data, dev, epochs=int(epochs), batch_size=16)


if __name__ == "__main__":
    main(*sys.argv[1:])
