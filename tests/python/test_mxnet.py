import copy
import json
import pickle

import numpy
import pytest
from digits import accuracy, train
from helpers import floats, train_step
from numpy.testing import assert_allclose, assert_array_equal

from sinnet import _native, api, compat
from sinnet.api import SGD, MXNetWrapper, chain

api.enable_mxnet()
mx = compat.mxnet
nn = mx.gluon.nn


def block(*layers):
    whole = nn.HybridSequential()
    whole.add(*layers)
    whole.initialize(mx.init.Xavier())
    return whole


def weights(gluon):
    return [each.data().asnumpy() for each in gluon.collect_params().values()]


def sandwich():
    mx.random.seed(0)
    middle = block(nn.Dense(32), nn.BatchNorm(), nn.Activation("tanh"))
    output = api.Softmax(10, 32, init_W=api.glorot_uniform_init)
    return chain(api.Relu(32, 64), MXNetWrapper(middle), output).initialize(), middle


def test_a_sandwich_learns_the_digits(digits):
    model, _ = sandwich()
    optimizer = train(model, *digits[:2])
    with model.use_params(optimizer.averages):
        assert accuracy(model, *digits[2:]) >= 0.95


def test_gradients_equal_those_of_the_whole_network_in_mxnet(digits):
    model, middle = sandwich()
    X = digits[0][:50]
    labels = digits[1][:50]
    native = [(layer, name) for layer in model.layers[::2] for name in "Wb"]
    arrays = W1, b1, W2, b2, x = [
        mx.nd.array(array) for array in [*(layer.get_param(name) for layer, name in native), X]
    ]
    for array in arrays:
        array.attach_grad()
    with mx.autograd.record():
        logits = mx.nd.dot(middle((mx.nd.dot(x, W1.T) + b1).relu()), W2.T) + b2
        loss = mx.gluon.loss.SoftmaxCrossEntropyLoss()(logits, mx.nd.array(labels)).mean()
    loss.backward()
    own = [each for each in middle.collect_params().values() if each.grad_req != "null"]
    expected = [array.grad.asnumpy() for array in arrays] + [each.grad().asnumpy() for each in own]
    middle.collect_params().zero_grad()

    Y, backprop = model.begin_update(X)
    dX = backprop(api.CategoricalCrossentropy().get_grad(Y, labels))
    ours = [*(layer.get_grad(name) for layer, name in native), dX, *(each.grad().asnumpy() for each in own)]
    for gradient, wanted in zip(ours, expected, strict=True):
        assert_allclose(gradient, wanted, atol=1e-5, rtol=0)


def test_the_optimizer_gets_one_flat_sum_of_all_passes_without_frozen_weights(X):
    dense = nn.Dense(2, in_units=3)
    model = MXNetWrapper(block(dense))
    calls = []

    def add_one(key, flat, gradient):
        calls.append(gradient.copy())
        return flat + 1, gradient

    dY = floats(5, 2)
    dense.bias.grad_req = "null"
    before = weights(dense)
    for _, backprop in [model.begin_update(X), model.begin_update(X)]:
        backprop(dY)
    model.finish_update(add_one)
    assert_allclose(calls, [2 * (dY.T @ X).ravel()], atol=1e-5)
    assert_array_equal(dense.weight.data().asnumpy(), before[0] + 1)
    assert_array_equal(dense.bias.data().asnumpy(), before[1])
    assert not dense.weight.grad().asnumpy().any()


def test_the_mode_follows_the_call_and_nothing_stays_recording():
    model = MXNetWrapper(block(nn.Dropout(0.5)))
    X = numpy.ones((20, 20), "f")
    assert not model.begin_update(X)[0].all()
    assert not mx.autograd.is_recording()
    assert not mx.autograd.is_training()
    Y, backprop = model(X, is_train=False)
    assert_array_equal([Y, backprop(X)], [X, X])
    assert X.flags.writeable


def test_ids_get_no_gradient():
    model = MXNetWrapper(block(nn.Embedding(4, 2)))
    Y, backprop = model.begin_update(numpy.array([1, 3], "int32"))
    assert backprop(Y) is None


@pytest.mark.parametrize("kind", ["plain", "hybridized", "exported"])
def test_copies_and_loaded_blocks_train_alike_and_apart(kind, X, tmp_path):
    def build():
        gluon = block(nn.Dense(1))
        gluon.hybridize(kind != "plain")
        if kind != "exported":
            return MXNetWrapper(gluon)
        gluon(mx.nd.array(X))
        gluon.export(str(tmp_path / "block"))
        return api.MXNetSymbolWrapper(tmp_path / "block-symbol.json", tmp_path / "block-0000.params")

    model = build()
    train_step(model, X, SGD(0.1))
    expected = model.predict(X)
    copies = [model.copy(), build().from_bytes(model.to_bytes())]
    train_step(model, X, SGD(0.1))
    assert not numpy.allclose(model.predict(X), expected)
    for copied in copies:
        copied.to_cpu()
        assert_array_equal(copied.predict(X), expected)
        train_step(copied, X, SGD(0.1))
        assert_array_equal(copied.predict(X), model.predict(X))


def test_the_saved_state_is_a_gluon_parameter_file_in_thincs_layout(tmp_path):
    gluon = block(nn.Dense(2, in_units=3))
    gluon.save_parameters(str(tmp_path / "weights"))
    (saved,) = MXNetWrapper(gluon).to_dict()["shims"][0]
    assert _native.unpack(saved) == {"config": {}, "state": (tmp_path / "weights").read_bytes()}


