"""Choosing what runs the models."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from typing import Any

import numpy

from .._native import OnnxEvaluator, OnnxEvaluatorError, onnx_runtime_library
from ._values import named_from_native, to_native

# By the numbers of `onnxruntime.GraphOptimizationLevel`.
_LEVELS = {0: "off", 1: "basic", 2: "extended", 3: "layout", 99: "all"}
_NAMES = ["onnxruntime", "embedded", "reference"]


def installed_library() -> str | os.PathLike[str] | None:
    """`ORT_DYLIB_PATH`, or else the library of this Python's `onnxruntime`, which is not imported."""
    if named := os.environ.get("ORT_DYLIB_PATH"):
        return named
    if "onnxruntime" in sys.modules:
        spec = getattr(sys.modules["onnxruntime"], "__spec__", None)
    else:
        spec = PathFinder.find_spec("onnxruntime", _package_folders())
    return onnx_runtime_library(os.path.dirname(spec.origin)) if spec and spec.origin else None


def _package_folders() -> list[str]:
    """`sys.path` without the working folder, which `python -c` and `python -m` put there unasked."""
    folders = [folder for folder in sys.path if os.path.isabs(folder) and os.path.isdir(folder)]
    return [folder for folder in folders if not os.path.samefile(folder, os.curdir)]


def choose(name: str | None, library: str | os.PathLike[str] | None, level: Any) -> OnnxEvaluator:
    """`level` is a name, or an `onnxruntime.GraphOptimizationLevel`."""
    if name is not None and name not in _NAMES:
        raise ValueError(f"unknown evaluator {name!r}; expected one of {_NAMES}")
    if name == "reference":
        return _reference()
    if level is None:
        level = "off"
    elif not isinstance(level, str):
        level = _LEVELS.get(int(level), str(level))
    library = library or installed_library()
    if name == "embedded" or (name is None and library is None):
        return OnnxEvaluator.embedded()
    return OnnxEvaluator.onnx_runtime(library, level)


def _reference() -> OnnxEvaluator:
    try:
        import onnx.reference
    except ImportError:
        raise ImportError("the reference evaluator is part of `onnx`: run `pip install onnx`") from None

    def load(source: bytes | os.PathLike[str]) -> Callable[[list[tuple[str, Any]]], list[Any]]:
        with _reporting_failure():
            model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
            session = onnx.reference.ReferenceEvaluator(model)

        def run(inputs: list[tuple[str, Any]]) -> list[Any]:
            with _reporting_failure():
                outputs = session.run(None, named_from_native(inputs))
                return [to_native(output) for output in outputs]

        return run

    return OnnxEvaluator.custom(f"onnx.reference {onnx.__version__}", load)


@contextlib.contextmanager
def _reporting_failure() -> Iterator[None]:
    """A block whose exception is the evaluator's failure, which the comparison reports, and not a bug."""
    try:
        # Generated inputs are meant to overflow, and to divide by zero.
        with numpy.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        raise OnnxEvaluatorError(f"{type(error).__name__}: {error}") from error
