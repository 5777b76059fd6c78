"""What a report says about the size of an error and its place: float types, the ranking, and the page."""

import json
import math
from html.parser import HTMLParser

import numpy
import onnx
import pytest
from graphs import command, parse, random, run, unary

from sinnet.onnx import assert_numerically_equal, compare

EVALUATORS = ["onnxruntime", "embedded"]
W = random(4, 4)
CHAIN = "a = MatMul(x, u)  b = Tanh(a)  c = MatMul(b, v)  d = Tanh(c)  y = MatMul(d, w)"


def chain(u=W, v=W, w=W):
    return unary(CHAIN, u=u, v=v, w=w)


def test_the_errors_are_those_that_numpy_gives():
    x = random(5, 4)
    first, second = chain(), chain(v=W * 1.1)
    (a,), (b,) = run(first, x=x), run(second, x=x)
    a, b = a.astype(float), b.astype(float)
    error = compare(first, second, inputs=[x]).outputs[0].error
    assert error.mean_error == pytest.approx(abs(a - b).mean())
    assert error.max_error == pytest.approx(abs(a - b).max())
    assert error.cosine == pytest.approx((a * b).sum() / numpy.linalg.norm(a) / numpy.linalg.norm(b))
    assert error.snr_db == pytest.approx(10 * math.log10((a**2).sum() / ((a - b) ** 2).sum()))


@pytest.mark.parametrize("evaluator", [*EVALUATORS, "reference"])
def test_a_node_is_ranked_by_its_own_error_and_not_by_what_it_inherits(evaluator):
    report = compare(chain(), chain(u=W * 1.01, v=W * 1.1), evaluator=evaluator)
    assert report.first_departure == "a"
    assert [value.name for value in report.values] == ["a", "b", "c", "d", "y"]
    assert all(value.error.max_error > 0 for value in report.values)
    worst, next_worst, *rest = report.ranking
    assert (worst.name, worst.op_type, next_worst.name) == ("c", "MatMul", "a")
    assert worst.own_error.snr_db == pytest.approx(20, abs=0.01)
    assert next_worst.own_error.snr_db == pytest.approx(40, abs=0.01)
    assert all(value.own_error.snr_db > 100 for value in rest)


def test_a_small_budget_traces_in_stages_with_the_same_result():
    body = (
        "a = MatMul(x, u)  p, q = Split<axis=1, num_outputs=2>(a)  s = SequenceConstruct(q, p)  b = Tanh(a) \
        c = MatMul(b, v)  j = ConcatFromSequence<axis=1>(s)  d = Add(c, j)  y = Add(d, x)"
    )
    first, second = unary(body, u=W, v=W), unary(body, u=W * 1.01, v=W * 1.1)
    inputs = [random(20_000, 4)]
    whole = compare(first, second, inputs=inputs)
    staged = compare(first, second, inputs=inputs, max_memory=1e6)
    assert (len(whole.values), whole.untraced_values) == (9, 0)
    assert staged.values == whole.values


def test_outputs_that_are_paired_by_position_are_traced():
    first = parse("(float[N] x) => (float[N] y) { y = Neg(x) }")
    second = parse("(float[N] x) => (float[N] z) { y = Neg(x)  z = Abs(y) }")
    report = compare(first, second)
    assert (report.first_departure, [value.name for value in report.ranking]) == ("y", ["y"])


def test_a_constant_counts_at_the_node_that_reads_it():
    body = "e = Constant<value_float={}>()  a = Add(x, e)  y = Mul(a, k)"
    report = compare(unary(body.format(1e-12), k=1.0), unary(body.format(1e-7), k=1.1))
    assert (report.first_departure, report.ranking[0].name) == ("y", "y")


def test_a_value_is_compared_after_its_quantizer_has_clipped_it():
    first = unary("m = MatMul(x, w)  r = Relu(m)  y = MatMul(r, w)", w=W)
    body = "r = MatMul(x, w)  q = QuantizeLinear(r, s, z)  d = DequantizeLinear(q, s, z)  y = MatMul(d, v)"
    healthy = unary(body, w=W, v=W * 1.1, s=0.05, z=numpy.uint8(0))
    assert [value.name for value in compare(first, healthy).ranking] == ["y", "r"]
    clipping = unary(body, w=W, v=W * 1.1, s=0.002, z=numpy.uint8(0))
    assert [value.name for value in compare(first, clipping).ranking] == ["r", "y"]


