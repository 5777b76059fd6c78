"""A wrapped model shares no memory with its callers, and its callbacks and modes do not depend on them."""

import copy
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest
import thinc.api
import torch
from helpers import floats, train_step
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.utils.checkpoint import checkpoint

import sinnet
from sinnet import api, compat
from sinnet.api import SGD, ArgsKwargs, PyTorchWrapper, torch2xp, xp2torch


class Function(nn.Module):
    """`function(self, *inputs)`, with two weights of zeros to use."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.a = nn.Parameter(torch.zeros(3))
        self.b = nn.Parameter(torch.zeros(3))

    def forward(self, *inputs):
        return self.function(self, *inputs)


def sharing_inputs(model, X, is_train):
    tensor = xp2torch(X, requires_grad=is_train)
    return ArgsKwargs((tensor,), {}), lambda gradients: torch2xp(gradients.args[0])


def sharing_outputs(model, call, is_train):
    output = call[1]
    return torch2xp(output), lambda dY: ArgsKwargs((output,), {"grad_tensors": xp2torch(dY)})


@pytest.fixture(params=["default conversions", "own conversions", "Thinc's conversions"])
def wrap(request):
    """A function from a module to its layer, whose module may be a copy."""
    return {
        "default conversions": PyTorchWrapper,
        "own conversions": lambda module: PyTorchWrapper(module, sharing_inputs, sharing_outputs),
        "Thinc's conversions": lambda module: sinnet.from_thinc(thinc.api.PyTorchWrapper(module)),
    }[request.param]


def module_of(layer):
    return layer.shims[0]._model


def test_gradients_share_no_memory_with_dY(wrap):
    layers = [wrap(Function(lambda self, x: x + self.a[None])) for _ in range(2)]
    model = api.add(*layers)
    dY = numpy.ones((1, 3), "f")
    for _ in range(2):
        dX = model.begin_update(floats(1, 3))[1](dY)
    assert (dY == 1).all()
    assert (dX == 2).all()
    assert [module_of(layer).a.grad.tolist() for layer in layers] == [[2, 2, 2]] * 2
    model.finish_update(SGD(1.0, grad_clip=0))
    assert (dY == 1).all()
    assert [module_of(layer).a.tolist() for layer in layers] == [[-2, -2, -2]] * 2

    dX = wrap(nn.Flatten()).begin_update(floats(1, 3))[1](dY)
    assert not numpy.shares_memory(dX, dY)


@pytest.mark.parametrize("is_scaled", [False, True])
def test_gradients_share_no_memory_with_each_other(is_scaled):
    module = Function(lambda self, x, y: x.view(3) + y.view(3) + self.a.view(3) + self.b.view(3))
    model = api.PyTorchWrapper_v2(module, grad_scaler=api.PyTorchGradScaler(is_scaled))
    results = [model.begin_update((floats(1, 3), floats(1, 3)))[1](numpy.ones(3, "f")) for _ in range(2)]
    assert_array_equal(results, numpy.ones((2, 2, 1, 3)))
    assert not numpy.shares_memory(*results[0])
    assert module.a.grad.tolist() == module.b.grad.tolist() == [2, 2, 2]


def test_set_gradients_copies():
    model = PyTorchWrapper(nn.Linear(3, 1, bias=False))
    gradient = numpy.ones((1, 3), "f")
    model.shims[0].set_gradients([gradient])
    model.finish_update(SGD(0.1))
    assert (gradient == 1).all()


@pytest.mark.parametrize("is_train", [False, True])
def test_a_module_that_works_in_place_leaves_the_input_alone(wrap, is_train, X):
    original = X.copy()
    Y, backprop = wrap(nn.ReLU(inplace=True))(X, is_train)
    assert_array_equal(X, original)
    assert_array_equal(Y, X.clip(0))
    if is_train:
        assert_array_equal(backprop(numpy.ones_like(X)), X > 0)


def test_an_output_is_no_view_of_the_input_or_a_weight(wrap, X):
    assert not numpy.shares_memory(wrap(nn.Identity()).predict(X), X)
    layer = wrap(Function(lambda self, x: self.a[None]))
    layer.predict(X)[:] = 7
    assert not module_of(layer).a.any()


def test_a_callback_ignores_later_changes_to_the_input_and_output(wrap, X):
    expected = 2 * X * (1 - numpy.tanh(X * X) ** 2)
    Y, backprop = wrap(Function(lambda self, x: (x * x).tanh())).begin_update(X)
    X[:] = 0
    Y[:] = 0
    assert_allclose(backprop(numpy.ones_like(Y)), expected, atol=1e-5)


def test_an_input_that_a_conversion_computed_has_a_gradient(X):
    def doubled(model, X, is_train):
        tensor = 2 * xp2torch(X, requires_grad=is_train)
        return ArgsKwargs((tensor,), {}), lambda gradients: 2 * torch2xp(gradients.args[0])

    assert_array_equal(PyTorchWrapper(nn.Identity(), doubled).begin_update(X)[1](X), 2 * X)


def test_conversions_get_containers_of_their_own_classes(X):
    packed = nn.utils.rnn.pack_sequence([torch.tensor(X)])
    lstm = nn.LSTM(3, 2)
    model = PyTorchWrapper(
        lstm,
        lambda model, X, is_train: (ArgsKwargs((packed,), {}), None),
        lambda model, call, is_train: (torch2xp(call[1][0].data), None),
    )
    assert_allclose(model.predict(X), lstm(packed)[0].data.detach(), atol=1e-6)


# Both frameworks.


def pytorch_network():
    return PyTorchWrapper(nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 2)))


def mxnet_network():
    api.enable_mxnet()
    gluon = compat.mxnet.gluon.nn
    block = gluon.Sequential()
    block.add(gluon.Dense(3), gluon.BatchNorm(), gluon.Activation("tanh"), gluon.Dense(2))
    block.initialize(compat.mxnet.init.Xavier())
    return api.MXNetWrapper(block)


@pytest.fixture(params=[pytorch_network, mxnet_network])
def trained(request):
    """A network with batch norm, and the optimizer that has averaged its weights."""
    model = request.param()
    optimizer = api.Adam(0.1)
    for _ in range(2):
        train_step(model, floats(5, 3), optimizer)
    return model, optimizer


@pytest.mark.parametrize("is_train", [False, True])
def test_a_callback_keeps_its_input(trained, is_train, X):
    model, _ = trained
    dY = floats(5, 2)
    expected = model(X, is_train)[1](dY)
    _, backprop = model(X, is_train)
    X[:] = 0
    assert_allclose(backprop(dY), expected, atol=1e-6)


@pytest.mark.parametrize("is_train", [False, True])
def test_a_callback_refuses_other_weights_than_those_of_its_forward_pass(trained, is_train, X):
    model, optimizer = trained
    dY = floats(5, 2)
    saved = model.to_bytes()
    for change in [lambda: train_step(model, X, optimizer), lambda: model.from_bytes(saved)]:
        _, backprop = model(X, is_train)
        change()
        with pytest.raises(ValueError, match="changed since the forward pass"):
            backprop(dY)

    expected = model(X, is_train)[1](dY)
    _, from_outside = model(X, is_train)
    with model.use_params(optimizer.averages):
        _, from_inside = model(X, is_train)
        with pytest.raises(ValueError, match="changed since the forward pass"):
            from_outside(dY)
    with pytest.raises(ValueError, match="changed since the forward pass"):
        from_inside(dY)
    assert_allclose(from_outside(dY), expected, atol=1e-6)


@pytest.mark.parametrize("grad_req", ["write", "null"])
def test_a_callback_refuses_weights_that_were_set_through_mxnet(grad_req, X):
    model = mxnet_network()
    weights = model.shims[0]._model[3].weight
    weights.grad_req = grad_req
    Y, backprop = model.begin_update(X)
    weights.set_data(weights.data() * 0)
    with pytest.raises(ValueError, match="changed since the forward pass"):
        backprop(Y)


def test_a_second_training_pass_leaves_the_callback_of_the_first_whole(trained, X):
    model, _ = trained
    dY = floats(5, 2)
    expected = model.begin_update(X)[1](dY)
    _, backprop = model.begin_update(X)
    model.begin_update(X + 1)
    assert_allclose(backprop(dY), expected, atol=1e-6)


def test_the_callback_of_a_prediction_refuses_newer_statistics(trained, X):
    model, _ = trained
    Y, backprop = model(X, is_train=False)
    model.begin_update(X)
    with pytest.raises(ValueError, match="changed since the forward pass"):
        backprop(Y)


def test_an_update_through_another_layer_with_the_same_module_is_noticed(X):
    module = nn.Linear(3, 2)
    Y, backprop = PyTorchWrapper(module).begin_update(X)
    train_step(PyTorchWrapper(module), X, SGD(0.1))
    with pytest.raises(ValueError, match="changed since the forward pass"):
        backprop(Y)


# Modes.


@pytest.mark.parametrize("is_train", [False, True])
@pytest.mark.parametrize("modes", [[True, False, True], [False, False, False], [False, True, False]])
def test_each_part_of_a_module_gets_its_own_mode_back(is_train, modes, X):
    module = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout())
    for part, mode in zip(module.modules(), modes, strict=True):
        part.training = mode
    Y, backprop = PyTorchWrapper(module)(X, is_train)
    backprop(Y)
    assert [part.training for part in module.modules()] == modes


@pytest.mark.parametrize("is_train", [False, True])
def test_a_checkpoint_is_recomputed_in_the_mode_of_its_forward_pass(is_train):
    module = Function(lambda self, x: checkpoint(self.dropout, x, use_reentrant=False))
    module.dropout = nn.Dropout()
    ones = numpy.ones((20, 20), "f")
    Y, backprop = PyTorchWrapper(module.train(not is_train))(ones, is_train)
    assert Y.all() != is_train
    assert_array_equal(backprop(ones), Y)


class Paused(nn.Module):
    """Dropout, before which a call in the given mode waits for another thread."""

    def __init__(self, pauses_in_training):
        super().__init__()
        self.pauses_in_training = pauses_in_training
        self.dropout = nn.Dropout()
        self.has_started = threading.Event()
        self.may_go_on = threading.Event()

    def forward(self, x):
        if self.training == self.pauses_in_training:
            self.has_started.set()
            self.may_go_on.wait()
        return self.dropout(x)


@pytest.mark.parametrize("trains", ["the module", "a part"])
def test_training_on_another_thread_does_not_reach_a_prediction(trains):
    module = Paused(pauses_in_training=False)
    ones = numpy.ones((20, 20), "f")
    trainer = PyTorchWrapper(module if trains == "the module" else module.dropout)
    with ThreadPoolExecutor(2) as pool:
        predicted = pool.submit(PyTorchWrapper(module).predict, ones)
        module.has_started.wait()
        trained = pool.submit(trainer.begin_update, ones)
        # The other thread has this long to switch the mode. It should wait instead.
        threading.Timer(0.1, module.may_go_on.set).start()
    assert predicted.result().all()
    assert not trained.result()[0].all()


def test_a_child_process_does_not_wait_for_its_parents_threads(X):
    module = Paused(pauses_in_training=True)
    model = PyTorchWrapper(module)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model.begin_update, X)
        module.has_started.wait()
        child = multiprocessing.get_context("fork").Process(
            target=lambda: assert_array_equal(model.predict(X), X)
        )
        child.start()
        child.join(60)
        child.kill()
        module.may_go_on.set()
    assert child.exitcode == 0


def test_the_gradient_scale_is_saved(X):
    def build():
        scaler = api.PyTorchGradScaler(True, init_scale=4, growth_interval=2)
        return api.PyTorchWrapper_v2(copy.deepcopy(module), grad_scaler=scaler), scaler

    module = nn.Linear(3, 2)
    model, _ = build()
    resumed, scaler = build()
    for _ in range(3):
        train_step(model, X, SGD(0.1))
    train_step(resumed.from_bytes(model.to_bytes()), X, SGD(0.1))
    assert scaler.scale(torch.ones(())) == 16
    assert resumed.shims[0].cfg == {}


def test_a_callback_notices_weights_that_another_wrapper_has_swapped():
    module = nn.Linear(3, 3, bias=False)
    first = PyTorchWrapper(module)
    second = PyTorchWrapper(module)
    Y, backprop = first.begin_update(floats(2, 3))
    zeros = {(second.shims[0].id, "weight"): numpy.zeros((3, 3), "f")}
    with second.use_params(zeros), pytest.raises(ValueError, match="have changed since the forward pass"):
        backprop(Y)
