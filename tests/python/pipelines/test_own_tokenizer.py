"""Sinnet's own tokenizer rules: spaCy cuts by them as Sinnet does, and a tagger splits raw text by them."""

import functools
import pickle
import shutil
from pathlib import Path

import numpy
import pytest
import spacy
from parity import TOKEN_ATTRIBUTES, compare_tokens, hard_texts, sample_texts

import sinnet

STORED_TAGGER = Path(__file__).parents[2] / "fixtures" / "format-1" / "tagger"
TEXT = "Hello,  it isn't\tOslo!"
WORDS = ["Hello", ",", "it", "is", "n't", "Oslo", "!"]


@pytest.fixture(scope="module")
def tagger_folder(tmp_path_factory):
    """`tagger_folder(language)` is a barely trained tagger, whose file `tokenizer` has the built-in rules."""
    data = tmp_path_factory.mktemp("data") / "words.conll"
    data.write_text("Hello\tWORD\n,\tMARK\nOslo\tWORD\n!\tMARK\n\n" * 4)

    @functools.cache
    def folder_of(language):
        folder = tmp_path_factory.mktemp(language)
        overrides = {"task.language": language, "training.max_epochs": 1, "network.width": 8}
        sinnet.train("tagger", folder, overrides, train=data, dev=data, verbose=False)
        return folder

    return folder_of


@pytest.mark.parametrize("language", ["en", "fr", "it", "el"])
def test_spacy_cuts_by_the_built_in_rules_as_sinnet_does(language, tagger_folder, tmp_path):
    """spaCy has rules of its own for these languages, none of which may stay in force."""
    spacy.blank(language).to_disk(tmp_path)
    shutil.copy(tagger_folder(language) / "tokenizer", tmp_path)
    oracle = spacy.load(tmp_path)
    assert oracle.tokenizer.token_match is None
    texts = sample_texts(language) + hard_texts(oracle, language, 600)
    assert compare_tokens(oracle, sinnet.load(tmp_path), texts, TOKEN_ATTRIBUTES) == []


def test_a_tagger_shows_the_words_of_raw_text_and_leaves_given_words_alone(tagger_folder):
    tagger = sinnet.load(tagger_folder("en"))
    [tags, no_tags, one_tag] = tagger.predict([WORDS, (), numpy.array(["New York, NY"])])
    assert no_tags == [] and len(one_tag) == 1
    assert tagger.predict([TEXT, None]) == [list(zip(WORDS, tags, strict=True)), []]
    assert pickle.loads(pickle.dumps(tagger)).predict([TEXT]) == tagger.predict([TEXT])


def test_probabilities_are_refused_if_the_caller_cannot_know_their_words(tagger_folder):
    tagger = sinnet.load(tagger_folder("en"))
    probabilities = tagger.predict_proba([WORDS])
    assert probabilities.shape == (len(WORDS), 2)
    assert numpy.array_equal(tagger.predict_proba([" ".join(WORDS)]), probabilities)
    with pytest.raises(ValueError, match=r"<inputs>:2: .* pass the list of words"):
        tagger.predict_proba(["Hello", TEXT])


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([["a"], "b c"], "<inputs>:2: expected a list of words"),
        (["a", ["b"]], "<inputs>:2: expected a string"),
        ([["a"], ["b", None]], "<inputs>:2: expected words as strings, got NoneType"),
        ([["a", "b"], ["\ud800"]], "<inputs>:2: .*surrogates"),
    ],
)
def test_a_bad_list_of_words_is_refused_with_its_place(inputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sinnet.load(STORED_TAGGER).predict(inputs)


def test_a_tagger_splits_by_what_its_folder_has(tagger_folder, tmp_path):
    def words_by(folder):
        return [word for word, _ in sinnet.load(folder).predict([TEXT])[0]]

    assert words_by(STORED_TAGGER) == TEXT.split()
    folder = shutil.copytree(tagger_folder("en"), tmp_path / "tagger")
    shutil.copy(tagger_folder("fr") / "tokenizer", folder)
    assert words_by(folder) == ["Hello", ",", "it", "isn't", "Oslo", "!"]