def test_equal_models_are_traced_on_request():
    assert compare(chain(), chain()).values == ()
    report = compare(chain(), chain(), trace=True)
    assert [value.error.snr_db for value in report.values] == [math.inf] * 5
    assert (report.ranking, report.first_departure) == ((), None)


def test_min_cosine_is_a_verdict():
    close = chain(v=W + 0.02 * random(4, 4, seed=1))
    assert compare(chain(), close).verdict == "different"
    report = compare(chain(), close, min_cosine=0.9)
    assert report.verdict == "equal"
    assert (report.ranking[0].name, report.first_departure) == ("c", None)

    lowest = report.outputs[0].error.cosine
    assert report.values[-1].error.cosine == lowest
    assert compare(chain(), close, min_cosine=lowest)
    failed = compare(chain(), close, min_cosine=lowest + 1e-9)
    assert failed.verdict == "different"
    assert f"has a cosine of {lowest:.6f}" in failed.reason


def test_a_cosine_excuses_neither_nans_nor_labels_nor_shapes():
    x = numpy.array([[-1e-9, 1, 2, 3]], "f")
    assert not compare(unary("y = Sqrt(x)"), unary("a = Abs(x)  y = Sqrt(a)"), inputs=[x], min_cosine=0.1)
    labels = [unary("a = Mul(x, k)  y = Cast<to=7>(a)", result="int64[N, 4]", k=k) for k in [100.0, 101.0]]
    assert compare(*labels, min_cosine=0.1).verdict == "different"
    flat = unary("y = Reshape(x, s)", result="float[M]", s=[-1])
    assert compare(unary("y = Identity(x)"), flat, min_cosine=0.1).verdict == "different"


@pytest.mark.parametrize("cosine", [0, 1.5, math.nan])
def test_a_cosine_out_of_range_is_refused(cosine):
    with pytest.raises(ValueError, match="min_cosine"):
        compare(chain(), chain(), min_cosine=cosine)


def there_and_back(data_type, opset):
    to = onnx.helper.np_dtype_to_tensor_dtype(numpy.dtype(data_type))
    body = f"h = Cast<to={to}>(x)  product = Mul(h, k)  quotient = Div(product, k)  y = Cast<to=1>(quotient)"
    return unary(body, opset=opset, k=numpy.array(60000, data_type))


@pytest.mark.parametrize(
    ("opset", "options"),
    [
        (18, {}),
        (10, {}),
        (18, {"ort_optimization_level": "all"}),
        (18, {"evaluator": "reference"}),
        (18, {"evaluator": "embedded"}),
    ],
)
def test_float16_overflows_where_the_model_says_so(opset, options):
    models = there_and_back("float32", opset), there_and_back("float16", opset)
    report = compare(*models, ranges={"x": (2, 100)}, **options)
    assert (report.verdict, report.first_departure) == ("different", "product")
    assert report.outputs[0].error.snr_db == -math.inf
    assert report.ranking[0].name == "product"
    assert "quotient" not in [value.name for value in report.ranking]
    assert compare(*models, ranges={"x": (0.1, 1)}, rtol=1e-2, **options)


def test_float16_is_rounded_in_subgraphs_too():
    branch = "g () => (float16[N, 4] z) { p = Mul(h, k)  z = Div(p, k) }"
    body = f"h = Cast<to=10>(x)  b = If<then_branch={branch}, else_branch={branch}>(c)  y = Cast<to=1>(b)"
    half = unary(body, k=numpy.float16(60000), c=True)
    assert compare(unary("y = Identity(x)"), half, ranges={"x": (2, 100)}).verdict == "different"


def test_a_float16_model_may_end_in_a_map():
    body = "h = Cast<to=10>(x)  f = Cast<to=1>(h)  y = ai.onnx.ml.ZipMap<classlabels_int64s=[1, 2, 3, 4]>(f)"
    model = unary(body, result="seq(map(int64, float))")
    assert compare(model, model)


