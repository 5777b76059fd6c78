"""Files from `torch.export`: their modes, and that opening one runs no code."""

import functools
import io
import json
import os
import pickle
import zipfile

import numpy
import pytest
import torch
from helpers import floats, train_step
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch._export.serde import schema, serialize

import sinnet.onnx
from sinnet import api
from sinnet.api import SGD, PyTorchExportWrapper, PyTorchWrapper


class Function(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def export(module, X):
    return torch.export.export(module, (torch.tensor(X),), dynamic_shapes=[{0: torch.export.Dim.AUTO}])


def save(program, path):
    torch.export.save(program, path)
    return path


def saved(thing):
    file = io.BytesIO()
    torch.save(thing, file)
    return file.getvalue()


# Modes.


def test_dropout_that_was_exported_in_training_follows_the_call(tmp_path):
    ones = numpy.ones((20, 20), "f")
    model = PyTorchExportWrapper(save(export(nn.Dropout(0.5).train(), ones), tmp_path / "a.pt2"))
    for each in [model, model.copy()]:
        assert_array_equal(each.predict(ones), ones)
        assert not each.begin_update(ones)[0].all()


def test_norms_and_attention_that_were_exported_in_training_follow_the_call(tmp_path):
    def forward(self, x):
        x = self.plain_norm(self.instance_norm(self.batch_norm(x)))
        with torch.no_grad():
            noise = self.dropout(x)
        return self.activation(self.attention(x, x, x, need_weights=False)[0]) + noise

    module = Function(
        forward,
        batch_norm=nn.BatchNorm1d(3),
        instance_norm=nn.InstanceNorm1d(3, track_running_stats=True),
        plain_norm=nn.InstanceNorm1d(3),
        dropout=nn.Dropout1d(),
        attention=nn.MultiheadAttention(4, 2, dropout=0.5, batch_first=True),
        activation=nn.RReLU(),
    )
    X = floats(5, 3, 4)
    exported = PyTorchExportWrapper(save(export(module.train(), X), tmp_path / "a.pt2"))
    live = PyTorchWrapper(module)
    for model in [exported, live]:
        api.fix_random_seed(1)
        train_step(model, X, SGD(0.1))
    before = exported.to_bytes()
    assert_allclose(exported.predict(X), live.predict(X), atol=1e-5)
    assert_allclose(exported.predict(X[:2]), exported.predict(X)[:2], atol=1e-5)
    assert exported.to_bytes() == before


@pytest.mark.parametrize(
    "forward, cause",
    [
        (lambda self, x: x * (torch.rand_like(x) > 0.5) if self.training else x, "draws random numbers"),
        (lambda self, x: x + self.seen[:1].add_(1) if self.training else x, "changes its own 'seen'"),
    ],
)
def test_a_graph_that_cannot_leave_training_refuses_to_predict(forward, cause, X, tmp_path):
    module = Function(forward)
    module.register_buffer("seen", torch.zeros(2))
    model = PyTorchExportWrapper(save(export(module.train(), X), tmp_path / "a.pt2"))
    assert not numpy.array_equal(model.begin_update(X)[0], X)
    with pytest.raises(ValueError, match=rf"{cause}.*module\.eval\(\)"):
        model.predict(X)
    with pytest.raises(ValueError, match=cause):
        sinnet.onnx.export(model, X, verify=False)


# What loads.


@functools.cache
def ordinary():
    """A module with weights, a constant, a subgraph and a guard, and its program."""

    def forward(self, x):
        with torch.no_grad():
            shift = self.constant * 2
        return self.linear(x) + (shift if x.shape[0] % 2 == 1 else 0)

    module = Function(forward, linear=nn.Linear(3, 2), constant=torch.ones(2))
    return module, export(module, numpy.ones((5, 3), "f"))


def records_of(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    with zipfile.ZipFile(file) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def write(path, records, folder="archive/"):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in records.items():
            archive.writestr(folder + name, data)
    return path


def assert_loads(path, X):
    assert_allclose(PyTorchExportWrapper(path).predict(X), PyTorchWrapper(ordinary()[0]).predict(X))


def test_a_file_loads_whatever_its_name(X, tmp_path):
    assert_loads(save(ordinary()[1], tmp_path / "custom_object_detector.pt2"), X)


def test_a_file_loads_whatever_pytorchs_switch_says(X, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    assert_loads(save(ordinary()[1], tmp_path / "a.pt2"), X)


def test_a_file_in_the_layout_of_older_releases_loads(X, tmp_path):
    parts = serialize.serialize(ordinary()[1])
    records = {
        "version": ".".join(map(str, schema.SCHEMA_VERSION)),
        "serialized_exported_program.json": parts.exported_program,
        "serialized_state_dict.pt": parts.state_dict,
        "serialized_constants.pt": parts.constants,
        "serialized_example_inputs.pt": parts.example_inputs,
    }
    assert_loads(write(tmp_path / "a.pt2", records, folder=""), X)


def test_guards_still_refuse_an_input_that_the_graph_is_wrong_for(tmp_path):
    with pytest.raises(AssertionError, match="Guard failed"):
        PyTorchExportWrapper(save(ordinary()[1], tmp_path / "a.pt2")).predict(floats(4, 3))


def test_text_arguments_sizes_from_data_and_nested_calls_load(X, tmp_path):
    class Varied(nn.Module):
        def forward(self, target, *, nodes, how):
            squares = torch.einsum("ij,ik->jk", target, nodes["first-one"])
            ends = nn.functional.pad(target[target > 0][None], (1, 1)).clamp(max=float("inf"))
            return {"squares": nn.functional.gelu(squares, approximate=how), "rest": (ends, target[::2])}

    x = torch.tensor(X)
    program = torch.export.export(Varied(), (x,), {"nodes": {"first-one": x + 1}, "how": "tanh"})
    inputs = api.ArgsKwargs((X,), {"nodes": {"first-one": -X}, "how": "tanh"})
    Y = PyTorchExportWrapper(save(program, tmp_path / "a.pt2")).predict(inputs)
    torch.testing.assert_close(Y, PyTorchWrapper(Varied()).predict(inputs))


def test_an_operator_of_ones_own_needs_a_program_that_the_caller_has_loaded(X, tmp_path):
    @torch.library.custom_op("sinnet_tests::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    double.register_fake(torch.empty_like)
    path = save(export(Function(lambda self, x: double(x)), X), tmp_path / "a.pt2")
    with pytest.raises(ValueError, match=r"sinnet_tests.double.*torch\.export\.load\(path\)"):
        PyTorchExportWrapper(path)
    assert_array_equal(PyTorchExportWrapper(torch.export.load(path)).predict(X), 2 * X)


# What is refused. Each change would make the file `marker` in the working folder.

CODE = "open('marker', 'w').close()"
PROGRAM = "models/model.json"
CONSTANTS = "data/constants/model_constants_config.json"
WEIGHTS = "data/weights/model_weights_config.json"


class Marker:
    def __reduce__(self):
        return open, ("marker", "w")


def edit_json(records, name, change):
    content = json.loads(records[name])
    change(content)
    records[name] = json.dumps(content)


def edit_graph(change):
    return lambda records: edit_json(records, PROGRAM, lambda program: change(program["graph_module"]))


def replace_text(old, new):
    def change(records):
        for name in [PROGRAM, WEIGHTS]:
            records[name] = records[name].replace(json.dumps(old).encode(), json.dumps(new).encode())

    return change


def guard(source):
    return lambda records: edit_json(records, PROGRAM, lambda program: program.update(guards_code=[source]))


def size(source):
    def change(module):
        module["graph"]["tensor_values"]["x"]["sizes"][0]["as_expr"]["expr_str"] = source

    return edit_graph(change)


def call(target, *arguments):
    inputs = [{"name": name, "arg": argument, "kind": 1} for name, argument in arguments]
    node = {"target": target, "inputs": inputs, "outputs": [], "metadata": {}}
    return edit_graph(lambda module: module["graph"]["nodes"].append(node))


def signature(**fields):
    return edit_graph(lambda module: module["module_call_graph"][0]["signature"].update(fields))


def structure(kind, context):
    leaf = {"type": None, "context": None, "children_spec": []}
    return signature(out_spec=json.dumps([1, {"type": kind, "context": context, "children_spec": [leaf]}]))


def opaque_object(record):
    def change(records):
        entry = {"path_name": "opaque_obj_0", "is_param": False, "use_pickle": True, "tensor_meta": None}
        edit_json(records, CONSTANTS, lambda index: index["config"].update(thing=entry))
        records[f"data/constants/{record}"] = pickle.dumps(Marker())

    return change


def pickled_weight(records):
    edit_json(records, WEIGHTS, lambda index: index["config"]["linear.weight"].update(use_pickle=True))
    records["data/weights/weight_0"] = saved(Marker())


def record(name, thing):
    return lambda records: records.update({name: saved(thing)})


CHANGES = {
    "an object": opaque_object("opaque_obj_0"),
    "an object in upper case": opaque_object("OPAQUE_OBJ_0"),
    "a pickled weight": pickled_weight,
    "pickled weights": record("data/weights/model.pt", Marker()),
    "pickled inputs": record("data/sample_inputs/model.pt", Marker()),
    "a key of the inputs": record("data/sample_inputs/model.pt", (({'"+str(1)+"': torch.ones(1)},), {})),
    "compiled code": record("data/AOTInductor/model/model.so", 0),
    "a guard": guard(f"{CODE} is None"),
    "a guard's message": guard(f"L['x'].size()[0] != '\" + str({CODE}) + \"'"),
    "a guard that calls PyTorch": guard("torch.save(1, 'marker') == 0"),
    "a size": size(f"{CODE} or Integer(5)"),
    "text in a size": size(f'Max("{CODE} or 5", 1)'),
    "an argument's name": signature(forward_arg_names=[f"x={CODE}"]),
    "a value's name": replace_text("linear", f"_ = {CODE}; linear"),
    "a weight's name": replace_text("linear.bias", f'linear.b" if {CODE} else "b'),
    "a weight inside the machinery": replace_text("linear.bias", "forward.bias"),
    "a function": call("torch.os.mkdir", ("", {"as_string": "marker"})),
    "an operator on files": call(
        "torch.ops.aten.save.default", ("item", {"as_int": 1}), ("filename", {"as_string": "marker"})
    ),
    "a function as a subgraph": call(
        "torch.ops.higher_order.wrap_with_set_grad_enabled",
        ("", {"as_bool": True}),
        ("", {"as_operator": "torch.os.mkdir"}),
        ("", {"as_string": "marker"}),
    ),
    "an enum's module": structure(
        "builtins.dict", json.dumps([{"__enum__": True, "fqn": "makes_marker:Kind", "name": "A"}])
    ),
    "a default's module": structure(
        "collections.defaultdict",
        {"default_factory_module": "makes_marker", "default_factory_name": "Kind", "dict_context": ["a"]},
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_file_with_code_is_refused_before_any_runs(change, X, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "makes_marker.py").write_text(CODE)
    monkeypatch.syspath_prepend(tmp_path)
    records = records_of(ordinary()[1])
    CHANGES[change](records)
    with pytest.raises(ValueError, match="holds more than a graph and its weights, namely"):
        PyTorchExportWrapper(write(tmp_path / "a.pt2", records)).predict(X)
    assert not os.path.exists("marker")
