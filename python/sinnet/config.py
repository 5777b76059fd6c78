"""Configs, and the registry of the functions that they call."""

from typing import Any, Protocol

import catalogue
import confection
from confection import VARIABLE_RE, Config, ConfigValidationError, Promise  # type: ignore[attr-defined]

from . import api, onnx  # noqa: F401  (marks every built-in function)
from ._lazy import BUILT_IN
from .types import Decorator


class _Table(Decorator, Protocol):
    """A `catalogue.Registry`, typed so that a function keeps its signature when it is registered."""

    def __getattr__(self, name: str) -> Any: ...

    def __contains__(self, name: str) -> bool: ...


def _table(kind: str, entry_points: bool = True) -> _Table:
    table: _Table = catalogue.create("sinnet", kind, entry_points=entry_points)
    return table


class registry(confection.registry):
    """Register a function with `@registry.layers("name.v1")`, or by the entry point `sinnet_layers`."""

    datasets = _table("datasets")
    initializers = _table("initializers")
    layers = _table("layers")
    losses = _table("losses")
    misc = _table("misc")
    ops = _table("ops")
    optimizers = _table("optimizers")
    schedules = _table("schedules")
    tasks = _table("tasks")

    @classmethod
    def create(cls, registry_name: str, entry_points: bool = False) -> None:
        """Add a kind of function."""
        # Thinc has no `misc`, so its programs create that themselves.
        if registry_name == "misc":
            return
        if hasattr(cls, registry_name):
            raise ValueError(f"there is a registry named {registry_name!r} already")
        setattr(cls, registry_name, _table(registry_name, entry_points))


for (_kind, _name), _function in BUILT_IN.items():
    getattr(registry, _kind).register(_name, func=_function)

__all__ = ["VARIABLE_RE", "Config", "ConfigValidationError", "Promise", "registry"]
