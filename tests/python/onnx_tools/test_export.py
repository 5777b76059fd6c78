"""Plans and exports from Python. The crate's table of layers covers each built-in one."""

import copy
import gc
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy
import onnx
import pytest
import torch
from graphs import command, random, run, unary
from numpy.testing import assert_allclose

from sinnet.api import (
    SGD,
    Embed,
    Linear,
    Model,
    PyTorchLSTM,
    PyTorchRNNWrapper,
    PyTorchWrapper,
    Ragged,
    Relu,
    Softmax,
    chain,
    list2ragged,
    reduce_first,
    reduce_last,
    reduce_max,
    reduce_mean,
    reduce_sum,
    registry,
    with_array,
    with_debug,
    with_getitem,
    with_padded,
    with_reshape,
)
from sinnet.onnx import ONNXWrapper, export


def scale():
    def forward(model, X, is_train):
        return X * model.get_param("factor"), lambda dY: dY

    return Model("scale", forward, params={"factor": numpy.array([2], "f")})


def test_a_plan_is_frozen_calls_python_layers_and_serves_threads():
    X = random(6, 4)
    own = scale()
    model = chain(Relu(8), Relu(8), own, Linear(3)).initialize(X=X)
    plan = model.compile()
    before = model.predict(X)
    for node in model.walk():
        for name in node.param_names:
            node.get_param(name)[...] += 1
    del model, own
    gc.collect()
    with ThreadPoolExecutor(4) as pool:
        for Y in pool.map(plan.predict, [X] * 20):
            assert_allclose(Y, before, atol=1e-6)
    assert "affine 4 to 8 + relu" in plan.describe(X)
    assert plan.describe(X).endswith("ordinary calls: scale")
    assert "+ relu" not in Relu(2).initialize(X=X).compile(fuse=False).describe(X)


def test_a_layer_of_ones_own_is_refused_by_its_path_and_nothing_is_written(tmp_path):
    X = [random(3, 4)]
    model = with_array(chain(Relu(2), scale())).initialize(X=X)
    with pytest.raises(ValueError, match=r"with_array > chain\[1\] > scale: this layer cannot be exported"):
        export(model, X, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_middle_axes_stay_symbolic():
    model = with_reshape(Relu(3)).initialize(X=random(2, 5, 4))
    X = random(3, 9, 4)
    result = export(model, random(2, 5, 4), metadata={"labels": "[]"})
    onnx.checker.check_model(result.to_proto(), full_check=True)
    assert result.inputs == ["X"]
    assert result.outputs == ["Y"]
    assert result.metadata == {"labels": "[]"}
    assert_allclose(run(result.to_bytes(), X=X)[0], model.predict(X), atol=1e-5)


def test_a_pytorch_module_is_spliced_in_and_keeps_its_mode():
    module = torch.nn.Sequential(torch.nn.Linear(8, 5), torch.nn.Dropout(0.5), torch.nn.GELU()).train()
    X = [random(3, 4), random(2, 4)]
    model = with_array(chain(Relu(8), with_debug(PyTorchWrapper(module)), Linear(2))).initialize(X=X)
    modes = [part.training for part in module.train().modules()]
    result = export(model, X, verify=False)
    assert [part.training for part in module.modules()] == modes
    other = [random(1, 4), random(9, 4)]
    (Y,) = run(result.to_bytes(), X=numpy.vstack(other), lengths=[1, 9])
    assert_allclose(Y, numpy.vstack(model.predict(other)), atol=1e-5)
    converting = PyTorchWrapper(module, convert_outputs=lambda model, pair, is_train: (pair[0], None))
    with pytest.raises(ValueError, match="convert_outputs is Python"):
        export(converting, random(3, 8))


@pytest.mark.parametrize(
    "build",
    [
        lambda: PyTorchLSTM(6, 4, bi=True, depth=2),
        lambda: with_padded(PyTorchRNNWrapper(torch.nn.GRU(4, 3, batch_first=True))),
    ],
)
def test_a_pytorch_rnn_is_spliced_in_and_reads_no_padding(build):
    X = [random(3, 4), random(5, 4)]
    model = build().initialize(X=X)
    other = [random(2, 4), random(7, 4), random(1, 4)]
    (Y,) = run(export(model, X).to_bytes(), X=numpy.vstack(other), lengths=[2, 7, 1])
    assert_allclose(Y, numpy.vstack([model.predict([rows])[0] for rows in other]), atol=1e-5)


def test_a_frozen_layer_trains_what_follows_it_and_is_saved():
    X = random(5, 4)
    frozen = unary("y = Tanh(x)")
    model = chain(ONNXWrapper(frozen), Softmax(2)).initialize(X=X)
    Y, backprop = model.begin_update(X)
    assert numpy.isnan(backprop(random(5, 2))).all()
    model.finish_update(SGD(0.1))
    assert (model.predict(X) != Y).any()
    assert_allclose(model.layers[0].predict(X), numpy.tanh(X), atol=1e-6)
    loaded = chain(ONNXWrapper(unary("y = Neg(x)")), Softmax(2)).from_bytes(model.to_bytes())
    for other in [loaded, pickle.loads(pickle.dumps(model)), model.compile()]:
        assert_allclose(other.predict(X), model.predict(X), atol=1e-6)
    assert_allclose(run(export(model, X).to_bytes(), X=X)[0], model.predict(X), atol=1e-6)
    assert registry.layers.get("sinnet.ONNXWrapper.v1") is ONNXWrapper


def test_the_manuals_caller_tags_as_the_command_does(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(root / "tests/fixtures/format-1/tagger", "tagger")
    assert command("export", "tagger", "--output", "tagger.onnx").returncode == 0
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (root / "docs/deploying.md").read_text(), re.DOTALL)),
        names,
    )
    lines = ["the old fish see a nai\u0308ve duck .", "B-52 book every river !!!!!", "Oslo"]
    (tmp_path / "text.txt").write_text("\n".join(lines), encoding="utf-8")
    expected = [word.rsplit("/", 1)[1] for word in command("predict", "tagger", "text.txt").stdout.split()]
    assert len(set(expected)) > 3
    assert names["tag"]("tagger.onnx", [line.split() for line in lines]) == expected


