"""Sizes of 0 and 1, infinities, NaN, -0 and large means: `optimize` keeps them, and `compare` tries them.

The rules are tested with the check off, against ONNX Runtime's Python package.
"""

import math

import numpy
import onnx
import pytest
from graphs import command, ops, parse, random, run, unary

from sinnet.onnx import DifferentError, Rule, compare, optimize

INF = math.inf
NAN = math.nan
LAYER_NORM = """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Mul(d, d) v = ReduceMean<axes=[-1]>(p)
    e = Add(v, tiny) s = Sqrt(e) y = Div(d, s)"""
ONE_PASS_LAYER_NORM = """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) p = Mul(x, x) q = ReduceMean<axes=[-1]>(p)
    mm = Mul(m, m) v = Sub(q, mm) e = Add(v, tiny) s = Sqrt(e) y = Div(d, s)"""


def ones(*shape):
    return numpy.ones(shape, "f")


def pair(body, x="float[n]", z="float[n]", y="float[?]", **options):
    return parse(f"({x} x, {z} z) => ({y} y) {{ {body} }}", **options)


def vector(body, kind="float[n]", **options):
    return unary(body, kind, **options)


KEPT = {
    "a computed size of 0 copies": (
        pair(
            "n = Shape(z) t = Concat<axis=0>(n, rest) r = Reshape(x, t) y = Slice(r, start, n)",
            "float[2, 2]",
            y="float[?, ?]",
            rest=[-1],
            start=[0],
        ),
        {"x": ones(2, 2), "z": ones(0)},
    ),
    "an empty batch leaves the other size open": (
        pair(
            "n = Shape<end=1>(x) t = Concat<axis=0>(n, z) y = Reshape(x, t)",
            "float[n, 4]",
            "int64[1]",
            "float[?, ?]",
        ),
        {"x": ones(0, 4), "z": [7]},
    ),
    "-1 beside an allowed zero": (
        unary(
            "m = Shape<start=1>(x) t = Concat<axis=0>(rest, m) y = Reshape<allowzero=1>(x, t)",
            "float[n, m]",
            "float[?, ?]",
            rest=[-1],
        ),
        {"x": ones(0, 0)},
    ),
    "one name, two sizes, expanded": (
        pair("s = Shape(z) y = Expand(x, s)"),
        {"x": ones(1), "z": ones(3)},
    ),
    "one name, two sizes, sliced": (
        pair("s = Shape(z) y = Slice(x, start, s)", start=[0]),
        {"x": ones(3), "z": ones(2)},
    ),
    "one name twice in an input": (
        unary("t = Transpose(x) s = Shape(t) y = Reshape(x, s)", "float[n, n]", "float[?, ?]"),
        {"x": ones(2, 3)},
    ),
    "an empty input of a Concat has any width": (
        pair("c = Concat<axis=0>(x, z) y = Shape<start=1>(c)", "float[a, 3]", "float[b, c]", "int64[1]"),
        {"x": ones(0, 3), "z": ones(2, 5)},
    ),
    "a size wraps in 32 bits": (
        vector(
            "s = Shape(x) n = Cast<to=6>(s) m = Mul(n, big) d = Div(m, big) e = Cast<to=7>(d) "
            "y = Slice(x, start, e)",
            big=numpy.int32(2**30),
            start=[0],
        ),
        {"x": ones(5)},
    ),
    "a declared rank is not enforced": (
        parse(
            "(float[n] x, int64[k] z) => (int64[1] y) <float[?, ?] h> "
            "{ r = Reshape(x, z) h = Bernoulli(r) s = Shape(h) y = Shape(s) }"
        ),
        {"x": ones(2), "z": [2, 1, 1]},
    ),
    "an infinite lower bound": (
        vector("a = Clip(x, low, six) y = Clip(a, low, five)", low=-INF, six=6.0, five=5.0),
        {"x": [-INF, INF, NAN]},
    ),
    "an infinite upper bound after Relu": (
        vector("a = Relu(x) y = Clip(a, one, high)", one=1.0, high=INF),
        {"x": [-INF, INF, NAN]},
    ),
    "infinite bounds as attributes": (
        vector("a = Clip<min=-inf, max=6.0>(x) y = Clip<min=-inf, max=5.0>(a)", opset=9),
        {"x": [-INF, INF, NAN]},
    ),
    "a bound that is left out stays so": (
        vector("a = Clip(x, one) y = Clip(a, one, high)", one=1.0, high=INF),
        {"x": [-INF, INF, NAN]},
    ),
    "adding zero": (vector("a = Add(x, zero) y = Reciprocal(a)", zero=0.0), {"x": [-0.0, 0.0]}),
    "subtracting minus zero, further up": (
        vector("a = Sub(x, zero) t = Tanh(a) y = Div(one, t)", zero=-0.0, one=1.0),
        {"x": [-0.0, 0.0]},
    ),
    "adding zero outside a branch": (
        parse(
            """(float[n] x, bool c) => (float[n] y) { a = Add(x, zero) y = If<
                then_branch = t () => (float[n] p) { p = Pow(a, minus) },
                else_branch = e () => (float[n] q) { q = Neg(x) }>(c) }""",
            zero=0.0,
            minus=-1.0,
        ),
        {"x": [-0.0], "c": True},
    ),
    "a negative scale of a zero": (
        unary("h = Gemm(x, w) m = Mul(h, minus) y = Reciprocal(m)", w=ones(4, 4), minus=-1.0),
        {"x": 0 * ones(2, 4)},
    ),
    "merged bounds round a zero": (
        vector("a = Max(x, zero) b = Min(a, one) y = Reciprocal(b)", zero=0.0, one=1.0),
        {"x": [-0.0] * 32},
    ),
    "a weight that would underflow": (
        unary("h = Gemm(x, w) y = Mul(h, tiny)", w=1e-30 * ones(4, 4), tiny=1e-30),
        {"x": INF * ones(1, 4)},
    ),
    "a weight that would overflow its products": (
        unary("h = Gemm(x, w) y = Mul(h, huge)", "float[n, 2]", w=[[1.0, 1], [-1, -1]], huge=1e30),
        {"x": 1e10 * ones(1, 2)},
    ),
    "a zero bias times infinity": (
        unary("y = Gemm<beta=inf>(x, w, zero)", w=ones(4, 4), zero=0.0),
        {"x": ones(1, 4)},
    ),
    "a large integer to the power of one": (vector("y = Pow(x, one)", "int64[n]", one=1), {"x": [2**60 + 1]}),
    "a constant mean that overflows": (
        vector("m = ReduceMean(big) y = Mul(x, m)", big=[3e38, 3e38]),
        {"x": [0.5]},
    ),
    "a constant product of zeros": (
        vector("p = MatMul(zero, minus) r = Reciprocal(p) y = Mul(x, r)", zero=[0.0], minus=[[-1.0]]),
        {"x": [1.0]},
    ),
}


