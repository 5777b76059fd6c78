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
