"""The layers whose form in Thinc gives a wrong result, against Thinc itself."""

import numpy
import pytest
import thinc.api
from helpers import floats
from numpy.testing import assert_allclose, assert_array_equal
from samples import IDS, LIST, ROWS, assert_alike

from sinnet import api
from sinnet.layers import resize_model

SPARSE = (IDS[:, 0].copy(), ROWS[0, :3], numpy.array([2, 1], "i"))
LAYERS = {
    "bidirectional": (lambda a: a.with_padded(a.bidirectional(a.LSTM(2, 4))), LIST),
    "MultiSoftmax": (lambda a: a.MultiSoftmax((2, 3), 4), ROWS),
    "SparseLinear": (lambda a: a.SparseLinear(2, 64), SPARSE),
    "windows on a list": (lambda a: a.with_array(a.expand_window()), LIST),
    "windows on a Ragged": (
        lambda a: a.chain(a.list2ragged(), a.with_array(a.expand_window(), pad=1), a.ragged2list()),
        LIST,
    ),
}


def with_random_weights(model):
    for node in model.initialize().walk():
        for name in node.param_names:
            node.set_param(name, floats(*node.get_param(name).shape) / 2)
    return model


@pytest.mark.parametrize("name", LAYERS)
def test_thincs_weights_keep_their_numbers_in_a_new_layer(name):
    build, X = LAYERS[name]
    theirs = with_random_weights(build(thinc.api))
    ours = build(api).from_bytes(theirs.to_bytes())
    assert_alike(ours.predict(X), theirs.predict(X))
    assert ours.to_bytes() == theirs.to_bytes()


@pytest.mark.parametrize("name", LAYERS)
def test_thinc_gives_a_new_layers_numbers_or_refuses_its_file(name):
    build, X = LAYERS[name]
    ours = with_random_weights(build(api))
    expected = ours.predict(X)
    assert_alike(build(api).from_bytes(ours.to_bytes()).predict(X), expected)
    if name in ("SparseLinear", "windows on a list"):
        assert_alike(expected, build(thinc.api).from_bytes(ours.to_bytes()).predict(X))
    else:
        with pytest.raises(KeyError, match="sinnet_version"):
            build(thinc.api).from_bytes(ours.to_bytes())


def test_the_last_row_reaches_the_first_through_bidirectional():
    model = api.with_padded(api.bidirectional(api.LSTM(2, 2))).initialize()
    X = floats(3, 2)
    before = model.predict([X])[0]
    X[-1] += 1
    after = model.predict([X])[0]
    assert_array_equal(after[0, :2], before[0, :2])
    assert (after[0, 2:] != before[0, 2:]).all()


def test_a_window_that_is_widened_after_building_still_reads_one_sequence():
    model = api.with_array(api.expand_window())
    api.change_attr_values(model, {"expand_window": {"window_size": 2}})
    batch = [floats(2, 3), floats(4, 3)]
    model.initialize(batch)
    assert_array_equal(model.predict(batch)[0], model.predict(batch[:1])[0])


def windows_on_words(a):
    ids = a.remap_ids_v2({"a": 1, "b": 2})
    return a.with_flatten(a.chain(ids, a.Embed(2, 3, column=0), a.expand_window()))


JOINING = {
    "with_flatten": (windows_on_words, [["a", "b"], ["b"], ["a", "c", "b"]]),
    "with_reshape": (lambda a: a.with_reshape(a.chain(a.expand_window(), a.Linear(2, 12))), floats(3, 2, 4)),
}


@pytest.mark.parametrize("name", JOINING)
def test_joined_sequences_each_get_what_thinc_gives_them_alone(name):
    build, X = JOINING[name]
    ours = with_random_weights(build(api))
    theirs = build(thinc.api).from_bytes(ours.to_bytes())
    for model in [ours, ours.compile(), build(api).from_bytes(ours.to_bytes())]:
        for index, Y in enumerate(model.predict(X)):
            assert_alike(Y, theirs.predict(X[index : index + 1])[0])


