"""Each built-in rule and pass, where it must apply and where it must not.

`optimized` runs Sinnet's comparison on ONNX Runtime, so every case here also checks the numbers.
"""

import math
import re

import numpy
import onnx
import onnxruntime
import pytest
from graphs import ops, optimized, parse, random, run, unary

from sinnet.onnx import DifferentError, InconclusiveError, Rule, optimize

IMAGE = "float[N, 4, 6, 6]"
ANY_IMAGE = "float[?, ?, ?, ?]"
NORM = "BatchNormalization(h, gain, bias, mean, variance)"
CENTRED = """m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last)
    e = Add(v, tiny) s = Sqrt(e) n = Div(d, s)"""
WEIGHTS = {
    **{"zero": 0.0, "one": 1.0, "two": 2.0, "three": 3.0, "half": 0.5, "tiny": 1e-8, "minus": -1.0},
    **{"root": math.sqrt(2), "cubic": 0.044715, "slope": math.sqrt(2 / math.pi), "yes": True, "no": False},
    **{
        "i0": 0,
        "i1": 1,
        "l0": [0],
        "l1": [1],
        "l2": [2],
        "l3": [3],
        "l4": [4],
        "last": [-1],
        "end": [2**63 - 1],
    },
    **{name: random(4, seed=at) for at, name in enumerate(["gain", "bias", "mean"])},
    **{"variance": 0.5 + abs(random(4)), "zeros": numpy.zeros(4, "f"), "ones3": numpy.ones((1, 1, 1), "f")},
    **{"w": random(4, 4), "kernel": random(4, 4, 3, 3) / 6, "halves": random(4, 2, 3, 3) / 4},
    **{"channel": random(4, 1, 1), "column": random(6), "border": [0, 0, 1, 2, 0, 0, 2, 1]},
    **{"flat": [-1], "rows": [-1, 4], "cube": [2, 3, 4], "pairs": [-1, 2], "numbers": [[0], [1], [2]]},
}


def case(rule, body, after, kind="float[N, 4]", result=None, opset=18):
    used = {name: value for name, value in WEIGHTS.items() if re.search(rf"[(, ]{name}[,)]", body)}
    return pytest.param(
        rule, unary(body, kind, result, opset=opset, **used), after.split(), id=f"{rule}: {body}"[:90]
    )