@pytest.mark.parametrize("name", KEPT)
def test_the_result_agrees_at_an_edge(name):
    model, inputs = KEPT[name]
    result = optimize(model, verify=False).model.to_bytes()
    numpy.testing.assert_array_equal(run(result, **inputs)[0], run(model, **inputs)[0], strict=True)
    assert compare(model, result).verdict != "different"


@pytest.mark.parametrize(
    ("body", "after"),
    [
        ("a = Add(x, minus_zero) y = Reciprocal(a)", "Reciprocal"),
        ("a = Sub(x, zero) y = Reciprocal(a)", "Reciprocal"),
        ("a = Add(x, zero) e = Exp(a) y = Reciprocal(e)", "Exp Reciprocal"),
        ("a = Add(x, zero) y = Div(a, x)", "Div"),
    ],
)
def test_a_zero_goes_where_its_sign_cannot_matter(body, after):
    assert ops(optimize(vector(body, zero=0.0, minus_zero=-0.0)).model.to_proto()) == after.split()


def test_axes_that_may_differ_are_not_declared_under_one_name():
    result = optimize(pair("a = Neg(x) b = Neg(z) y = Add(a, b)"), enable="infer_shapes").model.to_proto()
    declared = {info.name: info.type.tensor_type.shape.dim[0].dim_param for info in result.graph.value_info}
    assert declared == {"a": "n", "b": ""}


