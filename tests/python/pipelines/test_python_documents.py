"""`Doc`, `Token` and `Span`, attribute by attribute beside spaCy's."""

import copy
import enum
import itertools
import json
import operator
import pickle
import random
import warnings
from collections.abc import Iterator

import numpy
import pytest
import spacy
from helpers import run_python

import sinnet

ODD_TEXTS = ["Hi", "  Two  spaces,\n\ttabs 😀 and cafe\u0301 (see a@b.org or https://x.org). Yes ", "\n"]
STRINGS = [
    *["orth", "lower", "norm", "prefix", "suffix", "shape", "lang"],
    *["lemma", "tag", "pos", "dep", "ent_type", "ent_id", "ent_iob"],
]
TOKEN_NAMES = [
    *STRINGS,
    *(f"{name}_" for name in STRINGS),
    *(
        name
        for name in dir(spacy.tokens.Token)
        if name.startswith(("is_", "like_")) and name != "is_ancestor"
    ),
    *["text", "text_with_ws", "whitespace_", "i", "idx", "morph", "has_vector", "sent", "conjuncts"],
    *["head", "children", "lefts", "rights", "n_lefts", "n_rights", "ancestors", "subtree"],
    *["left_edge", "right_edge", "has_morph", "has_dep", "has_head", "__len__", "__repr__", "__str__"],
]
SPAN_NAMES = [
    *["text", "text_with_ws", "orth_", "lemma_", "start", "end", "start_char", "end_char"],
    *["label", "label_", "id", "id_", "ent_id", "ent_id_", "root", "sent", "sents", "ents", "noun_chunks"],
    *["lefts", "rights", "n_lefts", "n_rights", "subtree", "conjuncts", "has_vector"],
    *["__len__", "__iter__", "__repr__"],
]
DOC_NAMES = [
    *["text", "text_with_ws", "lang", "lang_", "ents", "sents", "noun_chunks", "to_json"],
    *["__len__", "__iter__", "__repr__"],
]
# Without a parse, spaCy has wrong edges for some tokens, and reading these can crash it.
EDGE_NAMES = [
    "left_edge",
    "right_edge",
    "lefts",
    "rights",
    "n_lefts",
    "n_rights",
    "children",
    "subtree",
    "conjuncts",
]


def plain(value):
    """What a value of either library holds, with its type."""
    kind = type(value).__name__
    if isinstance(value, enum.IntEnum):
        return "int", value.value
    if kind == "Token":
        return kind, value.i
    if kind == "Span":
        return kind, value.start, value.end, value.label_, value.id_
    if kind == "MorphAnalysis":
        return str(value), value.key, list(value), len(value), value.to_dict(), value.get("Number")
    if isinstance(value, Iterator):
        return "iterator", [plain(item) for item in value]
    if isinstance(value, list | tuple):
        return kind, [plain(item) for item in value]
    return kind, value


def read(holder, names):
    """The value of each attribute, or what its method returns."""
    values = {}
    for name in names:
        try:
            value = getattr(holder, name)
            values[name] = plain(value() if callable(value) else value)
        except ValueError:
            values[name] = ValueError
    return values


def some_spans(doc):
    """The same spans for the same document of either library."""
    generator = random.Random(0)
    bounds = [sorted(generator.sample(range(len(doc) + 1), 2)) for _ in range(10)]
    return [*doc.ents, *(doc[start:end] for start, end in bounds)]


def assert_same(ours, theirs, except_for=()):
    token_names = [name for name in TOKEN_NAMES if name not in except_for]
    span_names = [name for name in SPAN_NAMES if name not in except_for]
    assert read(ours, DOC_NAMES) == read(theirs, DOC_NAMES)
    for token, expected in zip(ours, theirs, strict=True):
        assert read(token, token_names) == read(expected, token_names)
    for span, expected in zip(some_spans(ours), some_spans(theirs), strict=True):
        assert read(span, span_names) == read(expected, span_names)


def assert_same_vectors(ours, theirs):
    views = [lambda doc: doc, lambda doc: doc[1:4], lambda doc: doc[2], lambda doc: doc[-1]]
    for view in views:
        assert view(ours).vector.dtype == "float32"
        numpy.testing.assert_allclose(view(ours).vector, view(theirs).vector, atol=1e-4, strict=True)
        assert view(ours).vector_norm == pytest.approx(view(theirs).vector_norm, abs=1e-4)
        assert view(ours).has_vector == view(theirs).has_vector
    for left, right in itertools.product(views, views):
        with warnings.catch_warnings(record=True) as our_warnings:
            warnings.simplefilter("always")
            similarity = left(ours).similarity(right(ours))
        with warnings.catch_warnings(record=True) as their_warnings:
            warnings.simplefilter("always")
            assert similarity == pytest.approx(left(theirs).similarity(right(theirs)), abs=1e-4)
        assert [each.category for each in our_warnings] == [each.category for each in their_warnings]


