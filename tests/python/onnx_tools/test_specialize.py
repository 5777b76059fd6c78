"""`optimize` with fixed sizes, or with other outputs."""

import numpy
import onnx
import pytest
from graphs import command, ops, optimized, parse, random, run

from sinnet.onnx import DifferentError, Rule, optimize

MODEL = parse(
    """(float[batch, length, 4] x, float[batch, "length + 1"] other)
    => (float[batch, width] y, float[batch, more] z) {
        a = Relu(x)  n = Shape<end=1>(a)  s = Concat<axis=0>(n, rest)  y = Reshape(a, s)
        b = Mul(other, two)  z = local.Unknown(b)
    }""",
    functions='<domain: "local", opset_import: ["": 18]> Unknown (p) => (q) { q = Neg(p) }',
    rest=[-1],
    two=2.0,
)


def shapes(values):
    return {v.name: [d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in values}


@pytest.mark.parametrize(
    "options",
    [
        {"fixed_shapes": {"x": (2, 3, 4)}},
        {"fixed_dims": {"batch": 2, "length": 3}},
        {"fixed_shapes": {"x": (2, 3, 4)}, "fixed_dims": {"batch": 2}},
        {"fixed_shapes": {"other": (2, 4)}, "fixed_dims": {"length": 3}},
    ],
)
def test_fixed_sizes_make_a_static_model(options):
    result = optimized(MODEL, **options)
    assert shapes(result.graph.input) == {"x": [2, 3, 4], "other": [2, 4]}
    assert shapes(result.graph.output) == {"y": [2, 12], "z": [2, 4]}
    assert "Shape" not in ops(result)
    inputs = {"x": random(2, 3, 4), "other": random(2, 4)}
    numpy.testing.assert_equal(run(result, **inputs), run(MODEL, **inputs))


def test_other_sizes_stay_open():
    result = optimized(MODEL, fixed_dims={"batch": 1})
    assert shapes(result.graph.input) == {"x": [1, "length", 4], "other": [1, "length + 1"]}


def test_outputs_cut_a_subgraph():
    result = optimized(MODEL, outputs=["a", "s", "a"])
    assert shapes(result.graph.input) == {"x": ["batch", "length", 4]}
    assert shapes(result.graph.output) == {"a": ["batch", "length", 4], "s": [2]}
    assert [weight.name for weight in result.graph.initializer] == ["rest"]
    x = random(2, 3, 4)
    numpy.testing.assert_equal(run(result, x=x), [x.clip(0), [2, -1]])


def test_a_cut_can_leave_behind_what_no_runtime_runs():
    model = parse("(float[N] x) => (float[N] y) { a = Relu(x)  y = local.Missing(a) }")
    assert ops(optimized(model, outputs="a")) == ["Relu"]


def test_a_value_of_an_unknown_operator_gets_its_type_from_a_run():
    model = parse("(float[N, 4] x) => (float[N, 4] y) { a = com.microsoft.Gelu(x)  y = Neg(a) }")
    model.opset_import.add(domain="com.microsoft", version=1)
    (output,) = optimized(model, outputs="a").graph.output
    assert onnx.helper.printable_value_info(output) == "%a[FLOAT, ?x?]"


def test_the_check_takes_options_that_were_written_for_the_original():
    x, other = random(2, 3, 4), random(2, 4)
    for inputs in [{"x": x, "other": other}, [x, other]]:
        assert optimize(MODEL, outputs="z", inputs=inputs).check.outputs[0].elements == 8
    assert optimize(MODEL, fixed_dims={"batch": 1}, dims={"batch": 1}).check


def test_a_fixed_size_must_fit_the_default_of_its_input():
    model = parse("(float[N] x, float[N] w) => (float[N] y) { y = Add(x, w) }", w=[1.0, 2.0])
    with pytest.raises(ValueError, match='the default of input "w"'):
        optimize(model, fixed_dims={"N": 3})


def test_the_result_is_checked():
    wrong = Rule(lambda op, x: op.Relu(x), lambda op, x: op.Abs(x), name="wrong")
    with pytest.raises(DifferentError) as raised:
        optimize(MODEL, rules=[wrong], outputs=["a"], fixed_dims={"batch": 2})
    assert raised.value.rule == "wrong"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed_dims": {"bath": 1}}, 'did you mean "batch"'),
        ({"fixed_dims": {"batch": 2**40}}, "a size below 2"),
        ({"fixed_shapes": {"y": (1, 2)}}, 'unknown input "y"'),
        ({"fixed_shapes": {"x": (1, 2, 5)}}, r"the shape \[batch, length, 4\]"),
        ({"fixed_shapes": {"x": (1, 2, 4)}, "fixed_dims": {"batch": 3}}, "fixed at both 3 and 1"),
        ({"fixed_shapes": {"other": (1, 7)}, "fixed_dims": {"length": 3}}, "at 7, but its terms make it 4"),
        ({"fixed_shapes": {"other": (1, 7), "x": (1, 3, 4)}}, "at 7, but its terms make it 4"),
        ({"outputs": ["nothing"]}, 'unknown value "nothing"'),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, LookupError), match=message):
        optimize(MODEL, **options)


def test_the_command(tmp_path):
    source, target = tmp_path / "model.onnx", tmp_path / "static.onnx"
    onnx.save(MODEL, source)
    options = ["--fix-dim", "batch=2", "--fix-shape", "x=2,3,4", "--outputs", "y,b"]
    done = command("optimize", source, "--output", target, *options)
    assert done.returncode == 0
    assert "equal: " in done.stdout
    assert shapes(onnx.load(target).graph.output) == {"y": [2, 12], "b": [2, 4]}
