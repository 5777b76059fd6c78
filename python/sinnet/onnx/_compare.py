"""Whether two models compute the same thing."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

from .._native import OnnxCheck
from . import _evaluators, _values
from ._model import Source, to_native
from ._report import Report, failure, read_report

Args: TypeAlias = tuple[Any, ...] | list[Any] | Mapping[str, Any] | None

RTOL = 1e-3
ATOL = 1e-5


def check(
    *,
    inputs: Args = None,
    rtol: float = RTOL,
    atol: float = ATOL,
    min_cosine: float | None = None,
    seed: int = 0,
    trials: int | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    max_seconds: float | None = None,
    max_memory: float | None = None,
    trace: bool | None = None,
    time: bool = False,
    evaluator: Literal["onnxruntime", "embedded", "reference"] | None = None,
    ort_library: str | os.PathLike[str] | None = None,
    ort_optimization_level: Any = None,
) -> OnnxCheck:
    """The options of `compare`, for the engine."""
    if not isinstance(inputs, tuple | list | Mapping | None):
        raise TypeError(f"expected the inputs as a tuple or a dict, got {type(inputs).__name__}")
    positional: Sequence[Any] = ()
    named: Mapping[str, Any] = {}
    if isinstance(inputs, Mapping):
        named = inputs
    elif inputs is not None:
        positional = inputs
    return OnnxCheck(
        evaluator=_evaluators.choose(evaluator, ort_library, ort_optimization_level),
        rtol=rtol,
        atol=atol,
        min_cosine=min_cosine,
        seed=seed,
        trials=trials,
        positional=[_values.to_native(value) for value in positional],
        named=[(name, _values.to_native(value)) for name, value in named.items()],
        shapes=list((shapes or {}).items()),
        dims=list((dims or {}).items()),
        ranges=[(name, tuple(ends)) for name, ends in (ranges or {}).items()],
        max_seconds=max_seconds,
        max_memory=None if max_memory is None else int(max_memory),
        trace=trace,
        time=time,
    )


def compare(first: Source, second: Source, **options: Any) -> Report:
    """Run both models on the same inputs, and compare their outputs.

    Args:
        inputs: A tuple or a dict of inputs to use as they are. The others are generated.
        rtol, atol: Floats agree within `atol + rtol * min(|a|, |b|)`; by default 1e-3 and 1e-5.
        min_cosine: Judge each float output by its cosine instead, as a quantized model needs.
        seed, trials: Fix the generated inputs, and how many ordinary sets come before the edge cases.
        shapes, dims, ranges: Dicts of inputs' shapes, of the sizes of symbolic dimensions, and of
            inputs' least and greatest values.
        max_seconds, max_memory: The budget for trials, and the bytes that a run on generated inputs may
            take beyond the models. By default 15, or no limit with `trials`, and 1e9.
        trace: Whether to report inner values. By default that is done on a difference, or with `min_cosine`.
        time: Time both models, at ONNX Runtime's default level.
        evaluator: "onnxruntime", "embedded" or "reference". By default the first if it is installed,
            and else the second.
        ort_library: The path of ONNX Runtime's library.
        ort_optimization_level: "off", "basic", "extended", "layout", "all", or ONNX Runtime's own enum.
    """
    return read_report(**to_native(first).compare(to_native(second), check(**options)))


def assert_numerically_equal(
    original_model_proto: Source,
    rewritten_model_proto: Source,
    args: Args = None,
    ort_optimization_level: Any = None,
    rtol: float = RTOL,
    atol: float = ATOL,
    use_reference: bool = False,
) -> None:
    """Raise an `AssertionError` unless `compare` finds the models equal, even if it is only inconclusive.

    `use_reference` runs them with `onnx.reference`.
    """
    report = compare(
        original_model_proto,
        rewritten_model_proto,
        inputs=args,
        ort_optimization_level=ort_optimization_level,
        rtol=rtol,
        atol=atol,
        evaluator="reference" if use_reference else None,
    )
    if not report:
        raise failure(str(report), report)


def generate_random_inputs(
    model: Source,
    *,
    seed: int = 0,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dims: Mapping[str, int] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
) -> dict[str, Any]:
    """Seeded inputs by name: the first of the sets that `compare` would try."""
    options = check(seed=seed, shapes=shapes, dims=dims, ranges=ranges)
    return _values.named_from_native(to_native(model).generate_inputs(options))
