"""spaCy's own encoder takes the fast paths that the reference tagger takes."""

import re

import numpy
import pytest
from numpy.testing import assert_allclose
from test_spacy import TEXTS, nlp  # noqa: F401
from workloads import tagger

import sinnet
import sinnet.api

PLAN_MARKS = ["cache of", "from cached windows", "by Winograd", "+ layer norm + add", "on pad rows within"]


@pytest.fixture(scope="module")
def reference():
    ids = [numpy.arange(20, dtype="uint64").reshape(5, 4)]
    return tagger(sinnet.api, width=96, depth=4).initialize(X=ids), ids


@pytest.fixture(scope="module")
def converted(nlp):  # noqa: F811
    theirs = nlp.get_pipe("tok2vec").model
    docs = [nlp.make_doc(text) for text in TEXTS]
    return sinnet.from_thinc(theirs), docs, numpy.vstack(theirs.predict(docs))


def test_training_takes_the_same_fast_paths(reference, converted):
    def paths(model, X):
        return [re.sub(r", on \d+ of \d+ rows", "", line) for line in model.describe(X).splitlines()]

    model, docs, _ = converted
    expected = paths(*reference)
    assert [line.split(":")[0] for line in expected] == ["distinct rows"] + ["fused block"] * 4
    assert paths(model, docs) == expected


def test_a_plan_has_the_same_passes_and_spacys_output(reference, converted):
    def count_marks(plan, X):
        steps = plan.describe(X)
        return [steps.count(mark) for mark in PLAN_MARKS]

    tagger_model, ids = reference
    model, docs, expected = converted
    plan = model.compile()
    assert count_marks(plan, docs) == count_marks(tagger_model.compile(), ids) == [1, 1, 3, 4, 4]
    assert_allclose(numpy.vstack(plan.predict(docs)), expected, atol=2e-4, rtol=0)
