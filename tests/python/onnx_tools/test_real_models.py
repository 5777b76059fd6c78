"""MiniLM and the `onnx` package's light models, optimized with default options."""

import copy

import numpy
import onnx
import pytest
from graphs import command, run
from huggingface_hub import hf_hub_download
from onnx_models import light_model, minilm, quantized_minilm
from tokenizers import Tokenizer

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


SENTENCES = [
    "Where is the card that I ordered last week?",
    "The transfer has not arrived.",
    "Rain is expected along the coast on Tuesday, with strong winds by the evening.",
    "Thanks!",
]
# One weight of each kind, from every layer.
TRIPLED = [
    "layer.0/attention/self/query",
    "layer.0/output/dense",
    "layer.1/attention/self/key",
    "layer.2/attention/self/value",
    "layer.2/intermediate/dense",
    "layer.3/attention/output/dense",
    "layer.4/attention/self/query",
    "layer.4/intermediate/dense",
    "layer.5/output/dense",
    "word_embeddings",
]


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    return onnx.load(quantized_minilm(tmp_path_factory.mktemp("int8") / "model.onnx"))


def encoded(sentences):
    path = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    tokenizer.enable_padding()
    texts = tokenizer.encode_batch(sentences)
    return {
        "input_ids": numpy.array([text.ids for text in texts]),
        "attention_mask": numpy.array([text.attention_mask for text in texts]),
        "token_type_ids": numpy.array([text.type_ids for text in texts]),
    }


def test_quantized_minilm_is_judged_by_its_cosine(int8, tmp_path):
    inputs = encoded(SENTENCES)
    by_channel = quantized_minilm(tmp_path / "model.onnx", per_channel=True)
    assert compare(minilm(), by_channel, inputs=inputs, min_cosine=0.9, trace=False)

    # With one scale for each weight it is far less exact, above all on the shortest text.
    expected, actual = (run(model, **inputs)[0].ravel() for model in [str(minilm()), int8])
    cosine = expected @ actual / numpy.linalg.norm(expected) / numpy.linalg.norm(actual)
    report = compare(minilm(), int8, inputs=inputs, min_cosine=0.9, trace=False)
    assert report.outputs[0].error.cosine == pytest.approx(cosine, abs=1e-4)
    assert bool(report) == (cosine >= 0.9)


@pytest.mark.parametrize("place", TRIPLED)
def test_a_tripled_scale_is_first_in_the_ranking(int8, place):
    original = Model(minilm())
    (node,) = [n for n in original.nodes if place in n.name and n.op_type in ("MatMul", "Gather")]
    weight = node.inputs[1 if node.op_type == "MatMul" else 0]
    broken = copy.deepcopy(int8)
    (scale,) = [tensor for tensor in broken.graph.initializer if tensor.name == f"{weight}_scale"]
    scale.CopyFrom(onnx.numpy_helper.from_array(3 * onnx.numpy_helper.to_array(scale), scale.name))
    # Half of the cases have generated inputs.
    inputs = encoded(SENTENCES) if TRIPLED.index(place) % 2 else None
    assert compare(original, broken, inputs=inputs).ranking[0].node == node.name
