"""Seeded mutants of real graphs. `compare` must catch each one that a large sample of inputs, drawn and run
without Sinnet, shows to differ, and must not raise a false alarm."""

import collections
import copy

import numpy
import onnx
import onnx.utils
import pytest
from graphs import session
from onnx import numpy_helper
from onnx_models import light_model, minilm

from sinnet.onnx import compare

MUTANTS = 60
SAMPLES = 60
# What each operator may be changed to.
OTHER_OPERATORS = {
    "Add": ["Sub", "Mul", "Max", "Sum"],
    "Sub": ["Add"],
    "Mul": ["Add", "Div"],
    "Div": ["Mul"],
    "Sum": ["Mean", "Add"],
    "Relu": ["Abs", "LeakyRelu", "Softplus", "Identity"],
    "Erf": ["Tanh"],
    "Sqrt": ["Abs"],
    "Softmax": ["Hardmax"],
    "ReduceMean": ["ReduceMax"],
    "MaxPool": ["AveragePool"],
    "AveragePool": ["MaxPool"],
    "Dropout": ["Relu"],
}
# The verdicts of `compare` that are right, by what the sample shows of a mutant.
RIGHT_VERDICTS = {"differs": ["different"], "agrees": ["equal"], "fails": ["different", "inconclusive"]}


def first_part(model, op_type, count):
    """The model up to its `count`th node of an operator."""
    model = onnx.shape_inference.infer_shapes(model)
    last = [node for node in model.graph.node if node.op_type == op_type][count - 1].output[0]
    return onnx.utils.Extractor(model).extract_model([info.name for info in model.graph.input], [last])


def transformer_layer():
    model = onnx.load(minilm())
    # A smaller vocabulary makes each mutant quicker to load.
    words = max(model.graph.initializer, key=lambda tensor: tensor.dims[0])
    words.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(words)[1000:3000], words.name))

    def sample(random):
        shape = random.integers(1, [4, 24])
        ends = {"input_ids": 2000, "attention_mask": 2, "token_type_ids": 2}
        return {name: random.integers(0, end, shape) for name, end in ends.items()}

    return first_part(model, "Div", 5), sample


def convolutions(name, op_type, count):
    model = light_model(name)
    (image,) = model.graph.input
    if name == "squeezenet":
        image.type.tensor_type.shape.dim[2].dim_value = image.type.tensor_type.shape.dim[3].dim_value = 48
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]

    def sample(random):
        return {image.name: random.standard_normal(shape, "f") * random.choice([0.1, 1, 10]).astype("f")}

    return first_part(model, op_type, count), sample


def change_constant(model, random):
    held = [node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"]
    tensors = [*model.graph.initializer, *held]
    tensor = tensors[random.integers(len(tensors))]
    values = numpy_helper.to_array(tensor).copy()
    at = random.integers(values.size) if random.random() < 0.7 else slice(None)
    values.reshape(-1)[at] += 1 if values.dtype.kind == "i" else random.choice([0.01, -0.1, 1])
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def change_attribute(model, random):
    numeric = [a for node in model.graph.node for a in node.attribute if a.type in (a.INT, a.INTS, a.FLOAT)]
    attribute = numeric[random.integers(len(numeric))]
    if attribute.type == attribute.FLOAT:
        attribute.f *= 100
    elif attribute.type == attribute.INT:
        attribute.i -= 1
    elif attribute.name == "perm":
        random.shuffle(attribute.ints)
    elif attribute.name == "pads":
        attribute.ints[0] = attribute.ints[0] + attribute.ints[2]
        attribute.ints[2] = 0
    else:
        attribute.ints[random.integers(len(attribute.ints))] -= 1


def change_operator(model, random):
    nodes = [node for node in model.graph.node if node.op_type in OTHER_OPERATORS]
    node = nodes[random.integers(len(nodes))]
    node.op_type = random.choice(OTHER_OPERATORS[node.op_type])


def swap_operands(model, random):
    nodes = [
        node
        for node in model.graph.node
        if len(node.input) > 1 and node.op_type not in ("Conv", "Gather", "Reshape")
    ]
    names = nodes[random.integers(len(nodes))].input
    a, b = random.choice(len(names), 2, replace=False)
    names[a], names[b] = names[b], names[a]


MUTATIONS = [change_constant, change_attribute, change_operator, swap_operands]


def differ(expected, actual):
    return expected.shape != actual.shape or not numpy.allclose(actual, expected, 1e-3, 1e-5, equal_nan=True)


@pytest.mark.parametrize(
    "make",
    [
        transformer_layer,
        lambda: convolutions("squeezenet", "Concat", 4),
        lambda: convolutions("shufflenet", "Sum", 1),
    ],
    ids=["MiniLM", "SqueezeNet", "ShuffleNet"],
)
def test_mutants(make):
    model, sample = make()
    random = numpy.random.default_rng(0)
    del model.graph.value_info[:]
    model.graph.output[0].type.tensor_type.ClearField("shape")
    original = session(model)
    samples = [sample(random) for _ in range(SAMPLES)]
    expected = [original.run(None, inputs)[0] for inputs in samples]
    outcomes = collections.Counter()
    wrong = []
    for number in range(MUTANTS):
        mutate = MUTATIONS[number % len(MUTATIONS)]
        mutant = copy.deepcopy(model)
        mutate(mutant, random)
        try:
            changed = session(mutant)
            pairs = zip(samples, expected, strict=True)
            truth = "differs" if any(differ(y, changed.run(None, x)[0]) for x, y in pairs) else "agrees"
        except Exception:
            truth = "fails"
        report = compare(model, mutant)
        outcomes[truth, report.verdict] += 1
        if truth == "agrees" and report.verdict == "different":
            # Sinnet may have found what the sample missed. Its inputs must then show that without it.
            is_right = differ(original.run(None, report.inputs)[0], changed.run(None, report.inputs)[0])
        else:
            is_right = report.verdict in RIGHT_VERDICTS[truth]
        if not is_right:
            wrong.append((number, mutate.__name__, truth, str(report)))
    print(dict(outcomes))
    assert wrong == []
    assert outcomes["differs", "different"] >= MUTANTS // 3
    assert outcomes["agrees", "equal"] >= 2
