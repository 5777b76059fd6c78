"""Work on other streams than the default. The double fails a test in which anything races.

Once Sinnet has seen such a stream on a GPU, it always waits for that GPU, which would hide the races
of a later test. So this file runs last, and if there are two GPUs, CuPy's stream and PyTorch's are
each first seen on a different one.
"""

import contextlib

import cupy
import numpy
import pytest
import torch
from helpers import floats, train_step

from sinnet import api


@pytest.fixture(scope="module", params=["default", "PyTorch's", "CuPy's", "both"])
def streams(request):
    return request.param


@pytest.fixture(autouse=True)
def ops(streams, on_the_cpu_at_first):
    api.require_gpu(cupy.cuda.runtime.getDeviceCount() - 1 if streams == "CuPy's" else 0)
    with contextlib.ExitStack() as stack:
        if streams in ("PyTorch's", "both"):
            stack.enter_context(torch.cuda.stream(torch.cuda.Stream()))
        if streams in ("CuPy's", "both"):
            stack.enter_context(cupy.cuda.Stream(non_blocking=True))
        yield api.get_current_ops()


def test_a_wrapped_module_trains_as_on_the_cpu(ops):
    X = floats(4, 3)
    on_gpu = api.chain(api.Relu(3), api.PyTorchWrapper(torch.nn.Linear(3, 2))).initialize(ops.asarray(X))
    on_cpu = on_gpu.copy()
    on_cpu.to_cpu()
    results = []
    for model in [on_gpu, on_cpu]:
        optimizer = api.Adam(0.01)
        own_X = model.ops.asarray(X)
        for _ in range(3):
            train_step(model, own_X, optimizer)
        with model.use_params(optimizer.averages):
            results.append(model.predict(own_X))
    cupy.testing.assert_allclose(*results, atol=1e-5)


def test_views_stay_in_order_though_no_array_changes_hands(ops):
    model = api.Linear(2, 3).initialize()
    model.set_grad("W", 0.0)
    W = model.get_param("W")
    dW = model.get_grad("W")
    W[...] = 5
    dW[...] = 2
    model.finish_update(api.SGD(1.0, grad_clip=0.0))
    assert W.get().tolist() == [[3] * 3] * 2
    W[...] = 7
    copied = model.copy()
    W[...] = 8
    loaded = api.Linear(2, 3).from_bytes(model.to_bytes())
    assert copied.get_param("W").get()[0, 0] == 7
    assert loaded.get_param("W").get()[0, 0] == 8


def test_arrays_pass_by_dlpack_without_a_copy(ops):
    # On a real GPU, each side must still be busy when the other gets its result.
    size = 32 if torch.cuda.get_device_name() == "GPU double" else 4096
    layer = api.Linear(size, size, init_W=lambda ops, shape: numpy.eye(size, dtype="f"))
    model = api.clone(layer, 3).initialize()
    eye = torch.eye(size, device="cuda")
    for value in range(1, 6):
        tensor = torch.full((size, size), float(value), device="cuda") @ eye @ eye @ eye
        X = ops.asarray(tensor)
        Y = model.predict(X)
        result = torch.from_dlpack(Y)
        assert X.data.ptr == tensor.data_ptr()
        assert Y.data.ptr == result.data_ptr()
        assert (result == value).all()
