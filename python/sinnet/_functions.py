"""Python's registered functions, described for the engine's registry."""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from . import api  # noqa: F401  (marks every built-in function)
from ._lazy import BUILT_IN
from .model import Model


class Parameter(NamedTuple):
    """A key of a function's section in a config. The name "*" stands for its positional arguments."""

    name: str
    # As JSON, or `None` if the key is required.
    default: str | None


class Function(NamedTuple):
    """A registered function, as `functions.rs` reads it."""

    kind: str
    name: str
    parameters: list[Parameter]
    # Takes an argument for each parameter, by name.
    call: Callable[[dict[str, Any]], Any]


def wrappers() -> list[Function]:
    """The built-in layers that the engine lacks."""
    return [
        describe(kind, name, function)
        for (kind, name), function in BUILT_IN.items()
        if function.__module__.endswith("wrapper")
    ]


def describe(kind: str, name: str, function: Callable[..., Any]) -> Function:
    parameters = []
    # The parameters whose defaults JSON cannot hold. In a config, null stands for such a default.
    non_json_defaults = set()
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            parameters.append(Parameter("*", "[]"))
        elif parameter.default is parameter.empty:
            parameters.append(Parameter(key, None))
        else:
            try:
                parameters.append(Parameter(key, json.dumps(parameter.default, allow_nan=False)))
            except (TypeError, ValueError):
                parameters.append(Parameter(key, "null"))
                non_json_defaults.add(key)

    def call(arguments: dict[str, Any]) -> Any:
        keywords = dict(arguments)
        positional = keywords.pop("*", [])
        for key in non_json_defaults:
            if keywords.get(key) is None:
                keywords.pop(key, None)
        return _for_engine(kind, function(*positional, **keywords))

    return Function(kind, name, parameters, call)


def _for_engine(kind: str, result: Any) -> Any:
    """The result of a function, in the form that the engine expects of its kind."""
    if kind == "schedules":
        values = result if isinstance(result, Iterable) else [result]
        return _ScheduleByStep(values)
    if kind == "layers" and not isinstance(result, Model):
        raise TypeError(f"a function under @layers must return a Model, got a {type(result).__name__}")
    return result


class _ScheduleByStep:
    """A schedule as a function of the step, since the engine asks for steps in any order."""

    def __init__(self, values: Iterable[float]) -> None:
        self._remaining = iter(values)
        self._seen: list[float] = []

    def __call__(self, step: int) -> float:
        while len(self._seen) <= step:
            value = next(self._remaining, None)
            if value is None:
                # A schedule that has ended keeps its last value.
                return self._seen[-1]
            self._seen.append(value)
        return self._seen[step]
