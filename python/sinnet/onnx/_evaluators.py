"""Choosing what runs the models."""

import os
import sys
import warnings
from collections.abc import Callable
from importlib.machinery import PathFinder
from typing import Any

import numpy

from .._native import OnnxEvaluator, onnx_runtime_library
from ._values import named_from_native, to_native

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
    if not isinstance(level, str):
        level = "off" if level is None else _LEVELS.get(int(level), str(level))
    library = library or installed_library()
    if name == "embedded" or (name is None and library is None):
        return OnnxEvaluator.embedded()
    return OnnxEvaluator.onnx_runtime(library, level)


def _reference() -> OnnxEvaluator:
    try:
        import onnx.reference
    except ImportError:
        raise ImportError("the reference evaluator is part of `onnx`: run `pip install onnx`") from None

    @_failure_as_text
    def load(source: bytes | os.PathLike[str]) -> Any:
        model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
        session = onnx.reference.ReferenceEvaluator(model)

        @_failure_as_text
        def run(inputs: list[tuple[str, Any]]) -> Any:
            return [to_native(output) for output in session.run(None, named_from_native(inputs))]

        return run

    return OnnxEvaluator.custom(f"onnx.reference {onnx.__version__}", load)


def _failure_as_text(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def call(argument: Any) -> Any:
        try:
            # Generated inputs are meant to overflow, and to divide by zero.
            with numpy.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return function(argument)
        except Exception as error:
            return f"{type(error).__name__}: {error}"

    return call
