"""Compares Sinnet's documents with spaCy's, for the tests and for `compare_with_spacy.py`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from near_ties import TOLERANCE, annotations, span_scores, trace
from random_texts import random_texts

TEXTS = Path(__file__).resolve().parents[1] / "tests" / "texts"

TOKEN_ATTRIBUTES = ["text", "idx", "whitespace_", "norm_"]
LEXICAL_ATTRIBUTES = ["orth", "lower_", "prefix_", "suffix_", "shape_", "like_num", "like_url", "like_email"]
LEXICAL_ATTRIBUTES += ["is_alpha", "is_ascii", "is_digit", "is_lower", "is_upper", "is_title", "is_punct"]
LEXICAL_ATTRIBUTES += ["is_space", "is_stop", "is_bracket", "is_quote", "is_currency"]
LEXICAL_ATTRIBUTES += ["is_left_punct", "is_right_punct"]


def sample_texts(language: str) -> list[str]:
    return (TEXTS / f"{language}.txt").read_text(encoding="utf-8").splitlines()


def hard_texts(oracle: Any, language: str, count: int) -> list[str]:
    """Random texts with the words of a language, and the special cases of spaCy's pipeline `oracle`."""
    words = " ".join(sample_texts(language)).split()
    return random_texts(count, words, sorted(oracle.tokenizer.rules))


def token_difference(expected: Any, actual: Any, attributes: Iterable[str] = TOKEN_ATTRIBUTES) -> str | None:
    """The first way in which the tokens of Sinnet's document `actual` are not those of spaCy's."""
    expected_words = [token.text for token in expected]
    actual_words = [token.text for token in actual]
    if expected_words != actual_words:
        return f"{expected.text!r} is {expected_words} in spaCy, and {actual_words} in Sinnet"
    for left, right in zip(expected, actual, strict=True):
        for name in attributes:
            if getattr(left, name) != getattr(right, name):
                values = f"{getattr(left, name)!r} in spaCy, and {getattr(right, name)!r} in Sinnet"
                return f"{name} of {left.text!r} in {expected.text!r} is {values}"
    return None


def annotation_difference(expected: Any, actual: Any) -> str:
    """The first part in which the annotations of two documents differ."""
    left = annotations(expected)
    right = annotations(actual)
    key = next(key for key in [*left, *right] if left.get(key) != right.get(key))
    values = (left.get(key), right.get(key))
    if isinstance(values[0], list) and isinstance(values[1], list):
        pairs = zip([*values[0], None], [*values[1], None], strict=False)
        values = next(pair for pair in pairs if pair[0] != pair[1])
    return f"{key} of {expected.text[:200]!r} has {values[0]} in spaCy, and {values[1]} in Sinnet"


def scores_of(doc: Any) -> list[float]:
    scores = [float(doc.cats[label]) for label in sorted(doc.cats)]
    for key in sorted(doc.spans):
        scores += span_scores(doc, key)
    return scores


def has_close_scores(expected: Any, actual: Any) -> bool:
    pairs = zip(scores_of(expected), scores_of(actual), strict=True)
    return all(abs(left - right) <= TOLERANCE for left, right in pairs)


@dataclass
class Comparison:
    """How Sinnet's documents compare with those of spaCy's pipeline `oracle`."""

    oracle: Any
    documents: int = 0
    equal_tokens: int = 0
    equal_annotations: int = 0
    # The differences that rounding explains, and those that it does not.
    near_ties: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def add(self, expected: Any, actual: Any) -> None:
        self.documents += 1
        difference = token_difference(expected, actual)
        if difference is not None:
            self.faults.append(difference)
            return
        self.equal_tokens += 1

        if annotations(expected) == annotations(actual):
            self.equal_annotations += 1
        else:
            expected = self.explain(expected, actual)
        if expected is not None and not has_close_scores(expected, actual):
            scores = f"{scores_of(expected)} in spaCy, and {scores_of(actual)} in Sinnet"
            self.faults.append(f"the scores of {actual.text[:200]!r} are {scores}")

    def explain(self, expected: Any, actual: Any) -> Any:
        """Files a difference as a near-tie or a fault. Returns spaCy's document with the tie flipped."""
        difference = annotation_difference(expected, actual)
        replay = trace(self.oracle, actual)
        # A replay rounds in its own way, so it may be spaCy's first answer that needs the flip.
        with_flips = replay if replay is None or replay.flipped else trace(self.oracle, expected)
        if replay is None or with_flips is None:
            self.faults.append(f"{difference}, and no near-tie explains it")
            return None
        ties = "; ".join(map(str, dict.fromkeys(with_flips.flipped)))
        self.near_ties.append(f"{difference}: a near-tie of {ties}")
        return replay.doc


def compare(oracle: Any, texts: Sequence[str], docs: Iterable[Any]) -> Comparison:
    """Compares Sinnet's `docs` with what spaCy's pipeline `oracle` makes of `texts`."""
    comparison = Comparison(oracle)
    expected_docs = oracle.pipe((text for text in texts if text), batch_size=64)
    for text, actual in zip(texts, docs, strict=True):
        # Alone, an empty text gets zeros from spaCy's classifiers, as it always does from Sinnet's.
        expected = next(expected_docs) if text else oracle(text)
        comparison.add(expected, actual)
    return comparison


def compare_tokens(oracle: Any, nlp: Any, texts: Iterable[str], attributes: Sequence[str]) -> list[str]:
    """The differences between the two pipelines' tokenizers, one for each text that has any."""
    differences = (token_difference(oracle.make_doc(text), nlp.make_doc(text), attributes) for text in texts)
    return [difference for difference in differences if difference is not None]
