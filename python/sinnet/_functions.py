"""Python's registered functions, described for the engine's registry."""

import functools
import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from . import api  # noqa: F401  (marks every built-in function)
from ._lazy import BUILT_IN
from .model import Model


class Function(NamedTuple):
    kind: str
    name: str
    # Each with its default as JSON, if it has one.
    keys: list[tuple[str, str | None]]
    call: Callable[[dict[str, Any]], Any]


def wrappers() -> list[Function]:
    """The built-in layers that the engine lacks."""
    return [
        describe(*key, function)
        for key, function in BUILT_IN.items()
        if function.__module__.endswith("wrapper")
    ]


def describe(kind: str, name: str, function: Callable[..., Any]) -> Function:
    keys: list[tuple[str, str | None]] = []
    # Defaults that JSON cannot hold. In a config, null stands for them.
    unwritable = set()
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            keys.append(("*", "[]"))
        elif parameter.kind is not parameter.VAR_KEYWORD:
            try:
                is_required = parameter.default is parameter.empty
                keys.append((key, None if is_required else json.dumps(parameter.default, allow_nan=False)))
            except (TypeError, ValueError):
                keys.append((key, "null"))
                unwritable.add(key)

    def call(arguments: dict[str, Any]) -> Any:
        given = {key: value for key, value in arguments.items() if value is not None or key not in unwritable}
        return _for_engine(kind, function(*given.pop("*", []), **given))

    return Function(kind, name, keys, call)


def _for_engine(kind: str, result: Any) -> Any:
    if kind == "schedules":
        return functools.partial(_value_at, iter(result if isinstance(result, Iterable) else [result]), [])
    if kind != "layers":
        return result
    if not isinstance(result, Model):
        raise TypeError(f"a function under @layers must return a Model, got a {type(result).__name__}")
    return result


def _value_at(schedule: Iterator[float], seen: list[float], step: int) -> float:
    """The engine asks for steps in any order. A schedule that has ended keeps its last value."""
    while len(seen) <= step and (value := next(schedule, None)) is not None:
        seen.append(value)
    return seen[min(step, len(seen) - 1)]