def test_no_rule_applies_in_an_opset_where_dropout_trains_by_default():
    model = vector("a = Dropout(x) b = Dropout(x) y = Sub(a, b)", opset=6)
    assert ops(optimize(model, verify=False).model.to_proto()) == ["Dropout", "Dropout", "Sub"]


def test_half_precision_is_not_fused_where_it_would_overflow_elsewhere():
    numbers = {"root": math.sqrt(2), "one": 1, "half": 0.5}
    gelu = vector(
        "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
        "float16[n]",
        opset=20,
        **{name: numpy.float16(number) for name, number in numbers.items()},
    )
    assert "Gelu" not in ops(optimize(gelu, verify=False).model.to_proto())


def test_a_layer_norm_is_fused_only_on_request(tmp_path):
    model = unary(LAYER_NORM, opset=17, tiny=1e-5)
    assert ops(optimize(model).model.to_proto()) == ops(model)
    onnx.save(model, tmp_path / "a.onnx")
    done = command("optimize", "a.onnx", "-o", "b.onnx", "--enable", "fuse_layer_norm", cwd=tmp_path)
    assert done.returncode == 0, done.stdout
    assert ops(onnx.load(tmp_path / "b.onnx")) == ["LayerNormalization"]


DIFFERENT = {
    "NaN": (vector("t = IsNaN(x) y = Where(t, zero, x)", zero=0.0), vector("y = Identity(x)")),
    "an infinity": (vector("t = IsInf(x) y = Where(t, zero, x)", zero=0.0), vector("y = Identity(x)")),
    "an infinity alone": (
        vector("t = IsInf<detect_positive=0>(x) y = Where(t, zero, x)", "float", zero=0.0),
        vector("y = Identity(x)", "float"),
    ),
    "a dimension is 0": tuple(
        unary(
            f"s = ReduceSum<keepdims=0>(x) n = Size(x) c = Cast<to=1>(n) {last}",
            "float[n]",
            "float",
            one=1.0,
        )
        for last in ["m = Max(c, one) y = Div(s, m)", "y = Div(s, c)"]
    ),
    "0 or -0 in a mask": tuple(
        pair(
            f"f = Cast<to=1>(z) k = Mul(x, f) s = ReduceSum(k) c = ReduceSum(f) {last}",
            "float[100]",
            "bool[100]",
            one=1.0,
        )
        for last in ["m = Max(c, one) y = Div(s, m)", "y = Div(s, c)"]
    ),
    "0 or -0": (vector("a = Add(x, zero) y = Reciprocal(a)", zero=0.0), vector("y = Reciprocal(x)")),
    "axes of one name": (pair("s = Shape(z) y = Expand(x, s)"), pair("y = Identity(x)")),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_difference_at_an_edge_is_found_in_either_order(name):
    first, second = DIFFERENT[name]
    for report in [compare(first, second), compare(second, first)]:
        assert report.verdict == "different"
        assert name.removesuffix(" alone").removesuffix(" in a mask") in report.reason
        assert compare(first, second, inputs=report.inputs).verdict == "different"
    assert compare(first, first).verdict == "equal"


def test_a_variance_that_is_lost_beside_a_large_mean_is_found():
    models = [unary(body, "float[n, 64]", opset=17, tiny=1e-5) for body in [LAYER_NORM, ONE_PASS_LAYER_NORM]]
    report = compare(*models)
    assert report.verdict == "different"
    assert "large mean" in report.reason


def test_ranges_and_sizes_that_are_given_rule_edge_cases_out():
    assert compare(*DIFFERENT["NaN"], ranges={"x": (-5, 5)})
    assert compare(*DIFFERENT["a dimension is 0"], dims={"n": 3})
    assert compare(*DIFFERENT["axes of one name"], dims={"n": 3})


def test_an_edge_case_that_the_first_model_refuses_is_no_evidence():
    by_rest, by_name = (unary("y = Reshape(x, s)", s=target) for target in ([0, -1], [0, 4]))
    assert compare(by_rest, by_name).verdict == "equal"
    report = compare(by_name, by_rest)
    assert report.verdict == "inconclusive"
    assert report.inputs["x"].shape == (0, 4)


def test_an_empty_input_is_not_given_to_an_operator_that_it_crashes():
    model = unary("y = InstanceNormalization(x, w, w)", "float[n, 2, width]", w=ones(2))
    report = compare(model, model)
    assert report.verdict == "equal"
    assert "crash InstanceNormalization were not tried" in report.reason


def test_unequal_sizes_are_tried_beside_such_an_operator_if_it_reads_one_value():
    before = 'r = Einsum<equation="i->i">(x) n = Shape(z)'
    report = compare(pair(f"{before} y = Expand(r, n)"), pair(f"{before} y = Identity(r)"))
    assert report.verdict == "different"


def test_the_embedded_evaluator_survives_an_empty_input_to_a_padded_convolution():
    model = unary("y = Conv<pads=[2, 2]>(x, w)", "float[n, 2, t]", "float[n, 3, ?]", w=ones(3, 2, 3))
    assert compare(model, model, evaluator="embedded", trials=4).verdict == "equal"


def test_a_scale_is_not_folded_into_a_bias_that_cancels_a_large_offset():
    body = "g = Gemm(x, w, offset) y = Mul(g, scale)"
    model = unary(body, "float[n, 1]", w=ones(1, 1), offset=[-1e4], scale=33.3)
    result = optimize(model).model.to_proto()
    numpy.testing.assert_allclose(run(result, x=[[10000.01]]), run(model, x=[[10000.01]]), rtol=1e-6)


def test_a_rule_that_is_wrong_only_for_nan_is_named():
    rule = Rule(
        lambda op, x: op.Equal(x, x), lambda op, x: op.Or(op.IsNaN(x), op.Not(op.IsNaN(x))), name="true"
    )
    with pytest.raises(DifferentError, match="rule true is at fault"):
        optimize(unary("y = Equal(x, x)", result="bool[N, 4]"), rules=[rule])


def test_only_a_users_rule_may_give_a_number_where_an_infinity_gave_nan():
    model = unary("y = LeakyRelu<alpha=0.0>(x)")
    rule = Rule(lambda op, x: op.LeakyRelu(x, alpha=0.0), lambda op, x: op.Relu(x))
    rewritten = optimize(model, rules=[rule]).model
    assert [node.op_type for node in rewritten.nodes] == ["Relu"]
    assert compare(model, rewritten).verdict == "different"
    assert compare(model, optimize(model).model).verdict == "equal"


def counting_loop(inputs="float[n] x", before="", **weights):
    body = """body = b (int64 i, bool go, float[n] sum) => (bool on, float[n] next)
        { on = Identity(go) next = Add(sum, one) }"""
    text = f"({inputs}) => (float[n] y) {{ {before} y = Loop<{body}>(count, yes, x) }}"
    return parse(text, yes=True, one=1.0, **weights)


def test_loops_with_a_constant_count_run_to_their_end():
    report = compare(counting_loop(count=10_000), counting_loop(count=20_000))
    assert report.verdict == "different"


# The reference evaluator takes seconds to get to the limit, so it tries only one size of input.
@pytest.mark.parametrize(("evaluator", "dims"), [("onnxruntime", None), ("reference", {"n": 3})])
def test_a_loop_that_is_stopped_is_inconclusive(evaluator, dims):
    first, second = (counting_loop(count=count) for count in (10**9, 2 * 10**9))
    report = compare(first, second, evaluator=evaluator, dims=dims, trials=1)
    assert report.verdict == "inconclusive"
    assert "stopped after 10000 iterations" in report.reason


def test_a_loop_that_is_stopped_on_some_inputs_is_inconclusive_unless_they_are_ruled_out():
    def model(long):
        before = "count = Where(z, long, short)"
        return counting_loop("float[n] x, bool z", before, long=long, short=3)

    first = model(15_000)
    second = model(20_000)
    assert "stopped after" in compare(first, second, trials=8).reason
    assert compare(first, second, inputs={"z": numpy.array(False)}).verdict == "equal"
    assert compare(first, second, inputs=(ones(2), numpy.array(True))).verdict == "different"


def test_a_loop_that_is_endless_only_on_an_infinity_is_compared_on_the_rest():
    body = """body = b (int64 i, bool go, float[n] value) => (bool on, float[n] next)
        { next = Mul(value, half) top = ReduceMax<keepdims=0>(next) on = Greater(top, one) }"""
    model = vector(f'y = Loop<{body}>("", yes, x)', yes=True, half=0.5, one=1.0)
    report = compare(model, model, trials=4)
    assert report.verdict == "equal"
    assert "loop did not end" in report.reason


def test_an_integer_division_by_zero_never_reaches_the_evaluator():
    """It ends the process in ONNX Runtime 1.23. The reference evaluator gives 0, which differs from 1."""
    body = "n = Size(x) {} y = Div(d, d)"
    first, second = (
        unary(body.format(divisor), "float[n]", "int64", one=1)
        for divisor in ["d = Max(n, one)", "d = Identity(n)"]
    )
    report = compare(first, second, evaluator="reference", trials=4)
    assert report.verdict == "inconclusive"
    assert "second model fails" in report.reason


RANDOM = {
    "uniform": "r = RandomUniformLike(x)",
    "two": "u = RandomNormalLike(x) v = RandomNormalLike(x) r = Mul(u, v)",
    "its own seed": "r = RandomNormalLike<seed=3.0>(x)",
    "beside a dead one": "unread = RandomNormalLike(x) r = RandomNormalLike(x)",
    "dropout": "r = Dropout(x, half, yes)",
    "bernoulli": "p = Sigmoid(x) r = Bernoulli(p)",
}


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_model_is_checked_with_the_same_values_and_stays_random(name):
    model = unary(f"a = Relu(x) b = Relu(a) {RANDOM[name]} y = Add(b, r)", half=0.5, yes=True)
    result = optimize(model, trials=16).model.to_proto()
    assert ops(result).count("Relu") == 1
    seeds = [attribute.f for node in result.graph.node for attribute in node.attribute]
    assert seeds == ([3.0] if name == "its own seed" else [])
    wrong = Rule(lambda op, x: op.Relu(x), lambda op, x: op.Abs(x), name="wrong")
    with pytest.raises(DifferentError, match="rule wrong is at fault"):
        optimize(model, rules=[wrong], trials=16)


@pytest.mark.parametrize("evaluator", ["onnxruntime", "embedded", "reference"])
def test_random_values_change_between_trials_even_if_all_inputs_are_given(evaluator):
    def coin(choice):
        body = f"r = RandomUniform<shape=[1]>() t = Less(r, half) n = Neg(x) y = Where(t, {choice})"
        return unary(body, half=0.5)

    options = {"inputs": (random(2, 4),), "evaluator": evaluator}
    assert compare(coin("x, x"), coin("x, x"), **options).verdict == "equal"
    assert compare(coin("x, x"), coin("x, n"), **options).verdict == "different"
    assert compare(coin("x, x"), coin("n, x"), **options).verdict == "different"


def test_a_dropout_that_drops_nothing_needs_no_partner():
    body = "a = Dropout(x, zero, yes) b = Dropout(a, half, yes) y = Identity(b)"
    model = vector(body, zero=0.0, half=0.5, yes=True)
    assert ops(optimize(model).model.to_proto()) == ["Dropout"]


def test_two_random_operators_do_not_pass_for_one():
    two = unary("u = RandomNormalLike(x) v = RandomNormalLike(x) y = Add(u, v)")
    one = unary("u = RandomNormalLike(x) y = Add(u, u)")
    assert compare(two, one).verdict == "inconclusive"


@pytest.mark.parametrize("kind", ["bfloat16", "float8e4m3fn", "int4"])
def test_saved_inputs_of_a_type_that_numpy_lacks_show_the_difference_again(tmp_path, kind):
    for op in ["Abs", "Identity"]:
        model = unary(f"f = Cast<to=1>(x) y = {op}(f)", f"{kind}[N, 4]", "float[N, 4]", opset=21)
        onnx.save(model, tmp_path / f"{op}.onnx")
    models = ["compare", "Abs.onnx", "Identity.onnx"]
    found = command(*models, "--save-inputs", "in.npz", cwd=tmp_path)
    again = command(*models, "--inputs", "in.npz", cwd=tmp_path)
    assert found.returncode == 1
    assert again.returncode == 1
    assert again.stdout == found.stdout
    with pytest.raises(ValueError, match="got float32"):
        compare(model, model, inputs=(0.3 * ones(1, 4),))
