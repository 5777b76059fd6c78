"""`sinnet.train` with a text classifier on a pretrained encoder."""

import csv
import pickle
import warnings

import numpy
import pytest
from manual import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from sentence_transformers import SentenceTransformer
from tiny_encoders import MINILM

import sinnet

TEXTS = ["I was charged twice.", "", "The parcel never came."]


@pytest.fixture(scope="module")
def rows():
    with (ROOT / "examples/messages.csv").open(encoding="utf-8") as file:
        return [(row["text"], row["label"]) for row in csv.DictReader(file)]


@pytest.fixture(scope="module")
def classifier(rows, tmp_path_factory):
    settings = {"training.refit": False}
    folder = tmp_path_factory.mktemp("trained") / "model"
    return sinnet.train("text_encoder", folder, settings, train=rows[::2][:64], verbose=False)


def test_minilm_learns_from_few_examples(classifier, rows):
    texts, labels = zip(*rows[1::2], strict=True)
    assert (numpy.array(classifier.predict(list(texts))) == labels).mean() > 0.8


def test_sentence_transformers_loads_the_tuned_encoder(classifier, tmp_path):
    classifier.save_encoder(tmp_path / "encoder")
    vectors = sinnet.load(tmp_path / "encoder").embed(TEXTS)
    assert_allclose(SentenceTransformer(str(tmp_path / "encoder")).encode(TEXTS), vectors, atol=1e-5)
    assert numpy.abs(vectors - sinnet.load(MINILM).embed(TEXTS)).max() > 1e-4


def test_it_pickles_with_its_encoder(classifier):
    copy = pickle.loads(pickle.dumps(classifier))
    assert_array_equal(copy.predict_proba(TEXTS), classifier.predict_proba(TEXTS))


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_one_warning_counts_the_texts_that_were_cut(classifier, method):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        getattr(classifier, method)(["card " * 300, "card"])
        getattr(classifier, method)(["card"])
    [warning] = caught
    assert str(warning.message) == "1 text was cut to the encoder's limit of 256 subwords."
    assert warning.category is sinnet.TruncationWarning
    assert warning.filename == __file__
