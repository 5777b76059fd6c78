"""Whole models, with layers in Python and wrapped ones."""

import pickle

import cupy
import numpy
import pytest
import torch
from cupy.testing import assert_allclose, assert_array_equal
from digits import load_digits
from helpers import Scale, floats, scale_forward, train_step
from moving import assert_alike, move

import sinnet.onnx
from sinnet import api
from sinnet.api import Adam, CupyOps, Linear, Model, NumpyOps, Relu, Softmax, chain

OPS = CupyOps()


def move_model(model, ops):
    if ops.device_type == "gpu":
        model.to_gpu(ops.device_id)
    else:
        model.to_cpu()


def mixed_tree():
    """Has built-in layers, one in Python, a wrapped module, and one that stays on the CPU."""
    block = api.residual(chain(api.expand_window(1), api.Maxout(8, normalize=True, dropout=0.2)))
    rows = chain(
        api.HashEmbed(8, 50, column=0),
        block,
        Scale(),
        api.PyTorchWrapper(torch.nn.Linear(8, 8)),
        api.with_cpu(Linear(8), NumpyOps()),
    )
    return chain(
        api.with_array(rows, pad=1),
        api.with_padded(api.LSTM(8)),
        api.list2ragged(),
        api.reduce_max(),
        Linear(3),
    )


def test_a_moved_tree_trains_as_on_the_cpu_and_its_file_and_pickle_move_back(other_gpu):
    X = [numpy.random.randint(0, 99, (length, 1)) for length in [3, 1, 6]]
    on_cpu = mixed_tree().initialize(X)
    on_gpu = on_cpu.copy()
    on_gpu.to_gpu(other_gpu.device_id)
    assert [node.ops.name for node in on_gpu.walk()].count("numpy") == 1
    results = []
    for model in [on_cpu, on_gpu]:
        numpy.random.seed(1)
        optimizer = api.SGD(0.05)
        inputs = [model.ops.asarray(ids) for ids in X]
        for _ in range(5):
            train_step(model, inputs, optimizer)
        with model.use_params(optimizer.averages):
            results.append(model.predict(inputs))
    assert isinstance(results[1], cupy.ndarray)
    assert_allclose(*results, atol=1e-4)
    expected = on_gpu.predict(inputs)
    assert_array_equal(pickle.loads(pickle.dumps(on_gpu)).predict(inputs), expected)
    assert_allclose(on_cpu.from_bytes(on_gpu.to_bytes()).predict(X), expected, atol=1e-4)
    on_gpu.to_cpu()
    assert_allclose(on_gpu.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_a_wrapped_module_follows_the_device_and_learns_the_digits(mixed_precision):
    assert api.prefer_gpu()
    module = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU())
    types = set()

    def record_type(_module, _inputs, output):
        types.add((output.device.type, output.dtype))

    module.register_forward_hook(record_type)
    scaler = api.PyTorchGradScaler(mixed_precision, init_scale=2.0**30)
    wrapped = api.PyTorchWrapper_v2(module, None, None, mixed_precision, scaler)
    model = chain(Relu(64, 64), wrapped, Softmax(10, 64)).initialize()
    pixels, labels, test_pixels, test_labels = map(OPS.asarray, load_digits())
    optimizer = Adam(0.005)
    loss = api.CategoricalCrossentropy()
    for _ in range(15):
        for X, Y in OPS.multibatch(32, pixels, labels, shuffle=True):
            guesses, backprop = model.begin_update(X)
            backprop(loss.get_grad(guesses, Y))
            model.finish_update(optimizer)
    with model.use_params(optimizer.averages):
        assert (model.predict(test_pixels).argmax(axis=1) == test_labels).mean() >= 0.95
    assert types == {("cuda", torch.float16 if mixed_precision else torch.float32)}
    # The first steps overflow, so the scale has backed off.
    assert (scaler._scale < 2.0**30) == mixed_precision


def test_errors_name_the_device():
    with pytest.raises(ValueError, match="no device cuda:99"):
        api.require_gpu(99)
    assert not api.prefer_gpu(99)
    api.require_gpu()
    with pytest.raises(ValueError, match="expected a tensor on cuda:0, got one on cpu"):
        Linear(2, 3).initialize().predict(floats(1, 3))


