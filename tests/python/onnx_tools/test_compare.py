"""The comparison: its verdicts, its inputs, and its evaluators."""

import inspect
import pickle

import ml_dtypes
import numpy
import onnx
import onnx_ir
import onnxruntime
import pytest
from graphs import parse, random, run, unary

from sinnet.onnx import (
    DifferentError,
    InconclusiveError,
    assert_numerically_equal,
    compare,
    generate_random_inputs,
)

IDENTITY = unary("y = Identity(x)")
every_evaluator = pytest.mark.parametrize("evaluator", ["onnxruntime", "embedded", "reference"])


@every_evaluator
def test_what_onnxscript_gets_wrong(evaluator):
    def verdict(first, second):
        report = compare(first, second, evaluator=evaluator)
        assert {"onnxruntime": "ONNX Runtime", "embedded": "tract", "reference": "onnx.ref"}[
            evaluator
        ] in report.evaluator
        return report.verdict

    assert verdict(IDENTITY, unary("y = Mul(x, c)", c=1000.0)) == "different"
    assert verdict(unary("y = Relu(x)"), unary("y = Neg(x)")) == "different"
    root, log = (unary(f"d = Sub(x, c) y = {op}(d)", c=100.0) for op in ["Sqrt", "Log"])
    assert verdict(root, log) == "inconclusive"
    assert verdict(root, unary("y = Abs(x)")) == "different"
    integers = unary("y = Add(x, x)", "int64[N]")
    assert verdict(integers, integers) == "equal"
    two = parse("(float[N, 4] x) => (float[N, 4] a, float b) { a = Relu(x) b = ReduceMax<keepdims=0>(x) }")
    assert verdict(two, two) == "equal"
    assert verdict(unary("g = Add(x, c) y = Log(g)", c=1e-8), unary("y = Log(x)")) == "different"


def test_a_range_gives_a_model_something_finite_to_compare():
    root, log = (unary(f"d = Sub(x, c) y = {op}(d)", c=100.0) for op in ["Sqrt", "Log"])
    assert "nothing finite" in compare(root, root).reason
    assert compare(root, root, ranges={"x": (100, 200)}).verdict == "equal"
    assert compare(root, log, ranges={"x": (100, 200)}).verdict == "different"


def test_one_output_that_is_never_finite_is_not_excused_by_another():
    text = "(float[4] x) => (float[4] a, float[4] b) {{ a = Relu(x) n = Abs(x) d = Sub(c, n) b = {}(d) }}"
    report = compare(parse(text.format("Sqrt"), c=-1.0), parse(text.format("Log"), c=-1.0))
    assert report.verdict == "inconclusive"
    assert '"b"' in report.reason


def test_generated_inputs_that_are_empty_prove_nothing():
    report = compare(unary("y = Relu(x)"), unary("y = Neg(x)"), shapes={"x": (0, 4)})
    assert report.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("y = Identity(x)", "y = Min(x, big)"),
        ("y = Identity(x)", "y = Add(x, small)"),
        ("y = Round(x)", "h = Add(x, half) y = Floor(h)"),
        ("t = Greater(x, odd) y = Where(t, x, half)", "t = GreaterOrEqual(x, odd) y = Where(t, x, half)"),
        ("y = Identity(x)", "y = Slice(x, zero, hundred)"),
        ("y = Softmax<axis=0>(x)", "y = Softmax<axis=1>(x)"),
    ],
)
def test_differences_at_rare_values_and_sizes_are_found(first, second):
    weights = {"big": 5000.0, "small": 1e-4, "half": 0.5, "odd": 0.731, "zero": [0], "hundred": [100]}
    assert compare(unary(first, **weights), unary(second, **weights)).verdict == "different"


def test_the_report_locates_the_difference_and_keeps_the_inputs():
    text = "a = Relu(x) b = Mul(a, w) c = Neg(b) y = Add(c, x)"
    first = unary(text, w=[1.0, 1, 1, 1])
    second = unary(text, w=[1.0, 1, 3, 1])
    report = compare(first, second)
    (ours,) = run(first, **report.inputs)
    (theirs,) = run(second, **report.inputs)
    largest = report.outputs[0].largest_error
    assert largest.error == pytest.approx(abs(ours - theirs).max())
    assert largest.index == numpy.unravel_index(abs(ours - theirs).argmax(), ours.shape)
    assert float(largest.second) == pytest.approx(theirs[largest.index])
    assert report.first_departure == "b"
    assert not report
    assert compare(first, second, evaluator="embedded").first_departure == "b"


