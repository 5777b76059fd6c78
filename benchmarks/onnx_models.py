"""Real ONNX models and Sinnet's peers at optimizing them, for the benchmark and the tests."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import onnx

LIGHT_FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
LIGHT_MODELS = sorted(path.stem.removeprefix("light_") for path in LIGHT_FOLDER.glob("*.onnx"))


def minilm() -> Path:
    """The ONNX file of a sentence encoder with six layers, which is downloaded once (90 MB)."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def quantized_minilm(target: Path, per_channel: bool = False) -> Path:
    """MiniLM with 8-bit weights, from ONNX Runtime's quantizer."""
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(minilm(), target, per_channel=per_channel)
    return target


def piper_voice() -> Path:
    """A speech synthesizer with random operators, whose output's length depends on its inputs (64 MB)."""
    from huggingface_hub import hf_hub_download

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return Path(hf_hub_download("rhasspy/piper-voices", name))


def export_whisper_encoder(target: Path) -> Path:
    """The encoder of Whisper-tiny, whose attention takes 54 MB for each clip in each layer (33 MB)."""
    import torch
    from transformers import WhisperModel

    encoder = WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager").encoder
    axes = {"input_features": {0: "batch_size"}, "last_hidden_state": {0: "batch_size"}}
    torch.onnx.export(
        encoder.eval(),
        (torch.zeros(1, 80, 3000),),
        target,
        input_names=["input_features"],
        output_names=["last_hidden_state"],
        dynamic_axes=axes,
        dynamo=False,
    )
    return target


def export_distilgpt2(target: Path) -> Path:
    """DistilGPT2 with a cache. Its mask is as long as the cache and the new tokens together (482 MB)."""
    import torch
    from transformers import AutoModelForCausalLM, DynamicCache

    class WithFlatCache(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCausalLM.from_pretrained(
                "distilbert/distilgpt2", attn_implementation="eager"
            )

        def forward(self, ids: Any, mask: Any, positions: Any, *past: Any) -> Any:
            cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
            output = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
            return output.logits, *[part for layer in cache.layers for part in (layer.keys, layer.values)]

    parts = [f"{layer}.{kind}" for layer in range(6) for kind in ["key", "value"]]
    tokens = {0: "batch_size", 1: "sequence_length"}
    inputs = {
        "input_ids": tokens,
        "attention_mask": {0: "batch_size", 1: "total_sequence_length"},
        "position_ids": tokens,
    }
    inputs |= {f"past.{part}": {0: "batch_size", 2: "past_sequence_length"} for part in parts}
    outputs = {"logits": tokens}
    outputs |= {f"present.{part}": {0: "batch_size", 2: "total_sequence_length"} for part in parts}
    ids = torch.ones(2, 3, dtype=torch.int64)
    example = (ids, torch.ones(2, 7, dtype=torch.int64), ids + 1, *torch.zeros(len(parts), 2, 12, 4, 64))
    torch.onnx.export(
        WithFlatCache().eval(),
        example,
        target,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes=inputs | outputs,
        dynamo=False,
    )
    return target


def write_large_model(target: Path, layers: int = 36, width: int = 4096) -> Path:
    """Dense layers with 2.4 GB of external weights, made without holding them all in memory."""
    location = f"{target.name}.data"
    random = numpy.random.default_rng(0)
    nodes = []
    weights = []
    with target.with_name(location).open("wb") as file:
        for layer in range(layers):
            for name, shape in [(f"w{layer}", [width, width]), (f"b{layer}", [width])]:
                tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=shape)
                tensor.data_location = onnx.TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value=location)
                tensor.external_data.add(key="offset", value=str(file.tell()))
                length = file.write(random_weights(shape, random, is_variance=False).tobytes())
                tensor.external_data.add(key="length", value=str(length))
                weights.append(tensor)
            nodes += [
                onnx.helper.make_node("Transpose", [f"w{layer}"], [f"t{layer}"]),
                onnx.helper.make_node("MatMul", [f"x{layer}", f"t{layer}"], [f"p{layer}"]),
                onnx.helper.make_node("Add", [f"p{layer}", f"b{layer}"], [f"s{layer}"]),
                onnx.helper.make_node("Relu", [f"s{layer}"], [f"x{layer + 1}"]),
            ]
    x, y = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", width])
        for name in ["x0", f"x{layers}"]
    )
    graph = onnx.helper.make_graph(nodes, "large", [x], [y], weights)
    opsets = [onnx.helper.make_opsetid("", 18)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), target)
    return target


def random_weights(shape: Any, random: numpy.random.Generator, is_variance: bool) -> Any:
    """Weights of a size that keeps activations near 1. Variances are positive."""
    weights = random.standard_normal(shape, dtype="f")
    if len(shape) > 1:
        fan_in = weights.size / max(shape[0], 1)
        weights *= fan_in**-0.5
    else:
        weights *= 0.5
    return 0.5 + abs(weights) if is_variance else weights


def light_model(name: str) -> Any:
    """One of the `onnx` package's light models, with random weights for its `ConstantOfShape` nodes."""
    model = onnx.load(LIGHT_FOLDER / f"light_{name}.onnx")
    random = numpy.random.default_rng(0)
    graph = model.graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    variances = {node.input[4] for node in graph.node if node.op_type == "BatchNormalization"}
    nodes = []
    for node in graph.node:
        if node.op_type != "ConstantOfShape":
            nodes.append(node)
            continue
        output = node.output[0]
        shape = onnx.numpy_helper.to_array(stored[node.input[0]])
        weights = random_weights(shape, random, is_variance=output in variances)
        stored[output] = onnx.numpy_helper.from_array(weights, output)
    read = {name for node in nodes for name in node.input}
    inputs = [info for info in graph.input if info.name not in stored]
    initializers = [tensor for name, tensor in stored.items() if name in read]
    result = onnx.helper.make_graph(nodes, graph.name, inputs, graph.output, initializers)
    return onnx.helper.make_model(result, opset_imports=model.opset_import, ir_version=4)


def peers() -> dict[str, Callable[[Any], Any]]:
    """Each takes a `ModelProto`, which it may change, and returns one. By default none checks its result."""
    import onnxscript.optimizer
    import onnxsim
    import onnxslim

    return {
        "onnxscript": onnxscript.optimizer.optimize,
        "onnxslim": onnxslim.slim,
        "onnxsim": lambda model: onnxsim.simplify(model)[0],
    }
