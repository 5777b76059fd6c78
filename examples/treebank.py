"""Reading CoNLL-U, and making the ids that the command's tagger makes."""

import functools
import itertools
import unicodedata
from collections.abc import Callable

import numpy as np
import regex
from numpy.typing import NDArray

# Each word with its tag.
Sentence = list[tuple[str, str]]


@functools.cache
def character_class(character: str) -> str:
    """`X` for a capital, `x` for another letter, `d` for a digit, and else the character itself."""
    # Python's own `isalpha` leaves out the vowel signs that Unicode counts as alphabetic.
    for pattern, letter in [(r"\p{Uppercase}", "X"), (r"\p{Alphabetic}", "x"), (r"\p{N}", "d")]:
        if regex.match(pattern, character):
            return letter
    return character


def shape(word: str) -> str:
    """The class of each character, with runs cut to four: `Sinnet-2` has the shape `Xxxxx-d`."""
    runs = ["".join(run) for _, run in itertools.groupby(map(character_class, word))]
    return "".join(run[:4] for run in runs)


FEATURES: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "prefix": lambda word: word[:1],
    "suffix": lambda word: word[-3:],
    "shape": shape,
}


def fnv1a64(text: str) -> int:
    """The 64-bit FNV-1a hash, which turns a feature into an id."""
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
        # Comments, ranges such as `1-2` and empty nodes such as `1.1` are not words.
        sentence = [(row[1], row[3]) for row in rows if row[0].isdigit()]
        if sentence:
            sentences.append(sentence)
    return sentences