@pytest.mark.parametrize("ops", [NumpyOps(), OPS])
def test_bad_arrays_are_refused_alike_on_both_devices(ops):
    api.set_current_ops(ops)
    for classes in [[0, 3], [-4, 0]]:
        with pytest.raises(IndexError, match=f"classes below 3, got {classes[0]} to {classes[1]}"):
            api.to_categorical(ops.asarray(classes), 3)
    with pytest.raises(ValueError, match="an array of float16: cast it to 32 bits"):
        Linear(2, 3).initialize().predict(ops.asarray(floats(1, 3).astype("float16")))


def test_a_plain_function_updates_params_and_gradients_can_be_set(other_gpu):
    api.set_current_ops(other_gpu)
    X = other_gpu.asarray(floats(2, 3))
    model = Scale().initialize(X)
    before = model.get_param("factors").get()
    model.set_grad("factors", 2.0)
    model.finish_update(lambda key, weights, gradient: (weights - gradient, gradient * 0))
    assert_alike(model.get_param("factors"), before - 2, other_gpu)
    assert_alike(model.predict(X), X.get() * (before - 2), other_gpu)


def test_a_file_holds_an_attr_that_is_on_a_gpu(other_gpu):
    values = floats(2, 3)
    on_cpu = Model("m", print, attrs={"table": values})
    on_gpu = Model("m", print, attrs={"table": other_gpu.asarray(values)})
    assert on_gpu.to_bytes() == on_cpu.to_bytes()
    on_cpu.attrs["table"] = values + 1
    assert_alike(on_gpu.from_bytes(on_cpu.to_bytes()).attrs["table"], values + 1, other_gpu)


def test_a_wrapped_module_with_tied_weights_has_the_same_file_on_any_device(other_gpu):
    module = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 3))
    module[2].weight = module[0].weight
    model = api.PyTorchWrapper(module)
    expected = model.to_bytes()
    model.to_gpu(other_gpu.device_id)
    assert model.to_bytes() == expected


def test_tied_params_stay_tied_through_moves(other_gpu):
    X = floats(4, 3)
    results = []
    for route in [[OPS, other_gpu, NumpyOps()], [NumpyOps()] * 3]:
        api.fix_random_seed(0)
        model = chain(Linear(3), Relu(3), Linear(3)).initialize(X)
        optimizer = api.SGD(0.1)
        model.layers[2].set_param("W", model.layers[0].get_param("W"))
        for ops in route:
            move_model(model, ops)
            train_step(model, ops.asarray(X), optimizer)
        results.append([layer.get_param("W") for layer in model.layers])
    moved, stayed = results
    assert_array_equal(moved[0], moved[2])
    assert_allclose(moved, stayed, atol=1e-5)


def test_a_seed_fixes_every_bit():
    X = [OPS.asarray(numpy.random.randint(0, 9, (length, 1))) for length in [40, 1, 25]]
    files = set()
    api.require_gpu()
    for _ in range(2):
        api.fix_random_seed(0)
        rows = chain(api.HashEmbed(8, 5, column=0), api.Maxout(8, normalize=True, dropout=0.2))
        model = api.with_array(rows).initialize(X)
        optimizer = Adam(0.01)
        for _ in range(3):
            train_step(model, X, optimizer)
        files.add(model.to_bytes())
    assert len(files) == 1


def test_ops_without_a_number_are_those_of_the_current_gpu(other_gpu):
    with cupy.cuda.Device(other_gpu.device_id), api.use_ops("cupy"):
        model = Linear(2, 3).initialize()
        X = cupy.zeros((1, 3), "f")
    assert_alike(model.predict(X), numpy.zeros((1, 2), "f"), other_gpu)