@pytest.fixture(scope="module")
def nlp():
    return sinnet.load("en_core_web_sm")


@pytest.fixture(scope="module")
def pairs(nlp, oracle, english_texts):
    """Each text's document from Sinnet, and from spaCy."""
    texts = [*english_texts, *ODD_TEXTS]
    return list(zip(nlp.pipe(texts), oracle("en_core_web_sm").pipe(texts), strict=True))


def test_every_attribute_is_spacys(pairs):
    for ours, theirs in pairs:
        assert_same(ours, theirs)


def test_documents_without_annotations_are_spacys(nlp, oracle):
    for text in ODD_TEXTS:
        doc = nlp.make_doc(text)
        assert_same(doc, oracle("en_core_web_sm").make_doc(text), except_for=EDGE_NAMES)
        assert [list(token.subtree) for token in doc] == [[token] for token in doc]
    assert read(nlp(""), DOC_NAMES) == read(oracle("en_core_web_sm")(""), DOC_NAMES)


@pytest.mark.parametrize("disable", [[], ["parser"], ["tagger", "ner"]])
def test_has_annotation(nlp, oracle, disable):
    names = ["TAG", "POS", "MORPH", "dep", "HEAD", "ENT_IOB", "ENT_TYPE", "SENT_START", "IS_SENT_END"]
    for text in ["", *ODD_TEXTS, "Ann left Leeds. Bob did not."]:
        ours = nlp(text, disable=disable)
        theirs = oracle("en_core_web_sm")(text, disable=disable)
        for attr, is_complete in itertools.product([*names, spacy.attrs.TAG], [False, True]):
            expected = theirs.has_annotation(attr, require_complete=is_complete)
            assert ours.has_annotation(attr, require_complete=is_complete) == expected, (text, attr)


def test_indices_and_slices(nlp, oracle):
    text = "Ann left Leeds early."
    bounds = [None, *range(-7, 8)]
    for view in [lambda doc: doc, lambda doc: doc[1:4], lambda doc: doc[5:]]:
        ours = view(nlp(text))
        theirs = view(oracle("en_core_web_sm")(text))
        for start, end in itertools.product(bounds, bounds):
            assert plain(ours[start:end]) == plain(theirs[start:end])
            assert ours[start:end].start_char == theirs[start:end].start_char
        for index in range(-len(ours), len(ours)):
            assert ours[index].i == theirs[index].i
        assert list(reversed(ours)) == list(ours)[::-1]
        for index in [len(ours), -len(ours) - 1]:
            with pytest.raises(IndexError):
                ours[index]


@pytest.mark.parametrize("mode", ["strict", "contract", "expand"])
def test_char_span(nlp, oracle, mode):
    text = "A 😀 ok,  café "
    for view in [lambda doc: doc, lambda doc: doc[1:]]:
        ours = view(nlp.make_doc(text))
        theirs = view(oracle("en_core_web_sm").make_doc(text))
        for start, end in itertools.combinations(range(-1, len(text) + 2), 2):
            options = {"label": "X", "alignment_mode": mode, "span_id": "y"}
            expected = plain(theirs.char_span(start, end, **options))
            assert plain(ours.char_span(start, end, **options)) == expected, (start, end)


def test_relations_between_tokens_and_between_spans(pairs, nlp):
    ours, theirs = pairs[0]
    comparisons = [operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge]
    for pick in [lambda doc: list(doc[:8]), some_spans]:
        for compare in comparisons:
            expected = [compare(*pair) for pair in itertools.product(pick(theirs), pick(theirs))]
            assert [compare(*pair) for pair in itertools.product(pick(ours), pick(ours))] == expected
        assert len({*pick(ours), *pick(ours)}) == len(set(pick(theirs)))
    for head, other in itertools.product(range(12), range(12)):
        assert ours[head].is_ancestor(ours[other]) == theirs[head].is_ancestor(theirs[other])

    twin = nlp(ours.text)
    assert ours[0] != twin[0] and ours[:2] != twin[:2] and ours[0] != ours[:1]
    assert not any(token.is_ancestor(twin[0]) for token in ours)
    assert ours[1].doc is ours and ours[1] in ours[:2] and ours[1].nbor(-1) == ours[0]
    assert sinnet.Span(ours, 0, 2) == ours[:2] != sinnet.Span(ours, 0, 2, "ORG")


def test_morphology(nlp):
    cats, dogs, sleep = nlp("cats dogs sleep")
    assert "Number=Plur" in cats.morph and "Number" not in cats.morph
    assert cats.morph == dogs.morph != sleep.morph
    assert cats.morph.get("Case") == [] and cats.morph.get("Case", ["Nom"]) == ["Nom"]


def test_vectors_in_context(pairs):
    ours, theirs = pairs[0]
    assert_same_vectors(ours, theirs)
    for view in [lambda doc: doc, lambda doc: doc[2:5], lambda doc: doc[3]]:
        numpy.testing.assert_allclose(view(ours).tensor, view(theirs).tensor, atol=1e-4, strict=True)


