"""MiniLM and the `onnx` package's light models, optimized with default options."""

import numpy
import onnx
import pytest
from graphs import command, run
from onnx_models import light_model, minilm

from sinnet.onnx import Model, compare, generate_random_inputs, optimize

# The nodes as given, and the fewest that onnxscript, onnxslim or onnxsim leaves,
# from `scripts/bench optimize_onnx`.
LIGHT = {
    "bvlc_alexnet": (24, 22),
    "densenet121": (910, 491),
    "inception_v1": (144, 142),
    "inception_v2": (509, 164),
    "resnet50": (176, 123),
    "shufflenet": (203, 154),
    "squeezenet": (66, 65),
    "vgg19": (46, 44),
    "zfnet512": (22, 22),
}


@pytest.mark.parametrize("name", LIGHT)
def test_a_light_model_ends_with_no_more_nodes_than_any_peer_leaves(name):
    result = optimize(light_model(name))
    given, best = LIGHT[name]
    assert result.nodes_before == given
    assert result.check.verdict == "equal"
    assert result.nodes_after <= best


def test_minilm(tmp_path):
    path = tmp_path / "small.onnx"
    done = command("optimize", minilm(), "--output", path)
    assert done.returncode == 0
    assert "nodes: 637 -> " in done.stdout
    assert "equal: " in done.stdout
    assert len(Model(path).nodes) <= 454
    assert path.read_bytes() == optimize(minilm(), verify=False).model.to_bytes()
    onnx.checker.check_model(path, full_check=True)
    inputs = generate_random_inputs(
        path, dims={"batch_size": 5, "sequence_length": 77}, ranges={"attention_mask": (0, 1)}
    )
    numpy.testing.assert_allclose(
        run(str(path), **inputs), run(str(minilm()), **inputs), rtol=1e-3, atol=1e-5
    )
    assert compare(
        minilm(), path, evaluator="embedded", dims={"batch_size": 2, "sequence_length": 5}, trials=2
    )


def test_minilm_at_opset_20_gets_its_layer_norms_and_gelus_fused():
    model = onnx.version_converter.convert_version(onnx.load(minilm()), 20)
    result = optimize(model, enable="fuse_layer_norm")
    operators = [node.op_type for node in result.model.nodes]
    assert operators.count("LayerNormalization") == 13
    assert operators.count("Gelu") == 6
    assert "ReduceMean" not in operators
    assert "Erf" not in operators
