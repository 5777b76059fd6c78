"""Generated inputs that real models accept: sums of sizes, masks, and the budget of time and memory."""

import numpy
import onnx
import pytest
from graphs import command, parse, run, unary

from sinnet.onnx import compare, generate_random_inputs, optimize


def decoder(total="total", body="y = Mul(joined, weights)"):
    inputs = f'float[batch, new] x, float[batch, "{total}"] weights, float[batch, past] cache'
    return parse(f"({inputs}) => (float[batch, all] y) {{ joined = Concat<axis=1>(cache, x)  {body} }}")


@pytest.mark.parametrize("total", ["total", "length", "past + 1", "past + new"])
def test_a_size_that_is_the_sum_of_two_others_is_found(total):
    report = compare(decoder(total), decoder(total))
    assert (report.verdict, report.failed_trials) == ("equal", 0)
    assert optimize(decoder(total)).check
    assert compare(decoder(total), decoder(total, "y = Add(joined, weights)")).verdict == "different"
    run(decoder(total), **generate_random_inputs(decoder(total)))


@pytest.mark.parametrize(
    "dims", [{"past": 9}, {"total": 20}, {"total": 20, "new": 1}, {"total": 20, "past": 9}]
)
def test_a_sum_holds_with_the_sizes_that_are_given(dims):
    inputs = generate_random_inputs(decoder(), dims=dims)
    sizes = {
        "new": inputs["x"].shape[1],
        "past": inputs["cache"].shape[1],
        "total": inputs["weights"].shape[1],
    }
    assert sizes["total"] == sizes["past"] + sizes["new"]
    assert dims.items() <= sizes.items()


def test_sizes_stay_unrelated_where_the_model_lets_them():
    model = decoder(body="s = ReduceSum(weights)  y = Mul(joined, s)")
    assert [value.shape[1] for value in generate_random_inputs(model).values()] == [5, 2, 7]


MASKED_SCORES = "f = Cast<to=1>({0})  off = Sub(one, f)  low = Mul(off, lowest)  y = Add(x, low)"


@pytest.mark.parametrize(
    ("name", "body", "is_mask"),
    [
        ("attention_mask", "f = Cast<to=1>({0})  y = Mul(x, f)", True),
        ("second", MASKED_SCORES, True),
        ("second", "b = Cast<to=9>({0})  y = Where(b, x, lowest)", True),
        ("second", "f = Cast<to=1>({0})  off = Sub(one, f)  y = Mul(x, off)", False),
        ("padding_mask", "f = Cast<to=1>({0})  y = Mul(x, f)", False),
        ("masked", "f = Cast<to=1>({0})  y = Mul(x, f)", False),
    ],
)
def test_a_mask_is_ones_followed_by_zeros(name, body, is_mask):
    text = f"(float[N, T] x, int64[N, T] {name}) => (float[N, T] z) {{ {body.format(name)}  z = Softmax(y) }}"
    model = parse(text, one=1.0, lowest=-3e38)
    mask = generate_random_inputs(model, dims={"N": 50, "T": 9})[name]
    lengths = mask.sum(axis=1, keepdims=True)
    assert numpy.array_equal(mask, numpy.arange(9) < lengths) == is_mask
    assert ("only as ones followed by zeros" in compare(model, model).reason) == is_mask
    if is_mask:
        assert 1 <= lengths.min() < lengths.max() == 9
        free = generate_random_inputs(model, dims={"N": 50, "T": 9}, ranges={name: (0, 1)})[name]
        assert (numpy.diff(free) > 0).any()


def test_a_model_without_attention_has_no_mask():
    first, second = (
        parse(f"(int64[N, T] mask) => (int64[N, T] y) {{ y = {op}(mask) }}") for op in ["Identity", "Sign"]
    )
    assert compare(first, second).verdict == "different"


def outer_product(length):
    """It takes `4 * length**2` bytes for each row of the batch."""
    body = "t = Transpose<perm=[0, 2, 1]>(x)  square = MatMul(x, t)  y = MatMul(square, x)"
    return unary(body, f"float[N, {length}, 1]")


def test_sizes_that_pass_the_budget_of_memory_are_left_out():
    model = outer_product(500)
    report = compare(model, model, max_memory=6e6)
    assert report.verdict == "equal"
    assert report.skipped_trials > 0
    assert "left out by the budget" in str(report)
    assert compare(model, model).skipped_trials == 0

    report = compare(model, model, max_memory=1e6)
    assert report.verdict == "inconclusive"
    assert "raise --max-memory" in report.reason
    assert compare(model, model, max_memory=1e6, inputs=[numpy.ones((9, 500, 1), "f")])


def test_a_size_that_depends_on_values_is_stopped_at_the_budget():
    body = "n = Mul(x, k)  all = ConstantOfShape<value=float[1] {1}>(n)  y = ReduceMax(all)"
    model = unary(body, "int64[1]", "float[1]", k=[10**10])
    report = compare(model, model)
    assert (report.verdict, report.trials, report.failed_trials) == ("inconclusive", 0, 0)
    assert "budget of 1000 MB" in report.reason


def test_without_time_only_the_trials_run_that_a_verdict_needs():
    relu = unary("y = Relu(x)")
    report = compare(relu, relu, max_seconds=0)
    assert (report.verdict, report.trials) == ("equal", 2)
    assert report.skipped_trials > 200
    assert compare(relu, unary("y = Abs(x)"), max_seconds=0).verdict == "different"


def test_the_budget_does_not_hide_a_table_that_is_known_to_differ():
    def model(table):
        body = "n = Shape<start=1, end=2>(x)  p = Slice(table, zero, n)  y = Add(x, p)"
        return unary(body, "float[1, T, 400]", table=table, zero=[0])

    table = numpy.ones((500, 400), "f")
    changed = table.copy()
    changed[450:] = 0
    assert compare(model(table), model(changed), max_seconds=0).verdict == "different"
    report = compare(model(table), model(changed), max_memory=2e6)
    assert report.verdict == "inconclusive"
    assert "as long as a table that differs" in report.reason


def test_a_second_model_that_alone_runs_out_of_memory_is_not_equal():
    body = """n = Shape<end=1>(x)  big = Greater(n, six)  size = Where(big, huge, six)
        all = ConstantOfShape(size)  zero = ReduceMax(all)  y = Add(x, zero)"""
    report = compare(unary("y = Identity(x)"), unary(body, six=[6], huge=[10**10]))
    assert report.verdict == "inconclusive"
    assert "the first model needs next to no memory" in report.reason


def test_the_command_takes_the_budget(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(outer_product(500), path)
    assert command("compare", path, path, "--max-memory", "1mb").returncode == 3
    assert "trials: 2 compared" in command("compare", path, path, "--max-seconds", 0).stdout
    for bad in [["--max-memory", "100"], ["--max-memory=-1GB"], ["--max-seconds", "nan"]]:
        assert command("compare", path, path, *bad).returncode == 2