@pytest.mark.parametrize("name", ["default_vectors", "floret_vectors"])
def test_word_vectors_and_their_pickle(name, trained, oracle):
    text = "The council in Leeds voted for xqzzy"
    ours = sinnet.load(trained(name))(text)
    theirs = oracle(trained(name))(text)
    for doc in [ours, pickle.loads(pickle.dumps(ours))]:
        assert_same_vectors(doc, theirs)
        assert [token.is_oov for token in doc] == [token.is_oov for token in theirs]


def test_to_spacy_keeps_every_annotation(pairs, nlp):
    vocab = spacy.blank("en").vocab
    for ours, theirs in [*pairs[:5], *pairs[-3:]]:
        converted = ours.to_spacy(vocab)
        assert_same(converted, theirs)
        assert numpy.array_equal(converted.tensor, ours.tensor)
    for doc in [nlp(""), nlp.make_doc("Not parsed yet."), nlp("Not parsed. At all.", disable="parser")]:
        assert doc.to_spacy(vocab).to_json() == doc.to_json()


@pytest.mark.parametrize("name", ["textcat", "spancat", "entity_ruler"])
def test_scores_and_ids_reach_python_a_pickle_and_spacy(name, trained, oracle, english_texts):
    ours = sinnet.load(trained(name))(english_texts[0])
    theirs = oracle(trained(name))(english_texts[0])
    assert theirs.cats or len(theirs.spans.get("sc", [])) or any(entity.id_ for entity in theirs.ents)
    for doc in [ours, pickle.loads(pickle.dumps(ours)), ours.to_spacy(spacy.blank("en").vocab)]:
        assert json.loads(json.dumps(doc.cats)) == pytest.approx(theirs.cats, abs=1e-4)
        assert plain(doc.ents) == plain(theirs.ents)
        assert list(doc.spans) == list(theirs.spans)
        for key, expected in theirs.spans.items():
            group = doc.spans[key]
            assert plain(list(group)) == plain(list(expected))
            assert (group.name, group.has_overlap) == (key, expected.has_overlap)
            numpy.testing.assert_allclose(group.attrs["scores"], expected.attrs["scores"], atol=1e-4)


def test_copies_are_whole(pairs):
    ours, theirs = pairs[0]
    for duplicate in [ours.copy(), copy.copy(ours), copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))]:
        assert duplicate is not ours
        assert_same(duplicate, theirs)
        assert numpy.array_equal(duplicate.tensor, ours.tensor)
    printed = run_python(
        f"import json, pickle; print(json.dumps(pickle.loads({pickle.dumps(pairs[-2][0])!r}).to_json()))"
    )
    assert json.loads(printed) == pairs[-2][1].to_json()


def test_a_notebook_shows_the_text_as_text(nlp):
    page = nlp("Ann typed <script> in Leeds.")._repr_html_()
    assert "Leeds" in page and "GPE" in page and "<script" not in page


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda doc: doc._, AttributeError, "to_spacy"),
        (lambda doc: doc[0]._, AttributeError, "to_spacy"),
        (lambda doc: doc[:1].as_doc, AttributeError, "to_spacy"),
        (lambda doc: setattr(doc, "ents", []), AttributeError, "to_spacy"),
        (lambda doc: setattr(doc[0], "tag_", "X"), AttributeError, "to_spacy"),
        (lambda doc: setattr(doc[:1], "label_", "X"), AttributeError, "to_spacy"),
        (lambda doc: operator.setitem(doc.spans, "sc", []), TypeError, "to_spacy"),
        (lambda doc: doc.cats.update(a=1), TypeError, "to_spacy"),
        (lambda doc: doc[::2], ValueError, "no step"),
        (lambda doc: doc["a"], TypeError, "integer"),
        (lambda doc: doc[0].nbor(-1), IndexError, "no neighbour"),
        (lambda doc: doc[-1].nbor(), IndexError, "no neighbour"),
        (lambda doc: sinnet.Span(doc, 2, 1), IndexError, "no span"),
        (lambda doc: sinnet.Span(doc, 0, 9), IndexError, "no span"),
        (lambda doc: doc[1:1].root, ValueError, "empty span"),
        (lambda doc: doc.char_span(0, 3, alignment_mode="loose"), ValueError, "alignment mode"),
        (lambda doc: doc.has_annotation("TAGS"), ValueError, "TAGS"),
        (lambda doc: doc.similarity("text"), TypeError, "not str"),
        (lambda doc: doc[0].morph == "Number=Sing", ValueError, r"str\(token.morph\)"),
        (lambda doc: doc.to_spacy(None), TypeError, "takes a Vocab"),
        (lambda doc: doc._unpickle(b"damaged"), ValueError, "."),
    ],
)
def test_mistakes_are_explained(nlp, action, error, message):
    with pytest.raises(error, match=message):
        action(nlp("Ann left early."))
