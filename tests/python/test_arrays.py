"""Which arrays are read, which are live, and which never change."""

import numpy
import pytest
from helpers import Scale, floats, train_step
from numpy.testing import assert_allclose, assert_array_equal

from sinnet import api
from sinnet.api import SGD, Adam, Linear, NumpyOps, Ragged, chain

OPS = NumpyOps()


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


LAYOUTS = {
    "column-major": numpy.asfortranarray,
    "strided": lambda array: numpy.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "unaligned": lambda array: numpy.frombuffer(
        bytearray(b"x" + array.tobytes()), array.dtype, offset=1
    ).reshape(array.shape),
}


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), read_only])
def test_any_layout_is_read_alike(layout, X):
    model = Linear(2, 3).initialize()
    dY = floats(5, 2)
    ids = numpy.array([[3, 1], [2, 2**40]])
    assert_array_equal(model.predict(layout(X)), model.predict(X))
    backprop = model.begin_update(X)[1]
    assert_array_equal(backprop(layout(dY)), backprop(dY))
    embed = api.HashEmbed(4, 9, column=1).initialize()
    assert_array_equal(embed.predict(layout(ids)), embed.predict(ids))
    assert_allclose(OPS.gemm(layout(X), layout(dY), trans1=True), X.T @ dY, atol=1e-5)
    model.set_param("W", layout(X[:2]))
    assert_array_equal(model.get_param("W"), X[:2])


@pytest.mark.parametrize("layout", [*LAYOUTS.values(), numpy.copy])
def test_any_layout_is_changed_in_place_alike(layout, X):
    weights = layout(X)
    gradient = layout(numpy.ones_like(X))
    assert SGD(0.5, grad_clip=0)((1, "W"), weights, gradient)[0] is weights
    assert_allclose(weights, X - 0.5)
    assert not gradient.any()
    table = layout(X)
    OPS.scatter_add(table, numpy.array([1, 1]), table[:2])
    assert_allclose(table[1], X[0] + 2 * X[1], atol=1e-6)
    values = layout(X)
    assert OPS.relu(values, inplace=True) is values
    assert_array_equal(values, X.clip(0))


def test_an_optimizer_refuses_what_it_cannot_change(X):
    with pytest.raises(ValueError, match="read-only"):
        SGD(0.1)((1, "W"), read_only(X), X)
    with pytest.raises(ValueError, match="share memory"):
        SGD(0.1)((1, "W"), X, X)


def test_views_stay_live_through_training(X):
    model = Linear(2, 3).initialize()
    optimizer = Adam(0.1)
    W = model.get_param("W")
    Y, backprop = model.begin_update(X)
    backprop(Y)
    dW = model.get_grad("W")
    before = W.copy()
    model.finish_update(optimizer)  # while the callback still holds the weights
    assert not dW.any()
    assert (before != W).all()
    average = optimizer.averages[model.id, "W"]
    old_average = average.copy()

    backprop(Y)
    assert dW.any()
    dW[...] = 0
    W[...] = 1
    assert not model.get_gradients()[model.id, "W"][1].any()
    assert_allclose(model.predict(X)[:, 0], X.sum(axis=1) + model.get_param("b")[0], atol=1e-6)
    model.finish_update(optimizer)
    assert (average != old_average).all()
    with pytest.raises(KeyError), model.use_params(optimizer.averages):
        assert_array_equal(model.get_param("W"), average)
        raise KeyError
    assert numpy.shares_memory(model.get_param("W"), W)


def test_a_view_outlives_its_model():
    W = Linear(100, 100).initialize().get_param("W")
    expected = W.copy()
    others = [Linear(100, 100).initialize() for _ in range(5)]
    assert_array_equal(W, expected)
    assert not any(numpy.shares_memory(W, other.get_param("W")) for other in others)


