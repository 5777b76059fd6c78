"""Small models from ONNX's text syntax, and ONNX Runtime's Python package as an independent oracle."""

import subprocess
import sys

import numpy
import onnx
import onnxruntime
from onnx import numpy_helper

from sinnet.onnx import optimize

onnxruntime.set_default_logger_severity(4)


def parse(text, opset=18, ir_version=10, functions="", **weights):
    """`text` is a graph without its name. The weights become initializers."""
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}, "local": 1, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} graph {text} {functions}")
    model.graph.initializer.extend(numpy_helper.from_array(array(w), name) for name, w in weights.items())
    return model


def array(value):
    """Python's floats become float32, and its integers int64."""
    result = numpy.asarray(value)
    is_from_numpy = isinstance(value, numpy.ndarray | numpy.generic)
    if result.dtype == float and not is_from_numpy:
        return result.astype("f")
    return result


def unary(body, kind="float[N, 4]", result=None, **options):
    """A model from `x` of the type `kind` to `y`, which has that type too unless `result` gives another."""
    return parse(f"({kind} x) => ({result or kind} y) {{ {body} }}", **options)


def random(*shape, seed=0):
    return numpy.random.default_rng([seed, *shape]).normal(size=shape).astype("f")


def session(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    source = model if isinstance(model, str | bytes) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def run(model, **inputs):
    return session(model).run(None, {name: array(value) for name, value in inputs.items()})


def optimized(model, **options):
    """The result, which has passed Sinnet's check and ONNX's."""
    result = optimize(model, **options).model.to_proto()
    onnx.checker.check_model(result, full_check=True)
    return result


def ops(model):
    return [node.op_type for node in model.graph.node]


def command(*arguments, cwd=None, env=None):
    line = [sys.executable, "-m", "sinnet", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, cwd=cwd, env=env)
