"""Memory that Python and the engine both see: what happens to it later changes no result."""

import numpy
import pytest
from helpers import Scale, floats, function_layer, train_step
from numpy.testing import assert_array_equal
from samples import OPERATIONS, OWN_TREES, TREES, leaves

from sinnet import api
from sinnet.util import convert_recursive, is_xp_array

OPS = api.NumpyOps()


def arrays_of(data):
    return [leaf for leaf in leaves(data) if isinstance(leaf, numpy.ndarray)]


def copied(data):
    return convert_recursive(is_xp_array, numpy.copy, data)


def gradients(model, X, meddle):
    """Of the input and the params, with `meddle` called on each array after the forward pass."""
    params = [node.get_param(name) for node in model.walk() for name in node.param_names]
    numpy.random.seed(0)
    Y, backprop = model.begin_update(X)
    dY = copied(Y)
    for array in params + arrays_of(X) + arrays_of(Y):
        meddle(array)
    dX = backprop(dY)
    return arrays_of(dX) + [gradient for _, gradient in model.get_gradients().values()]


RAGGED = api.Ragged(floats(5, 4), numpy.array([2, 3], "i"))
FIRST_LAYERS = {
    "LayerNorm": (lambda a: a.LayerNorm(), floats(5, 4)),
    "Logistic": (lambda a: a.Logistic(), floats(5, 4)),
    "attention": (lambda a: a.chain(a.with_list(a.noop()), a.ParametricAttention(), a.reduce_sum()), None),
    "Embed": (lambda a: a.Embed(2, 4), numpy.array([3, 1, 2])),
    "HashEmbed": (lambda a: a.HashEmbed(2, 40), numpy.array([3, 1, 2])),
    "EmbedBag": (
        lambda a: a.chain(a.EmbedBag(3, 4), a.Probabilities()),
        (numpy.array([3, 1, 2], "uint64"), floats(3), numpy.array([2, 1], "i")),
    ),
    "blocks": (lambda a: a.with_array(a.chain(a.expand_window(), a.Maxout(4, normalize=True))), floats(5, 4)),
}


@pytest.mark.parametrize("name", TREES | OWN_TREES | FIRST_LAYERS)
def test_a_callback_uses_the_inputs_and_weights_of_its_forward_pass(name):
    build, X = (TREES | OWN_TREES | FIRST_LAYERS)[name]

    def fresh_input():
        return api.Ragged(RAGGED.data.copy(), RAGGED.lengths.copy()) if X is None else copied(X)

    model = build(api).initialize(*([] if name in ("sparse", "reshape") else [fresh_input()]))
    for node in model.walk():
        for param in node.param_names:
            node.set_param(param, abs(floats(*node.get_param(param).shape)) / 2)
    expected = gradients(model.copy(), fresh_input(), lambda array: None)
    actual = gradients(model.copy(), fresh_input(), lambda array: array.fill(0))
    assert any(gradient.any() for gradient in expected) or name == "strings"
    for left, right in zip(actual, expected, strict=True):
        assert_array_equal(left, right)


def test_an_update_between_the_passes_does_not_reach_the_callback(X):
    model = api.Linear(2, 3).initialize()
    dY = floats(5, 2)
    W = model.get_param("W").copy()
    _, backprop = model.begin_update(X)
    train_step(model, X, api.SGD(1))
    assert_array_equal(backprop(dY), OPS.gemm(dY, W))


def test_a_python_layer_may_reuse_its_output_array(X):
    scratch = X.copy()
    dY = floats(5, 2)
    model = api.chain(function_layer(lambda X: scratch), api.Linear(2, 3)).initialize()
    _, backprop = model.begin_update(X)
    scratch[:] = 0
    backprop(dY)
    assert_array_equal(model.layers[1].get_grad("W"), OPS.gemm(dY, X, trans1=True))


def test_the_state_of_an_lstm_operation_keeps_its_own_arrays():
    arguments = copied(OPERATIONS["lstm_forward_inference"])
    params = arguments[0]
    lengths = arguments[-1]
    Y, state = OPS.lstm_forward_training(*arguments)
    expected = OPS.backprop_lstm(Y, lengths, params, state)
    for array in arguments[:-1]:
        array.fill(0)
    for left, right in zip(OPS.backprop_lstm(Y, lengths, params, state), expected, strict=True):
        assert_array_equal(left, right)


def test_a_gradient_may_be_a_view_of_the_one_that_it_adds_to():
    model = api.Embed(2, 3).initialize()
    model.set_grad("E", numpy.array([[1, 1], [10, 10], [100, 100]], "f"))
    _, backprop = model.begin_update(numpy.array([1, 2, 0]))
    backprop(model.get_grad("E"))
    assert model.get_grad("E")[:, 0].tolist() == [101, 11, 110]


def test_a_result_is_not_the_callers_array(X):
    dropout = api.Dropout(0.5)
    results = [
        dropout.predict(X),
        dropout.compile().predict(X),
        dropout(X, is_train=False)[1](X),
        api.list2array().predict([X]),
        api.array_getitem(slice(None)).predict(X),
        api.expand_window(0).predict(X),
        OPS.flatten([X]),
    ]
    assert [numpy.shares_memory(result, X) for result in results] == [False] * len(results)


def tied(X):
    model = api.chain(api.Linear(3), api.Linear(3), Scale()).initialize(X)
    model.layers[1].set_param("W", model.layers[0].get_param("W"))
    return model


@pytest.mark.parametrize(
    "renew",
    [
        lambda model: model.copy(),
        lambda model: model.from_bytes(model.to_bytes()),
        lambda model: api.clone(model, 2).layers[1],
    ],
)
def test_tied_params_stay_tied_through_copying_and_loading(renew, X):
    model = renew(tied(X))
    train_step(model, X, api.SGD(0.1))
    assert_array_equal(model.layers[0].get_param("W"), model.layers[1].get_param("W"))


def test_a_file_whose_params_differ_keeps_both_in_a_tied_model(X):
    saved = api.chain(api.Linear(3), api.Linear(3), Scale()).initialize(X).to_bytes()
    assert tied(X).from_bytes(saved).to_bytes() == saved
