"""spaCy's English pipeline, converted."""

import importlib.util
import os

import numpy
import onnxruntime
import pytest
from numpy.testing import assert_allclose

import sinnet.onnx
from sinnet.api import SGD

TEXTS = [
    "It is a truth universally acknowledged, that a single man must be in want of a wife.",
    "Call me Ishmael.  Some years ago—never mind how long precisely—I thought I would sail about a little.",
    "Four score and seven years ago (1776), our fathers brought forth on this continent a new nation.\n",
    "Yes",
]


@pytest.fixture(scope="module")
def nlp():
    if importlib.util.find_spec("en_core_web_sm") is None and "SINNET_TEST_PYTHON" not in os.environ:
        pytest.skip("spaCy's en_core_web_sm is not installed; scripts/test installs it")
    return importlib.import_module("en_core_web_sm").load()


@pytest.mark.parametrize("component", ["tok2vec", "ner"])
def test_tok2vec_matches_spacy_with_thincs_layers_native(nlp, component):
    theirs = nlp.get_pipe(component).model
    theirs = theirs.get_ref("tok2vec") if component == "ner" else theirs
    ours = sinnet.from_thinc(theirs)
    docs = [nlp.make_doc(text) for text in TEXTS]
    assert {node.name for node in ours.walk() if node._built_in is None} == {"extract_features"}
    assert ours.to_bytes() == theirs.to_bytes()
    expected = numpy.vstack(theirs.predict(docs))
    assert_allclose(numpy.vstack(ours.predict(docs)), expected, atol=2e-4, rtol=0)

    Y, backprop = ours(docs, is_train=False)
    backprop(Y)
    ours.finish_update(SGD(0.01))
    assert (numpy.vstack(ours.predict(docs)) ** 2).sum() < (expected**2).sum()


def test_tok2vec_from_feature_ids_on_exports_and_matches_spacy_in_onnx_runtime(nlp, tmp_path):
    theirs = nlp.get_pipe("tok2vec").model
    docs = [nlp.make_doc(text) for text in [*TEXTS, ""]]
    ids = next(node for node in theirs.walk() if node.name == "extract_features").predict(docs)
    ours = sinnet.from_thinc(theirs)
    ours.remove_node(next(node for node in ours.walk() if node.name == "extract_features"))
    path = tmp_path / "tok2vec.onnx"
    sinnet.onnx.export(ours, ids[:2], path)

    inputs = {"X": numpy.vstack(ids), "lengths": numpy.array([len(doc) for doc in docs])}
    expected = numpy.vstack(theirs.predict(docs))
    assert_allclose(onnxruntime.InferenceSession(path).run(["Y"], inputs)[0], expected, atol=2e-4, rtol=0)
    assert_allclose(numpy.vstack(ours.compile().predict(ids)), expected, atol=2e-4, rtol=0)


def test_a_pipeline_runs_on_converted_models(nlp):
    def analyse():
        return [[(word.tag_, word.dep_) for word in doc] for doc in nlp.pipe(TEXTS)]

    expected = analyse()
    pipes = [nlp.get_pipe(name) for name in ["tok2vec", "tagger"]]
    originals = [pipe.model for pipe in pipes]
    try:
        for pipe in pipes:
            pipe.model = sinnet.from_thinc(pipe.model)
        assert analyse() == expected
    finally:
        for pipe, original in zip(pipes, originals, strict=True):
            pipe.model = original