CASES = [
    case("remove_add_zero", "a = Add(zero, x) y = Relu(a)", "Relu"),
    case("remove_add_zero", "a = Add(x, zeros) y = Relu(a)", "Relu"),
    case("remove_sub_zero", "a = Sub(x, zero) y = Relu(a)", "Relu"),
    case(None, "y = Sub(zero, x)", "Sub"),
    case("remove_mul_one", "y = Mul(x, one)", "Identity"),
    case(None, "y = Mul(x, ones3)", "Mul", result="float[1, N, 4]"),
    case("remove_div_one", "a = Relu(x) y = Div(a, one)", "Relu"),
    case("remove_pow_one", "a = Relu(x) y = Pow(a, one)", "Relu"),
    case(None, "a = Add(x, tiny) y = Log(a)", "Add Log"),
    case("remove_dropout", "a, mask = Dropout(x, half, no) y = Relu(a)", "Relu"),
    case(None, "a, mask = Dropout(x) y = Where(mask, a, x)", "Dropout Where"),
    case("remove_idle_cast", "a = Cast<to=1>(x) y = Relu(a)", "Relu"),
    case("merge_casts", "a = Cast<to=11>(x) b = Cast<to=1>(a) y = Relu(b)", "Relu"),
    case(None, "a = Cast<to=10>(x) y = Cast<to=1>(a)", "Cast Cast"),
    case(None, "a = Cast<to=6>(x) y = Cast<to=1>(a)", "Cast Cast"),
    case("cast_like_to_cast", "y = CastLike(x, yes)", "Cast", result="bool[N, 4]"),
    case(
        "cast_into_constant_of_shape",
        "s = Shape(x) f = ConstantOfShape<value=float[1]{2.5}>(s) y = Cast<to=7>(f)",
        "Shape ConstantOfShape",
        result="int64[N, 4]",
    ),
    case("remove_idle_transpose", "a = Transpose(x) b = Transpose(a) y = Relu(b)", "Relu"),
    case(
        "merge_transposes",
        "a = Transpose<perm=[0,2,3,1]>(x) y = Transpose<perm=[1,0,3,2]>(a)",
        "Transpose",
        IMAGE,
        ANY_IMAGE,
    ),
    case("remove_idle_pad", "p = Concat<axis=0>(l0, l0, l0, l0) a = Pad(x, p) y = Relu(a)", "Relu"),
    case("remove_idle_slice", "a = Slice(x, l0, end) b = Slice(a, l0, l4, l1) y = Relu(b)", "Relu"),
    case(None, "y = Slice(x, l0, l4)", "Slice", result="float[?, 4]"),
    case(
        "merge_slices", "a = Slice(x, l1, end, l0) y = Slice(a, l1, l3, last)", "Slice", result="float[?, 2]"
    ),
    case(
        "slices_to_split",
        "b = Slice(x, l1, end, l1) a = Slice(x, l0, l1, last) y = Mul(a, b)",
        "Split Mul",
        result="float[N, 3]",
    ),
    case(
        "slices_to_split",
        "b = Slice(x, l2, l4, l1) a = Slice(x, l0, l2, l1) y = Sub(a, b)",
        "Split Sub",
        result="float[N, 2]",
        opset=11,
    ),
    case("remove_idle_reshape", "a = Reshape(x, rows) y = Relu(a)", "Relu"),
    case("remove_idle_expand", "s = Shape(x) a = Expand(x, s) y = Relu(a)", "Relu"),
    case("remove_single_operand", "a = Concat<axis=0>(x) b = Sum(a) y = Relu(b)", "Relu"),
    case("remove_idle_split", "a = Split<num_outputs=1>(x) y = Relu(a)", "Relu"),
    case("merge_reshapes", "a = Reshape(x, flat) y = Reshape(a, pairs)", "Reshape", result="float[?, 2]"),
    case("merge_reshapes", "a = Squeeze(x) y = Reshape(a, flat)", "Reshape", "float[N, M]", "float[?]"),
    case("merge_reshapes", "a = Unsqueeze(x, l1) b = Squeeze(a, l1) y = Relu(b)", "Relu"),
    case(
        "merge_unsqueezes",
        "a = Unsqueeze(x, l1) y = Unsqueeze(a, l0)",
        "Unsqueeze",
        "float[N, M]",
        "float[1, N, 1, M]",
    ),
    case("flatten_to_reshape", "y = Flatten(x)", "Reshape", IMAGE, "float[N, 144]"),
    case(
        "make_reshape_constant",
        "s = Shape<end=2>(x) t = Concat<axis=0>(s, l2, l2) y = Reshape(x, t)",
        "Reshape",
        "float[N, S, 4]",
        "float[N, S, 2, 2]",
    ),
    case(
        "merge_concats", "a = Concat<axis=1>(x, x) y = Concat<axis=1>(a, x)", "Concat", result="float[N, 12]"
    ),
    case("index_known_sequence", "a = Neg(x) s = SequenceConstruct(x, a) y = SequenceAt(s, i1)", "Neg"),
    case(
        "join_known_sequence",
        "s = SequenceConstruct(x, x) y = ConcatFromSequence<axis=1>(s)",
        "Concat",
        result="float[N, 8]",
    ),
    case("remove_whole_scatter", "a = Neg(x) y = ScatterND(x, numbers, a)", "Neg", "float[3, 4]"),
    case(
        "remove_whole_scatter",
        "s = Shape(x) n = Gather(s, i0) r = Range(i0, n, i1) "
        "u = Unsqueeze(r, l1) a = Neg(x) y = ScatterND(x, u, a)",
        "Neg",
    ),
    case(None, 'a = Abs(x) y = ScatterND<reduction="add">(x, numbers, a)', "Abs ScatterND", "float[3, 4]"),
    case("merge_bounds", "a = Relu(x) y = Relu(a)", "Relu"),
    case("merge_bounds", "a = Min(x, two) y = Max(minus, a)", "Clip"),
    case("merge_bounds", "a = Min(x, minus) y = Max(a, two)", "Clip"),
    case("merge_bounds", "a = Clip(x, minus, two) b = Relu(a) y = Clip(b, half, three)", "Clip"),
    case("merge_bounds", "a = Clip(x, minus, half) y = Clip(a, two, three)", "Clip"),
    case("merge_bounds", "a = Clip<min=-1.0, max=2.0>(x) y = Relu(a)", "Clip", opset=9),
    case("merge_bounds", "a = Max(x, minus) y = Max(a, half)", "Max"),
    case("merge_limits", "a = Min(x, gain) y = Min(bias, a)", "Min"),
    case("matmul_add_to_gemm", "p = MatMul(x, w) y = Add(bias, p)", "Gemm"),
    case(None, "p = MatMul(x, w) y = Add(p, bias)", "MatMul Add", "float[N, S, 4]"),
    case(None, "p = MatMul(x, w) y = Add(p, w)", "MatMul Add", "float[1, 4]", "float[4, 4]"),
    case("add_into_gemm", "p = Gemm<beta=3.0>(x, w) y = Add(p, x)", "Gemm"),
    case("transpose_into_gemm", "t = Transpose(x) y = Gemm(t, t)", "Gemm", "float[4, 4]"),
    case(
        "remove_reshapes_round_matmul",
        "a = Reshape(x, rows) p = MatMul(a, w) y = Reshape(p, cube)",
        "MatMul",
        "float[2, 3, 4]",
    ),
    case(
        "remove_reshapes_round_gemm",
        "a = Reshape(x, rows) p = Gemm(a, w, bias) y = Reshape(p, cube)",
        "MatMul Add",
        "float[2, 3, 4]",
    ),
    case(
        None,
        "a = Reshape(x, rows) p = MatMul(a, w) y = Reshape(p, cube)",
        "Reshape MatMul Reshape",
        "float[3, 2, 4]",
        "float[2, 3, 4]",
    ),
    case("remove_zero_bias", "y = Conv(x, kernel, zeros)", "Conv", IMAGE, ANY_IMAGE),
    case("pad_into_conv", "p = Pad(x, border) y = Conv<pads=[1,0,0,0]>(p, kernel)", "Conv", IMAGE, ANY_IMAGE),
    case(None, "p = Pad(x, border, one) y = Conv(p, kernel)", "Pad Conv", IMAGE, ANY_IMAGE),
    case(None, 'p = Pad<mode="edge">(x, border) y = Conv(p, kernel)', "Pad Conv", IMAGE, ANY_IMAGE),
    case("fold_batch_norm", f"h = Conv(x, kernel, mean) y = {NORM}", "Conv", IMAGE, ANY_IMAGE),
    case("fold_batch_norm", f"h = Conv<group=2>(x, halves) y = {NORM}", "Conv", IMAGE, ANY_IMAGE),
    case(
        "fold_batch_norm",
        f"h = ConvTranspose<group=2>(x, halves) y = {NORM}",
        "ConvTranspose",
        IMAGE,
        ANY_IMAGE,
    ),
    case("fold_batch_norm", f"h = Gemm<alpha=0.5, beta=2.0>(x, w, mean) y = {NORM}", "Gemm"),
    case("fold_batch_norm", f"h = Gemm<transB=1>(x, w, half) y = {NORM}", "Gemm"),
    case(None, f"h = Gemm(x, w) n = {NORM} y = Add(n, h)", "Gemm BatchNormalization Add"),
    case(
        "fold_channel_scale",
        "h = Conv(x, kernel) a = Mul(channel, h) b = Div(a, three) y = Sub(b, channel)",
        "Conv",
        IMAGE,
        ANY_IMAGE,
    ),
    case(
        "fold_channel_shift",
        f"h = Relu(x) n = {NORM} a = Mul(n, channel) y = Add(a, channel)",
        "Relu BatchNormalization",
        IMAGE,
    ),
    case(None, "h = Conv(x, kernel) y = Mul(h, gain)", "Conv Mul", IMAGE, ANY_IMAGE),
    case(
        "fuse_layer_norm",
        f"{CENTRED} g = Mul(n, gain) y = Add(g, bias)",
        "LayerNormalization",
        "float[N, S, 4]",
    ),
    case("scale_into_layer_norm", f"{CENTRED} y = Mul(gain, n)", "LayerNormalization"),
    case("shift_into_layer_norm", f"{CENTRED} y = Add(n, bias)", "LayerNormalization"),
    case(
        None,
        CENTRED.replace("(x, last)", "<axes=[-1]>(x)")
        .replace("(p, last)", "<axes=[-1]>(p)")
        .replace("n = Div", "y = Div"),
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div",
        opset=16,
    ),
    case(
        None,
        CENTRED.replace("last", "l0").replace("n = Div", "y = Div"),
        "ReduceMean Sub Pow ReduceMean Add Sqrt Div",
    ),
    case(
        "fuse_gelu",
        "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
        "Gelu",
        opset=20,
    ),
    case(
        None,
        "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul(x, a) y = Mul(m, half)",
        "Div Erf Add Mul Mul",
    ),
    case(
        "fuse_gelu",
        "h = Mul(x, half) c = Pow(x, three) k = Mul(c, cubic) i = Add(x, k) s = Mul(i, slope) "
        "t = Tanh(s) a = Add(t, one) y = Mul(h, a)",
        "Gelu",
        opset=20,
    ),
    case(
        "fold_constants", "s = Shape(x) n = Gather(s, i1) f = Cast<to=1>(n) r = Sqrt(f) y = Div(x, r)", "Div"
    ),
    case("store_constants", "c = Constant<value_float=2.0>() y = Mul(x, c)", "Mul"),
    case("merge_equal_nodes", "a = Relu(x) b = Relu(x) c = Neg(a) d = Neg(b) y = Add(c, d)", "Relu Neg Add"),
    case(None, "a = Elu<alpha=1.0>(x) b = Elu<alpha=2.0>(x) y = Add(a, b)", "Elu Elu Add"),
    case(
        "merge_equal_weights",
        "c = Constant<value_float=2.0>() a = Mul(x, c) b = Mul(x, two) y = Add(a, b)",
        "Mul Add",
    ),
    case("remove_unused", "a = Relu(x) b = Neg(a) y = Abs(x)", "Abs"),
    case("remove_identity", "a = Identity(x) b = Relu(a) y = Identity(b)", "Relu"),
]


