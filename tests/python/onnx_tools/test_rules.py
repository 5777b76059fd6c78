"""Rules of a user's own."""

import numpy
import onnx
import pytest
from graphs import ops, parse, run, unary

from sinnet.onnx import Rule, assert_numerically_equal, constant, near, one_of, optimize, optional, rewrite

DOUBLE_NEG = Rule(lambda op, x: op.Neg(op.Neg(x)), lambda op, x: x, name="double_neg")


def rewritten(model, *rules):
    result = rewrite(model, rules)[0].to_proto()
    assert_numerically_equal(model, result)
    return result


def test_a_chain_collapses_and_an_output_keeps_its_name():
    model = unary("r = Relu(x) a = Neg(r) b = Neg(a) c = Neg(b) y = Neg(c)")
    result, changes = rewrite(model, [DOUBLE_NEG])
    assert [(node.op_type, node.outputs) for node in result.nodes] == [("Relu", ["y"])]
    assert [(change.rule, change.count, change.nodes_removed) for change in changes] == [("double_neg", 2, 4)]


def test_inner_values_with_other_readers_are_respected():
    branch = """then_branch = a () => (float[N, 4] t) { t = Abs(a) },
        else_branch = b () => (float[N, 4] e) { e = Abs(b) }"""
    for model in [
        unary("a = Neg(x) b = Neg(a) y = Mul(a, b)"),
        parse("(float[2] x) => (float[2] a, float[2] y) { a = Neg(x) b = Neg(a) y = Relu(b) }"),
        unary(f"a = Neg(x) b = Neg(a) y = If<{branch}>(yes)", yes=True),
    ]:
        assert rewrite(model, [DOUBLE_NEG])[0].to_proto() == model
        assert '"a" is an output, or is read outside the match' in DOUBLE_NEG.explain(model)[1]
        sharing = Rule(lambda op, x: op.Neg(op.Neg(x)), lambda op, x: x, sharing=True)
        assert ops(rewritten(model, sharing)).count("Neg") == 1


def test_rules_apply_within_subgraphs_and_functions_but_not_across_them():
    branches = """then_branch = a () => (float[2] t) { n = Neg(x) m = Neg(n) t = Abs(m) },
        else_branch = b () => (float[2] n) { n = Neg(outer) }"""
    text = f"(float[2] x, bool c) => (float[2] y) {{ outer = Neg(x) i = If<{branches}>(c) y = local.F(i) }}"
    functions = (
        '<domain: "local", opset_import: ["": 18]> F(x) => (y) { a = Neg(x) b = Neg(a) y = Add(b, b) }'
    )
    double = Rule(lambda op, x: x + x, lambda op, x: x * numpy.float32(2))
    result = rewritten(parse(text, functions=functions), DOUBLE_NEG, double)
    assert [[node.op_type for node in branch.g.node] for branch in result.graph.node[1].attribute] == [
        ["Abs"],
        ["Neg"],
    ]
    assert [node.op_type for node in result.functions[0].node] == ["Constant", "Mul"]


def test_operands_commute_and_a_condition_picks_the_order():
    rule = Rule(
        lambda op, x, c: x * c, lambda op, x: x + x, lambda c: c.constant is not None and c.constant == 2
    )
    for body in ["y = Mul(x, c)", "y = Mul(c, x)"]:
        assert ops(rewritten(unary(body, c=2.0), rule)) == ["Add"]
    assert ops(rewritten(unary("y = Mul(c, x)", c=3.0), rule)) == ["Mul"]
    halve = Rule(lambda op, x: x / 2, lambda op, x: x * 0.5)
    assert [ops(rewritten(unary(body, c=2.0), halve)) for body in ["y = Div(x, c)", "y = Div(c, x)"]] == [
        ["Mul"],
        ["Div"],
    ]


def test_numbers_match_exactly_and_add_no_axes():
    zero = Rule(lambda op, x: x + 0, lambda op, x: x)
    close = Rule(lambda op, x: x * near(1, 1e-4), lambda op, x: x)
    assert ops(rewritten(unary("y = Add(x, c)", c=1e-8), zero)) == ["Add"]
    assert ops(rewritten(unary("y = Add(x, c)", c=[[0.0]]), zero)) == ["Identity"]
    assert ops(rewritten(unary("y = Add(x, c)", result="float[1, N, 4]", c=[[[0.0]]]), zero)) == ["Add"]
    assert ops(rewritten(unary("y = Mul(x, c)", c=1.00001), close)) == ["Identity"]


def test_attributes_bind_default_and_block():
    def leaky(op, x, alpha):
        return op.LeakyRelu(x, alpha=alpha)

    rule = Rule(leaky, lambda op, x, alpha: op.Max(x, x * alpha), lambda alpha: alpha < 1)
    assert rule.name == "leaky"
    assert [
        ops(rewritten(unary(f"y = LeakyRelu{a}(x)"), rule)) for a in ["", "<alpha=0.3>", "<alpha=2.0>"]
    ] == [["Mul", "Max"], ["Mul", "Max"], ["LeakyRelu"]]
    plain = Rule(lambda op, x: op.Log(op.Softmax(x)), lambda op, x: op.LogSoftmax(x))
    assert plain.explain(unary("s = Softmax<axis=-1>(x) y = Log(s)")) == ['Log node that makes "y": matches']
    assert (
        "attribute axis, which the pattern does not mention"
        in plain.explain(unary("s = Softmax<axis=0>(x) y = Log(s)"))[0]
    )


