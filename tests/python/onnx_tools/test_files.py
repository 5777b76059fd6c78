"""Reading and writing: what must be kept, external data, and files that numpy wrote."""

import json
import os
import resource
import signal
import subprocess
import sys

import numpy
import onnx
import onnx_ir
import pytest
from graphs import command, ops, parse, random, run, unary
from onnx import TensorProto, helper
from onnx_models import write_large_model

from sinnet.onnx import Model, compare, optimize


def rich_model():
    """One with every part that Sinnet has no use for."""
    functions = """<domain: "local", opset_import: ["": 18]>
        F<alpha: float = 2.0>(x) => (y) { y = Elu<alpha: float = @alpha>(x) }"""
    model = unary(
        "a = local.F(x) b = local.Mystery(a, sparse, typed, w) y = Identity(b)",
        functions=functions,
        w=random(4),
    )
    model.doc_string = "naïve"
    model.domain = ""
    model.model_version = 0
    model.producer_name = "tests"
    helper.set_model_props(model, {"key": "value", "empty": ""})
    graph = model.graph
    graph.initializer.append(helper.make_tensor("typed", TensorProto.INT4, [3], [1, -2, 3]))
    values = helper.make_tensor("sparse", TensorProto.FLOAT, [1], [1.0])
    places = helper.make_tensor("", TensorProto.INT64, [1], [2])
    sparse = helper.make_sparse_tensor(values, places, [4])
    graph.sparse_initializer.append(sparse)
    kinds = {
        "sparse": sparse,
        "type": graph.input[0].type,
        "tensors": [values],
        "texts": [b"\xff", b""],
        "zero": 0,
    }
    graph.node[1].attribute.extend(helper.make_attribute(name, value, "doc") for name, value in kinds.items())
    graph.node[1].metadata_props.add(key="line", value="7")
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="b").quant_parameter_tensor_names.add(
        key="SCALE_TENSOR", value="w"
    )
    for message in [
        model,
        graph,
        graph.node[1],
        graph.initializer[0],
        graph.input[0].type,
        model.functions[0],
    ]:
        # Field 1000, which no version of the schema has.
        message.MergeFromString(b"\xc2\x3e\x03new")
    return model


def test_nothing_is_lost():
    model = rich_model()
    model.training_info.add(algorithm=model.graph)
    assert Model(model).to_bytes() == model.SerializeToString()
    with pytest.raises(ValueError, match="training steps"):
        optimize(model)


def test_optimizing_keeps_what_it_does_not_change():
    model = rich_model()
    result = optimize(model, verify=False).model.to_proto()
    assert ops(result) == ["Elu", "Mystery", "Identity"]
    assert result.graph.node[1] == model.graph.node[1]
    for kept in (model, result):
        for field in ["node", "value_info"]:
            kept.graph.ClearField(field)
        kept.ClearField("functions")
    assert result == model


def test_the_python_view():
    model = Model(unary("y = Gemm<alpha=2.0, transB=1>(x, w)", w=random(4, 4)))
    model.set_metadata("a", "1")
    model.set_metadata("a", "2")
    assert model.inputs == ["x"]
    assert model.outputs == ["y"]
    assert model.opset == 18
    assert model.metadata == {"a": "2"}
    assert model.nodes[0][:4] == ("Gemm", ["x", "w"], ["y"], {"alpha": 2.0, "transB": 1})
    assert (model.initializers["w"] == random(4, 4)).all()


@pytest.fixture
def external(tmp_path):
    model = unary("t = Transpose(w) y = MatMul(x, t)", "float[N, 40]", w=random(40, 40))
    (tmp_path / "in").mkdir()
    path = tmp_path / "in/model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="model.onnx.data")
    return path


def test_external_data_goes_along(external, tmp_path):
    x = random(2, 40)
    for target in [tmp_path / "out.onnx", external]:
        assert command("optimize", external, "--output", target).returncode == 0
        numpy.testing.assert_allclose(run(str(target), x=x)[0], x @ random(40, 40).T, atol=1e-5)
    assert compare(onnx_ir.load(external), onnx.load(external))
    with pytest.raises(ValueError, match="give the model's path"):
        Model(external.read_bytes())