@pytest.mark.parametrize(("rule", "model", "after"), CASES)
def test_a_rule(rule, model, after):
    result = optimize(model, enable="fuse_layer_norm")
    proto = result.model.to_proto()
    onnx.checker.check_model(proto, full_check=True)
    applied = [change.rule for change in result.changes]
    assert ops(proto) == after
    if rule:
        assert rule in applied
    else:
        assert applied == []
    assert sum(change.nodes_removed for change in result.changes) == len(model.graph.node) - len(after)
    assert optimize(proto, verify=False).model.to_bytes() == result.model.to_bytes()


def test_the_manual_lists_each_rule_that_is_tested(root):
    listed = set(
        re.findall(
            r"`([a-z_]+)`",
            (root / "docs/onnx.md").read_text().split("## What `optimize` does")[1].split("\n## ")[0],
        )
    )
    tested = {param.values[0] for param in CASES} - {None}
    assert tested <= listed


def test_batch_norm_after_a_gemm_with_beta():
    weights = {"w": [[1.0]], "c": [1.0], "gain": [1.0], "bias": [0.0], "mean": [1.0], "variance": [1.0]}
    result = optimized(unary(f"h = Gemm<beta=2.0>(x, w, c) y = {NORM}", "float[1, 1]", **weights))
    assert ops(result) == ["Gemm"]
    assert run(result, x=[[0.0]])[0].item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("start", ["Sigmoid(x)", "Add(x, far)"])
