import copy
import io
import pickle
import zipfile

import numpy
import pytest
import thinc.api
import torch
from digits import accuracy, train
from helpers import floats, run_python, train_step
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn import functional

from sinnet import _native, api
from sinnet.api import SGD, ArgsKwargs, Linear, PyTorchWrapper, Relu, Softmax, chain


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def sandwich(library=api):
    module = nn.Sequential(nn.Linear(32, 32), nn.BatchNorm1d(32), nn.Tanh())
    output = library.Softmax(10, 32, init_W=library.glorot_uniform_init)
    return library.chain(library.Relu(32, 64), library.PyTorchWrapper(module), output).initialize(), module


def test_a_sandwich_learns_the_digits(digits):
    model, _ = sandwich()
    optimizer = train(model, *digits[:2])
    with model.use_params(optimizer.averages):
        assert accuracy(model, *digits[2:]) >= 0.95


def test_gradients_equal_those_of_the_whole_network_in_pytorch(digits):
    model, module = sandwich()
    X = digits[0][:50]
    labels = digits[1][:50]
    native = [(layer, name) for layer in model.layers[::2] for name in "Wb"]
    W1, b1, W2, b2, x = (
        torch.tensor(array, requires_grad=True)
        for array in [*(layer.get_param(name) for layer, name in native), X]
    )
    reference = copy.deepcopy(module)
    logits = functional.linear(reference(functional.linear(x, W1, b1).relu()), W2, b2)
    functional.cross_entropy(logits, torch.tensor(labels)).backward()

    Y, backprop = model.begin_update(X)
    dX = backprop(api.CategoricalCrossentropy().get_grad(Y, labels))
    ours = [
        dX,
        *(layer.get_grad(name) for layer, name in native),
        *(each.grad for each in module.parameters()),
    ]
    for gradient, expected in zip(ours, [x, W1, b1, W2, b2, *reference.parameters()], strict=True):
        assert_allclose(gradient, expected.grad, atol=1e-5, rtol=0)


@pytest.mark.parametrize("thinc_writes", [True, False])
def test_files_pass_between_thinc_and_sinnet(thinc_writes, digits):
    theirs, _ = sandwich(thinc.api)
    ours, _ = sandwich()
    writer = theirs if thinc_writes else ours
    reader = ours if thinc_writes else theirs
    X = digits[0][:9]
    writer.begin_update(X)
    assert_allclose(reader.from_bytes(writer.to_bytes()).predict(X), writer.predict(X), atol=1e-5)
    assert reader.to_bytes() == writer.to_bytes()


@pytest.mark.parametrize("bi", [False, True])
def test_the_lstm_from_a_config_gives_what_thincs_gives_each_sequence_alone(bi):
    config = {"model": {"@layers": "PyTorchLSTM.v1", "nO": 4, "nI": 3, "bi": bi, "depth": 2}}
    theirs, ours = (library.registry.resolve(config)["model"] for library in [thinc.api, api])
    ours.from_bytes(theirs.to_bytes())
    X = [floats(2, 3), floats(4, 3)]
    dY = [floats(2, 4), floats(4, 4)]
    Y, backprop = ours.begin_update(X)
    dX = backprop(dY)
    for at in range(2):
        (expected,), backprop = theirs.begin_update([X[at]])
        assert_allclose(Y[at], expected, atol=1e-6)
        assert_allclose(dX[at], backprop([dY[at]])[0], atol=1e-6)


def test_nested_inputs_and_outputs_and_their_gradients(X):
    table = nn.Embedding(4, 3, sparse=True)
    ids = numpy.array([0, 1, 1, 3, 2])
    module = Function(lambda x, ids, unused: {"sum": x + table(ids), "rest": (2 * x, x.argmax(), None)})
    module.table = table
    model = chain(api.noop(), PyTorchWrapper(module))
    for inputs, arrange in [
        ((X, ids, X), list),
        ({"x": X, "ids": ids, "unused": X}, lambda dX: list(dX.values())),
        (ArgsKwargs((X,), {"ids": ids, "unused": X}), lambda dX: list(dX.values())),
    ]:
        Y, backprop = model.begin_update(inputs)
        assert_array_equal(Y["rest"][0], 2 * X)
        dx, d_ids, d_unused = arrange(backprop({"rest": (X, None, None), "sum": X}))
        assert_allclose(dx, 3 * X, rtol=1e-6)
        assert d_ids is None
        assert not d_unused.any()
    before = table.weight.detach().clone()
    model.finish_update(SGD(1.0, grad_clip=0))
    assert_allclose(before[1] - table.weight.detach()[1], 3 * (X[1] + X[2]), atol=1e-5)
    with pytest.raises(ValueError, match=r"gradient of shape \(5, 3\)"):
        model.begin_update((X, ids, X))[1]({"sum": X[:1]})


