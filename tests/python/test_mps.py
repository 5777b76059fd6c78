"""`MPSOps`, on a stand-in for Apple's GPU. The oracle is the same model on the CPU."""

import sys

import numpy
import pytest
import torch
from helpers import floats
from numpy.testing import assert_allclose, assert_array_equal
from stand_in_mps import StandInMPS
from torch import nn

import sinnet
from sinnet import api, compat, util
from sinnet.api import Adam, Linear, MPSOps, PyTorchWrapper, chain

DETECTED = ["has_gpu", "has_torch_mps", "has_torch_mps_gpu"]


def forget_devices():
    for name in DETECTED:
        vars(compat).pop(name, None)


@pytest.fixture
def mac(monkeypatch):
    """A Mac whose PyTorch has a GPU."""
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(torch.backends.mps, "is_built", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    forget_devices()
    with api.use_ops("numpy"), StandInMPS():
        yield
    forget_devices()


def sandwich():
    api.fix_random_seed(0)
    module = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh())
    return chain(Linear(4, 3), PyTorchWrapper(module), Linear(2, 4)).initialize(), module


def device_of(module):
    (device,) = {tensor.device.type for tensor in module.state_dict().values()}
    return device


def train(model, X, Y, steps=10):
    optimizer = Adam(0.05)
    for _ in range(steps):
        guess, backprop = model.begin_update(X)
        backprop(guess - Y)
        model.finish_update(optimizer)
    return optimizer


def test_the_stand_in_refuses_what_the_device_does(mac):
    tensor = torch.ones(2).to("mps")
    for act in [lambda: tensor + torch.ones(2), tensor.numpy, tensor.double]:
        with pytest.raises((RuntimeError, TypeError), match="(?i)mps"):
            act()
    tensor.numpy(force=True)[:] = 0
    assert tensor.cpu().tolist() == [1, 1]


@pytest.mark.parametrize(
    "choose", [api.require_gpu, api.prefer_gpu, lambda: api.set_current_ops(api.get_ops("mps"))]
)
def test_it_is_chosen_where_pytorch_has_it(mac, choose):
    assert api.get_torch_default_device() == torch.device("cpu")
    assert choose() is not False
    assert isinstance(api.get_current_ops(), MPSOps)
    assert api.get_torch_default_device() == torch.device("mps")
    assert util.gpu_is_available()
    assert util.is_torch_gpu_array(api.xp2torch(floats(2, 3)))


def test_a_mac_without_it_says_why(mac, monkeypatch):
    with pytest.raises(ValueError, match="only GPU 0"):
        api.require_gpu(1)
    forget_devices()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(ValueError, match="PyTorch finds none"):
        api.require_gpu()
    assert not api.prefer_gpu()
    assert api.get_current_ops().name == "numpy"


def test_elsewhere_it_computes_and_wraps_no_module():
    X = floats(5, 3)
    with api.use_ops("mps"):
        layer = Linear(2, 3).initialize()
        assert_allclose(layer.predict(X), X @ layer.get_param("W").T, atol=1e-6)
        with pytest.raises(ValueError, match="this is no Mac"):
            PyTorchWrapper(nn.Linear(3, 2))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_inputs_reach_the_device_and_outputs_and_gradients_come_back(mac, dtype):
    X = floats(5, 3)
    dY = floats(5, 2).astype(dtype)
    module = nn.Linear(3, 2)
    expected, expected_backprop = PyTorchWrapper(module).begin_update(X)
    expected_dX = expected_backprop(dY)

    api.require_gpu()
    seen = []
    module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].device.type))
    Y, backprop = PyTorchWrapper(module).begin_update(X)
    dX = backprop(dY)
    assert (device_of(module), seen) == ("mps", ["mps"])
    assert type(Y) is type(dX) is numpy.ndarray
    assert_array_equal(Y, expected)
    assert_array_equal(dX, expected_dX)


def test_it_trains_saves_and_loads_as_on_the_cpu(mac, tmp_path):
    X = floats(16, 3)
    Y = floats(16, 2)
    on_cpu, _ = sandwich()
    cpu_optimizer = train(on_cpu, X, Y)

    api.require_gpu()
    model, module = sandwich()
    first_weights = api.torch2xp(module[0].weight)
    optimizer = train(model, X, Y)
    assert not numpy.array_equal(api.torch2xp(module[0].weight), first_weights)
    assert_array_equal(model.predict(X), on_cpu.predict(X))
    with model.use_params(optimizer.averages), on_cpu.use_params(cpu_optimizer.averages):
        assert_array_equal(model.predict(X), on_cpu.predict(X))

    model.to_disk(tmp_path / "model.bin")
    for ops, device in [("mps", "mps"), ("numpy", "cpu")]:
        with api.use_ops(ops):
            loaded, module = sandwich()
        loaded.from_disk(tmp_path / "model.bin")
        assert device_of(module) == device
        assert_array_equal(loaded.predict(X), model.predict(X))


def test_an_lstm_takes_sequences_of_several_lengths(mac):
    Xs = [floats(length, 3) for length in [4, 1, 2]]
    results = []
    for ops in ["numpy", "mps"]:
        api.fix_random_seed(0)
        with api.use_ops(ops):
            Ys, backprop = api.PyTorchLSTM(4, 3, bi=True).initialize().begin_update(Xs)
        results.append(numpy.hstack([numpy.vstack(Ys), numpy.vstack(backprop(Ys))]))
    assert_array_equal(*results)


def test_a_model_moves_there_and_back_but_for_what_is_kept_on_the_cpu(mac):
    moved = nn.Linear(3, 3)
    kept = nn.Linear(3, 3)
    model = chain(PyTorchWrapper(moved), api.with_cpu(PyTorchWrapper(kept), api.get_current_ops()))
    X = floats(2, 3)
    expected = model.predict(X)

    model.to_gpu(0)
    assert (device_of(moved), device_of(kept), model.ops.name) == ("mps", "cpu", "mps")
    assert_array_equal(model.predict(X), expected)
    api.require_gpu()
    model.to_cpu()
    assert (device_of(moved), model.ops.name) == ("cpu", "numpy")


def test_the_trainer_and_the_predictor_keep_a_module_there(mac, tmp_path):
    seen = set()

    @api.registry.layers("watched_on_mps.v1")
    def watched():
        module = nn.Linear(2, 8)
        module.register_forward_pre_hook(lambda _, inputs: seen.add(inputs[0].device.type))
        return chain(PyTorchWrapper(module), api.Softmax(nI=8))

    config = {
        "task": {"name": "table_classifier"},
        "model": {"@layers": "watched_on_mps.v1"},
        "training": {"max_epochs": 30, "optimizer": {"@optimizers": "Adam.v1", "learn_rate": 0.05}},
    }
    rows = [{"x": x, "y": y, "label": "wide" if x > y else "tall"} for x in range(9) for y in range(9)]
    api.require_gpu()
    predictor = sinnet.train(config, tmp_path, train=rows)
    assert predictor.predict([{"x": 8, "y": 1}, {"x": 1, "y": 8}]) == ["wide", "tall"]
    assert seen == {"mps"}
