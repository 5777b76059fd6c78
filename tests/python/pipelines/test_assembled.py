"""Pipelines that users put together from rules and from parts of others."""

import json
import subprocess
import sys

import pytest
import spacy
from parity import compare

import sinnet


def saved_ruler(folder, patterns, nlp=None):
    nlp = nlp or spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns(patterns)
    nlp.to_disk(folder)
    return nlp


def entities(doc):
    return [(entity.text, entity.label_) for entity in doc.ents]


def test_a_special_case_at_the_start_is_a_sentence_start_as_in_spacy(tmp_path):
    oracle = saved_ruler(tmp_path, [{"label": "FIRST", "pattern": [{"IS_SENT_START": True}]}])
    nlp = sinnet.load(tmp_path)
    texts = ["What's my balance?", "What is it?", " a b", "Don't go", ":) yes", "(It's so)"]
    assert {oracle(text)[0].is_sent_start for text in texts} == {True, None}
    for text in texts:
        assert nlp(text)[0].is_sent_start == oracle(text)[0].is_sent_start, text
        assert entities(nlp(text)) == entities(oracle(text)), text


def test_only_a_plain_value_needs_its_annotation(tmp_path):
    oracle = saved_ruler(
        tmp_path, [{"label": "GPE", "pattern": [{"LOWER": "us", "POS": {"NOT_IN": ["PRON"]}}]}]
    )
    assert entities(sinnet.load(tmp_path)("the US")) == entities(oracle("the US")) == [("US", "GPE")]

    saved_ruler(tmp_path, [{"label": "PET", "pattern": [{"LEMMA": "dog"}]}])
    docs = sinnet.load(tmp_path).pipe(["", "dogs bark", ""])
    assert next(docs).text == ""
    with pytest.raises(ValueError, match=r'starts "dogs bark".*read LEMMA'):
        next(docs)
    assert list(docs) == []

    command = [sys.executable, "-m", "sinnet", "predict", tmp_path, "--each", "line"]
    result = subprocess.run(command, input="\ndogs bark\n", capture_output=True, encoding="utf-8")
    assert result.returncode != 0 and "input:2" in result.stderr
    assert [json.loads(line)["text"] for line in result.stdout.splitlines()] == [""]


def test_a_phrase_with_two_labels_is_warned_of(tmp_path):
    saved_ruler(tmp_path, [{"label": label, "pattern": "Washington"} for label in ["GPE", "PERSON"]])
    with pytest.warns(UserWarning, match='"Washington", repeat an earlier one'):
        nlp = sinnet.load(tmp_path)
    assert entities(nlp("in Washington")) == [("Washington", "GPE")]


def test_millions_of_matches_are_refused(tmp_path):
    saved_ruler(tmp_path, [{"label": "RUN", "pattern": [{"ORTH": "1", "OP": "+"}]}])
    nlp = sinnet.load(tmp_path)
    assert [len(entity) for entity in nlp("1 " * 300).ents] == [300]
    with pytest.raises(ValueError, match=r"limit of \d+ matches"):
        nlp("1 " * 20_000)


def test_a_listener_reads_a_tok2vec_that_was_renamed(english_texts, tmp_path):
    nlp = spacy.blank("en")
    nlp.add_pipe("tok2vec", name="shared", source=spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer"]))
    nlp.add_pipe("parser", source=spacy.load("en_core_web_sm", exclude=["ner", "lemmatizer"]))
    nlp.to_disk(tmp_path)
    texts = english_texts[:5]
    assert compare(spacy.load(tmp_path), texts, sinnet.load(tmp_path).pipe(texts)).faults == []
    with pytest.raises(ValueError, match="does not run before it"):
        sinnet.load(tmp_path, disable="shared")


def test_one_list_can_disable_components_of_any_pipeline():
    nlp = sinnet.load("en_core_web_sm", enable="ner", disable=["transformer", "entity_linker", "textcat"])
    assert nlp.pipe_names == ["ner"]


def test_weights_that_are_not_finite_are_refused(tmp_path):
    nlp = spacy.blank("en")
    tagger = nlp.add_pipe("tagger")
    tagger.add_label("NN")
    nlp.initialize()
    tagger.model.get_ref("softmax").get_param("b")[0] = float("nan")
    nlp.to_disk(tmp_path)
    with pytest.raises(ValueError, match=r'tagger.model: a param "b" has values that are not finite'):
        sinnet.load(tmp_path)
