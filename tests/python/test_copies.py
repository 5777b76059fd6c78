"""Pickles, deep copies and converted Thinc models are independent, and train as their originals do."""

import copy
import pickle

import numpy
import pytest
import thinc.api
import torch
from helpers import floats, run_python, train_step
from numpy.testing import assert_allclose, assert_array_equal

import sinnet
from sinnet import api


@pytest.mark.parametrize(
    ("library", "duplicate"),
    [
        (api, copy.deepcopy),
        (api, lambda model: pickle.loads(pickle.dumps(model))),
        (thinc.api, sinnet.from_thinc),
    ],
)
def test_tied_params_stay_tied(library, duplicate):
    first = library.Linear(4, 4).initialize()
    second = library.Linear(4, 4).initialize()
    second.set_param("W", first.get_param("W"))
    copied = duplicate(library.chain(first, second))
    before = first.get_param("W").copy()
    train_step(copied, floats(3, 4), api.SGD(0.1))
    assert_array_equal(*[layer.get_param("W") for layer in copied.layers])
    assert not numpy.array_equal(copied.layers[0].get_param("W"), before)
    assert_array_equal(first.get_param("W"), before)


def test_shims_of_different_processes_have_different_ids():
    program = "from sinnet.api import Shim; print(Shim(None).id)"
    assert len({run_python(program) for _ in range(3)}) > 1


def test_a_converted_wrapper_has_averages_and_state_of_its_own():
    theirs = thinc.api.PyTorchWrapper(torch.nn.Linear(4, 4))
    X = floats(3, 4)
    model = api.chain(sinnet.from_thinc(theirs), sinnet.from_thinc(theirs))
    optimizer = api.Adam(0.1)
    assert_allclose(model.layers[0].predict(X), theirs.predict(X))
    for _ in range(5):
        train_step(model, X, optimizer)
    assert len(optimizer.mom1) == 4
    latest = model.predict(X)
    with model.use_params(optimizer.averages):
        assert abs(model.predict(X) - latest).max() > 1e-3


def test_a_converted_layer_never_reaches_the_original():
    child = thinc.api.Linear(2, 4).initialize()
    X = floats(3, 4)

    def forward(model, X, is_train):
        model.attrs["calls"] += 1
        return model.attrs["children"][0](X, is_train)

    attrs = {"children": [child], "calls": numpy.zeros(1)}
    ours = sinnet.from_thinc(thinc.api.Model("by attr", forward, layers=[child], attrs=attrs))
    train_step(ours, X, api.SGD(0.1))
    assert attrs["calls"] == 0
    assert child.grad_names == ()
    assert abs(ours.predict(X) - child.predict(X)).max() > 1e-3

    closure = thinc.api.Model("by closure", lambda _, X, is_train: child(X, is_train), layers=[child])
    with pytest.raises(ValueError, match="by closure holds the layer linear"):
        sinnet.from_thinc(closure)