def test_a_layer_norm_of_nearly_equal_values_is_no_false_alarm(start):
    body = f"z = {start} {CENTRED.replace('(x', '(z').replace('n = Div', 'y = Div')}"
    model = unary(body, "float[N, 64]", far=100.0, last=[-1], two=2.0, tiny=1e-5)
    try:
        optimize(model, enable="fuse_layer_norm")
    except InconclusiveError as error:
        assert "own rounding" in str(error)


@pytest.mark.parametrize("step", ["Round(s)", "QuantizeLinear(s, half)"])
def test_rounding_across_a_step_is_no_false_alarm(step):
    weights = {name: WEIGHTS[name] for name in ["kernel", "gain", "bias", "mean", "variance", "half"]}
    body = f"h = Conv(x, kernel) s = {NORM} q = {step} y = Cast<to=1>(q)"
    assert "BatchNormalization" not in ops(
        optimized(unary(body, "float[N, 4, 32, 32]", ANY_IMAGE, **weights))
    )


def test_a_large_weight_that_layers_share_is_not_copied_to_fold_a_scale():
    body = "a = Gemm(x, w) b = Mul(a, two) c = Gemm(b, w) y = Mul(c, two)"
    result = optimize(unary(body, "float[N, 200]", w=random(200, 200), two=2.0), verify=False)
    assert len(result.model.to_bytes()) < 200 * 200 * 4 + 2000