def test_bad_input_is_refused_and_changes_nothing(X):
    model, other = (
        MXNetWrapper(block(nn.Dense(2, in_units=3), nn.Dense(width, in_units=2))) for width in [2, 5]
    )
    before = model.to_bytes()
    with pytest.raises(ValueError, match="another architecture"):
        model.from_bytes(other.to_bytes())
    with pytest.raises(ValueError, match="corrupt"):
        model.shims[0].from_bytes(_native.pack({"config": {}, "state": b"nonsense"}))
    with pytest.raises(ValueError, match="'tpu'"):
        model.shims[0].to_device("tpu", 0)
    with pytest.raises(mx.MXNetError, match=r"(?s)Shape inconsistent.*chain\[1\] > mxnet"):
        chain(api.noop(), model).predict(floats(1, 7))
    assert model.to_bytes() == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_duplicate_of_a_trained_block_goes_on_learning_alike(duplicate):
    X = floats(3, 4)
    gluon = block(nn.Dense(2))
    gluon.hybridize()
    model = MXNetWrapper(gluon)
    train_step(model, X, SGD(0.1))
    copied = duplicate(model)
    before = model.predict(X)
    for each in (model, copied):
        train_step(each, X, SGD(0.1))
    assert abs(copied.predict(X) - before).max() > 1e-3
    assert_allclose(copied.predict(X), model.predict(X), atol=1e-6)


def test_weights_may_be_frozen_in_the_middle_of_training():
    X = floats(3, 4)
    gluon = block(nn.Dense(3), nn.Dense(2))
    optimizer = api.Adam()
    model = MXNetWrapper(gluon)
    train_step(model, X, optimizer)
    gluon[0].collect_params().setattr("grad_req", "null")
    before = weights(gluon)
    train_step(model, X, optimizer)
    assert [(old == new).all() for old, new in zip(before, weights(gluon), strict=True)] == [1, 1, 0, 0]


def export(gluon, folder, X):
    """The paths of its two files."""
    gluon.hybridize()
    gluon(mx.nd.array(X))
    gluon.export(str(folder / "block"))
    return folder / "block-symbol.json", folder / "block-0000.params"


@pytest.mark.parametrize("is_decay", [False, True])
@pytest.mark.parametrize("is_exported", [False, True])
def test_lr_mult_and_wd_mult_act_as_with_gluons_trainer(is_exported, is_decay, X, tmp_path):
    gluon = block(nn.Dense(3, in_units=3), nn.Dense(2, in_units=3))
    gluon[0].weight.lr_mult = 0
    gluon[0].bias.lr_mult = 2
    gluon[1].weight.wd_mult = 3
    before = weights(gluon)
    reference = copy.deepcopy(gluon)
    model = api.MXNetSymbolWrapper(*export(gluon, tmp_path, X)) if is_exported else MXNetWrapper(gluon)
    for each in reference.collect_params().values():
        each._init_grad()
    trainer = mx.gluon.Trainer(reference.collect_params(), "sgd", {"learning_rate": 0.01, "wd": 0.5})
    optimizer = SGD(0.01, L2=0.5, L2_is_weight_decay=is_decay, grad_clip=0)
    train_step(model, X, optimizer)
    with mx.autograd.record():
        loss = (reference(mx.nd.array(X)) ** 2).sum() / 2
    loss.backward()
    trainer.step(1)

    trained = model.shims[0]._model
    assert_array_equal(weights(trained)[0], before[0])
    for actual, expected in zip(weights(trained), weights(reference), strict=True):
        # Decay also shrinks the step itself, by 1.5% at most.
        assert_allclose(actual, expected, atol=2e-3 if is_decay else 1e-6)
    train_step(model, X, optimizer)
    latest = weights(trained)
    with model.use_params(optimizer.averages):
        assert [(old == new).all() for old, new in zip(latest, weights(trained), strict=True)] == [1, 0, 0, 0]


def test_a_symbols_prediction_has_no_dropout_and_ignores_batch_mates(X, tmp_path):
    gluon = block(nn.BatchNorm(), nn.Dropout(0.5))
    with mx.autograd.train_mode():
        files = export(gluon, tmp_path, X)
    model = api.MXNetSymbolWrapper(*files)
    assert not model.begin_update(X)[0].all()
    assert model.predict(X).all()
    assert_allclose(model.predict(X[:1]), model.predict(X)[:1], atol=1e-6)


@pytest.mark.parametrize("operator", ["Custom", "_npi_Custom"])
def test_a_symbol_that_names_code_is_refused_before_that_runs(operator, X, tmp_path):
    @mx.operator.register("makes_marker")
    class MakesMarker(mx.operator.CustomOpProp):
        def __init__(self):
            super().__init__()
            (tmp_path / "marker").touch()

    symbol, params = export(block(nn.Dense(2, activation="relu")), tmp_path, X)
    graph = json.loads(symbol.read_text())
    graph["nodes"][-1].update(op=operator, attrs={"op_type": "makes_marker"})
    symbol.write_text(json.dumps(graph))
    with pytest.raises(ValueError, match="can run code.*SymbolBlock.imports"):
        api.MXNetSymbolWrapper(symbol, params)
    assert not (tmp_path / "marker").exists()
