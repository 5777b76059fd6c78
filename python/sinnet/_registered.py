"""The layers, tasks and other functions that a program has registered, for the engine's configs."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ._functions import Function, describe, wrappers
from ._lazy import BUILT_IN
from ._task_adapter import describe_task

# By kind and name, such as `("layers", "scale.v1")`.
UserFunctions = dict[tuple[str, str], Callable[..., Any]]


def registered_by_user() -> UserFunctions:
    """All that `sinnet.registry` holds besides the built-in functions."""
    # These two are slow to import, and most commands need neither.
    import catalogue

    from .config import registry

    found = {}
    for kind, table in vars(registry).items():
        if isinstance(table, catalogue.Registry):
            for name, function in table.get_all().items():
                if function is not BUILT_IN.get((kind, name)) and _has_signature(function):
                    found[kind, name] = function
    return found


def _has_signature(function: Any) -> bool:
    """A registry may hold any object. One that no config can call must not stop other configs."""
    try:
        inspect.signature(function)
    except (TypeError, ValueError):
        return False
    return True


def for_engine(
    functions: Mapping[tuple[str, str], Callable[..., Any]], called: UserFunctions | None = None
) -> list[Function]:
    """`functions` and the built-in layers that the engine lacks. Those that it calls go into `called`."""
    described = wrappers()
    for (kind, name), function in functions.items():
        entry = describe_task(name, function) if kind == "tasks" else describe(kind, name, function)
        described.append(entry if called is None else _noting_calls(entry, function, called))
    return described


def _noting_calls(entry: Function, function: Callable[..., Any], called: UserFunctions) -> Function:
    def call(arguments: dict[str, Any]) -> Any:
        called[entry.kind, entry.name] = function
        return entry.call(arguments)

    return entry._replace(call=call)