def test_a_negative_pad_stays():
    model = unary(
        "p = Pad(x, crop) y = Conv(p, k)", IMAGE, ANY_IMAGE, crop=[0, 0, -1, -1] * 2, k=random(1, 4, 3, 3)
    )
    assert ops(optimized(model)) == ["Pad", "Conv"]


def test_a_pad_before_a_max_pool_stays():
    body = "p = Pad(x, pads) y = MaxPool<kernel_shape=[3, 3], strides=[3, 3]>(p)"
    result = optimized(unary(body, "float[1, 1, 4, 4]", "float[1, 1, 2, 2]", pads=[0, 0, 1, 1] * 2))
    assert run(result, x=-numpy.ones((1, 1, 4, 4), "f"))[0].ravel().tolist() == [0, 0, 0, 0]


def test_a_pad_goes_into_an_integer_convolution_only_without_a_zero_point():
    weights = {"pads": [0, 0, 1, 1] * 2, "k": numpy.ones((1, 1, 2, 2), "uint8"), "z": numpy.uint8(7)}
    for point, after in [("", ["ConvInteger"]), (", z", ["Pad", "ConvInteger"])]:
        body = f"p = Pad(x, pads) y = ConvInteger(p, k{point})"
        assert ops(optimized(unary(body, "uint8[1, 1, 3, 3]", "int32[1, 1, 4, 4]", **weights))) == after


def test_an_initializer_that_is_an_input_is_constant_only_before_ir_version_4():
    text = "(float[1] x, float[1] w) => (float[1] y) { s = Mul(w, w) y = Add(x, s) }"
    result = optimized(parse(text, w=[2.0]))
    assert [run(result, x=[1.0], w=[3.0])[0].item(), run(result, x=[1.0])[0].item()] == [10, 5]
    old = optimized(parse(text, opset=9, ir_version=3, w=[2.0]))
    assert ops(old) == ["Add"]
    assert [info.name for info in old.graph.input] == ["x"]


def test_a_constant_branch_with_its_own_weight_and_an_outer_value():
    branches = """then_branch = a () => (float[N, 4] t) <float[4] w = {1, 2, 3, 4}> { [same] t = Add(r, w) },
        else_branch = b () => (float[N, 4] t) <float[4] w = {5, 6, 7, 8}> { t = Mul(r, w) }"""
    result = optimized(unary(f"[same] r = Relu(x) y = If<{branches}>(yes)", yes=True))
    assert ops(result) == ["Relu", "Add"]
    assert run(result, x=[[1.0, -1, 1, -1]])[0].tolist() == [[2, 2, 4, 4]]


def test_a_loop_that_reads_an_outer_value_is_not_folded_and_its_body_is_optimized():
    body = """body = b (int64 i, bool go, float[4] sum) => (bool on, float[4] next, float[4] row) {
        on = Identity(go) a = Mul(r, one) next = Add(sum, a) row = Neg(start) }"""
    model = unary(
        f"n = Neg(x) r = Identity(n) y, rows = Loop<{body}>(count, yes, start)",
        "float[4]",
        count=3,
        yes=True,
        start=[0.0] * 4,
        one=1.0,
    )
    result = optimized(model)
    assert ops(result) == ["Neg", "Loop"]
    assert [node.op_type for node in result.graph.node[1].attribute[0].g.node] == [
        "Identity",
        "Add",
        "Constant",
    ]
    assert run(result, x=[1.0, 2, 3, 4])[0].tolist() == [-3, -6, -9, -12]


@pytest.mark.parametrize("outputs", ["a, c", "b, c", "a, b", "b, a, c"])
def test_equal_nodes_that_make_outputs_keep_every_name(outputs):
    declared = ", ".join(f"float[2] {name}" for name in outputs.split(", "))
    result = optimized(parse(f"(float[2] x) => ({declared}) {{ a = Relu(x) b = Relu(x) c = Add(a, b) }}"))
    assert ", ".join(output.name for output in result.graph.output) == outputs
    assert ops(result).count("Relu") == 1


def test_a_weight_behind_a_transpose_is_folded_and_dropped_unless_it_is_shared():
    w = random(700, 600)
    result = optimized(unary("t = Transpose(w) y = MatMul(x, t)", "float[N, 600]", "float[N, 700]", w=w))
    assert ops(result) == ["MatMul"]
    assert [onnx.numpy_helper.to_array(tensor).tolist() for tensor in result.graph.initializer] == [
        w.T.tolist()
    ]
    tied = unary("t = Transpose(w) h = MatMul(x, t) y = MatMul(h, w)", "float[N, 600]", w=w)
    assert ops(optimize(tied, verify=False).model.to_proto()) == ["Transpose", "MatMul", "MatMul"]