def test_outputs_pair_by_name_and_else_by_position():
    def model(outputs, body):
        return parse(f"(float[3] x) => ({', '.join(f'float[3] {name}' for name in outputs)}) {{ {body} }}")

    first = model("ab", "a = Relu(x) b = Neg(x)")
    assert compare(first, model("ba", "a = Relu(x) b = Neg(x)"))
    assert compare(first, model("cd", "c = Relu(x) d = Neg(x)"))
    assert compare(first, model("ba", "b = Relu(x) a = Neg(x)")).verdict == "different"
    assert compare(first, model("a", "a = Relu(x)")).verdict == "different"
    assert compare(IDENTITY, parse("(float[M, 4] input) => (float[M, 4] out) { out = Identity(input) }"))


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (unary("y = Cast<to=11>(x)", result="double[N, 4]"), "float64"),
        (unary("y = Unsqueeze(x, a)", result="float[1, N, 4]", a=[0]), "[1, 3, 4]"),
        (unary("y = Identity(x)", "float[N, 5]"), 'input "x"'),
    ],
)
def test_shapes_and_types_must_match(second, reason):
    report = compare(IDENTITY, second)
    assert report.verdict == "different"
    assert reason in report.reason


def test_integers_must_match_exactly():
    first, second = (unary("y = Add(x, c)", "int64[2]", c=2**60 + n) for n in (0, 1))
    assert compare(first, second, rtol=0.5, atol=10).verdict == "different"


def test_tolerances():
    scaled = unary("y = Mul(x, c)", c=1.01)
    assert [compare(IDENTITY, scaled, rtol=rtol).verdict for rtol in (0.005, 0.02)] == ["different", "equal"]
    assert compare(IDENTITY, unary("y = Mul(x, c)", c=1000.0), rtol=1).verdict == "different"
    with pytest.raises(ValueError, match="rtol"):
        compare(IDENTITY, IDENTITY, rtol=float("nan"))


def test_rounding_at_large_inputs_is_no_difference_and_hides_none():
    a = random(64, 64) / 8
    b = random(64, 64, seed=1) / 8
    twice = unary("h = MatMul(x, a) y = MatMul(h, b)", "float[N, 64]", a=a, b=b)
    report = compare(twice, unary("y = MatMul(x, w)", "float[N, 64]", w=a @ b))
    assert report.verdict == "equal"
    assert report.noisy_trials > 0
    wrong = a @ b
    wrong[5, 7] += 1e-3
    assert compare(twice, unary("y = MatMul(x, w)", "float[N, 64]", w=wrong)).verdict == "different"
    assert (
        compare(twice, unary("y = MatMul(x, w)", "float[N, 64]", w=a @ b), rtol=0, atol=0).verdict
        == "different"
    )


def test_what_an_evaluator_cannot_run_is_inconclusive():
    unknown = unary("y = local.Mystery(x)")
    for evaluator in ["onnxruntime", "embedded", "reference"]:
        report = compare(IDENTITY, unknown, evaluator=evaluator)
        assert report.verdict == "inconclusive"
        assert "Mystery" in report.reason
    only_one_row = unary("y = Reshape(x, s)", s=[1, 4])
    assert "second model fails" in compare(IDENTITY, only_one_row).reason
    assert "only at the sizes {1}" in compare(only_one_row, only_one_row).reason
    assert compare(only_one_row, only_one_row, dims={"N": 1})
    noise = unary("n = RandomNormalLike(x) y = Add(x, n)")
    assert "random" in compare(noise, IDENTITY).reason


def test_sizes_that_a_model_does_not_declare_are_found():
    same = parse("(float[?, ?] a, float[?, ?] b) => (float[?, ?] y) { y = Add(a, b) }")
    blocks = unary("y = SpaceToDepth<blocksize=32>(x)", "float[N, 1, H, W]", "float[N, 1024, ?, ?]")
    assert compare(same, same)
    assert compare(blocks, blocks)


