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
        kept = [
            [word if tokenizer.tokenize(word) else tokenizer.unk_token for word in words]
            for words in sentences
        ]
        return tokenizer(kept, is_split_into_words=True, padding=True, return_tensors="pt")

    def convert_inputs(
        model: Any, sentences: list[list[str]], is_train: bool
    ) -> tuple[Any, Callable[..., Any]]:
        return ArgsKwargs((), dict(tokenize(sentences).to(model.shims[0].device))), lambda _: []

    def convert_outputs(model: Any, call: tuple[Any, Any], is_train: bool) -> tuple[Any, Callable[..., Any]]:
        sentences, outputs = call
        pieces = tokenize(sentences)
        starts = [
            (row, pieces.word_to_tokens(row, word).start)
            for row, words in enumerate(sentences)
            for word in range(len(words))
        ]
        vectors = outputs.last_hidden_state[tuple(torch.tensor(starts).T)]

        def convert_gradients(dY: list[Any]) -> ArgsKwargs:
            return ArgsKwargs((vectors,), {"grad_tensors": xp2torch(model.ops.flatten(dY))})

        return model.ops.unflatten(torch2xp(vectors), list(map(len, sentences))), convert_gradients

    return PyTorchWrapper(AutoModel.from_pretrained(ENCODER), convert_inputs, convert_outputs)


def main(train_file: str, dev_file: str, sentences: str = "2000", epochs: str = "3") -> None:
    fix_random_seed(0)
    data = Corpus(train_file, lambda sentence: [word for word, _ in sentence])
    dev = Corpus(dev_file, lambda sentence: [word for word, _ in sentence], data.tags)
    chosen = random.sample(range(len(data.inputs)), min(int(sentences), len(data.inputs)))
    data.inputs, data.classes = [data.inputs[at] for at in chosen], [data.classes[at] for at in chosen]
    model = chain(encoder(), with_array(Softmax(len(data.tags), init_W=glorot_uniform_init)))
    train(model, Adam(2e-4), data, dev, int(epochs), 16)


if __name__ == "__main__":
    main(*sys.argv[1:])
