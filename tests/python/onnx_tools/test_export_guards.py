"""Where an exported file or an ONNX layer must fail, since any result would be wrong."""

import numpy
import onnx.parser
import onnxruntime
import pytest
import torch
from helpers import Scale, floats, function_layer
from numpy.testing import assert_allclose

from sinnet import api
from sinnet.onnx import ONNXWrapper, export

ROWS = numpy.array([[1], [10], [100]], "f")
ON_SEQUENCES = {
    "sum": api.reduce_sum,
    "mean": api.reduce_mean,
    "last": api.reduce_last,
    "window": api.expand_window,
    "attention": api.ParametricAttention,
    "padding": lambda: api.with_array(api.expand_window()),
    "lstm": lambda: api.with_padded(api.LSTM(2)),
}


def run(exported, **inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(exported.to_bytes(), options).run(None, inputs)[0]


@pytest.mark.parametrize("name", ON_SEQUENCES)
def test_an_export_fails_on_lengths_that_do_not_fit_its_rows(name):
    X = api.Ragged(ROWS, numpy.array([2, 1], "i"))
    exported = export(ON_SEQUENCES[name]().initialize(X), X)
    assert len(run(exported, X=ROWS, lengths=numpy.array([2, 1]))) in (2, 3)
    for lengths in [[2, -1, 2], [-1, 4], [1], [1, 1], [2, 2], [2**63 - 1, 2**63 - 1, 5]]:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(exported, X=ROWS, lengths=numpy.array(lengths))


@pytest.mark.parametrize("watch", [api.with_debug, lambda layer: api.with_debug(api.with_nvtx_range(layer))])
def test_a_watched_layer_exports_as_it_does_unwatched(watch, X):
    plain = api.chain(api.Relu(2), api.Linear(2)).initialize(X)
    watched = plain.copy()
    watch(watched)
    watch(watched.layers[0])
    assert export(watched, X).to_bytes() == export(plain, X).to_bytes()


def negation(**options):
    text = '<ir_version: 8, opset_import: ["": 18]> g (float[n, m] x) => (float[n, m] y) { y = Neg(x) }'
    return ONNXWrapper(onnx.parser.parse_model(text), **options)


@pytest.mark.parametrize(
    "below",
    [
        lambda: api.Linear(2),
        Scale,
        lambda: api.chain(api.Linear(2), function_layer(abs), api.Logistic()),
        lambda: api.with_array(api.chain(api.expand_window(), api.Maxout(2))),
    ],
)
def test_weights_before_an_onnx_layer_are_told_that_they_cannot_learn(below, X):
    model = api.chain(below(), api.residual(negation())).initialize(X)
    Y, backprop = model.begin_update(X)
    with pytest.raises(ValueError, match="an ONNX layer after it gives no gradient"):
        backprop(numpy.ones_like(Y))


@pytest.mark.parametrize(
    "below", [lambda: api.Linear(3), Scale, lambda: api.PyTorchWrapper(torch.nn.Linear(3, 3))]
)
def test_callbacks_that_are_called_by_hand_are_told_so_too(below, X):
    layer = below().initialize(X)
    Y, backprop = layer.begin_update(X)
    dY = negation().begin_update(Y)[1](numpy.ones_like(Y))
    api.Logistic().predict(X)
    with pytest.raises(ValueError, match="an ONNX layer after it gives no gradient"):
        backprop(dY)


def test_weights_beside_and_after_an_onnx_layer_learn(X):
    model = api.chain(api.concatenate(negation(), api.Linear(2)), api.Linear(1)).initialize(X)
    dX = model.begin_update(X)[1](numpy.ones((5, 1), "f"))
    assert numpy.isnan(dX).all()
    assert_allclose(model.layers[0].layers[1].get_grad("b"), 5 * model.layers[1].get_param("W")[0, 3:], 1e-6)


def test_stop_gradient_leaves_the_weights_before_an_onnx_layer_as_they_are(X):
    model = api.chain(api.Linear(2), negation(stop_gradient=True)).initialize(X)
    model.begin_update(X)[1](floats(5, 2))
    assert not model.layers[0].get_grad("b").any()
