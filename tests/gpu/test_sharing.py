"""Memory that Sinnet shares with CuPy and PyTorch, on any GPU."""

import concurrent.futures

import cupy
import numpy
from cupy.testing import assert_allclose, assert_array_equal
from helpers import floats, run_python
from moving import assert_alike, move

from sinnet import api
from sinnet.api import Adam, Linear, NumpyOps, Ragged
from sinnet.util import copy_array


def test_views_are_live_and_a_callers_arrays_never_change():
    with api.use_ops("cupy"):
        model = Linear(2, 3).initialize()
    X = cupy.asarray(floats(3, 5)).T
    original = X.copy()
    W = model.get_param("W")
    W[...] = 1
    Y, backprop = model.begin_update(X)
    assert_allclose(Y[:, 0], X.sum(axis=1), atol=1e-6)
    backprop(Y)
    dW = model.get_grad("W")
    assert dW.any()
    model.finish_update(Adam(0.1))
    assert (W != 1).all()
    assert not dW.any()
    assert_array_equal(X, original)


def test_a_subclass_of_cupys_array_is_an_array():
    class Tagged(cupy.ndarray):
        pass

    X = floats(2, 3)
    assert_array_equal(api.CupyOps().relu(cupy.asarray(X).view(Tagged)), X.clip(0))


def test_a_reversed_array_reaches_pytorch():
    X = floats(4, 3)
    assert_array_equal(api.xp2torch(cupy.asarray(X)[::-1, ::-1], device="cpu").numpy(), X[::-1, ::-1])


def test_batches_are_cut_on_the_gpu_that_holds_them(other_gpu):
    sequences = [floats(3, 2), floats(1, 2), floats(2, 2)]
    classes = numpy.array([1, 0, 2])

    def cut(ops):
        padded = ops.list2padded(move(sequences, ops))
        own_classes = ops.asarray(classes)
        ragged = Ragged(ops.flatten(move(sequences, ops)), ops.asarray1i([3, 1, 2]))
        target = ops.alloc1i(3)
        copy_array(target, cupy.asarray(classes))
        batches = [*ops.minibatch(2, ragged), *ops.minibatch(2, own_classes)]
        return [
            ragged[[2, 0]],
            padded[1:].copy(),
            padded[1:].indices,
            batches,
            api.to_categorical(own_classes),
            target,
        ]

    assert_alike(cut(other_gpu), cut(NumpyOps()), other_gpu)


def test_sinnet_leaves_the_current_gpu_of_a_new_thread_alone(other_gpu):
    def work():
        model = Linear(2, 3).initialize()
        model.to_gpu(other_gpu.device_id)
        return cupy.cuda.Device().id

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(work).result() == 0


def test_cupy_is_not_imported_until_it_is_needed():
    assert run_python("import sys; from sinnet.api import *; print('cupy' in sys.modules)") == "False\n"
