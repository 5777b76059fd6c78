"""Every stored model folder gives its native answers in WebAssembly."""

import pytest
from javascript import call
from manual import ROOT
from numpy.testing import assert_allclose

import sinnet

STORED = ROOT / "tests/fixtures/format-1"
TEXTS = ["a late goal", "", "My parcel is two weeks late 📦", "Wo ist meine Bestellung?"]
INPUTS = {
    "columns": [
        {"price": "$12.50", "note": "please hurry", "size": "large"},
        {"price": None, "note": "", "size": "unheard of"},
    ],
    "encoder": TEXTS[:2],
    "ngrams": TEXTS,
    "table": [{"x": 6, "y": 4}, {"y": 6.5, "x": -1}],
    "text": TEXTS,
    "weighted": TEXTS,
}


def assert_same_classes(folder, inputs, kind):
    native = sinnet.load(folder)
    result = call(folder, "predictProba", inputs)
    assert (result["kind"], result["labels"]) == (kind, native.labels)
    assert_allclose(result["answers"], native.predict_proba(inputs), atol=1e-5)
    assert call(folder, "predict", inputs)["answers"] == native.predict(inputs)


@pytest.mark.parametrize("name", INPUTS)
def test_a_classifier(name):
    assert_same_classes(STORED / name, INPUTS[name], "classifier")


def test_a_classifier_of_several_labels(tmp_path):
    labels = {"red round": ["red", "round"], "red flat": ["red"], "blue round": ["round"], "blue flat": []}
    rows = [{"text": text, "label": labels[text]} for text in 20 * list(labels)]
    sinnet.train("text_classifier", tmp_path, train=rows, verbose=False)
    assert_same_classes(tmp_path, list(labels), "multi_label_classifier")


def test_a_regression():
    rows = [dict(zip("abcde", [0.1, 0.9, 0.3, 0.5, 0.7], strict=True))]
    result = call(STORED / "regressor", "predict", rows)
    assert result["kind"] == "scorer"
    assert_allclose(result["answers"], sinnet.load(STORED / "regressor").predict(rows), rtol=1e-5)


@pytest.mark.parametrize("config", [None, "tagger_bilstm"])
def test_a_tagger(config, tmp_path):
    folder = STORED / "tagger"
    if config:
        folder = tmp_path
        treebank = STORED / "pipeline/train.conllu"
        sinnet.train(config, folder, {"training.max_epochs": 3}, train=treebank, verbose=False)
    answers = call(folder, "predict", TEXTS)["answers"]
    pairs = [[(item["word"], item["tag"]) for item in sentence] for sentence in answers]
    assert pairs == sinnet.load(folder).predict(TEXTS)
