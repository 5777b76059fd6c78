"""Exporting, comparing, rewriting and optimizing ONNX models. None of it needs the `onnx` package."""

from ._compare import assert_numerically_equal, compare, generate_random_inputs
from ._export import export
from ._layer import ONNXWrapper
from ._model import Model, Node
from ._optimize import Change, Optimized, optimize, rewrite
from ._report import (
    CheckError,
    Closeness,
    DifferentError,
    Discrepancy,
    InconclusiveError,
    OutputReport,
    Report,
    Timing,
    ValueReport,
)
from ._rules import Expr, Rule, Value, constant, near, one_of, optional

__all__ = [
    "Change",
    "CheckError",
    "Closeness",
    "DifferentError",
    "Discrepancy",
    "Expr",
    "InconclusiveError",
    "Model",
    "Node",
    "ONNXWrapper",
    "Optimized",
    "OutputReport",
    "Report",
    "Rule",
    "Timing",
    "Value",
    "ValueReport",
    "assert_numerically_equal",
    "compare",
    "constant",
    "export",
    "generate_random_inputs",
    "near",
    "one_of",
    "optimize",
    "optional",
    "rewrite",
]
