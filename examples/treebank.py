"""Reading CoNLL-U, and making the ids that the command's tagger makes."""

import functools
import itertools
import unicodedata
from collections.abc import Callable

import numpy as np
import regex
from numpy.typing import NDArray

Sentence = list[tuple[str, str]]


@functools.cache
def kind(character: str) -> str:
    # Python's own `isalpha` leaves out the vowel signs that Unicode counts as alphabetic.
    for pattern, letter in [(r"\p{Uppercase}", "X"), (r"\p{Alphabetic}", "x"), (r"\p{N}", "d")]:
        if regex.match(pattern, character):
            return letter
    return character


def shape(word: str) -> str:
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
    words = [unicodedata.normalize("NFC", word) for word, _ in sentence]
    rows = [[fnv1a64(FEATURES[name](word)) for name in columns] for word in words]
    return np.array(rows, dtype=np.uint64)


def parse_conllu(text: str) -> list[Sentence]:
    """The words of each sentence, with their UPOS tags."""
    sentences = []
    for block in text.split("\n\n"):
        rows = [line.split("\t") for line in block.split("\n")]
        sentences.append([(row[1], row[3]) for row in rows if row[0].isdigit()])
    return [sentence for sentence in sentences if sentence]