def test_copies_and_snapshots_share_nothing(X):
    model = chain(Linear(3), Scale()).initialize(X)
    views = [model.layers[0].get_param("W"), model.layers[1].get_param("factors")]
    copied = model.copy()
    state = model.to_dict()
    saved = model.to_bytes()
    loaded = model.copy().from_dict(state)
    train_step(loaded, X, SGD(1))
    for view in views:
        view += 1
    assert copied.to_bytes() == saved == model.from_dict(state).to_bytes()


def test_a_param_from_another_layer_ties_the_two(X):
    first = Linear(2, 3).initialize()
    second = Linear(2, 3).initialize()
    second.set_param("W", first.get_param("W"))
    train_step(second, X, SGD(1))
    assert_array_equal(first.get_param("W"), second.get_param("W"))


def test_a_callers_arrays_never_change(X):
    model = chain(api.Dropout(0.5), api.residual(api.Relu(3, 3)), api.LayerNorm(3)).initialize()
    layer = model.layers[1].layers[0]
    given = [X, floats(5, 3), floats(3, 3), floats(3), floats(3)]
    originals = [array.copy() for array in given]
    layer.set_param("W", given[2])
    layer.set_grad("b", given[3])
    model.layers[2].inc_grad("b", given[4])
    model.begin_update(X)[1](given[1])
    model.finish_update(Adam())
    for call in [OPS.relu, OPS.softmax, OPS.sigmoid, OPS.mish, OPS.dtanh]:
        call(X)
    for array, original in zip(given, originals, strict=True):
        assert_array_equal(array, original)


def test_changing_an_output_does_not_change_its_gradient(X):
    model = api.softmax_activation()
    dY = floats(5, 3)
    Y, backprop = model.begin_update(X)
    expected = backprop(dY)
    Y -= 1
    assert_array_equal(backprop(dY), expected)


def test_ragged_and_padded_select_their_sequences():
    items = [floats(length, 2, 2) for length in [2, 0, 3, 1]]
    ragged = Ragged(numpy.concatenate(items), numpy.array([2, 0, 3, 1], "i"))
    padded = OPS.list2padded([item[:, 0] for item in items])
    for index in [2, -1, slice(None, 2), slice(None, None, -2), [3, 0], slice(9, None)]:
        chosen = numpy.atleast_1d(numpy.arange(4)[index])
        assert_array_equal(
            ragged[index].dataXd, numpy.concatenate([items[0][:0], *(items[at] for at in chosen)])
        )
        parts = OPS.padded2list(padded[index])
        assert [part.tolist() for part in parts] == [
            items[at][:, 0].tolist() for at in sorted(padded.indices[chosen])
        ]


def test_batches_hold_every_item_once():
    batches = OPS.multibatch(api.compounding(1.5, 4, 1.5), list(range(20)), numpy.arange(20), shuffle=True)
    assert sorted(item for items, _ in batches for item in items) == list(range(20))
    assert all(items == array.tolist() for items, array in batches)
    with pytest.raises(ValueError, match="one length"):
        OPS.multibatch(2, [1, 2, 3], [1, 2])


def test_a_write_to_a_param_of_booleans_is_refused_rather_than_lost():
    model = api.Model("masked", None, params={"mask": numpy.ones(2, bool)})
    with pytest.raises(ValueError, match="read-only"):
        model.get_param("mask")[0] = False


def test_truths_may_be_booleans_or_half_precision():
    truths = api.to_categorical(numpy.array([True, False]), n_classes=2)
    assert truths.tolist() == [[0, 1], [1, 0]]
    gradient = api.CategoricalCrossentropy().get_grad(numpy.full((2, 2), 0.5, "f"), truths.astype("float16"))
    assert gradient.tolist() == [[0.25, -0.25], [-0.25, 0.25]]


def test_an_error_while_reading_an_index_is_passed_on():
    class Unreadable:
        def __iter__(self):
            yield 0
            raise OSError("cannot read the index")

    with pytest.raises(OSError, match="cannot read the index"):
        api.array_getitem(Unreadable())
