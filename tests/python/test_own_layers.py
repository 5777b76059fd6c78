"""Layers in Python among the engine's."""

import collections
import threading

import numpy
import pytest
from helpers import Scale, floats, function_layer, train_step
from numpy.testing import assert_allclose, assert_array_equal

from sinnet import api
from sinnet.api import SGD, Linear, Model, Ragged, Relu, Shim, chain, concatenate, noop, residual


def gradient_by_differences(loss, array):
    gradient = numpy.zeros_like(array)
    for index in numpy.ndindex(array.shape):
        original = array[index]
        losses = []
        for step in [1e-2, -1e-2]:
            array[index] = original + step
            losses.append(loss())
        array[index] = original
        gradient[index] = (losses[0] - losses[1]) / 2e-2
    return gradient


def test_gradients_flow_through_both_kinds_of_layer_in_both_nestings(X):
    def forward(model, X, is_train):
        Y, backprop = model.layers[0](X, is_train)
        return numpy.tanh(Y), lambda dY: backprop(dY * (1 - numpy.tanh(Y) ** 2))

    def init(model, X, Y):
        model.layers[0].initialize(X)

    outer = Model("outer", forward, init=init, layers=[concatenate(Scale(), Linear(2))])
    model = chain(Linear(4), residual(Scale()), outer, Linear(2)).initialize(X)
    weights = floats(5, 2)
    dX = model.begin_update(X)[1](weights)
    pairs = [(X, dX), *model.get_gradients().values()]
    assert len(pairs) == 9
    for array, gradient in pairs:
        assert_allclose(
            gradient, gradient_by_differences(lambda: (model.predict(X) * weights).sum(), array), atol=2e-2
        )


@pytest.mark.parametrize(
    "thing",
    [
        {"a": 1},
        None,
        7,
        object(),
        collections.namedtuple("Pair", "a b")(1, 2),
        numpy.zeros(2, "float16"),
        "\ud800",
    ],
)
def test_any_object_passes_through_combinators_as_itself(thing):
    seen = []
    spy = function_layer(lambda X: seen.append(X) or X)
    model = chain(noop(), api.tuplify(spy, noop()), api.with_getitem(1, spy))
    Y, backprop = model.begin_update(thing)
    assert all(each is thing for each in [*seen, *Y, backprop(Y)])
    assert api.map_list(spy).predict([thing, thing])[1] is thing


def test_a_list_that_holds_itself_passes_through():
    items = []
    items += [items, items]
    assert chain(noop(), noop()).predict(items)[0] is items


def test_a_layer_may_return_anything_as_the_gradient_of_ids():
    ids = [numpy.array([[1, 2], [3, 4]], dtype="uint64")]
    embed = function_layer(lambda ragged: ragged.data.astype("f"), backprop=lambda dY: [])
    model = chain(function_layer(lambda docs: ids, backprop=lambda dY: None), api.list2ragged(), embed)
    Y, backprop = model.begin_update(["a document"])
    assert backprop(Y) is None


@pytest.mark.parametrize("stage", ["init", "forward", "backprop"])
def test_an_exception_reaches_the_caller_as_itself_with_the_path(stage, X):
    error = ZeroDivisionError("mine")

    def fail(*_):
        raise error

    culprit = api.with_debug(Linear(3), **{f"on_{stage}": fail})
    model = chain(Relu(3), residual(culprit))
    with pytest.raises(ZeroDivisionError) as caught:
        train_step(model.initialize(X), X, SGD(0.1))
    assert caught.value is error
    assert error.__notes__ == ["in the layer chain[1] > residual > linear"]


@pytest.mark.parametrize(
    ("kind", "message", "act"),
    [
        (ValueError, r"chain\[0\] > linear: expected width 3, got 4", lambda m: m.predict(floats(1, 4))),
        (ValueError, "got a Python dict", lambda m: m.predict({})),
        (ValueError, "got an array of float16", lambda m: m.predict(numpy.zeros((1, 3), "float16"))),
        (ValueError, "got a Python MaskedArray", lambda m: m.predict(numpy.ma.masked_array(floats(1, 3)))),
        (
            ValueError,
            r"gradient that is of shape \[1, 2\]",
            lambda m: m.begin_update(floats(1, 3))[1](floats(2, 2)),
        ),
        (KeyError, "did you mean", lambda m: m.get_dim("n0")),
        (KeyError, "initialize or load", lambda m: Linear(2, 2).predict(floats(1, 2))),
        (ValueError, "nO: expected a whole number of 1 or more", lambda m: Linear(-1)),
        (ValueError, "cannot contain itself", lambda m: m.layers[0].layers.append(m)),
        (TypeError, "got a str", lambda m: m.layers.append("relu")),
        (TypeError, "got a int", lambda m: chain(m, 3)),
        (
            TypeError,
            "output and a callback",
            lambda m: chain(m, Model("bad", lambda *_, **__: 1)).predict(floats(1, 3)),
        ),
        (IndexError, "index 9", lambda m: api.Embed(2, 3).initialize().predict(numpy.array([9]))),
        (
            ValueError,
            "expected row count 4, got 1",
            lambda m: api.reduce_sum().predict(Ragged(floats(1, 3), [4])),
        ),
        (ValueError, "cannot be joined", lambda m: api.with_array(m).predict([floats(1, 3), floats(1, 2)])),
        (ValueError, "not a valid model", lambda m: m.from_bytes(m.to_bytes()[:-9])),
        (ValueError, "not a valid model state", lambda m: m.from_dict({"nodes": 3})),
        (FileNotFoundError, "missing", lambda m: m.to_disk("missing/model.bin")),
        (NotImplementedError, "unsupported", lambda m: api.set_gpu_allocator("pytorch")),
    ],
)
def test_errors_have_thincs_types_and_leave_the_model_whole(kind, message, act):
    model = chain(Linear(2, 3), Relu(2, 2)).initialize()
    before = model.to_bytes()
    with pytest.raises(kind, match=message):
        act(model)
    assert model.to_bytes() == before