@pytest.mark.parametrize("name", JOINING)
def test_thincs_joined_sequences_keep_their_numbers(name):
    build, X = JOINING[name]
    theirs = with_random_weights(build(thinc.api))
    assert_alike(build(api).from_bytes(theirs.to_bytes()).predict(X), theirs.predict(X))


def test_windows_under_with_flatten_pass_over_an_empty_list():
    model = with_random_weights(windows_on_words(api))
    Y, backprop = model.begin_update([["a"], [], ["b"]])
    assert [rows.shape for rows in Y] == [(1, 6), (0, 6), (1, 6)]
    assert_array_equal(Y[0], model.predict([["a"]])[0])
    assert [len(words) for words in backprop(Y)] == [1, 0, 1]


def test_thinc_refuses_windows_that_were_initialized_on_a_ragged():
    model = api.with_array(api.expand_window())
    model.initialize(api.Ragged(floats(3, 2), numpy.array([1, 2], "i")))
    with pytest.raises(KeyError, match="sinnet_version"):
        thinc.api.with_array(thinc.api.expand_window()).from_bytes(model.to_bytes())


def test_multi_softmax_gives_probabilities():
    Y = with_random_weights(api.MultiSoftmax((2, 3), 4)).predict(ROWS)
    assert_allclose([Y[:, :2].sum(axis=1), Y[:, 2:].sum(axis=1)], 1, rtol=1e-6)


def test_the_classes_of_sparse_linear_share_no_weights():
    model = api.SparseLinear(2, 4).initialize()
    _, backprop = model.begin_update(SPARSE)
    backprop(numpy.array([[0, 1], [0, 1]], "f"))
    first_class, second_class = model.get_grad("W").reshape(2, 4)
    assert second_class.any()
    assert not first_class.any()


def test_premap_ids_saves_its_table():
    model = api.premap_ids({}).from_bytes(api.premap_ids({numpy.uint64(7): 3}).to_bytes())
    assert model.predict(numpy.array([7, 8])).tolist() == [[3], [0]]


@pytest.mark.parametrize(("arguments", "mean"), [({}, 0), ({"mean": 5}, 5)])
def test_normal_init_is_random_around_its_mean(arguments, mean):
    ops = api.NumpyOps()
    configured = api.configure_normal_init(**arguments)
    for values in [api.normal_init(ops, (100, 100), **arguments), configured(ops, (100, 100))]:
        assert_allclose([values.mean(), values.std()], [mean, 1], atol=0.05)


def test_versioned_names_keep_thincs_form():
    layers = api.registry.layers
    assert not api.registry.initializers.get("normal_init.v1")()(api.NumpyOps(), (2, 2)).any()
    assert layers.get("SparseLinear.v1")(2).attrs["v1_indexing"]
    assert layers.get("with_array.v1")(api.expand_window()).attrs["pad"] == 0
    assert not layers.get("MultiSoftmax.v1")((2, 3), nI=4).initialize().predict(ROWS).any()
    assert layers.get("premap_ids.v1")({"7": 3}).predict(numpy.array([7])).tolist() == [[3]]
    assert layers.get("bidirectional.v1")(api.LSTM(2)).dim_names == ()
    odd = api.with_padded(layers.get("LSTM.v1")(5, 4, bi=True)).initialize()
    assert odd.predict(LIST)[0].shape == (3, 4)
    with pytest.raises(ValueError, match="an even nO"):
        api.LSTM(5, 4, bi=True).initialize()


def test_a_config_names_the_function_that_resizes_a_layer():
    config = api.Config().from_str("""
[model]
@layers = "resizable.v1"

[model.layer]
@layers = "Linear.v1"
nO = 2
nI = 4

[model.resize_layer]
@misc = "sinnet.resize_linear_weighted.v1"
fill_defaults = {"b": -5}
""")
    model = api.registry.resolve(config)["model"].initialize()
    assert (resize_model(model, 3).predict(ROWS)[:, 2] == -5).all()
