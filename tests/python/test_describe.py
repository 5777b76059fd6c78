"""`Model.describe`, which lists the fast paths of training."""

import numpy
import pytest
import tagger
from helpers import Scale

from sinnet.api import HashEmbed, Linear, Maxout, Model, chain


def test_the_example_tagger_takes_both_fast_paths():
    X = [tagger.encode([("the", "DET"), ("cat", "NOUN"), ("the", "DET")])] * 4
    lines = tagger.build(3).initialize(X).describe(X).splitlines()
    assert {line.partition(":")[0] for line in lines} == {"distinct rows", "fused block"}


def test_it_sees_below_a_layer_in_python():
    ids = numpy.array([7, 9, 7], dtype="uint64")
    inner = chain(HashEmbed(8, 100), Maxout(8, nP=2)).initialize(X=ids)
    outer = Model("outer", lambda model, X, is_train: model.layers[0](X, is_train), layers=[inner])
    assert outer.describe(ids) == inner.describe(ids)
    assert inner.describe(ids).startswith("distinct rows:")


def test_a_model_without_fast_paths_says_so_and_bad_input_is_an_error(X):
    model = chain(Linear(2), Scale()).initialize(X=X)
    assert model.describe(X) == "no fast paths"
    with pytest.raises(ValueError):
        model.describe(X[:, :1])
