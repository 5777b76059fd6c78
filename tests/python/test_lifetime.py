"""Pickling, copying, forking and freeing."""

import copy
import gc
import multiprocessing
import pickle
import weakref

import pytest
from helpers import Scale, floats, run_python, train_step
from numpy.testing import assert_array_equal

import sinnet
from sinnet import api
from sinnet.api import Adam, Linear, Model, Shim, chain, noop


def tree():
    shared = api.residual(api.Maxout(4, normalize=True))
    model = chain(
        api.concatenate(api.Relu(1, init_W=api.uniform_init), Scale()),
        shared,
        api.clone(api.Mish(4), 2),
        shared,
    )
    model.set_ref("shared", shared)
    model.set_ref("self", model)
    model.layers[0].attrs["parent"] = [model]
    return model


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))])
def test_a_duplicated_model_and_optimizer_train_on_alike(duplicate, X):
    model = tree().initialize(X)
    optimizer = Adam(api.decaying(0.1, 0.5))
    train_step(model, X, optimizer)
    model.begin_update(X)[1](floats(5, 4))
    copied = duplicate(model)
    copied_optimizer = duplicate(optimizer)
    assert copied.layers[1] is copied.layers[3] is copied.get_ref("shared")
    assert copied.get_ref("self") is copied is copied.layers[0].attrs["parent"][0]
    for each, its_optimizer in [(model, optimizer), (copied, copied_optimizer)]:
        its_optimizer.step_schedules()
        train_step(each, X, its_optimizer)
    assert copied.to_bytes() == model.to_bytes()
    assert abs(duplicate(tree()).initialize(X).layers[0].layers[0].get_param("W")).max() <= 0.1


def test_two_layers_with_one_id_are_refused_in_one_tree(X):
    layer = Linear(3, 3).initialize()
    with pytest.raises(ValueError, match="one id"):
        train_step(chain(layer, copy.deepcopy(layer)), X, Adam())


def test_a_pickle_opens_in_another_process(tmp_path):
    model = api.with_array(
        chain(api.HashEmbed(4, 9, column=0), api.Softmax(3, 4, init_W=api.uniform_init))
    ).initialize()
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    source = f"import pickle; print(pickle.load(open({str(tmp_path / 'model')!r}, 'rb')).to_bytes().hex())"
    assert run_python(source).strip() == model.to_bytes().hex()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_computes_on_threads_of_its_own():
    threads = sinnet.num_threads()
    sinnet.set_num_threads(3)
    X = floats(2000, 64)
    model = chain(api.Maxout(64), Scale()).initialize(X)
    context = multiprocessing.get_context("fork")
    expected = model.predict(X)
    results = context.Queue()
    child = context.Process(target=lambda: results.put(model.predict(X)), daemon=True)
    child.start()
    sinnet.set_num_threads(threads)
    assert_array_equal(results.get(timeout=60), expected)
    child.join()


def test_a_tree_is_freed_without_the_collector(X):
    gc.disable()
    try:
        model = chain(Linear(3), Scale(), api.clone(Scale(), 2)).initialize(X)
        train_step(model, X, Adam())
        references = [weakref.ref(node) for node in model.walk()]
        del model
        assert [reference() for reference in references] == [None] * 6
    finally:
        gc.enable()


class Token:
    pass


def through_attr(token):
    token.model = chain(noop(), noop())
    token.model.layers[0].attrs["token"] = token


def through_forward(token):
    token.model = api.clone(Model("closure", lambda model, X, is_train: (token, None)), 2)


def through_shim(token):
    token.model = chain(noop(), Model("holder", noop()._func, shims=[Shim(token)]))


def through_initializer(token):
    token.model = api.clone(
        Linear(2, 2, init_W=lambda ops, shape: token and ops.alloc(shape)), 2
    ).initialize()


def through_callback(token):
    layer = Model("closure", lambda model, X, is_train: (X, lambda dY: token))
    token.backprop = chain(layer, noop()).begin_update(1)[1]


def through_loaded_attr(token):
    api.serialize_attr.register(Token, lambda *_: b"")
    api.deserialize_attr.register(Token, lambda present, *_: present)
    through_attr(token)
    token.model.from_bytes(token.model.to_bytes())


@pytest.mark.parametrize(
    "tie",
    [through_attr, through_forward, through_shim, through_initializer, through_callback, through_loaded_attr],
)
def test_a_cycle_through_the_engine_is_collected(tie):
    token = Token()
    tie(token)
    reference = weakref.ref(token)
    gc.collect()
    assert vars(token)
    del token
    gc.collect()
    assert reference() is None


def test_a_copy_outlives_its_original(X):
    model = chain(Linear(3, init_W=lambda ops, shape: ops.alloc(shape) + 2), Scale())
    model.attrs["labels"] = ["a"]
    copied = model.copy()
    model.attrs["labels"].append("b")
    del model
    gc.collect()
    assert (copied.initialize(X).layers[0].get_param("W") == 2).all()
    assert copied.attrs["labels"] == ["a"]


def test_importing_the_api_imports_no_framework_and_no_registry():
    modules = set(run_python("import sys, sinnet.api; print(*sys.modules)").split())
    assert modules & {"torch", "mxnet", "cupy", "thinc", "catalogue", "confection"} == set()