def test_an_optimizer_and_its_averages_follow_a_model_through_all_devices(other_gpu):
    X = floats(4, 3)
    results = []
    for route in [[NumpyOps(), OPS, other_gpu, NumpyOps()], [NumpyOps()] * 4]:
        api.fix_random_seed(0)
        model = chain(Relu(3), api.PyTorchWrapper(torch.nn.Linear(3, 2)), Scale()).initialize(X)
        optimizer = Adam(0.01)
        predictions = []
        for ops in route:
            move_model(model, ops)
            with model.use_params(optimizer.averages):
                predictions.append(ops.to_numpy(model.predict(ops.asarray(X))))
            train_step(model, ops.asarray(X), optimizer)
            model, optimizer = pickle.loads(pickle.dumps((model, optimizer)))
        results.append(predictions)
    assert_allclose(*results, atol=1e-5)


def test_a_wrapped_rnn_trains_as_on_the_cpu(other_gpu):
    X = [floats(3, 2), floats(1, 2)]
    results = []
    on_cpu = api.with_padded(api.PyTorchRNNWrapper(torch.nn.RNN(2, 3, bidirectional=True))).initialize(X)
    on_gpu = on_cpu.copy()
    on_gpu.to_gpu(other_gpu.device_id)
    for model in [on_gpu, on_cpu]:
        train_step(model, move(X, model.ops), api.SGD(0.1))
        # cuDNN would refuse the callback of a prediction.
        Y, backprop = model(move(X, model.ops), is_train=False)
        results.append([Y, backprop(Y)])
    assert_alike(*results, other_gpu)
    assert_alike(on_gpu.from_bytes(on_cpu.to_bytes()).predict(move(X, other_gpu)), Y, other_gpu)


def test_only_the_callback_of_a_prediction_runs_without_cudnn(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "enabled", True)
    api.require_gpu()
    module = torch.nn.Linear(3, 3)
    seen = []
    X = OPS.asarray(floats(2, 3))
    module.register_forward_hook(lambda *_: seen.append(torch.backends.cudnn.enabled))
    for is_train in [False, True]:
        _, backprop = api.PyTorchWrapper(module)(X, is_train)
        backprop(X)
    # The prediction, its callback, which runs the module again, and the training pass.
    assert seen == [True, False, True]


@pytest.mark.needs("mxnet")
def test_a_block_of_an_mxnet_without_gpus_stays_on_the_cpu():
    api.enable_mxnet()
    from mxnet import gluon

    block = gluon.nn.Dense(2, in_units=3)
    X = floats(4, 3)
    block.initialize()
    on_cpu = chain(Relu(3), api.MXNetWrapper(block)).initialize(X)
    on_gpu = on_cpu.copy()
    with pytest.warns(UserWarning, match="MXNet cannot use GPU 0"):
        on_gpu.to_gpu(0)
    for model in [on_gpu, on_cpu]:
        train_step(model, model.ops.asarray(X), api.SGD(0.1))
    assert_alike(on_gpu.predict(OPS.asarray(X)), on_cpu.predict(X), OPS)


@pytest.mark.needs("onnxscript")
def test_a_model_on_a_gpu_is_exported_and_runs_as_a_frozen_layer(other_gpu):
    X = floats(4, 3)
    model = chain(Relu(3), api.PyTorchWrapper(torch.nn.Linear(3, 2)), api.LayerNorm()).initialize(X)
    expected = model.predict(X)
    model.to_gpu(other_gpu.device_id)
    exported = sinnet.onnx.export(model, other_gpu.asarray(X))
    api.set_current_ops(other_gpu)
    assert_alike(sinnet.onnx.ONNXWrapper(exported).predict(other_gpu.asarray(X)), expected, other_gpu)


@pytest.mark.needs("thinc")
def test_a_model_of_thincs_is_converted_on_its_gpu(other_gpu):
    import thinc.api

    X = other_gpu.asarray(floats(4, 3))
    with X.device, thinc.api.use_ops("cupy"):
        scale = thinc.api.Model("scale", scale_forward, params={"factors": X[0]})
        theirs = thinc.api.chain(thinc.api.Linear(3, 3).initialize(), scale)
        expected = theirs.predict(X).get()
    assert_alike(sinnet.from_thinc(theirs).predict(X), expected, other_gpu)