def test_a_list_of_arrays_passes_through_native_layers_on_both_sides(X):
    model = chain(
        api.with_array(Linear(3, 3)),
        PyTorchWrapper(Function(lambda a, b: [b, a])),
        api.with_array(Linear(2, 3)),
    )
    Y, backprop = model.initialize().begin_update([X[:2], X[2:]])
    assert [len(part) for part in Y + backprop(Y)] == [3, 2, 2, 3]


def test_the_mode_follows_the_call_and_both_have_a_gradient():
    model = PyTorchWrapper(nn.Dropout(0.5).eval())
    X = numpy.ones((20, 20), "f")
    assert not model.begin_update(X)[0].all()
    Y, backprop = model(X, is_train=False)
    assert_array_equal([Y, backprop(X)], [X, X])


def test_frozen_weights_stay_and_averages_are_swapped_in(X):
    module = nn.Linear(3, 2)
    module.bias.requires_grad_(False)
    model = PyTorchWrapper(module)
    optimizer = api.Adam(0.1, L2=0.1)
    bias = module.bias.clone()
    for _ in range(3):
        train_step(model, X, optimizer)
    weights = module.weight.detach().clone()
    (average,) = optimizer.averages.values()
    with pytest.raises(KeyError), model.use_params(optimizer.averages):
        assert_allclose(model.predict(X), X @ average.T + bias.numpy(), atol=1e-6)
        raise KeyError
    assert torch.equal(module.bias, bias)
    assert torch.equal(module.weight, weights)
    assert not numpy.allclose(average, weights)


def test_clones_have_weights_and_optimizer_state_of_their_own(X):
    model = api.clone(PyTorchWrapper(nn.Linear(3, 3, dtype=torch.float32)), 2)
    optimizer = api.Adam()
    train_step(model, X, optimizer)
    assert len(optimizer.averages) == 4
    assert pickle.loads(pickle.dumps(model)).to_bytes() == model.to_bytes()


def test_memory_is_shared_only_where_that_is_safe(X):
    assert numpy.shares_memory(api.torch2xp(api.xp2torch(X)), X)
    for odd in [X[::-1], X.astype(">f4"), numpy.broadcast_to(X, (2, 5, 3))]:
        assert_array_equal(api.xp2torch(odd), odd)
    original = X.copy()
    PyTorchWrapper(nn.ReLU(inplace=True)).predict(X)
    assert_array_equal(X, original)
    Y, backprop = PyTorchWrapper(nn.Tanh()).begin_update(X)
    Y -= 1
    assert_allclose(backprop(numpy.ones_like(Y)), 1 - numpy.tanh(X) ** 2, atol=1e-6)


def test_the_scaler_unscales_skips_backs_off_and_grows(X):
    module = nn.Linear(3, 2)
    scaler = api.PyTorchGradScaler(True, init_scale=1024, growth_interval=2)
    reference = copy.deepcopy(module)
    model = api.PyTorchWrapper_v2(module, mixed_precision=True, grad_scaler=scaler)
    plain = PyTorchWrapper(reference)
    dY = floats(5, 2)
    original = dY.copy()
    for each in [model, plain, model, plain]:
        Y, backprop = each.begin_update(X)
        assert Y.dtype == "float32"
        assert_allclose(backprop(dY), dY @ reference.weight.detach().numpy(), atol=0.02)
    assert_allclose(module.weight.grad, reference.weight.grad, atol=0.1)
    assert not numpy.array_equal(model.predict(X), plain.predict(X))
    assert_array_equal(dY, original)

    def step(size):
        """The scale after a step, whether the input got a gradient, and whether the weights moved."""
        before = module.weight.detach().clone()
        dX = model.begin_update(X)[1](dY * size)
        model.finish_update(SGD(0.1))
        return scaler.scale(torch.ones(())).item(), bool(dX.any()), not torch.equal(module.weight, before)

    steps = [step(size) for size in [1, 1e37, 1, 1, 1]]
    assert steps == [
        (1024, True, True),
        (512, False, False),
        (512, True, True),
        (1024, True, True),
        (1024, True, True),
    ]


def test_half_precision_weights_are_updated(X):
    module = nn.Linear(3, 2, dtype=torch.bfloat16)
    module.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
    before = module.weight.detach().clone()
    train_step(PyTorchWrapper(module), X, SGD(0.5))
    assert not torch.equal(module.weight, before)


class Marker:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


def saved(thing):
    file = io.BytesIO()
    torch.save(thing, file)
    return file.getvalue()


