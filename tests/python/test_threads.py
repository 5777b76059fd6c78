"""Other threads, `fork` and Ctrl-C during a call into the engine."""

import contextlib
import multiprocessing
import signal
import threading

import numpy
import pytest
from helpers import floats, train_step

from sinnet import api


@contextlib.contextmanager
def meanwhile(work):
    """Repeats `work` on another thread."""
    stop = threading.Event()
    errors = []

    def repeat():
        try:
            while not stop.is_set():
                work()
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert errors == []


def assert_children_finish(work):
    for _ in range(12):
        child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
        child.start()
        child.join(timeout=60)
        child.kill()
        assert child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_predicts_with_a_plan_that_another_thread_was_using():
    model = api.chain(api.HashEmbed(8, 50, column=0), api.Maxout(8))
    plan = model.initialize(numpy.ones((1, 1), "uint64")).compile()

    def predict():
        # New ids, so that each call stores them under the cache's lock.
        plan.predict(numpy.random.default_rng().integers(2**60, size=(5000, 1), dtype="uint64"))

    with meanwhile(predict):
        assert_children_finish(predict)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_trains_a_model_that_another_thread_was_updating():
    model = api.Linear(500, 500).initialize()
    optimizer = api.Adam()
    X = floats(1, 500)
    model.set_grad("W", 1.0)

    def predict_and_update():
        model.predict(X)
        model.finish_update(optimizer)

    with meanwhile(lambda: model.finish_update(optimizer)):
        assert_children_finish(predict_and_update)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_runs_an_onnx_layer_that_the_parent_has_run():
    import sinnet.onnx

    X = floats(256, 256)
    layer = sinnet.onnx.ONNXWrapper(sinnet.onnx.export(api.Linear(256).initialize(X), X))
    with meanwhile(lambda: layer.predict(X)):
        assert_children_finish(lambda: layer.predict(X))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_optimizes_an_onnx_model_while_another_thread_was_doing_so():
    import sinnet.onnx

    X = floats(2, 4)
    model = sinnet.onnx.export(api.Relu(4).initialize(X), X)
    with meanwhile(lambda: sinnet.onnx.optimize(model)):
        assert_children_finish(lambda: sinnet.onnx.optimize(model))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_predicts_with_a_plan_that_another_thread_was_compiling():
    # Lowering this layer reads an attr that is a Python object.
    model = api.MultiSoftmax((2, 3), 4).initialize()
    X = floats(2, 4)
    plans = [model.compile()]

    def compile_and_predict():
        plans[0] = model.compile()
        plans[0].predict(X)

    with meanwhile(compile_and_predict):
        for _ in range(5):
            assert_children_finish(lambda: plans[0].predict(X))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_runs_a_pytorch_layer_that_the_parent_has_run_on_several_threads():
    import torch

    X = floats(512, 512)
    layer = api.PyTorchWrapper(torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU()))
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        layer.predict(X)
        assert_children_finish(lambda: layer.predict(X))
    finally:
        torch.set_num_threads(threads)


def test_a_layer_never_reads_weights_that_another_thread_has_half_written():
    model = api.Linear(600, 600).initialize()
    optimizer = api.SGD(1.0, grad_clip=0)
    X = numpy.ones((1, 600), "f")
    # From now on the weights are updated in place, and all by the same amount.
    model.get_param("W")[:] = 0

    def update():
        model.set_grad("W", 1.0)
        model.finish_update(optimizer)

    with meanwhile(update):
        outputs = [model.predict(X) for _ in range(150)]
    assert all(len(numpy.unique(Y)) == 1 for Y in outputs)
    assert len({Y[0, 0] for Y in outputs}) > 1


def test_threads_that_train_one_model_through_views_all_finish(X):
    model = api.chain(api.Relu(8), api.Linear(3)).initialize(X)
    optimizer = api.Adam()

    def train():
        train_step(model, X, optimizer)
        model.get_gradients()
        dict(optimizer.averages)

    with meanwhile(train), meanwhile(lambda: model.predict(X)):
        for _ in range(100):
            train()
    assert optimizer.nr_update[model.layers[0].id, "W"] >= 100


@pytest.mark.parametrize("prepare", [lambda model: model, lambda model: model.compile()])
def test_ctrl_c_stops_a_prediction_between_layers(prepare):
    # Left to run, this would multiply for many seconds, and then return.
    layer = api.Relu(256, 256).initialize()
    model = prepare(api.chain(*[layer] * 300))
    X = floats(20_000, 256)
    model.predict(X[:1])
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as raised:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            model.predict(X)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert raised.value.__notes__[0].startswith("in the layer chain")
    assert model.predict(X[:1]).shape == (1, 256)
