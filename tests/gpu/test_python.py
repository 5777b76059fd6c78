"""The Python package on a real GPU, with CuPy and PyTorch. `scripts/gpu-check` runs this."""

import pickle

import cupy
import numpy
import pytest
import torch
from cupy.testing import assert_allclose, assert_array_equal
from digits import load_digits

from sinnet import api
from sinnet.api import Adam, CupyOps, Linear, Model, NumpyOps, Relu, Softmax, chain
from sinnet.util import convert_recursive, is_xp_array, iterate_recursive

OPS = CupyOps()


@pytest.fixture(autouse=True)
def on_the_cpu_at_first():
    api.fix_random_seed(0)
    api.require_cpu()


def floats(*shape):
    return numpy.random.normal(size=shape).astype("f")


def scale(model, X, is_train):
    assert isinstance(X, model.ops.xp.ndarray)
    factors = model.get_param("factors")

    def backprop(dY):
        model.inc_grad("factors", (dY * X).sum(axis=0))
        return dY * factors

    return X * factors, backprop


def mixed_tree():
    own = Model("scale", scale, params={"factors": floats(8)})
    block = api.residual(chain(api.expand_window(1), api.Maxout(8, normalize=True, dropout=0.2)))
    rows = chain(
        api.HashEmbed(8, 50, column=0),
        block,
        own,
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


def test_a_moved_tree_trains_as_on_the_cpu_and_its_file_and_pickle_move_back():
    X = [numpy.random.randint(0, 99, (length, 1)) for length in [3, 1, 6]]
    on_cpu = mixed_tree().initialize(X)
    on_gpu = on_cpu.copy()
    on_gpu.to_gpu(0)
    assert [node.ops.name for node in on_gpu.walk()].count("numpy") == 1
    results = []
    for model in [on_cpu, on_gpu]:
        numpy.random.seed(1)
        optimizer, inputs = api.SGD(0.05), [model.ops.asarray(ids) for ids in X]
        for _ in range(5):
            Y, backprop = model.begin_update(inputs)
            backprop(Y)
            model.finish_update(optimizer)
        with model.use_params(optimizer.averages):
            results.append(model.predict(inputs))
    assert isinstance(results[1], cupy.ndarray)
    assert_allclose(*results, atol=1e-4)
    expected = on_gpu.predict(inputs)
    assert_array_equal(pickle.loads(pickle.dumps(on_gpu)).predict(inputs), expected)
    assert_allclose(on_cpu.from_bytes(on_gpu.to_bytes()).predict(X), expected, atol=1e-4)
    on_gpu.to_cpu()
    assert_allclose(on_gpu.predict(X), expected, atol=1e-4)


def test_views_are_live_and_a_callers_arrays_never_change():
    with api.use_ops("cupy"):
        model = Linear(2, 3).initialize()
    X, W = cupy.asarray(floats(3, 5)).T, model.get_param("W")
    W[...] = 1
    original, (Y, backprop) = X.copy(), model.begin_update(X)
    assert_allclose(Y[:, 0], X.sum(axis=1), atol=1e-6)
    backprop(Y)
    dW = model.get_grad("W")
    assert dW.any()
    model.finish_update(Adam(0.1))
    assert (W != 1).all() and not dW.any()
    assert_array_equal(X, original)


@pytest.mark.parametrize(
    "name",
    ["softmax", "gelu", "maxout", "reduce_max", "seq2col", "gather_add", "list2padded", "flatten", "hash"],
)
def test_an_operation_gives_the_cpus_result(name):
    rows, lengths = floats(5, 4), numpy.array([2, 3], "i")
    arguments = {
        "maxout": [floats(2, 3, 4)],
        "reduce_max": [rows, lengths],
        "seq2col": [rows, 1],
        "hash": [lengths, 1],
        "gather_add": [rows, lengths[None]],
        "list2padded": [[rows, rows[:2]]],
        "flatten": [[rows, rows[:2]]],
    }.get(name, [rows])

    results = (
        getattr(NumpyOps(), name)(*arguments),
        getattr(OPS, name)(*convert_recursive(is_xp_array, OPS.asarray, arguments)),
    )
    expected, actual = (
        iterate_recursive(is_xp_array, vars(each) if name == "list2padded" else each) for each in results
    )
    for on_gpu, on_cpu in zip(actual, expected, strict=True):
        assert isinstance(on_gpu, cupy.ndarray)
        assert_allclose(on_gpu, on_cpu, atol=1e-5)


@pytest.mark.parametrize("mixed_precision", [False, True])
def test_a_wrapped_module_follows_the_device_and_learns_the_digits(mixed_precision):
    assert api.prefer_gpu()
    module, types = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU()), set()
    module.register_forward_hook(
        lambda _, inputs, output: types.add((output.device.type, output.dtype)) and None
    )
    scaler = api.PyTorchGradScaler(mixed_precision, init_scale=2.0**30)
    model = chain(
        Relu(64, 64), api.PyTorchWrapper_v2(module, None, None, mixed_precision, scaler), Softmax(10, 64)
    ).initialize()
    pixels, labels, test_pixels, test_labels = map(OPS.asarray, load_digits())
    optimizer, loss = Adam(0.005), api.CategoricalCrossentropy()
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


@pytest.mark.parametrize("streams", ["default", "other"])
def test_arrays_pass_by_dlpack_without_a_copy_and_in_order(streams):
    api.require_gpu()
    size = 64
    model = api.clone(
        Linear(size, size, init_W=lambda ops, shape: numpy.eye(size, dtype="f")), 3
    ).initialize()
    eye = torch.eye(size, device="cuda")
    torch.cuda.synchronize()
    own = [torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True)]
    default = [torch.cuda.stream(torch.cuda.default_stream()), cupy.cuda.Stream.null]
    torch_stream, cupy_stream = own if streams == "other" else default
    with torch_stream, cupy_stream:
        for value in range(1, 6):
            # Each side is still busy when the other gets its result.
            tensor = torch.full((size, size), float(value), device="cuda") @ eye @ eye @ eye
            X = OPS.asarray(tensor)
            Y = model.predict(X)
            result = torch.from_dlpack(Y)
            assert (X.data.ptr, Y.data.ptr) == (tensor.data_ptr(), result.data_ptr())
            assert (result == value).all()
