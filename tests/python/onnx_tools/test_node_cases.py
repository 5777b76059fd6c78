"""Every node test case of the `onnx` package, against reading, writing and optimizing."""

import warnings

import numpy
import onnx
import pytest
from graphs import session
from onnx import numpy_helper

from sinnet.onnx import Model, compare, optimize


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(), numpy.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        found = collect_testcases()
    assert len(found) > 2000
    return found


def inputs_of(case):
    values = [
        numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else v for v in case.data_sets[0][0]
    ]
    values = [numpy.asarray(value) if isinstance(value, numpy.generic) else value for value in values]
    return {info.name: value for info, value in zip(case.model.graph.input, values, strict=True)}


def with_constant_inputs(model, inputs):
    frozen = onnx.ModelProto()
    frozen.CopyFrom(model)
    frozen.ir_version = max(frozen.ir_version, 4)
    rest = {name: value for name, value in inputs.items() if not isinstance(value, numpy.ndarray)}
    kept = [info for info in model.graph.input if info.name in rest]
    del frozen.graph.input[:]
    frozen.graph.input.extend(kept)
    frozen.graph.initializer.extend(numpy_helper.from_array(inputs[n], n) for n in inputs if n not in rest)
    return frozen, rest


def assert_same(actual, expected):
    if isinstance(expected, list):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, numpy.ndarray) and expected.dtype.kind == "f":
        numpy.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5, strict=True)
    else:
        numpy.testing.assert_array_equal(actual, expected, strict=True)


def test_each_case_survives_reading_and_writing(cases):
    changed = [case.name for case in cases if Model(case.model).to_bytes() != case.model.SerializeToString()]
    assert changed == []


@pytest.mark.parametrize("constant", [False, True], ids=["as it is", "with constant inputs"])
def test_optimizing_keeps_the_outputs_of_each_case(cases, constant):
    failures = {}
    ran = 0
    shrunk = 0
    for case in cases:
        model = case.model
        inputs = inputs_of(case)
        if constant:
            model, inputs = with_constant_inputs(model, inputs)
        try:
            result = optimize(model, verify=False)
            onnx.checker.check_model(result.model.to_proto())
            failure = outputs_differ(model, result.model.to_bytes(), inputs)
        except Exception as error:
            failure = repr(error)
        ran += failure is not NotImplemented
        shrunk += result.nodes_after < result.nodes_before
        if failure not in (None, NotImplemented):
            failures[case.name] = failure[:400]
    print(f"{ran} of {len(cases)} ran, and {shrunk} lost nodes")
    assert not failures, "\n".join(f"{name}: {failure}" for name, failure in failures.items())
    assert ran > 1500
    assert shrunk > (900 if constant else 500)


def outputs_differ(model, rewritten, inputs):
    """How, or `None`. `NotImplemented` if ONNX Runtime does not run the original."""
    try:
        expected = session(model).run(None, inputs)
    except Exception:
        # Its Python package cannot pass every type that its library computes with.
        report = compare(model, rewritten, inputs=inputs)
        if report.trials == 0 and "first model" in report.reason:
            return NotImplemented
        return None if report.trials == 1 and report.verdict != "different" else str(report)
    assert_same(session(rewritten).run(None, inputs), expected)
    return None


def as_tensor(value):
    if isinstance(value, onnx.TensorProto):
        return value
    return numpy_helper.from_array(numpy.asarray(value))


def describes(tensor_type, tensor):
    """Whether a declared type fits a tensor. A symbolic dimension fits any size."""
    dims = tensor_type.shape.dim
    if tensor_type.elem_type != tensor.data_type or len(dims) != len(tensor.dims):
        return False
    pairs = zip(dims, tensor.dims, strict=True)
    return all(dim.dim_value == size for dim, size in pairs if dim.HasField("dim_value"))


def test_inferred_shapes_are_those_of_the_expected_outputs(cases):
    wrong = []
    known = 0
    for case in cases:
        if all(opset.domain for opset in case.model.opset_import):
            continue
        # An Identity after each output makes it an inner value, whose shape gets declared.
        model, _ = with_constant_inputs(case.model, inputs_of(case))
        names = [output.name for output in model.graph.output]
        for output in model.graph.output:
            model.graph.node.append(onnx.helper.make_node("Identity", [output.name], [f"{output.name}!"]))
            output.name += "!"
        skipped = ["fold_constants", "remove_identity"]
        result = optimize(model, verify=False, skip=skipped, enable="infer_shapes").model.to_proto()
        declared = {info.name: info.type.tensor_type for info in result.graph.value_info}
        for name, expected in zip(names, case.data_sets[0][1], strict=True):
            if name in declared:
                known += 1
                if not describes(declared[name], as_tensor(expected)):
                    wrong.append(case.name)
    assert wrong == []
    assert known > 1200