def test_changes_to_layers_and_attrs_take_effect(X):
    model = chain(noop(), noop())
    model.layers.append(function_layer(lambda X: X + 1))
    model.layers[0] = function_layer(lambda X: X * 2)
    assert_array_equal(model.predict(X), X * 2 + 1)

    table = {"a": 1}
    lookup = api.remap_ids_v2(table)
    table[("b", 2)] = 5
    assert lookup.predict(["a", ("b", 2), "c"]).ravel().tolist() == [1, 5, 0]

    column = api.array_getitem((slice(None), 0))
    column.attrs["index"] = (slice(None), 2)
    assert_array_equal(column.predict(X), X[:, 2])

    dropout = api.Dropout()
    dropout.attrs["dropout_rate"] = numpy.float32(1)
    assert not dropout.begin_update(X)[0].any()


def test_a_changed_list_is_saved_as_it_is_now():
    model = function_layer(abs)
    other = function_layer(abs)
    model.attrs["labels"] = []
    model.attrs["labels"].append("cat")
    other.from_bytes(model.to_bytes()).attrs["labels"].append("dog")
    assert other.attrs == {"labels": ["cat", "dog"]}


def test_a_subclass_keeps_its_class_and_its_call(X):
    class Doubled(Model):
        def __call__(self, X, is_train):
            Y, backprop = super().__call__(X, is_train)
            return 2 * Y, backprop

    model = api.clone(Doubled("doubled", noop()._func), 3)
    assert [type(layer) for layer in model.layers] == [Doubled] * 3
    assert_array_equal(model.predict(X), 8 * X)


def test_tuples_and_empty_lists_are_batches():
    model = api.with_array(Linear(2, 3)).initialize()
    batch = [floats(2, 3), floats(0, 3), floats(1, 3)]
    assert_array_equal(numpy.vstack(model.predict(tuple(batch))), numpy.vstack(model.predict(batch)))
    Y, backprop = model.begin_update([])
    assert Y == backprop([]) == []


def test_a_shim_is_updated_swapped_saved_and_rolled_back(X):
    class Offset(Shim):
        def finish_update(self, optimizer):
            optimizer((self.id, "offset"), self._model, numpy.ones(1, "f"))

        def to_bytes(self):
            return self._model.tobytes()

        def from_bytes(self, data):
            self._model = numpy.frombuffer(data, "f").copy()

    def build():
        shims = [Offset(numpy.zeros(1, "f")), Offset(numpy.zeros(1, "f"))]
        return chain(Linear(3, 3), Model("offset", noop()._func, shims=[*shims, shims[0]])).initialize()

    model = build()
    other = build()
    train_step(model, X, SGD(0.5))
    assert [shim._model[0] for shim in model.layers[1].shims] == [-0.5] * 3
    state = model.to_dict()
    before = other.to_bytes()
    state["shims"][2][1] = b"odd"
    with pytest.raises(ValueError, match="buffer size"):
        other.from_dict(state)
    assert other.to_bytes() == before
    assert other.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()


def test_numpys_seed_fixes_weights_and_dropout(X):
    def run(seed):
        numpy.random.seed(seed)
        return Relu(20, dropout=0.5).initialize(X).begin_update(X)[0].tolist()

    assert run(1) == run(1) != run(2)


def test_threads_share_a_model_with_python_layers(X):
    model = chain(Relu(8), Scale(), api.Maxout(4)).initialize(X)
    results = []
    threads = [
        threading.Thread(target=lambda: results.extend(model.predict(X) for _ in range(200)))
        for _ in range(4)
    ]
    for action in ["start", "join"]:
        for thread in threads:
            getattr(thread, action)()
    assert_array_equal(results, [model.predict(X)] * 800)


def test_without_a_usable_gpu_layers_stay_on_the_cpu():
    assert not api.prefer_gpu(10**6)
    for move in [api.require_gpu, Linear().to_gpu]:
        with pytest.raises(ValueError, match="driver is missing|no device cuda:1000000"):
            move(10**6)
    assert Linear().ops.name == "numpy"


@pytest.mark.parametrize("first", ["dense", "own", "own around all"])
def test_a_callback_for_params_gives_the_same_gradients_and_no_input_gradient(first):
    def own(layer):
        def forward(model, X, is_train):
            Y, backprop = layer(X, is_train)
            return Y, lambda dY: backprop(dY)

        return api.Model("own", forward, layers=[layer], init=lambda model, X, Y: layer.initialize())

    hidden = api.Maxout(4, 3)
    output = api.Linear(2, 4)
    model = api.chain(own(hidden) if first == "own" else hidden, output)
    if first == "own around all":
        model = own(model)
    model.initialize()
    X = floats(5, 3)

    Y, backprop = model.begin_update(X)
    assert backprop(Y).shape == X.shape
    once = [layer.get_grad("W").copy() for layer in (hidden, output)]
    Y, backprop = model.begin_update_for_params(X)
    assert backprop(Y) is None
    for layer, gradient in zip((hidden, output), once, strict=True):
        assert gradient.any()
        assert_allclose(layer.get_grad("W"), 2 * gradient, rtol=1e-5, atol=1e-6)