KINDS = [
    "float16",
    "bfloat16",
    "float",
    "double",
    "float8e4m3fn",
    "float8e4m3fnuz",
    "float8e5m2",
    "float8e5m2fnuz",
]
KINDS += ["bool", "int4", "uint4"] + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_type_gets_inputs_of_both_signs(kind):
    plain, absolute = (
        unary(f"f = Cast<to=1>(x) y = {op}(f)", f"{kind}[N, 5]", "float[N, 5]", opset=21)
        for op in ["Identity", "Abs"]
    )
    assert compare(plain, plain)
    assert compare(plain, absolute).verdict == ("equal" if kind[0] == "u" or kind == "bool" else "different")
    x = generate_random_inputs(plain)["x"]
    assert x.dtype == onnx.helper.tensor_dtype_to_np_dtype(plain.graph.input[0].type.tensor_type.elem_type)
    assert len(numpy.unique(x.astype("f"))) > 1


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in dir(ml_dtypes)
        if name.startswith(("float4", "float6", "float8_e5m2", "float8_e4m3fn", "float8_e8", "int2", "int4"))
    ],
)
def test_small_types_are_read_as_ml_dtypes_reads_them(name):
    dtype = numpy.dtype(getattr(ml_dtypes, name))
    bits = (ml_dtypes.iinfo if name.startswith("int") else ml_dtypes.finfo)(dtype).bits
    values = numpy.arange(2**bits, dtype="uint8").view(dtype)
    zero = values[numpy.abs(values.astype("d")).argsort()[:1]]

    def model(tensor):
        output = onnx.helper.make_tensor_value_info("y", onnx.helper.np_dtype_to_tensor_dtype(dtype), [1])
        node = onnx.helper.make_node("Constant", [], ["y"], value=onnx.numpy_helper.from_array(tensor))
        return onnx.helper.make_model(onnx.helper.make_graph([node], "g", [], [output]))

    for at in numpy.flatnonzero(values.astype("d") != zero.astype("d")):
        report = compare(model(values[at : at + 1]), model(zero), evaluator="reference", rtol=0, atol=0)
        numpy.testing.assert_equal(
            numpy.float32(report.outputs[0].largest_error.first), values[at].astype("f")
        )


def test_indices_cover_their_table():
    def lookup(table):
        return unary("i = Cast<to=7>(x) y = Gather(table, i)", "int32[N, S]", "float[N, S, 2]", table=table)

    table = random(30_000, 2)
    ids = generate_random_inputs(lookup(table), shapes={"x": (200, 300)})["x"]
    assert set(ids.ravel()) == set(range(30_000))
    changed = table.copy()
    changed[12_345] += 1
    assert compare(lookup(table), lookup(changed), dims={"N": 2, "S": 3}).verdict == "different"
    assert compare(lookup(table), lookup(table)).failed_trials == 0
    assert compare(lookup(table), lookup(table[:-1])).failed_trials > 0


@pytest.mark.parametrize("clamp", ["Clip(x, zero, last)", "Mod(x, count)", "Max(x, zero)", "Abs(x)"])
def test_indices_cover_their_table_through_a_clamp(clamp):
    table = random(5000, 2)
    numbers = {"zero": 0, "last": 4999, "count": 5000}
    changed = table.copy()
    changed[3210] += 1
    body = f"i = {clamp} y = Gather(table, i)"
    models = [unary(body, "int64[N]", "float[N, 2]", table=rows, **numbers) for rows in (table, changed)]
    assert compare(*models).verdict == "different"


def test_sequences_reach_the_end_of_a_table_of_positions():
    table = random(512, 4)
    changed = table * (numpy.arange(512) < 400)[:, None].astype("f")
    body = "n = Shape<start=1, end=2>(x) p = Slice(table, zero, n) y = Add(x, p)"
    models = [unary(body, "float[N, S, 4]", table=rows, zero=[0]) for rows in (table, changed)]
    assert compare(*models).verdict == "different"


def test_a_size_that_only_one_model_fixes_must_be_the_users_choice():
    open_ = unary("y = Softmax<axis=0>(x)")
    frozen = unary("z = Sub(x, x) y = Exp(z)", "float[1, 4]")
    assert [compare(open_, frozen).verdict, compare(frozen, open_).verdict] == ["inconclusive"] * 2
    assert compare(open_, frozen, dims={"N": 1})
    with pytest.raises(ValueError, match='fixes "N" at 1'):
        compare(open_, frozen, dims={"N": 3})
    needy = parse("(float[N, 4] x, float extra) => (float[N, 4] y) { y = Identity(x) }")
    assert compare(IDENTITY, needy).verdict == "different"


def test_generated_inputs_neither_trap_nor_loop_for_ever():
    quotient = parse(
        "(float[N] x, int32[N] z) => (int32[N] y) { l = Log(x) d = Cast<to=6>(l) y = Div(d, z) }"
    )
    doubling = """c = Less(x, h) y = Loop<body = b (int64 i, bool k, float s) => (bool d, float o)
        { o = Add(s, s) d = Less(o, h) }>("", c, x)"""
    assert compare(quotient, quotient)
    endless = unary(doubling, "float", h=100.0)
    assert "stopped after" in compare(endless, endless, trials=8).reason
    assert compare(endless, endless, ranges={"x": (1, 200)})


def test_half_precision_is_caught_where_it_differs_by_more_than_rounding():
    def scaled(op, number):
        return unary(f"y = {op}(x, c)", "float16[N, 4]", c=numpy.float16(number))

    assert [
        compare(scaled("Mul", 1), other).verdict for other in (scaled("Mul", 1.02), scaled("Min", 256))
    ] == ["different"] * 2