@pytest.mark.parametrize("size", [2**20, 2**40, 2**62])
def test_folding_makes_no_large_tensor(size):
    model = unary("big = ConstantOfShape(s) y = ReduceSum<keepdims=0>(big)", "float", s=[size, 2])
    assert len(optimize(model, verify=False).model.to_bytes()) < 1000


def test_unknown_and_random_operators_are_left_alone():
    body = """a = local.Mystery(c) b = local.Mystery(c) unread = Future(c)
        m = RandomUniformLike(c) n = RandomUniformLike(c) y = Sum(a, b, m, n, x)"""
    model = unary(body, c=1.0)
    assert optimize(model, verify=False).model.to_proto().graph.node == model.graph.node
    with pytest.raises(InconclusiveError, match="cannot load the first model"):
        optimize(model)


def test_stale_declarations_are_not_believed():
    model = parse("(float[N, 4] x) => (int64[2] y) <float[1, 4] r> { r = Relu(x) y = Shape(r) }")
    assert run(optimize(model, verify=False).model.to_proto(), x=random(3, 4))[0].tolist() == [3, 4]


def test_functions_are_inlined_with_their_attributes():
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    functions = f"""{header} Leak<slope: float = 0.25>(x) => (y) {{ y = LeakyRelu<alpha: float = @slope>(x) }}
        {header} Both<slope>(x, low) => (y) {{ t = local.Leak<slope: float = @slope>(x) y = Clip(t, low) }}"""
    model = unary(
        "t = local.Both<slope=0.5>(x) u = local.Leak(t) y = local.Both<slope=2.0>(u, c)",
        functions=functions,
        c=-3.0,
    )
    result = optimized(model)
    assert len(result.functions) == 0
    assert ops(result).count("LeakyRelu") == 3
    assert run(result, x=[[-4.0, -40, 0, 1]])[0].tolist() == [[-1, -3, 0, 1]]


def test_nodes_out_of_order_are_sorted():
    assert ops(optimized(unary("y = Neg(a) a = Relu(x)"))) == ["Relu", "Neg"]


def test_the_rule_at_fault_is_named():
    model = unary(
        "a = Mul(x, one) b = Abs(a) c = Identity(b) d = Neg(c) e = Sub(x, d) y = Add(e, zero)",
        one=1.0,
        zero=0.0,
    )
    right = Rule(lambda op, a, b: a - op.Neg(b), lambda op, a, b: a + b, name="right")
    wrong = Rule(lambda op, x: op.Abs(x), lambda op, x: op.Relu(x), name="wrong")
    with pytest.raises(
        DifferentError, match='rule wrong is at fault, at the Abs node that makes "b"'
    ) as caught:
        optimize(model, rules=[right, wrong])
    assert caught.value.rule == "wrong"
    assert ops(optimized(model, rules=[right, wrong], skip=["wrong"])) == ["Abs", "Add"]
    invalid = Rule(lambda op, x: op.Abs(x), lambda op, x: op.Not(x), name="invalid")
    with pytest.raises(InconclusiveError, match="rule invalid is at fault"):
        optimize(model, rules=[invalid])
    with pytest.raises(ValueError, match='did you mean "fuse_gelu"'):
        optimize(model, skip=["fuse_glue"])


def test_no_declared_shapes_lead_onnx_runtime_to_its_slower_fused_layer_norm(tmp_path):
    def ops_in_onnx_runtime(model):
        options = onnxruntime.SessionOptions()
        options.optimized_model_filepath = str(tmp_path / "fused.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options)
        return ops(onnx.load(tmp_path / "fused.onnx"))

    body = "s = Shape(x)  e = Expand(g, s)  t = Tanh(e)  a = Add(t, x)  y = LayerNormalization(a, g, b)"
    model = unary(body, "float[N, T, 8]", g=random(8), b=random(8, seed=1))
    assert ops_in_onnx_runtime(optimized(model)) == ops_in_onnx_runtime(model)
    assert "SkipLayerNormalization" in ops_in_onnx_runtime(optimized(model, enable="infer_shapes"))