def test_an_output_of_another_float_type_gets_its_errors():
    half = unary("a = Tanh(x)  y = Cast<to=10>(a)", result="float16[N, 4]")
    report = compare(unary("y = Tanh(x)"), half)
    assert report.verdict == "different"
    assert "float32[3, 4] in the first model and float16[3, 4] in the second" in report.reason
    assert report.outputs[0].compared == 12
    assert 0 < report.outputs[0].error.max_error < 2**-11
    assert compare(unary("y = Tanh(x)"), half, min_cosine=0.9999)


@pytest.mark.parametrize("inputs", [None, [random(3, 4)], [random(3, 4).astype("float16")]])
def test_an_input_of_another_float_type_is_converted(inputs):
    models = unary("y = Tanh(x)"), unary("y = Tanh(x)", "float16[N, 4]")
    report = compare(*models, inputs=inputs)
    assert report.verdict == "different"
    assert report.reason == 'input "x" is float32 in the first model and float16 in the second'
    assert 60 < report.outputs[0].error.snr_db < 90
    assert compare(*models, inputs=inputs, min_cosine=0.9999)


def test_nans_count_among_the_values():
    models = unary("y = Sqrt(x)", "float[4]"), unary("a = Abs(x)  y = Sqrt(a)", "float[4]")
    report = compare(*models, inputs=[numpy.array([-1, -4, 1, 4], "f")])
    assert report.reason == '2 of 4 values of output "y" differ'
    assert "--range" in compare(*models).reason
    assert "--range" not in compare(*reversed(models)).reason
    assert compare(*models, ranges={"x": (0, 9)})


def test_given_inputs_may_be_empty():
    relu = unary("y = Relu(x)", "float[N, 3]")
    empty = numpy.zeros((0, 3), "f")
    assert_numerically_equal(relu, relu, [empty])
    transposed = unary("y = Transpose(x)", "float[N, 3]", "float[3, N]")
    assert compare(relu, transposed, inputs=[empty]).verdict == "different"
    assert compare(relu, relu, dims={"N": 0}).verdict == "inconclusive"


def test_the_embedded_evaluator_stops_at_an_operator_that_it_lacks():
    model = unary("s = SplitToSequence(x)  y = ConcatFromSequence<axis=0>(s)")
    report = compare(model, model, evaluator="embedded")
    assert (report.verdict, report.failed_trials) == ("inconclusive", 0)
    assert "tract has no operator SplitToSequence. ONNX Runtime would run it" in report.reason
    assert compare(model, model, evaluator="onnxruntime")


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_the_command_gives_the_report_of_python_and_a_page_in_which_names_stay_text(tmp_path):
    first, second = chain(), chain(u=W * 1.01, v=W * 1.1)
    name = '</title></svg><script>alert("&amp;\x1b")</script>'
    first.graph.node[2].name = name
    paths = [tmp_path / "a.onnx", tmp_path / "b.onnx"]
    onnx.save(first, paths[0])
    onnx.save(second, paths[1])
    report = compare(*paths, min_cosine=0.5)

    done = command("compare", *paths, "--min-cosine", 0.5, "--html", tmp_path / "page.html", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["ranking"] == [value.name for value in report.ranking]
    page = (tmp_path / "page.html").read_text()
    assert page == report.to_html()
    found = Tags(page)
    assert "script" not in found.tags
    assert "</svg><script>alert(" in found.text
    assert found.tags.count("circle") == len(report.ranking) == 2
    assert all(link.startswith("#") for link in found.links)

    done = command("compare", *paths, "--min-cosine", 1)
    assert done.returncode == 1
    assert "nodes that add the most error of their own" in done.stdout
    assert "\x1b" not in done.stdout

    refused = command("compare", *paths, "--html", paths[1])
    assert refused.returncode == 2
    assert onnx.load(paths[1]) == second


def test_timing_runs_both_at_the_default_level():
    report = compare(chain(), chain(v=W * 2), time=True, dims={"N": 7})
    timing = report.timing
    assert report.verdict == "different"
    assert timing.evaluator.endswith("optimizations all")
    assert timing.shapes == {"x": [7, 4]}
    assert timing.rounds >= 5
    assert 0 < timing.speedup_low <= timing.speedup <= timing.speedup_high
    assert f"{timing.speedup:.2f} times as fast" in str(report)
    assert compare(chain(), chain()).timing is None
    with pytest.raises(ValueError, match="timing needs ONNX Runtime"):
        compare(chain(), chain(), time=True, evaluator="embedded")