def test_a_plan_can_be_pickled_and_copied_with_its_passes():
    X = random(6, 4)
    model = chain(Relu(8), Relu(4), ONNXWrapper(unary("y = Tanh(x)"))).initialize(X=X)
    plan = model.compile(fuse=False)
    for copied in [pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)]:
        assert (copied.predict(X) == plan.predict(X)).all()
        assert copied.describe(X) == plan.describe(X)


def test_a_frozen_layer_takes_an_empty_list_and_a_tuple_of_lists():
    X = [random(3, 4), random(1, 4)]
    assert ONNXWrapper(export(with_array(Relu(2)).initialize(X=X), X)).predict([]) == []
    model = chain(*(with_getitem(at, chain(list2ragged(), reduce_sum())) for at in range(2)))
    pair = (X, X[::-1])
    frozen = ONNXWrapper(export(model, pair))
    assert_allclose(frozen.predict(pair), model.predict(pair), atol=1e-6)
    export(frozen, pair)


def test_an_exported_maximum_keeps_nan():
    X = random(5, 2)
    file = export(reduce_max(), Ragged(X, numpy.array([3, 2]))).to_bytes()
    for row in range(5):
        spoiled = X.copy()
        spoiled[row, 1] = numpy.nan
        (Y,) = run(file, X=spoiled, lengths=[3, 2])
        assert numpy.argwhere(numpy.isnan(Y)).tolist() == [[row // 3, 1]]


@pytest.mark.parametrize("pooling", [reduce_first, reduce_last, reduce_max, reduce_mean, reduce_sum])
@pytest.mark.parametrize("rows, lengths", [(5, [2, 1]), (5, [1]), (1, [2, 1])])
def test_exported_pooling_refuses_lengths_that_do_not_add_up(pooling, rows, lengths):
    file = export(pooling(), Ragged(random(5, 2), numpy.array([3, 2]))).to_bytes()
    with pytest.raises(Exception, match="out of data bounds|dimensions differs"):
        run(file, X=random(rows, 2), lengths=lengths)


def test_an_exported_table_refuses_a_huge_id():
    ids = numpy.array([1, 2], "uint64")
    file = export(Embed(2, 4).initialize(), ids).to_bytes()
    with pytest.raises(Exception, match="out of data bounds"):
        run(file, X=numpy.array([2**64 - 1], "uint64"))