def test_private_data_stays_private(external):
    data = external.with_name("model.onnx.data")
    data.chmod(0o600)
    Model(external).save(external)
    assert data.stat().st_mode & 0o777 == 0o600


def test_another_models_data_is_not_overwritten(external):
    original = external.rename(external.with_name("original.onnx"))
    with pytest.raises(ValueError, match="which holds the weights of"):
        Model(original).save(external)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_data_that_a_copy_or_nobody_uses_is_not_overwritten(external):
    optimized = optimize(external).model
    backup = external.with_name("model.onnx.bak")
    backup.write_bytes(external.read_bytes())
    before = contents(external.parent)
    with pytest.raises(ValueError, match=r"which holds the weights of .*model\.onnx\.bak"):
        optimized.save(external)
    assert contents(external.parent) == before

    backup.unlink()
    table = external.with_name("iris.data")
    table.write_text("5.1,3.5,setosa")
    with pytest.raises(ValueError, match="which holds no weights of iris"):
        optimized.save(external.with_name("iris"))
    with pytest.raises(ValueError, match="is no ONNX model"):
        optimized.save(table)
    assert table.read_text() == "5.1,3.5,setosa"

    optimized.save(external)
    assert sorted(contents(external.parent)) == ["iris.data", "model.onnx", "model.onnx.data"]


@pytest.fixture
def wordy(tmp_path):
    """A model that is larger than its external data, which starts with an unused weight."""
    model = unary("y = MatMul(x, w)", "float[N, 40]", unused=random(30, 30), w=random(40, 40))
    model.doc_string = "words " * 400_000
    path = tmp_path / "a.onnx"
    onnx.save(model, path, save_as_external_data=True, location="a.onnx.data")
    return path


@pytest.mark.parametrize("output", ["a.onnx", "b.onnx"])
def test_a_save_that_fails_between_data_and_model_changes_nothing(wordy, output):
    before = contents(wordy.parent)
    done = subprocess.run(
        [sys.executable, "-B", "-m", "sinnet", "optimize", wordy, "--output", wordy.with_name(output)],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2, done.stderr
    assert "File too large" in done.stderr, done.stderr
    assert contents(wordy.parent) == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_during_a_save_leaves_no_partial_files(wordy, number):
    before = contents(wordy.parent)
    # The pipe holds the save up after the data is written, in the middle of the model.
    pipe = wordy.with_name("b.onnx")
    os.mkfifo(pipe)
    arguments = ["-m", "sinnet", "optimize", wordy, "--no-verify", "--output", pipe]
    with subprocess.Popen([sys.executable, *arguments]) as process, open(pipe, "rb"):
        process.send_signal(number)
        assert process.wait() == -number
    assert contents(wordy.parent) == before


def test_external_tensors_need_no_length(tmp_path):
    a = numpy.float32([1, 2, 3, 4])
    b = numpy.float32([10, 20, 30, 40])
    model = unary("t = Add(x, a) y = Mul(t, b)", a=a, b=b)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        assert tensor.external_data.pop().key == "length"
    path.write_bytes(model.SerializeToString())
    numpy.testing.assert_equal(Model(path).initializers, {"a": a, "b": b})


def test_links_may_lead_into_the_models_own_store_only(external, tmp_path):
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name in ["model.onnx", "model.onnx.data"]:
        (snapshot / name).symlink_to(external.with_name(name))
    assert Model(snapshot / "model.onnx").initializers["w"].shape == (40, 40)
    (snapshot / "copy.onnx").write_bytes(external.read_bytes())
    with pytest.raises(ValueError, match="outside the model's folder"):
        Model(snapshot / "copy.onnx")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"location": "gone.data"}, 'external data "gone.data": No such file'),
        ({"location": "../in/model.onnx.data"}, "outside the model's folder"),
        ({"location": "ABSOLUTE"}, "outside the model's folder"),
        ({"location": "."}, "no file"),
        ({"offset": "8"}, "it has 6400 bytes, and the tensor ends at 6408"),
        ({"offset": "-1"}, "a number as the offset"),
        ({"length": "16"}, "expected 6400 bytes"),
    ],
)
def test_bad_external_data(external, entry, message):
    model = onnx.load(external, load_external_data=False)
    for pair in model.graph.initializer[0].external_data:
        pair.value = entry.get(pair.key, pair.value).replace("ABSOLUTE", f"{external}.data")
    external.write_bytes(model.SerializeToString())
    done = command("compare", external, external)
    assert done.returncode == 2, done.stderr
    assert message in done.stderr, done.stderr
    assert 'tensor "w"' in done.stderr, done.stderr