def test_an_exported_file_is_a_layer_that_trains_and_holds_no_code(X, tmp_path):
    module = nn.Sequential(nn.Linear(3, 2), nn.Tanh())
    path = tmp_path / "module.pt2"
    torch.export.save(
        torch.export.export(module, (torch.tensor(X),), dynamic_shapes=[{0: torch.export.Dim("rows")}]), path
    )
    config = {"model": {"@layers": "sinnet.PyTorchExportWrapper.v1", "path": str(path)}}
    exported = api.registry.resolve(config)["model"]
    live = PyTorchWrapper(module)
    for model in [exported, live]:
        train_step(model, X[:3], SGD(0.1))
    loaded = api.PyTorchExportWrapper(path).from_bytes(exported.copy().to_bytes())
    assert_allclose(loaded.predict(X), live.predict(X), atol=1e-6)

    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "marked.pt2", "w") as marked:
        for name in source.namelist():
            marked.writestr(
                name, saved(Marker(tmp_path / "ran")) if "sample_inputs" in name else source.read(name)
            )
    with pytest.raises(ValueError, match="more than a graph"):
        api.PyTorchExportWrapper(tmp_path / "marked.pt2")
    assert not (tmp_path / "ran").exists()


def test_a_state_that_does_not_fit_or_holds_code_changes_nothing(tmp_path):
    def build(width):
        return chain(
            Linear(2, 2),
            PyTorchWrapper(nn.Linear(2, 2)),
            PyTorchWrapper(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, width))),
        ).initialize()

    model = build(3)
    before = model.to_bytes()
    marked = build(3).to_dict()
    with pytest.raises(ValueError, match="another architecture"):
        model.from_bytes(build(4).to_bytes())
    marked["shims"][3] = [_native.pack({"config": {}, "state": saved(Marker(tmp_path / "ran"))})]
    with pytest.raises(ValueError, match="more than weights"):
        model.from_dict(marked)
    assert model.to_bytes() == before
    assert not (tmp_path / "ran").exists()


def test_errors_name_the_layer_the_device_and_what_to_install(X):
    model = chain(Relu(4, 3), PyTorchWrapper(nn.Linear(5, 2)), Softmax(2, 2)).initialize()
    with pytest.raises(RuntimeError, match=r"(?s)cannot be multiplied.*chain\[1\] > pytorch"):
        model.predict(X)
    with pytest.raises(ValueError, match="'tpu'"):
        model.layers[1].shims[0].to_device("tpu", 0)
    source = """
import sys
sys.modules["torch"] = sys.modules["mxnet"] = None
from sinnet.api import MXNetWrapper, PyTorchWrapper
for wrapper in [PyTorchWrapper, MXNetWrapper]:
    try:
        wrapper(None)
    except ImportError as error:
        print(error)
"""
    message = run_python(source)
    assert "pip install torch" in message
    assert "pip install --no-deps mxnet" in message


ACTIVATIONS = {
    "relu": functional.relu,
    "relu_k": functional.relu6,
    "hard_sigmoid": lambda x: (x / 5 + 0.5).clamp(0, 1),
    "hard_tanh": functional.hardtanh,
    "mish": functional.mish,
    "swish": functional.silu,
    "hard_swish": lambda x: x * (x / 5 + 0.5).clamp(0, 1),
    "hard_swish_mobilenet": functional.hardswish,
    "dish": lambda x: x / 2 * (1 + x * (1 + x * x).rsqrt()),
    "gelu": functional.gelu,
    "gelu_approx": lambda x: functional.gelu(x, approximate="tanh"),
    "sigmoid": torch.sigmoid,
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_and_its_gradient_match_pytorchs(name, dtype):
    ops = api.NumpyOps()
    X = numpy.random.uniform(-30, 30, 500).astype(dtype)
    x = torch.tensor(X, requires_grad=True)
    y = ACTIVATIONS[name](x)
    y.sum().backward()
    Y = getattr(ops, name)(X)
    arguments = {"relu": [Y], "sigmoid": [Y], "swish": [X, Y]}.get(name, [X])
    dX = getattr(ops, f"backprop_{name}")(numpy.ones_like(X), *arguments)
    assert Y.dtype == dX.dtype == dtype
    assert_allclose(Y, y.detach(), atol=1e-5)
    assert_allclose(dX, x.grad, atol=1e-5)


@pytest.mark.parametrize("adapter", [api.with_array, api.with_array2d])
def test_an_embedding_trains_inside_an_adapter_on_a_batch_with_an_empty_sentence(adapter):
    table = torch.nn.Embedding(5, 2)
    model = adapter(api.PyTorchWrapper(table))
    Y, backprop = model.begin_update([numpy.array([1, 2]), numpy.array([]), numpy.array([2])])
    dX = backprop([numpy.ones_like(rows) for rows in Y])
    assert [each.tolist() for each in dX] == [[0, 0], [], [0]]
    assert table.weight.grad[:, 0].tolist() == [0, 1, 2, 0, 0]


@pytest.mark.parametrize("is_training", [False, True])
def test_a_prediction_leaves_the_module_in_its_mode(is_training):
    module = torch.nn.Dropout(0.5).train(is_training)
    X = floats(3, 4)
    assert (api.PyTorchWrapper(module).predict(X) == X).all()
    assert module.training == is_training