def test_divisors_and_sizes_get_values_that_run():
    quotient = parse("(int32[N] a, int32[N] b) => (int32[N] y) { y = Div(a, b) }")
    filled = parse("(int64[2] s) => (float[?, ?] y) { y = ConstantOfShape(s) }")
    assert [compare(model, model).failed_trials for model in (quotient, filled)] == [0, 0]


def test_generated_inputs_are_seeded_and_equal_names_get_equal_sizes():
    model = parse(
        '(float[B, S] a, bool[S, B] b, float c, int64["S + 1"] d, float[2] w) => (float y) { y = Neg(c) }',
        w=[1.0, 2],
    )
    inputs, again, other = (generate_random_inputs(model, seed=seed) for seed in (0, 0, 1))
    batch, length = inputs["a"].shape
    assert [value.shape for value in inputs.values()] == [(batch, length), (length, batch), (), (length + 1,)]
    assert 1 < batch != length > 1
    assert (inputs["a"] == again["a"]).all()
    assert (inputs["a"] != other["a"]).all()
    limited = generate_random_inputs(model, dims={"S": 50}, ranges={"a": (2, 3), "d": (-1, 1)})
    assert limited["a"].min() >= 2
    assert limited["a"].max() <= 3
    assert set(limited["d"]) == {-1, 0, 1}


def test_a_default_that_one_model_froze_is_a_difference():
    open_, frozen = (
        parse(f"(float[2] x{w}) => (float[2] y) {{ y = Add(x, w) }}", w=[1.0, 2])
        for w in (", float[2] w", "")
    )
    assert compare(open_, open_)
    assert compare(open_, frozen).verdict == "different"
    open_.ir_version = 3
    assert compare(open_, frozen)


def test_sequences_maps_and_strings():
    def pick(at):
        return parse("(seq(float[N]) s) => (float[N] y) { y = SequenceAt(s, at) }", at=at)

    def scores(op):
        body = f'p = {op}(x) y = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(p)'
        return unary(body, "float[N, 2]", "seq(map(string, float))")

    def encode(code):
        body = f'y = ai.onnx.ml.LabelEncoder<keys_strings=["red", "blue"], values_int64s=[1, {code}]>(x)'
        return unary(body, "string[N]", "int64[N]")

    for make, one, other in [(pick, 0, -1), (scores, "Relu", "Abs"), (encode, 2, 3)]:
        assert [compare(make(one), make(second)).verdict for second in (one, other)] == ["equal", "different"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"X": random(2, 4)}}, 'did you mean "x"'),
        ({"inputs": (random(2, 4).astype("d"),)}, "expected float32, got float64"),
        ({"inputs": (random(2, 5),)}, r"expected the shape \[N, 4\]"),
        ({"inputs": (random(2, 4), random(2, 4))}, "at most 1 inputs"),
        ({"shapes": {"x": (10**9, 4)}}, "over the limit"),
        ({"dims": {"batch": 2}}, "unknown dimension"),
        ({"ranges": {"x": (1, 0)}}, "the lower first"),
        ({"trials": 0}, "trials"),
        ({"ort_library": "/no/such.so"}, "cannot load it"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        compare(IDENTITY, IDENTITY, **options)


def test_the_assertion_has_onnxscripts_arguments_and_takes_every_form_of_model(tmp_path):
    from onnxscript.rewriter import testing

    assert list(inspect.signature(assert_numerically_equal).parameters) == list(
        inspect.signature(testing.assert_numerically_equal).parameters
    )
    relu = unary("y = Relu(x)")
    x = abs(random(2, 4))
    path = tmp_path / "relu.onnx"
    onnx.save(relu, path)
    for source in [relu, relu.SerializeToString(), path, str(path), onnx_ir.load(path)]:
        assert_numerically_equal(source, relu)
    assert_numerically_equal(relu, IDENTITY, (x,), onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL)
    assert_numerically_equal(relu, IDENTITY, {"x": x}, None, 0, 0, True)
    with pytest.raises(DifferentError, match="largest error") as caught:
        assert_numerically_equal(relu, IDENTITY, use_reference=True)
    assert "onnx.reference" in pickle.loads(pickle.dumps(caught.value)).report.evaluator
    with pytest.raises(InconclusiveError):
        assert_numerically_equal(relu, relu, (x * numpy.nan,))
    assert issubclass(InconclusiveError, AssertionError)
    assert "optimizations extended" in compare(relu, relu, ort_optimization_level="extended").evaluator