def test_one_external_tensor_of_2_1_gb(tmp_path):
    rows = 2_200_000
    width = 256
    model = unary("g = Gather(table, x) y = Mul(g, one)", "int64[N]", f"float[N, {width}]", one=1.0)
    table = model.graph.initializer.add(
        name="table", data_type=TensorProto.FLOAT, dims=[rows, width], data_location=TensorProto.EXTERNAL
    )
    table.external_data.add(key="location", value="table.bin")
    source = tmp_path / "big.onnx"
    target = tmp_path / "small.onnx"
    source.write_bytes(model.SerializeToString())
    last = random(width)
    try:
        with open(tmp_path / "table.bin", "wb") as file:
            file.seek((rows - 1) * width * 4)
            file.write(last.tobytes())
        done = command("optimize", source, "--output", target, "--json")
        outcome = json.loads(done.stdout)
        assert outcome["nodes_after"] == 1
        assert outcome["check"]["verdict"] == "equal"
        assert os.path.getsize(f"{target}.data") > 2**31
        assert (run(str(target), x=[rows - 1])[0] == last).all()
        with open(f"{target}.data", "r+b") as file:
            file.seek(2**31 + 4096)
            file.write(last.tobytes())
        assert command("compare", source, target).returncode == 1
    finally:
        for file in tmp_path.iterdir():
            file.unlink()


@pytest.fixture
def large(tmp_path):
    """A model whose 150 MB of weights are too many to be read when it is loaded."""
    yield write_large_model(tmp_path / "large.onnx", layers=9, width=2048)
    for file in tmp_path.iterdir():
        file.unlink()


def test_weights_that_stay_on_disk_are_passed_on_and_can_replace_their_own_file(large):
    x = random(2, 2048)
    expected = run(str(large), x0=x)
    model = Model(large)
    weights = model.initializers["w8"]
    result = optimize(model, trials=2).model
    assert set(result.initializers) == set(model.initializers)

    result.save(large)
    numpy.testing.assert_allclose(run(str(large), x0=x), expected, rtol=1e-3, atol=1e-5)
    numpy.testing.assert_equal(model.initializers["w8"], weights)
    numpy.testing.assert_equal(Model(large).initializers["w8"], weights)


def test_weights_that_change_on_disk_are_refused(large):
    model = Model(large)
    os.truncate(f"{large}.data", 1000)
    uses = [lambda: model.initializers, model.to_bytes, lambda: model.save(large.with_name("copy.onnx"))]
    for use in [*uses, lambda: optimize(model), lambda: compare(model, model)]:
        with pytest.raises(ValueError, match=r"large\.onnx\.data: it was changed after the model was loaded"):
            use()


def test_inputs_pass_to_and_from_numpy(tmp_path):
    text = """(float[2, 3] x, string[2] s, bool b) => (float[2, 3] y, string[2] t, bool c)
        {{ y = {}(x) t = Identity(s) c = Not(b) }}"""
    for name in ["Relu", "Neg"]:
        onnx.save(parse(text.format(name)), tmp_path / name)
    given = {"x": random(2, 3), "s": numpy.array(["naïve", ""]), "b": numpy.array(True)}
    forms = [given, given | {"x": numpy.asfortranarray(given["x"])}, given | {"x": given["x"].astype(">f4")}]
    for save, arrays in zip([numpy.savez, numpy.savez_compressed, numpy.savez], forms, strict=True):
        save(tmp_path / "in.npz", **arrays)
        done = command(
            "compare", "Relu", "Neg", "--inputs", "in.npz", "--save-inputs", "out.npz", cwd=tmp_path
        )
        assert done.returncode == 1
        assert "evaluator: ONNX Runtime" in done.stdout
        numpy.testing.assert_equal(dict(numpy.load(tmp_path / "out.npz")), given)
    numpy.savez(tmp_path / "in.npz", x=numpy.array([{}]))
    assert (
        "is not numbers or text"
        in command("compare", "Relu", "Neg", "--inputs", "in.npz", cwd=tmp_path).stderr
    )