def test_a_replacement_computes_with_constants_and_shapes():
    def merged(op, x, a, b):
        assert x.shape == ("N", 4)
        assert x.dtype == numpy.float32
        assert x.name == "x"
        assert x.constant is None
        return x * (a.constant * b.constant)

    rule = Rule(lambda op, x, a, b: x * constant(a) * constant(b), merged)
    result = rewritten(unary("m = Mul(a, x) y = Mul(m, b)", a=2.0, b=[1.0, 2, 3, 4]), rule)
    assert ops(result) == ["Mul"]
    assert len(result.graph.initializer) == 1
    assert run(result, x=[[1.0] * 4])[0].tolist() == [[2, 4, 6, 8]]


def test_optional_inputs_choices_domains_and_several_outputs():
    lower = Rule(
        lambda op, x, low, high: op.Clip(x, low, optional(high)),
        lambda op, x, low, high: op.Max(op.Min(x, numpy.finfo("f").max if high is None else high), low),
    )
    results = [rewritten(unary(f"y = Clip(x, a{b})", a=0.0, b=1.0), lower) for b in ["", ", b"]]
    assert [ops(result) for result in results] == [["Min", "Max"]] * 2
    assert ["b" in result.graph.node[0].input for result in results] == [False, True]
    positive = Rule(lambda op, x: op.Abs(one_of(op.Neg(x), op.Abs(x))), lambda op, x: op.Abs(x))
    assert ops(rewritten(unary("a = Neg(x) b = Abs(a) y = Abs(b)"), positive)) == ["Abs"]
    joined = Rule(
        lambda op, x: op.Concat(*op.Split(x, axis=1, num_outputs=2, _outputs=2), axis=1), lambda op, x: x
    )
    for parts, after in [("a, b", ["Identity"]), ("b, a", ["Split", "Concat"])]:
        assert (
            ops(
                rewritten(
                    unary(f"a, b = Split<axis=1, num_outputs=2>(x) y = Concat<axis=1>({parts})"), joined
                )
            )
            == after
        )
    quick = Rule(
        lambda op, x: x * op.Sigmoid(x), lambda op, x: op.QuickGelu(x, alpha=1.0, _domain="com.microsoft")
    )
    assert "com.microsoft" in [
        opset.domain for opset in rewritten(unary("s = Sigmoid(x) y = Mul(s, x)"), quick).opset_import
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Relu(x)", "the model has no such node"),
        ("s = Tanh(x) y = Mul(s, x)", "expected the output of Sigmoid"),
        ("n = Neg(x) s = Sigmoid(n) y = Mul(s, x)", 'x would be both "x" and "n"'),
        ("s = Sigmoid(x) y = Mul(s, x)", "declined"),
    ],
)
def test_a_rule_explains_why_it_does_not_match(body, reason):
    rule = Rule(lambda op, x: x * op.Sigmoid(x), lambda op, x: op.Swish(x) if op.opset >= 24 else None)
    assert reason in rule.explain(unary(body))[0]


def test_faulty_rules_give_clear_errors():
    model = unary("y = Add(x, x)")
    with pytest.raises(ValueError, match="do not come to an end: swap"):
        rewrite(model, [Rule(lambda op, a, b: a + b, lambda op, a, b: b + a, name="swap")])
    with pytest.raises(ValueError, match="must end in an operator"):
        rewrite(model, [Rule(lambda op, x: x, lambda op, x: x)])
    with pytest.raises(ValueError, match="0.5"):
        rewrite(unary("y = Add(x, x)", "int32[2]"), [Rule(lambda op, x: x + x, lambda op, x: x / 0.5)])
    with pytest.raises(ZeroDivisionError):
        rewrite(model, [Rule(lambda op, x: x + x, lambda op, x: x, lambda: 1 / 0)])
    with pytest.raises(TypeError, match="z is none of the variables"):
        Rule(lambda op, x: x + x, lambda op, z: z)


@pytest.mark.parametrize(
    "ending", ["y = Reshape(a, size)", "b = Identity(a)  r = Reshape(b, size)  y = Identity(r)"]
)
def test_a_replacement_keeps_the_type_and_shape_of_what_it_replaces(ending):
    quick_gelu = Rule(
        lambda op, x: x * op.Sigmoid(x), lambda op, x: op.QuickGelu(x, alpha=1.0, _domain="com.microsoft")
    )
    model = unary(f"s = Sigmoid(x)  a = Mul(x, s)  size = Shape(x)  {ending}")
    assert ops(optimize(model, rules=[quick_gelu]).model.to_proto()) == ["QuickGelu"]


def test_that_type_and_shape_last_through_later_sweeps():
    quick_gelu = Rule(
        lambda op, x: x * op.Sigmoid(x), lambda op, x: op.QuickGelu(x, alpha=1.0, _domain="com.microsoft")
    )
    model = unary("s = Sigmoid(x)  a = Mul(x, s)  y = Neg(a)")
    # Shapes are declared from the last sweep, which changes nothing.
    result = optimize(model, rules=[quick_gelu], enable="infer_shapes").model.to_proto()
    assert [onnx.helper.printable_value_info(info) for info in result.graph.value_info] == ["%a[FLOAT, Nx4]"]
