"""`Doc.to_spacy`, the only part of running a pipeline that imports spaCy."""

from typing import Any

import numpy
from spacy import tokens
from spacy.vocab import Vocab

from ._pipeline import Doc, Token

_STRING_ATTRIBUTES = ["NORM", "LEMMA", "TAG", "POS", "DEP", "ENT_TYPE", "ENT_ID"]
_ATTRIBUTES: list[Any] = [*_STRING_ATTRIBUTES, "MORPH", "ENT_IOB", "HEAD", "SENT_START"]
_SENT_START_CODES = {None: 0, True: 1, False: -1}


def to_spacy(doc: Doc, vocab: Vocab) -> tokens.Doc:
    if not isinstance(vocab, Vocab):
        raise TypeError(
            f"to_spacy takes a Vocab, such as spacy.blank({doc.lang_!r}).vocab, not {type(vocab).__name__}"
        )
    words = [token.text for token in doc]
    spaces = [bool(token.whitespace_) for token in doc]
    converted = tokens.Doc(vocab, words=words, spaces=spaces)
    if words:
        rows: Any = numpy.array([_annotations(token, vocab) for token in doc], dtype="uint64")
        # The sentences come last, since spaCy derives others from the heads.
        converted.from_array(_ATTRIBUTES[:-1], rows[:, :-1])
        converted.from_array(_ATTRIBUTES[-1:], rows[:, -1:])

    converted.cats = dict(doc.cats)
    for name, group in doc.spans.items():
        spans = [tokens.Span(converted, span.start, span.end, span.label_) for span in group]
        converted.spans[name] = tokens.SpanGroup(converted, name=name, attrs=dict(group.attrs), spans=spans)
    if doc._has_tensor():
        converted.tensor = doc.tensor  # type: ignore[assignment]
    return converted


def _annotations(token: Token, vocab: Vocab) -> list[int]:
    """The token's number for each of `_ATTRIBUTES`. The vocabulary learns their strings."""
    row = [vocab.strings.add(getattr(token, f"{name.lower()}_")) for name in _STRING_ATTRIBUTES]
    row.append(vocab.morphology.add(str(token.morph)) if token.has_morph() else 0)
    row.append(token.ent_iob)
    row.append(token.head.i - token.i)
    row.append(_SENT_START_CODES[token.is_sent_start])
    # spaCy keeps negative numbers in its unsigned array too.
    return [number % 2**64 for number in row]
