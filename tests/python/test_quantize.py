"""Quantized plans, as Python makes, reports and pickles them."""

import copy
import pickle

import numpy
import pytest

from sinnet.api import Linear, Model, Relu, Softmax, chain, fix_random_seed, glorot_uniform_init, with_array


def rows(count, seed):
    return numpy.random.default_rng(seed).standard_normal((count, 64), "f")


def network(*more_layers):
    fix_random_seed(0)
    return chain(Relu(64), Relu(64), Linear(16), *more_layers).initialize(X=rows(2, 0))


def smallest_cosine(expected, actual):
    expected = expected.astype("float64")
    actual = actual.astype("float64")
    lengths = numpy.linalg.norm(expected, axis=1) * numpy.linalg.norm(actual, axis=1)
    return ((expected * actual).sum(axis=1) / lengths).min()


def precisions(plan):
    return [layer.precision for layer in plan.quantization.layers]


def double(model, X, is_train):
    return 2 * X, lambda dY: 2 * dY


def test_the_report_tells_the_real_error():
    model = network()
    X = rows(200, 1)
    plan = model.compile(quantize=X)
    report = plan.quantization
    assert precisions(plan) == ["int8", "int8", "float32"]
    assert report.cosine == pytest.approx(smallest_cosine(model.predict(X), plan.predict(X)), abs=1e-12)
    assert report.largest_error == pytest.approx(abs(model.predict(X) - plan.predict(X)).max())
    assert report.min_cosine == 0.995
    assert report.rows == 200
    assert report.layers[2].path == "chain[2] > linear"
    assert report.layers[2].reason == "too small to gain"
    assert str(report).startswith("quantized 2 of 3 dense layers")

    other = rows(1000, 2)
    assert 0.995 < smallest_cosine(model.predict(other), plan.predict(other)) < 0.99999
    assert model.compile().quantization is None


@pytest.mark.parametrize("factor", [10, 100, 1e6])
def test_a_classifier_stays_right_far_outside_its_sample(factor):
    # Large logits make the softmax so steep that an error of 1% in them would change some answers.
    model = network(Softmax(40, init_W=glorot_uniform_init))
    plan = model.compile(quantize=rows(200, 1))
    assert precisions(plan)[:2] == ["int8", "int8"]
    far = factor * rows(2000, 2)
    assert smallest_cosine(model.predict(far), plan.predict(far)) > 0.995


def test_the_tolerance_and_the_passes_can_be_set():
    X = rows(200, 1)
    plan = network().compile(quantize=X, min_cosine=0.999999, fuse=False)
    assert precisions(plan) == ["int16", "int16", "float32"]
    assert "+ relu" not in plan.describe(X)


def test_a_copy_needs_no_sample_and_gives_the_same_bits():
    model = with_array(network(Model("double", double), Linear(40, 16), Linear(40, 40)))
    X = [rows(30, 1), rows(0, 2), rows(50, 3)]
    plan = model.compile(quantize=X)
    assert precisions(plan) == ["int8", "int8", "float32", "float32", "int8"]
    expected = numpy.vstack(plan.predict(X))
    for copied in [pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)]:
        assert copied.quantization == plan.quantization
        assert (numpy.vstack(copied.predict(X)) == expected).all()


@pytest.mark.parametrize("decide", [lambda Y: Y.argmax(axis=1), lambda Y: Y[:, :1] > 0])
def test_integer_and_boolean_outputs_must_be_equal(decide):
    model = chain(network(), Model("decide", lambda model, X, is_train: (decide(X), None)))
    X = rows(200, 1)
    plan = model.compile(quantize=X)
    assert precisions(plan) == ["int16", "int16", "float32"]
    assert (plan.predict(X) == model.predict(X)).all()


def test_a_model_whose_output_is_random_stays_in_floats():
    random = numpy.random.default_rng(0)
    noise = Model("noise", lambda model, X, is_train: (X + random.standard_normal(X.shape, "f"), None))
    plan = chain(network(), noise).compile(quantize=rows(200, 1))
    assert precisions(plan) == ["float32"] * 3
    assert plan.quantization.cosine < 0.9
    assert "even in float32" in plan.quantization.layers[0].reason


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"quantize": rows(0, 0)}, ValueError, "the sample is empty"),
        ({"quantize": []}, ValueError, "the sample is empty"),
        ({"quantize": rows(5, 0)[:, :9]}, ValueError, "sample for quantizing.*expected width 64, got 9"),
        ({"quantize": "int8"}, ValueError, "sample for quantizing.*got text"),
        ({"quantize": True}, TypeError, "quantize takes a sample"),
        ({"quantize": rows(5, 0), "min_cosine": 99.5}, ValueError, "above 0 and at most 1"),
        ({"min_cosine": 0.9}, ValueError, "also pass quantize"),
    ],
)
def test_bad_arguments_are_explained(arguments, error, message):
    with pytest.raises(error, match=message):
        network().compile(**arguments)
