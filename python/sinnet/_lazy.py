"""Putting off the import of `catalogue`, which reads the metadata of every installed package."""

from __future__ import annotations

import importlib

# `import sinnet` runs this file, and `typing` alone would make that several times as slow.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])

# By kind and name. `sinnet.config` moves them into its registry.
BUILT_IN: dict[tuple[str, str], Callable[..., Any]] = {}


def registered(kind: str, name: str) -> Callable[[_Function], _Function]:
    """Mark a function as one that configs can call."""

    def mark(function: _Function) -> _Function:
        BUILT_IN[kind, name] = function
        return function

    return mark


def lazy_names(module: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`, which imports each name from its home when it is first used."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(homes[name]), name)

    return find
